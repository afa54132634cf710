"""One point of a search, and what became of it."""

import math
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from study.protocol import Settings
from study.spec.schema import Metric
from study.store.events import Status
from study.store.records import Curve, Record, curve_of, worst_status
from study.trainables.runs import Run


@dataclass(eq=False)
class Trial:
    """Scores here are signed, so that higher is better."""

    point: Settings
    runs: list[Run]  # one for each of its seeds
    asked: float
    finished: float = math.inf
    records: dict[str, Record] = field(default_factory=dict)  # by run
    best_so_far: list[float] = field(default_factory=list)  # after each epoch that has a dev score
    status: Status | None = None  # None until all its runs have ended
    score: float = -math.inf

    @property
    def id(self) -> str:
        return self.runs[0].id

    @property
    def metric(self) -> Metric:
        return self.runs[0].configuration.metric

    def note_curve(self, curve: Curve) -> None:
        self.best_so_far = list(accumulate((signed(value, self.metric) for _, value in curve), max))

    def add(self, record: Record) -> None:
        self.records[record.run] = record
        if len(self.records) < len(self.runs):
            return
        self.status = worst_status(list(self.records.values()))
        self.best_so_far = []  # a trial that broke sets no standard for others
        if self.status in ("done", "pruned"):
            self.note_curve(curve_of(record.epochs, self.metric.name))
            self.score = fmean(dev_score(each, self.metric) for each in self.records.values())


def signed(value: float, metric: Metric) -> float:
    return value if metric.mode == "max" else -value


def dev_score(record: Record, metric: Metric) -> float:
    """Higher is better, and a run with no score is the worst."""
    value = record.scores.get("dev", {}).get(metric.name, math.nan)
    return signed(value, metric) if math.isfinite(value) else -math.inf
