"""Which stored results make up a study. Its tables are computed from this and the store, and nothing else."""

from pydantic import BaseModel

from study.protocol import Mode, Settings
from study.store.filesystem import Folder
from study.store.manifest import Manifest
from study.store.records import Stored
from study.store.runs import parse

FILE = "outline.json"


class TrialOutline(BaseModel):
    record: str
    settings: Settings  # the searched ones that had an effect


class ArmOutline(BaseModel):
    group: str
    variant: str
    metric: str
    settings: Settings  # of its final runs
    records: dict[int, str]  # by seed
    trials: list[TrialOutline] = []
    example_sets: dict[str, str] = {}  # by split: a digest of the examples, where they are known


class Outline(Stored):
    manifest: Manifest  # but for what only the results can tell
    modes: dict[str, Mode]  # as the spec gives them
    arms: list[ArmOutline]  # the first of each group is its baseline
    references: dict[str, dict[str, str]] = {}  # records by group, then label
    questions: dict[str, dict[str, list[tuple[str, str]]]] = {}  # by group, then split: id and text
    records: list[str]  # every one that the study uses, first stages among them


def read_outline(folder: Folder) -> Outline | None:
    return parse(Outline, folder.read(FILE), f"{folder.url}/{FILE}")


def write_outline(folder: Folder, outline: Outline) -> None:
    folder.write(FILE, outline.model_dump_json().encode(), durable=True)
