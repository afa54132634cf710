"""The one kind of error that users are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class StudyError(Exception):
    """A bad spec, input or request for resources. The message names the cause and the fix."""


class SettingError(StudyError):
    """A bad setting. The spec reader adds the file, group or variant that set `key`."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely fix for a name that is not among `known`."""
    names = sorted(known)
    close = get_close_matches(word, names, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
