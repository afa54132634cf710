"""What is kept of one run."""

import math

from pydantic import BaseModel, ConfigDict

from study.protocol import Settings
from study.store.events import Attachment, Epoch, Status

FORMAT = 2
Curve = list[tuple[int, float]]  # epochs that have a dev score, each with its number


class Stored(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT


class Usage(BaseModel):
    """What a result depends on besides its run's id. Values are digests, but for libraries."""

    code: dict[str, str] = {}  # what the trainable's imports lead to
    files: dict[str, str] = {}  # by path from the working folder; a final slash stands for a folder's names
    variables: dict[str, str] = {}
    libraries: dict[str, str] = {}  # versions on the node that trained it
    library_folders: dict[str, str] = {}  # for those of another Python environment
    driver_libraries: dict[str, str] = {}  # the driver's versions at that time, where they differed
    first_stage: str = ""  # a record's id


class Record(Stored):
    """One result of a run. A run has another for each state of its code and files that it was trained on."""

    run: str
    version: str = ""
    status: Status = "done"
    error: str = ""
    epochs: list[Epoch] = []
    best_epoch: int | None = None
    scores: dict[str, dict[str, float]] = {}  # the best epoch's means, by split
    parameters: int | None = None
    info: dict[str, float] = {}
    cases: dict[str, object] = {}  # by split
    seconds: float = 0
    device: str = ""
    workers: int = 1
    node: str = ""
    finished: float = 0
    used: Usage = Usage()
    examples: Attachment | None = None
    artifacts: Attachment | None = None

    @property
    def id(self) -> str:
        return f"{self.run}-{self.version}"

    @property
    def attachments(self) -> list[Attachment]:
        return [each for each in (self.examples, self.artifacts) if each]

    @property
    def last_error_line(self) -> str:
        return self.error.rpartition("\n")[2]

    def summary(self) -> str:
        """The lines that close the run's log."""
        lines = [
            f"epoch {epoch['epoch']:.0f}: "
            + ", ".join(f"{name} {value:.5g}" for name, value in epoch.items() if name != "epoch")
            for epoch in self.epochs
        ]
        lines += [self.error, f"{self.status} after {self.seconds:.3f} s"]
        return "".join(f"{line}\n" for line in lines if line)


class Checkpoint(Stored):
    """The latest state of an unfinished run."""

    content: Attachment
    used: Usage
    written: float
    search: str = ""  # that the run is a trial of


class JournalEntry(Stored):
    """A search's use of one result as a trial."""

    record: str
    point: Settings
    asked: float
    finished: float
    elapsed: float = 0  # the seconds that its study had then searched for

    @property
    def run(self) -> str:
        return self.record.partition("-")[0]


def worst_status(records: list[Record]) -> Status:
    return min((record.status for record in records), key=["failed", "diverged", "pruned", "done"].index)


def curve_of(epochs: list[Epoch], metric: str) -> Curve:
    values = ((int(epoch["epoch"]), epoch.get(f"dev_{metric}", math.nan)) for epoch in epochs)
    return [(number, value) for number, value in values if not math.isnan(value)]
