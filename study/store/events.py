"""What a worker tells the driver about a run. A run's record is made of these alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Epoch = dict[str, float]  # "epoch", its number, and means as train_<metric> and dev_<metric>
Status = Literal["done", "diverged", "failed", "pruned"]


@dataclass(frozen=True)
class Attachment:
    """A file in the store. It counts once a record or checkpoint in its folder names it."""

    name: str
    size: int


@dataclass
class Accesses:
    """What a run has touched so far, by absolute paths on the driver."""

    read: set[str] = field(default_factory=set)  # files, and folders whose files cannot be told apart
    listed: set[str] = field(default_factory=set)
    globbed: set[str] = field(default_factory=set)  # patterns
    written: set[str] = field(default_factory=set)
    libraries: dict[str, tuple[str, str]] = field(default_factory=dict)  # name: version, folder if not ours


@dataclass
class Outcome:
    status: Status = "done"
    error: str = ""
    best_epoch: int | None = None
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # the best epoch's means, by split
    parameters: int | None = None
    info: dict[str, float] = field(default_factory=dict)  # its other numbers, such as a latency
    cases: dict[str, Any] = field(default_factory=dict)  # by split
    seconds: float = 0
    device: str = ""
    workers: int = 1
    node: str = ""  # the driver fills it in


@dataclass(frozen=True)
class Started:
    run: str
    nodes: list[str]  # their host names
    node_ids: list[str] = field(default_factory=list)  # Ray's, as machines may share a name


@dataclass(frozen=True)
class Scored:
    run: str
    epochs: list[Epoch]


@dataclass(frozen=True)
class Printed:
    run: str
    text: str


@dataclass(frozen=True)
class Checkpointed:
    run: str
    content: Attachment
    accesses: Accesses


@dataclass(frozen=True)
class Finished:
    run: str
    outcome: Outcome
    accesses: Accesses = field(default_factory=Accesses)
    examples: bytes = b""  # the best epoch's values for each example
    artifacts: Attachment | None = None


@dataclass(frozen=True)
class Died:
    """The run's process ended without an outcome. Another attempt may fare better."""

    run: str
    cause: str
    lacked_memory: bool = False


@dataclass(frozen=True)
class Unstorable:
    """Neither the worker nor the driver can use the storage, so whatever trains on would be lost."""

    run: str
    cause: str


Event = Started | Scored | Printed | Checkpointed | Finished | Died | Unstorable
Emit = Callable[[Event], None]
