"""What a run's process is asked to do, and the files through which it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from study.protocol import Mode, Settings, Trainable

# In an attempt's folder
REQUEST, OUTPUT, ACCESSES, STACK, STARTED = (
    "request.pickle",
    "output.log",
    "accesses.jsonl",
    "stack.txt",
    "started",
)
# In the folder of each of its runs
EPOCHS, OUTCOME, EXAMPLES = "epochs.jsonl", "outcome.pickle", "examples.npz"
RESUME, CHECKPOINT, ARTIFACTS = "resume.zip", "checkpoint.zip", "kept/artifacts"


@dataclass(frozen=True)
class Surroundings:
    """What makes a process look as if the user had started it in the project."""

    folder: Path
    import_path: Sequence[str]
    environment: Mapping[str, str]
    watch: Mapping[str, Any] | None  # the watcher's settings


@dataclass(frozen=True)
class Request:
    surroundings: Surroundings
    trainable: Trainable | str
    settings: Settings
    metric: str
    mode: Mode
    final: bool
    run_ids: Mapping[int, str]  # by seed
    inputs: Mapping[str, Path]
    checkpoint_seconds: float
    device: str
    rank: int = 0
    world_size: int = 1
    backend: str = ""  # of torch.distributed, where the process is to join a group
    interactive: bool = False  # it keeps the terminal
    scoring: Mapping[str, str] = field(default_factory=dict)  # entries by metric
    folds: int | None = None
    fold: int | None = None
