"""The runs that are ready to train, and how they are bundled into jobs."""

from collections import deque
from collections.abc import Callable
from math import inf

from study.trainables.program import Run

JOB_SECONDS = 0.5  # runs much shorter than this share a job, because Tune spends about 20 ms on each


class RunQueue:
    """Configurations take turns, so that a partial study already compares them all.

    In each round the slowest go first, so that the study does not end with one worker on a long run.
    """

    def __init__(self) -> None:
        self._lines: dict[str, deque[Run]] = {}
        self._round: deque[str] = deque()
        self._took: dict[str, float] = {}  # by configuration
        self._count = 0
        self._seconds: deque[float] = deque(maxlen=20)

    def __len__(self) -> int:
        return self._count

    @property
    def runs_are_short(self) -> bool:
        return max(self._seconds, default=JOB_SECONDS) < JOB_SECONDS

    def note_duration(self, run: Run, seconds: float) -> None:
        self._seconds.append(seconds)
        self._took[run.configuration.id] = seconds

    def add(self, run: Run) -> None:
        line = run.id if run.search else run.configuration.id
        self._lines.setdefault(line, deque()).append(run)
        self._count += 1

    def take(self, slots: int, companions: Callable[[Run], int], all_seeds: bool) -> list[list[Run]]:
        """A job's runs, task by task: with `all_seeds`, one whole configuration."""
        affordable = int(JOB_SECONDS / (max(self._seconds, default=JOB_SECONDS) + 0.002))
        tasks = 1 if all_seeds else max(1, min(affordable, self._count // (2 * slots)))
        batches: list[list[Run]] = []
        while self._lines and len(batches) < tasks:
            if not self._round:
                self._round.extend(sorted(self._lines, key=lambda name: -self._took.get(name, inf)))
            name = self._round.popleft()
            line = self._lines.pop(name)
            while line:
                batches.append([line.popleft() for _ in range(min(companions(line[0]), len(line)))])
                if not all_seeds:
                    break
            if line:
                self._lines[name] = line
        self._count -= sum(map(len, batches))
        return batches
