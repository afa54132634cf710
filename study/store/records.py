"""What is kept of one run."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from study.protocol import Settings
from study.store.filesystem import FORMAT

Scores = dict[str, float | list[float]]  # by metric: one number, or one per example


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    run_id: str
    status: Literal["done", "diverged", "failed", "pruned"] = "done"
    error: str = ""
    log: str = ""
    epochs: list[dict[str, float]] = []  # means, as train_<metric> and dev_<metric>
    best_epoch: int | None = None  # counted from 1
    scores: dict[str, Scores] = {}  # of the best epoch, by split
    parameters: int | None = None
    cases: dict[str, Any] = {}  # by split
    seconds: float = 0
    device: str = ""
    workers: int = 1
    artifacts: str = ""  # the name of their archive
    imports: dict[str, str] = {}  # digests of local modules that the id could not foresee
    # Search trials only
    point: Settings = {}
    asked: float = 0
    finished: float = 0

    @property
    def last_error_line(self) -> str:
        return self.error.rpartition("\n")[2]

    def as_log(self) -> str:
        epochs = [
            f"epoch {number}: " + ", ".join(f"{name} {value:.5g}" for name, value in means.items())
            for number, means in enumerate(self.epochs, 1)
        ]
        outcome = f"{self.status} after {self.seconds:.3f} s"
        return "".join(f"{part}\n" for part in [self.log.rstrip(), *epochs, self.error, outcome] if part)


class Claim(BaseModel):
    """What a study uses of the store, so that `study clean` spares it and `--dry-run` can name a change."""

    runs: set[str] = set()
    searches: set[str] = set()
    keys: dict[str, dict[str, str]] = {}  # the parts of each arm's id, by its label
    hardware: str = ""  # that it last trained on
