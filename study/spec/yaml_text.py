"""YAML 1.2 to values and back, minding the words that other tools read as something other than text."""

import io
import json
import re
from typing import Any

from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from study.errors import StudyError

TEXT_TAG = "tag:yaml.org,2002:str"
# What each would mean in YAML 1.1, Python or OmegaConf, and how to say that here.
DOUBTFUL = {
    "yes|Yes|YES|on|On|ON": "write true",
    "no|No|NO|off|Off|OFF": "write false",
    "None|NONE": "write null",
    r"\?\?\?": "give it a value",
    r".*\$\{.*\}.*": "nothing is interpolated, so write the value itself",
}


class Doubtful(str):
    """Text that stood without quotes, and that its author may not have meant as text."""


def advice_on(text: str) -> str | None:
    return next((advice for words, advice in DOUBTFUL.items() if re.fullmatch(words, text)), None)


def parse(text: str | bytes, origin: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        parsed = yaml.load(text)
        json.dumps(parsed)
    except MarkedYAMLError as error:
        problem = str(error.problem).partition(" with value")[0]
        if isinstance(error, DuplicateKeyError):
            problem += "; keep one"
        elif "'\\t'" in problem:
            problem += "; indent with spaces"
        elif problem.endswith("but got '{'"):
            problem += "; text with braces needs quotes here, and ${...} is not interpolated"
        raise StudyError(f"{origin}, line {error.problem_mark.line + 1}: {problem}") from None
    except YAMLError as error:
        raise StudyError(f"{origin}: not YAML text in UTF-8 ({str(error).splitlines()[0]})") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise StudyError(f"{origin}: values must be numbers, text, lists or mappings ({error})") from None
    return parsed


def dump(keys: dict[str, Any]) -> str:
    """Text that `parse` reads back as the same values, none of them doubtful."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width, yaml.allow_unicode = 100, True
    yaml.dump(keys, text)
    return text.getvalue()


class _Constructor(SafeConstructor):
    def text(self, node: ScalarNode) -> str:
        text = self.construct_scalar(node)
        return Doubtful(text) if not node.style and advice_on(text) else text


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> ScalarNode:
        return self.represent_scalar(TEXT_TAG, text, style='"' if advice_on(text) else None)


_Constructor.add_constructor(TEXT_TAG, _Constructor.text)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.text)  # as in YAML 1.2's core schema
_Representer.add_representer(str, _Representer.text)
