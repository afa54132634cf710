"""What the driver sends to a worker, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from study.protocol import Mode, Settings
from study.store.records import Record


@dataclass(frozen=True)
class Task:
    """Seeds of one configuration that train side by side; usually just one."""

    settings: Settings
    metric: str
    mode: Mode
    run_ids: Mapping[int, str]  # by seed
    prepared: Mapping[str, Path] = field(default_factory=dict)
    checkpoints: Mapping[str, bytes] = field(default_factory=dict)  # by run id
    final: bool = True
    bars: Mapping[int, float] = field(default_factory=dict)
    timeout: float | None = None


@dataclass
class Job:
    """One Tune trial: tasks that a worker does in turn."""

    tasks: Sequence[Task]
    in_trainer: bool = False
    shipments: Mapping[Path, Any] = field(default_factory=dict)  # how other nodes get the prepared files

    def __deepcopy__(self, memo: Any) -> "Job":
        """Tune keeps several copies of each trial's config for ever. Emptying this one frees them all."""
        return self

    def __repr__(self) -> str:
        return "job"


@dataclass(frozen=True)
class Advanced:
    run_id: str
    epoch: int
    value: float


@dataclass(frozen=True)
class Checkpointed:
    run_id: str
    content: bytes


@dataclass(frozen=True)
class Finished:
    record: Record
    artifacts: bytes = b""
    ends_job: bool = False  # the worker is about to go, through no fault of the job's other runs


Event = Advanced | Checkpointed | Finished
Emit = Callable[[Event], None]
