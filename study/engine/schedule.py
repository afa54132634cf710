"""Decides what trains next, and what becomes of each result or fault. It knows nothing of Ray."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from study.engine.jobs import Advanced, Checkpointed, Event, Finished, Job, Task
from study.engine.ledger import Ledger
from study.engine.logs import redact
from study.engine.progress import Progress
from study.engine.writer import Writer
from study.spec.runs import Run
from study.store.records import Record

if TYPE_CHECKING:
    from study.engine.search import Tuner

DEATHS_ALLOWED = 3  # of a run's worker, with no checkpoint in between
FAILURES_ALIKE = 5
JOB_SECONDS = 0.5  # runs much shorter than this share a job, because Tune spends about 20 ms on each


class Schedule:
    def __init__(self, ledger: Ledger, progress: Progress) -> None:
        self.ledger, self.progress, self.store, self.writer = ledger, progress, ledger.store, Writer()
        self.program = ledger.plan.program
        self.slots, self.uses_gpu, self.uses_trainer = 1, False, False
        self.hopeless: Record | None = None  # set when the first runs have all failed like this one
        self._ready: dict[str, deque[Run]] = {}  # by configuration; each takes its turn
        self._ready_count = 0
        self._waiting: dict[str, list[Run]] = defaultdict(list)  # by the id of their first stage
        self._jobs: dict[str, list[list[Run]]] = {}  # each job's unsettled runs, task by task
        self._excused: set[str] = set()
        self._deaths: Counter[str] = Counter()
        self._failures: list[tuple[Run, Record]] | None = None if ledger.cached else []
        self._seconds: deque[float] = deque(maxlen=20)
        self._searches = {tuner.key: tuner for tuner in ledger.searches if not tuner.is_over}
        self._refreshed: dict[str, float] = defaultdict(time.monotonic)
        self._checkpointed, self._advanced = self.store.checkpointed(), set[str]()
        self._earlier_claim, self._claimed = self.store.read_claim(ledger.plan.spec.name), -1
        if ledger.force:
            self._forget_earlier_work()
        self._claim()
        self._enqueue(ledger.missing)

    @property
    def is_over(self) -> bool:
        return not (self._ready or self._jobs or self._searches)

    def next_job(self, name: str) -> Job | None:
        if len(self._jobs) >= self.slots or not (batches := self._next_batches()):
            return None
        self._jobs[name] = batches
        in_trainer = self.uses_trainer and not batches[0][0].is_reference
        return Job([self._task(runs) for runs in batches], in_trainer)

    def handle(self, name: str, events: Sequence[Event]) -> None:
        if any(isinstance(event, Finished) for event in events):
            self.writer.submit(self.program.check_inputs_unchanged)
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

    def end_job(self, name: str, fault: str = "") -> None:
        """Whatever the job left unsettled goes back in line; what was training when its worker died is blamed."""
        batches = [batch for batch in self._jobs.pop(name) if batch]
        for run in batches[0] if batches and name not in self._excused else []:
            self._deaths[run.id] += 1
        self._excused.discard(name)
        for run in (run for batch in batches for run in batch):
            if self._deaths[run.id] < DEATHS_ALLOWED:
                self._enqueue([run])
            else:
                cause = "it may have run out of memory" + " or hung past train.timeout" * bool(run.timeout)
                self._fail(run, f"{redact(fault)}\nIts worker died {DEATHS_ALLOWED} times; {cause}".strip())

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
            self._enqueue([*self.ledger.want([run.first_stage]), run])
            return []
        return [[run]]

    def _next_runs(self) -> list[list[Run]]:
        pace = max(self._seconds, default=JOB_SECONDS)
        count = max(1, min(int(JOB_SECONDS / (pace + 0.002)), self._ready_count // (2 * self.slots)))
        batches: list[list[Run]] = []
        while self._ready and len(batches) < count:
            configuration = next(iter(self._ready))
            line = self._ready.pop(configuration)
            together = self.program.trainable.companions(line[0].configuration.settings, self.uses_gpu)
            if self._deaths[line[0].id]:
                together = count = 1  # alone, so that a second death has one suspect
            while line:
                batches.append([line.popleft() for _ in range(min(together, len(line)))])
                if not self.uses_trainer:  # the seeds of a configuration share a trainer
                    break
            count = 1 if self.uses_trainer else count
            self._ready |= {configuration: line} if line else {}
        self._ready_count -= sum(map(len, batches))
        return batches if pace < JOB_SECONDS else self._without_finished_elsewhere(batches)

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
        prepared = dict(self.program.trainable.prepare(settings))
        if resumed or first.first_stage:
            self.writer.flush()
        if first.first_stage:
            prepared["first_stage"] = self.store.artifacts(first.first_stage.id)
        checkpoints = {run_id: self.store.read_checkpoint(run_id) for run_id in resumed}
        run_ids = {run.seed: run.id for run in runs}
        return Task(
            settings,
            metric.name,
            metric.mode,
            run_ids,
            prepared,
            checkpoints,
            not first.search,
            first.bars,
            first.timeout,
        )

    def _enqueue(self, runs: Sequence[Run]) -> None:
        self._claim()
        for run in runs:
            earlier = self.ledger.records.get(run.first_stage.id) if run.first_stage else None
            if run.first_stage and earlier is None:
                self._waiting[run.first_stage.id].append(run)
            elif earlier and earlier.status != "done":
                self._fail(run, f"its first stage {earlier.status}: {earlier.error}")
            else:
                line = (
                    run.id
                    if run.search or (run.first_stage and not self.uses_trainer)
                    else run.configuration.id
                )
                self._ready.setdefault(line, deque()).append(run)
                self._ready_count += 1

    def _fail(self, run: Run, error: str) -> None:
        self._settle(run, Record(run_id=run.id, status="failed", error=error), b"")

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
            self._seconds.extend([record.seconds] * (record.status == "done"))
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
        if len(kinds) > 1 or None in kinds:
            self._failures = None
        elif len(self._failures) >= FAILURES_ALIKE and len(configurations) >= min(
            3, len(self.ledger.plan.untuned)
        ):
            self.hopeless = record

    def _refresh(self, tuner: "Tuner") -> None:
        """Take in the trials that another study has added to the same journal."""
        self._refreshed[tuner.key] = time.monotonic()
        if not self.ledger.force:
            found = self.ledger.current(self.store.journal(tuner.key, known=tuner.journal))
            tuner.merge({run_id: record for run_id, record in found.items() if record.status != "failed"})

    def _conclude_if_over(self, tuner: "Tuner") -> None:
        if tuner.is_over:
            self._refresh(tuner)
            del self._searches[tuner.key]
            self.writer.submit(self.store.remove_checkpoints, self._checkpoints_of(tuner))
            self._enqueue(self.ledger.conclude(tuner))

    def _checkpoints_of(self, tuner: "Tuner") -> list[str]:
        return [run_id for run_id in self._checkpointed if run_id.startswith(f"{tuner.key}-")]

    def _forget_earlier_work(self) -> None:
        """Under --force. A stored run stays until its replacement is committed."""
        self._checkpointed.clear()
        for tuner in self.ledger.searches:
            self.writer.submit(self.store.remove_trials, list(self.store.journal(tuner.key)))

    def _claim(self) -> None:
        """Before a run is committed, so that `study clean` never frees it. The old tables' runs stay claimed."""
        if self._claimed != len(self.ledger.wanted):
            self._claimed, claim = len(self.ledger.wanted), self.ledger.claim()
            claim.runs |= self._earlier_claim.runs
            claim.searches |= self._earlier_claim.searches
            self.writer.submit(self.store.write_claim, self.ledger.plan.spec.name, claim)
