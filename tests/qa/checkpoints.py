import pytest

from study.errors import StudyError
from study.qa.encoders.pretrained import PretrainedTransformer


def from_hub(name):
    try:
        PretrainedTransformer(name).revision()
    except StudyError as error:
        pytest.skip(str(error))
    return name
