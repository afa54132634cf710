"""What becomes of a run whose process or worker died, and when a study is not worth going on with."""

import re
from collections import Counter, deque

from study.store.events import Died, Finished
from study.store.records import Record
from study.trainables.runs import Run

DEATHS_ALLOWED = 3  # with no checkpoint in between
FAILURES_ALIKE = 5
# As torch, cuBLAS, cuDNN, CuPy, JAX and TensorFlow say it.
LACKS_GPU_MEMORY = re.compile(
    r"(CUDA|HIP)[\w :]* out of memory|OutOfMemoryError|CUDA_ERROR_OUT_OF_MEMORY|_STATUS_ALLOC_FAILED"
    r"|cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED|ResourceExhaustedError"
)


def filled_its_gpu(end: Finished | Died, output: str) -> bool:
    """A launcher such as torchrun buries the error in its output, and native code prints it and aborts.

    Seeds that trained together name it as their cause of death. They are first tried one at a time.
    """
    error = end.outcome.error if isinstance(end, Finished) else ""
    return bool(LACKS_GPU_MEMORY.search(error) or LACKS_GPU_MEMORY.search(output))


class RetryPolicy:
    def __init__(self) -> None:
        self._deaths: Counter[str] = Counter()
        self._again: deque[Run] = deque()
        self._alone: deque[Run] = deque()
        self._large: set[str] = set()  # configurations that ran out of memory on a shared GPU

    def __len__(self) -> int:
        """How many runs wait for another attempt."""
        return len(self._again) + len(self._alone)

    def put_back(self, run: Run) -> None:
        """For a run that lost its worker through no fault of its own."""
        self._again.append(run)

    def note_full_gpu(self, run: Run, in_trainer: bool) -> None:
        """Its next attempt, and those of its other seeds, get a whole GPU.

        A trainer keeps the shares that it began with, so there the run waits until nothing else trains.
        """
        self._large.add(run.configuration.id)
        (self._alone if in_trainer else self._again).append(run)

    def needs_whole_gpu(self, run: Run) -> bool:
        return run.configuration.id in self._large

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
