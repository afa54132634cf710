"""Decides what trains next, and what becomes of each result or fault. It knows nothing of Ray."""

import logging
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from study.engine.jobs import Advanced, Checkpointed, Event, Finished, Job, Task
from study.engine.ledger import Ledger
from study.engine.logs import redact
from study.engine.progress import Progress
from study.engine.queueing import RunQueue
from study.engine.writer import Writer
from study.errors import StudyError
from study.store.records import Record
from study.trainables.program import Run

if TYPE_CHECKING:
    from study.planner.search import Tuner

DEATHS_ALLOWED = 3  # of a run's worker, with no checkpoint in between
FAILURES_ALIKE = 5
LOW_MEMORY = "low on memory"  # Ray's words when it kills workers, the innocent among them, to save a node
NO_CUDA = (
    "Runs hold a GPU that torch cannot use, so their device is the CPU. "
    "Check torch's build and the GPU's driver, or set resources.gpu=0 to use every core."
)


class Schedule:
    def __init__(self, ledger: Ledger, progress: Progress) -> None:
        self.ledger, self.progress, self.store, self.writer = ledger, progress, ledger.store, Writer()
        self.program = ledger.plan.program
        self.slots, self.uses_gpu, self.uses_trainer = 1, False, False
        self.hopeless: Record | None = None  # set when the first runs have all failed like this one
        self._ready = RunQueue()
        self._waiting: dict[str, list[Run]] = defaultdict(list)  # by the id of their first stage
        self._jobs: dict[str, list[list[Run]]] = {}  # each job's unsettled runs, task by task
        self._crowded: deque[Run] = deque()  # their last try has the machines to itself
        self._alone = ""  # the job of such a try
        self._excused: set[str] = set()
        self._deaths: Counter[str] = Counter()
        self._failures: list[tuple[Run, Record]] | None = None if ledger.cached else []
        self._searches = {tuner.key: tuner for tuner in ledger.searches if not tuner.is_over}
        self._refreshed: dict[str, float] = defaultdict(time.monotonic)
        self._checkpointed, self._advanced = self.store.checkpointed(), set[str]()
        self._earlier_claim, self._claimed = self.store.read_claim(ledger.plan.spec.name), -1

    def start(self) -> None:
        """Once it is clear that the study can run."""
        if self.ledger.force:
            self._checkpointed.clear()
            for tuner in self.ledger.searches:
                self.writer.submit(self.store.forget, list(self.store.journal(tuner.key)))
        # In a fixed order, one bad corner of a sweep could stop the study early on every try.
        missing = self.ledger.missing
        turns = {run.configuration.id: random.random() for run in missing}
        self._add(sorted(missing, key=lambda run: turns[run.configuration.id]))

    @property
    def is_over(self) -> bool:
        return not (self._ready or self._crowded or self._jobs or self._searches)

    def next_job(self, name: str) -> Job | None:
        if len(self._jobs) >= self.slots or self._alone in self._jobs:
            return None
        if not (batches := self._next_batches()):
            if self._jobs or not self._crowded:
                return None
            batches, self._alone = [[self._crowded.popleft()]], name
        self._jobs[name] = batches
        in_trainer = self.uses_trainer and not batches[0][0].is_reference
        return Job([self._task(runs) for runs in batches], in_trainer)

    def handle(self, name: str, events: Sequence[Event]) -> None:
        if finished := [event.record for event in events if isinstance(event, Finished)]:
            self.writer.submit(self.program.check_inputs_unchanged, time.monotonic())
            for changed in self.ledger.changed_imports(finished[-1]):
                raise StudyError(f"{changed} changed while the study was running; run it again")
        runs = {run.id: (run, batch) for batch in self._jobs[name] for run in batch}
        for event in events:
            match event:
                case Advanced(run_id, epoch, value) if run_id in runs:
                    self.progress.advance(runs[run_id][0], epoch, value)
                case Checkpointed(run_id, content) if run_id in runs:
                    self._checkpointed.add(run_id)
                    self._advanced.add(run_id)
                    del self._deaths[run_id]
                    self.writer.submit(self.store.write_checkpoint, run_id, content)
                case Finished(record, artifacts, ends_job) if record.run_id in runs:
                    run, batch = runs.pop(record.run_id)
                    batch.remove(run)
                    self._excused.update([name] * ends_job)
                    self._settle(run, record, artifacts)

    def end_job(self, name: str, fault: str = "", last_words: Callable[[str], str] = lambda _: "") -> None:
        """What the job left unsettled goes back in line. What was training when its worker died is blamed."""
        batches = [batch for batch in self._jobs.pop(name) if batch]
        for run in batches[0] if batches and name not in self._excused else []:
            self._deaths[run.id] += 1
        self._excused.discard(name)
        for run in (run for batch in batches for run in batch):
            if self._deaths[run.id] == DEATHS_ALLOWED - 1 and LOW_MEMORY in fault:
                self._crowded.append(run)
            elif self._deaths[run.id] < DEATHS_ALLOWED:
                self._enqueue([run])
            else:
                causes = "crashed or run out of memory" + ", or hung past train.timeout" * bool(run.timeout)
                verdict = f"Its worker died {DEATHS_ALLOWED} times; it may have {causes}"
                self._fail(run, f"{fault}\n{verdict}".strip(), last_words(run.id))

    def _next_batches(self) -> list[list[Run]]:
        """An idle search comes first, as final runs wait for it. A busy one comes last: it learns from waiting."""
        while True:
            asking = [tuner for tuner in self._searches.values() if tuner.missing]
            tuner = min(asking, key=lambda tuner: (len(tuner.running), -tuner.missing), default=None)
            if tuner and not (tuner.running and self._ready):
                if batches := self._next_trial(tuner):
                    return batches
            elif not self._ready:
                return []
            elif batches := self._next_runs():
                return batches

    def _next_trial(self, tuner: "Tuner") -> list[list[Run]]:
        if time.monotonic() - self._refreshed[tuner.key] > 2:
            self._refresh(tuner)
        run = tuner.ask() if tuner.missing else None
        if run is None:
            self._conclude_if_over(tuner)
            return []
        if run.first_stage:
            self._add(self.ledger.want([run.first_stage]))
            self._enqueue([run])
            return []
        return [[run]]

    def _next_runs(self) -> list[list[Run]]:
        batches = self._ready.take(self.slots, self._companions, all_seeds=self.uses_trainer)
        return batches if self._ready.runs_are_short else self._without_finished_elsewhere(batches)

    def _companions(self, run: Run) -> int:
        """A run that has seen a worker die goes alone, so that the next death has one suspect."""
        if self._deaths[run.id] or run.first_stage:
            return 1
        return self.program.trainable.companions(run.configuration.settings, self.uses_gpu)

    def _without_finished_elsewhere(self, batches: list[list[Run]]) -> list[list[Run]]:
        """Another study on the same storage may have done a run since this one began."""
        found = self.ledger.stored([run.id for batch in batches for run in batch if not run.search])
        for run in (run for batch in batches for run in batch if run.id in found):
            self.ledger.cached += not run.is_reference
            self._failures = None
            self._accept(run, found[run.id])
        return [left for batch in batches if (left := [run for run in batch if run.id not in found])]

    def _task(self, runs: list[Run]) -> Task:
        first = runs[0]
        settings, metric = first.configuration.settings, first.configuration.metric
        resumed = [run.id for run in runs if run.id in self._checkpointed]
        prepared = self.program.prepare(settings)
        if resumed or first.first_stage:
            self.writer.flush()
        if first.first_stage:
            prepared["first_stage"] = self.store.artifacts(first.first_stage.id)
        checkpoints = {run_id: self.store.read_checkpoint(run_id) for run_id in resumed}
        run_ids = {run.seed: run.id for run in runs}
        limits: dict[str, Any] = {"final": not first.search, "bars": first.bars, "timeout": first.timeout}
        return Task(settings, metric.name, metric.mode, run_ids, prepared, checkpoints, **limits)

    def _add(self, runs: Sequence[Run]) -> None:
        """Runs that are new to this invocation. Under --force, no old result may later stand among the new."""
        self._claim()
        if self.ledger.force:
            self.writer.submit(self.store.forget, [run.id for run in runs])
        self._enqueue(runs)

    def _enqueue(self, runs: Sequence[Run]) -> None:
        for run in runs:
            earlier = self.ledger.records.get(run.first_stage.id) if run.first_stage else None
            if run.first_stage and earlier is None:
                self._waiting[run.first_stage.id].append(run)
            elif earlier and earlier.status != "done":
                self._fail(run, f"its first stage {earlier.status}: {earlier.error}")
            else:
                self._ready.add(run)

    def _fail(self, run: Run, error: str, log: str = "") -> None:
        self._settle(run, Record(run_id=run.id, status="failed", error=redact(error), log=redact(log)), b"")

    def _settle(self, run: Run, record: Record, artifacts: bytes) -> None:
        failed = record.status == "failed"
        if run.search:
            self._searches[run.search].tell(record)
        if run.search or not failed:
            self.writer.submit(self.store.commit, record, artifacts)
        # A failed run keeps its checkpoint, unless that checkpoint led nowhere.
        if run.id in self._checkpointed and not (failed and run.id in self._advanced):
            self._checkpointed.remove(run.id)
            self.writer.submit(self.store.remove_checkpoints, [run.id])
        if not run.is_reference:
            self._watch_failures(run, record)
        if self.uses_gpu and record.device == "cpu" and not run.is_reference:
            self.uses_gpu = False
            logging.getLogger("study").warning(NO_CUDA)
        if record.status == "done" and not run.is_reference:
            self._ready.note_duration(run, record.seconds)
        self.ledger.trained.add(run.id)
        self.progress.finish(run, record)
        if run.search:
            self._conclude_if_over(self._searches[run.search])
        else:
            self._accept(run, record)

    def _accept(self, run: Run, record: Record) -> None:
        self.ledger.records[run.id] = record
        self._enqueue(self._waiting.pop(run.id, []))

    def _watch_failures(self, run: Run, record: Record) -> None:
        if self._failures is None:
            return
        self._failures.append((run, record))
        kinds = {each.last_error_line if each.status == "failed" else None for _, each in self._failures}
        configurations = {each.configuration.id for each, _ in self._failures}
        enough = min(FAILURES_ALIKE, len(self.ledger.plan.untuned))
        if len(kinds) > 1 or None in kinds:
            self._failures = None
        elif len(self._failures) >= FAILURES_ALIKE and len(configurations) >= enough:
            self.hopeless = record

    def _refresh(self, tuner: "Tuner") -> None:
        """Take in the trials that another study has added to the same journal."""
        self._refreshed[tuner.key] = time.monotonic()
        if not self.ledger.force:
            tuner.merge(self.ledger.current(self.store.journal(tuner.key, known=tuner.journal)))

    def _conclude_if_over(self, tuner: "Tuner") -> None:
        if tuner.is_over:
            self._refresh(tuner)
            del self._searches[tuner.key]
            self.writer.submit(self.store.remove_checkpoints, self._checkpoints_of(tuner))
            self._add(self.ledger.conclude(tuner))

    def _checkpoints_of(self, tuner: "Tuner") -> list[str]:
        return [run_id for run_id in self._checkpointed if run_id.startswith(f"{tuner.key}-")]

    def _claim(self) -> None:
        """Before a run is committed, so that `study clean` never frees it. The old tables' runs stay claimed."""
        if self._claimed != len(self.ledger.wanted):
            self._claimed, claim = len(self.ledger.wanted), self.ledger.claim()
            claim.runs |= self._earlier_claim.runs
            claim.searches |= self._earlier_claim.searches
            self.writer.submit(self.store.write_claim, self.ledger.plan.spec.name, claim)
