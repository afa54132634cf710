"""One live display on a terminal; plain lines anywhere else."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from study.store.records import Record
from study.trainables.runs import Run

LINE_SECONDS = 5  # the least time between plain lines
EPOCH_LINE_SECONDS = 20
MOST_LISTED = 8


class Counted(Protocol):
    @property
    def total(self) -> int: ...
    @property
    def settled(self) -> int: ...


class Progress:
    """Of one study. `prefix` names it where there are several."""

    def __init__(self, runs: Counted, console: Console, prefix: str = "") -> None:
        self.runs, self.console, self.prefix = runs, console, prefix
        self.done = self.failed = 0
        self.awaited = ""  # what holds up all runs
        self._began = self._printed = time.monotonic()
        self.mishaps: list[tuple[Run, Record]] = []  # the first runs that failed or diverged
        self._training: dict[str, tuple[Run, int, float]] = {}
        self._shown = 0, 0, ""  # the display's thread must not look at a planner that is being changed

    @property
    def cached(self) -> int:
        return max(0, self.runs.settled - self.done - self.failed)

    @property
    def counts(self) -> str:
        return f"{self.done} done, {self.cached} cached, {self.failed} failed, of {self.runs.total}"

    def advance(self, run: Run, epoch: int, value: float) -> None:
        self._training[run.id] = run, epoch, value
        if self._is_line_due(EPOCH_LINE_SECONDS):
            self.console.print(Text(f"{self.summary()} ({_doing(run, epoch, value)})"))

    def finish(self, run: Run, record: Record) -> None:
        self._training.pop(run.id, None)
        if record.status in ("failed", "diverged") and len(self.mishaps) < MOST_LISTED:
            self.mishaps.append((run, record))
            line = f"{self.prefix}{run.label} {record.status}: {record.last_error_line}"
            self.console.print(Text(line, "yellow"))
        if run.is_reference:
            return
        if not self.done + self.failed:
            self._began = time.monotonic() - record.seconds
        if record.status == "failed":
            self.failed += 1
        else:
            self.done += 1
        if self.console.is_terminal:
            self.update_display()
        elif self._is_line_due(LINE_SECONDS):
            self.console.print(Text(self.summary()))

    def update_display(self) -> None:
        self._shown = self.runs.total, self.runs.settled, self.summary()

    def display(self) -> RenderableType:
        total, settled, summary = self._shown
        training = [Text(f"  {_doing(*each)}", "dim") for each in list(self._training.values())[:MOST_LISTED]]
        return Group(ProgressBar(total, settled, width=60), Text(f"\n{summary}"), *training)

    def summary(self) -> str:
        trained, left = self.done + self.failed, self.runs.total - self.runs.settled
        if not trained or left <= 0:
            return self.prefix + self.counts
        seconds = (time.monotonic() - self._began) / (trained + len(self._training) / 2) * left
        return f"{self.prefix}{self.counts}; about {timedelta(seconds=round(seconds))} left"

    def _is_line_due(self, seconds: float) -> bool:
        if self.console.is_terminal or time.monotonic() - self._printed < seconds:
            return False
        self._printed = time.monotonic()
        return True


@contextmanager
def displayed(studies: Sequence[Progress], console: Console) -> Iterator[None]:
    if not console.is_terminal:
        yield
        return
    for study in studies:
        study.update_display()

    def display() -> RenderableType:
        return Group(*(study.display() for study in studies))

    with Live(get_renderable=display, console=console, refresh_per_second=2, transient=True):
        yield


def _doing(run: Run, epoch: int, value: float) -> str:
    return f"{run.label}: epoch {epoch}, dev {run.configuration.metric.name} {value:.4g}"
