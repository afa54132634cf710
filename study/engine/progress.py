"""One live display on a terminal; plain lines anywhere else."""

import time
from datetime import timedelta
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from study.engine.ledger import Ledger
from study.store.records import Record
from study.trainables.program import Run

LINE_SECONDS = 5  # the least time between plain lines
MOST_LISTED = 8


class Progress:
    def __init__(self, ledger: Ledger, console: Console) -> None:
        self.ledger, self.console = ledger, console
        self.done = self.failed = 0
        self.slots = 1
        self._seconds, self._printed, self._complaints = 0.0, time.monotonic(), 0
        self._training: dict[str, str] = {}
        self._live = Live(get_renderable=self._display, console=console, refresh_per_second=2, transient=True)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._live.stop()

    def advance(self, run: Run, epoch: int, value: float) -> None:
        self._training[run.id] = (
            f"{run.label}: epoch {epoch}, dev {run.configuration.metric.name} {value:.4g}"
        )
        self._print_line(self._training[run.id])

    def finish(self, run: Run, record: Record) -> None:
        self._training.pop(run.id, None)
        if record.status in ("failed", "diverged"):
            self._complaints += 1
            if self._complaints <= MOST_LISTED:
                self.console.print(Text(f"{run.label} {record.status}: {record.last_error_line}", "yellow"))
        if not run.is_reference:
            self.failed += record.status == "failed"
            self.done += record.status != "failed"
            self._seconds += record.seconds
            self._print_line()

    @property
    def counts(self) -> str:
        return f"{self.done} done, {self.ledger.cached} cached, {self.failed} failed, of {self.ledger.total}"

    def _summary(self) -> str:
        trained = self.done + self.failed
        left = self.ledger.total - self.ledger.cached - trained
        if not trained or left <= 0:
            return self.counts
        return f"{self.counts}; about {timedelta(seconds=round(self._seconds / trained * -(-left // self.slots)))} left"

    def _print_line(self, detail: str = "") -> None:
        if not self.console.is_terminal and time.monotonic() - self._printed > LINE_SECONDS * (
            4 if detail else 1
        ):
            self._printed = time.monotonic()
            self.console.print(Text(self._summary() + f" ({detail})" * bool(detail)))

    def _display(self) -> RenderableType:
        settled = self.done + self.failed + self.ledger.cached
        training = [Text(f"  {line}", "dim") for line in list(self._training.values())[:MOST_LISTED]]
        return Group(
            ProgressBar(self.ledger.total, settled, width=60), Text(f"\n{self._summary()}"), *training
        )
