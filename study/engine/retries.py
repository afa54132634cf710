"""What becomes of a run whose process or worker died, and when a study is not worth going on with."""

from collections import Counter, deque

from study.store.events import Died
from study.store.records import Record
from study.trainables.runs import Run

DEATHS_ALLOWED = 3  # with no checkpoint in between
FAILURES_ALIKE = 5


class RetryPolicy:
    def __init__(self) -> None:
        self._deaths: Counter[str] = Counter()
        self._again: deque[Run] = deque()
        self._alone: deque[Run] = deque()

    def __len__(self) -> int:
        """How many runs wait for another attempt."""
        return len(self._again) + len(self._alone)

    def put_back(self, run: Run) -> None:
        """For a run that lost its worker through no fault of its own."""
        self._again.append(run)

    def note_death(self, run: Run, death: Died) -> str:
        """Returns the run's error if it has had its last attempt."""
        self._deaths[run.id] += 1
        if self._deaths[run.id] >= DEATHS_ALLOWED:
            return f"{death.cause}, in each of {DEATHS_ALLOWED} attempts"
        is_last = self._deaths[run.id] == DEATHS_ALLOWED - 1
        (self._alone if is_last and death.lacked_memory else self._again).append(run)
        return ""

    def note_checkpoint(self, run: Run) -> None:
        """A run that gets further with each attempt will finish."""
        del self._deaths[run.id]

    def next(self) -> Run | None:
        return self._again.popleft() if self._again else None

    def next_alone(self) -> Run | None:
        """A run whose neighbours may have taken its memory. Nothing else may train beside it."""
        return self._alone.popleft() if self._alone else None


class FailureStreak:
    """Notices that a study's first runs have all failed with the same error."""

    def __init__(self, arms: int, has_results: bool) -> None:
        self.common_failure: Record | None = None
        self._enough = min(FAILURES_ALIKE, arms)
        self._is_broken = has_results
        self._errors: list[str] = []
        self._configurations: set[str] = set()

    def note(self, run: Run, record: Record) -> None:
        if self._is_broken or run.is_reference:
            return
        self._errors.append(record.last_error_line)
        self._configurations.add(run.configuration.id)
        if record.status != "failed" or self._errors[0] != self._errors[-1]:
            self._is_broken, self.common_failure = True, None
        elif len(self._errors) >= FAILURES_ALIKE and len(self._configurations) >= self._enough:
            self.common_failure = record
