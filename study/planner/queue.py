"""The final runs that are ready to train, and their order."""

from collections import deque
from math import inf

from study.trainables.runs import Run


class RunQueue:
    """Configurations take turns, so that a partial study already compares them all.

    In each round the slowest go first, so that the study does not end with one worker on a long run.
    """

    def __init__(self) -> None:
        self._lines: dict[str, deque[Run]] = {}  # by configuration
        self._round: deque[str] = deque()
        self._seconds: dict[str, float] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def note_duration(self, run: Run, seconds: float) -> None:
        self._seconds[run.configuration.id] = seconds

    def add(self, run: Run) -> None:
        self._lines.setdefault(run.configuration.id, deque()).append(run)
        self._count += 1

    def take(self) -> Run:
        while True:
            if not self._round:
                self._round.extend(sorted(self._lines, key=lambda name: -self._seconds.get(name, inf)))
            if runs := self.take_seeds(self._round.popleft(), 1):
                return runs[0]

    def take_seeds(self, configuration: str, most: int) -> list[Run]:
        line = self._lines.get(configuration, deque())
        runs = [line.popleft() for _ in range(min(most, len(line)))]
        if not line:
            self._lines.pop(configuration, None)
        self._count -= len(runs)
        return runs
