"""Which stored results make up a study. Its tables are computed from this and the store, and nothing else."""

from collections.abc import Sequence

from pydantic import BaseModel

from study.protocol import Mode, Settings
from study.store.filesystem import Folder
from study.store.manifest import Manifest
from study.store.records import Stored
from study.store.runs import parse
from study.support.files import digest

FILE = "outline.json"


class TrialOutline(BaseModel):
    records: list[str]  # one for each of its seeds
    search: int = 0
    settings: Settings  # the searched ones that had an effect


class ArmOutline(BaseModel):
    group: str
    variant: str
    metric: str
    settings: list[Settings]  # of its final runs, for each search's winner
    search_of: dict[int, int]  # by each seed that it was given, the search whose winner trains on it
    records: list[dict[int, str]]  # by fold, then seed; a study without folds has one
    at_baseline: list[dict[int, str]] = []  # the same, at the baseline's tuned settings
    trials: list[TrialOutline] = []
    example_sets: dict[str, str] = {}  # by split: a digest of the examples, where they are known


class Outline(Stored):
    manifest: Manifest  # but for what only the results can tell
    modes: dict[str, Mode]  # as the spec gives them
    arms: list[ArmOutline]  # the first of each group is its baseline
    compared_searches: dict[
        str, dict[int, int]
    ] = {}  # by group, then seed: the search that a test counts it under
    looks: dict[str, list[int]] = {}  # by group, where seeds are added
    references: dict[str, dict[str, str]] = {}  # records by group, then label
    questions: dict[str, dict[str, list[tuple[str, str]]]] = {}  # by group, then split: id and text
    records: list[str]  # every one that the study uses, first stages among them


def example_set(examples: Sequence[tuple[str, str]]) -> str:
    """Names a trainable's examples, in their order. Empty where it does not describe them."""
    return digest([*examples]) if examples else ""


def read_outline(folder: Folder) -> Outline | None:
    return parse(Outline, folder.read(FILE), f"{folder.url}/{FILE}")


def write_outline(folder: Folder, outline: Outline) -> None:
    folder.write(FILE, outline.model_dump_json().encode(), durable=True)
