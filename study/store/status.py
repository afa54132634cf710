"""What a study's driver says of itself while it runs, for other terminals and machines to read."""

import os
import socket
import time
from typing import Literal

from pydantic import BaseModel

from study.store.filesystem import Folder
from study.store.outline import Outline, read_outline
from study.store.records import Stored
from study.store.running import SECTION
from study.store.runs import parse

FILE = "status.json"
SO_FAR = f"{SECTION}/so-far.json"  # an outline that is newer than the tables
BEAT_SECONDS = 2
SILENT_SECONDS = 60  # allows for clocks that differ

Stage = Literal["starting", "preparing", "queued", "training", "finished", "interrupted", "stopped"]
State = Stage | Literal["killed", "silent"]
ALIVE = ("starting", "preparing", "queued", "training")


class TrainingRun(BaseModel):
    run: str
    label: str
    nodes: list[str]
    started: float
    metric: str
    epoch: int | None = None
    score: float | None = None  # the latest on dev


class Mishap(BaseModel):
    run: str
    label: str
    status: str
    error: str


class Status(Stored):
    name: str
    stage: Stage = "starting"
    error: str = ""  # that stopped it
    host: str = ""
    process: int = 0
    began: float = 0
    written: float = 0
    counts: str = ""
    summary: str = ""  # the counts, with the time that is left
    settled: int = 0
    total: int = 0
    training: list[TrainingRun] = []
    waiting: dict[str, int] = {}  # how many runs, by what they wait for
    mishaps: list[Mishap] = []  # the first runs that failed or diverged

    @property
    def age(self) -> float:
        return max(0.0, time.time() - self.written)

    @property
    def state(self) -> State:
        """Its stage, unless the driver has gone without a word."""
        # Two containers may share a host name but not their processes, so a fresh beat always counts.
        if self.stage not in ALIVE or self.age < 1.5 * BEAT_SECONDS:
            return self.stage
        if self.host == socket.gethostname() and not _exists(self.process):
            return "killed"
        return "silent" if self.age > SILENT_SECONDS else self.stage


def read_status(folder: Folder) -> Status | None:
    return parse(Status, folder.read(FILE), f"{folder.url}/{FILE}")


def write_status(folder: Folder, status: Status) -> None:
    folder.write(FILE, status.model_copy(update={"written": time.time()}).model_dump_json().encode())


def write_so_far(folder: Folder, outline: Outline) -> None:
    folder.write(SO_FAR, outline.model_dump_json().encode())


def read_latest_outline(folder: Folder) -> Outline | None:
    return parse(Outline, folder.read(SO_FAR), f"{folder.url}/{SO_FAR}") or read_outline(folder)


def _exists(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # it is another user's
        pass
    return True
