import pytest

from benchmarks.checkpoints import tiny_checkpoint


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Makes, once each, folders of tiny random checkpoints, by the name of their class."""
    root = tmp_path_factory.mktemp("tiny models")
    return lambda kind="BertModel": str(tiny_checkpoint(root / kind, kind))
