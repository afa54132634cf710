"""Turns planners' runs into jobs, and hands each event to the part that owns it. It knows nothing of Ray."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from study.engine.committer import Committer
from study.engine.jobs import Job, Task
from study.engine.missing_files import advice
from study.engine.progress import Progress
from study.engine.retries import FailureStreak, RetryPolicy, filled_its_gpu
from study.engine.roster import Roster
from study.errors import StudyError
from study.store.events import (
    Checkpointed,
    Died,
    Event,
    Finished,
    Outcome,
    Printed,
    Scored,
    Started,
    Unstorable,
)
from study.store.records import Curve, Record
from study.support.interrupts import raise_if_interrupted
from study.support.masking import masked, masked_text
from study.trainables.runs import Run

JOB_SECONDS = 0.5  # runs much shorter than this share a job, because Tune spends about 20 ms on each
RUN_OVERHEAD_SECONDS = 0.01
LOW_MEMORY = "low on memory"  # Ray's words when it kills workers, the innocent among them, to save a node
NO_CUDA = (
    "Runs hold a GPU that torch cannot use, so their device is the CPU. "
    "Check torch's build and the GPU's driver, or set resources.gpu=0 to use every core."
)


class Agenda(Protocol):
    """The part of a `Planner` that the engine uses."""

    @property
    def is_over(self) -> bool: ...
    @property
    def ready(self) -> int: ...
    def next(self, trials: bool = True) -> Run | None: ...
    def more_seeds(self, run: Run, most: int) -> list[Run]: ...
    def should_stop(self, run: Run, curve: Curve) -> bool: ...
    def tell(self, run: Run, record: Record) -> None: ...


@dataclass(eq=False)
class Work:
    """One study, as the engine sees it."""

    name: str
    agenda: Agenda
    committer: Committer
    progress: Progress
    streak: FailureStreak
    may_fuse: bool = True
    retries: RetryPolicy = field(default_factory=RetryPolicy)
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=20))  # of its latest runs

    @property
    def is_over(self) -> bool:
        return self.agenda.is_over or self.streak.common_failure is not None


class Dispatcher:
    def __init__(self, studies: Sequence[Work], may_share_jobs: bool = True) -> None:
        self.studies, self.may_share_jobs = studies, may_share_jobs
        self.slots, self.gpu, self.uses_gpu, self.uses_trainer = 1, 0.0, False, False
        self.roster = Roster()
        self._jobs: dict[str, tuple[Work, Job, list[list[Run]]]] = {}  # with its unsettled runs, task by task
        self._places: dict[str, list[str]] = {}  # the nodes' ids, for each run that has started
        self._training: set[str] = set()
        self._evicted: set[str] = set()  # told to stop, because their node was avoided then
        self._duplicates: dict[str, list[tuple[Work, Run]]] = defaultdict(list)  # of runs that are training
        self._solitary = ""  # a job that has the machines to itself

    @property
    def is_over(self) -> bool:
        return not self._jobs and all(study.is_over for study in self.studies)

    @property
    def is_training(self) -> bool:
        return bool(self._places)

    def next_job(self, name: str) -> Job | None:
        if len(self._jobs) >= self.slots or self._solitary in self._jobs:
            return None
        unfinished = [study for study in self.studies if not study.is_over]
        for study in unfinished:
            if batches := self._next_batches(study):
                return self._job(name, study, batches)
        for study in unfinished if not self._jobs else []:
            if run := study.retries.next_alone():
                self._solitary = name
                return self._job(name, study, [[run]])
        return None

    def handle(self, name: str, events: Sequence[Event]) -> list[str]:
        """Returns the runs that should stop."""
        study, job, batches = self._jobs[name]
        runs, unwanted = {run.id: (run, batch) for batch in batches for run in batch}, []
        for event in (event for event in events if event.run in runs):
            run, batch = runs[event.run]
            match event:
                case Started(nodes=nodes, node_ids=ids):
                    study.committer.start(run, nodes)
                    is_tied_to_the_head = self.uses_trainer and not job.in_trainer
                    self._places[run.id] = [] if is_tied_to_the_head else ids
                case Scored() if self._is_misplaced(run):
                    pass
                case Checkpointed() if self.roster.judge_work(self._places.get(run.id, []), event.accesses):
                    pass
                case Scored():
                    unwanted += self._scored(study, run, event)
                case Printed(text=text):
                    study.committer.add_output(run, text)
                case Checkpointed():
                    study.committer.checkpoint(run, event)
                    study.retries.note_checkpoint(run)
                case Unstorable(cause=cause):
                    raise StudyError(cause)
                case Finished() | Died():
                    batch.remove(run)
                    self._end(name, run, event)
        misplaced = [run.id for batch in batches for run in batch if self._is_misplaced(run)]
        self._evicted.update(misplaced)
        return unwanted + misplaced

    def end_job(self, name: str, fault: str = "") -> None:
        """What the job left unsettled is tried again. What was training when its worker died is blamed."""
        study, job, batches = self._jobs[name]
        cause = f"{masked_text(fault)}\nIts worker died; it may have crashed or run out of memory".strip()
        for position, batch in enumerate(filter(None, batches)):
            for run in batch:
                # A worker that never got going may have been on a node that has been found out since.
                is_excused = run.id not in self._places and not self.roster.avoided.keys() <= job.excluded
                if position == 0 and not is_excused:
                    self._end(name, run, Died(run.id, cause, LOW_MEMORY in fault))
                else:
                    study.retries.put_back(run)
                    self._release(run)
        del self._jobs[name]

    def tick(self) -> None:
        raise_if_interrupted()
        for study in self.studies:
            study.committer.flush()
            study.committer.writer.check()

    def _next_batches(self, study: Work) -> list[list[Run]]:
        """A run that is tried again goes by itself, so that the next death has one suspect."""
        while run := study.retries.next():
            if self._must_train(study, run):
                return [[run]]
        longest = max(study.durations, default=JOB_SECONDS)
        affordable = int(JOB_SECONDS / (longest + RUN_OVERHEAD_SECONDS)) if self.may_share_jobs else 1
        most = max(1, min(affordable, study.agenda.ready // (2 * self.slots)))
        batches: list[list[Run]] = []
        while len(batches) < most and (run := study.agenda.next(trials=not batches)):
            together = study.committer.program.trainable.companions(run.configuration.settings, self.uses_gpu)
            may_fuse = study.may_fuse and self.may_share_jobs and not run.first_stage
            seeds = [run, *study.agenda.more_seeds(run, together - 1 if may_fuse else 0)]
            if batch := [each for each in seeds if self._must_train(study, each)]:
                batches.append(batch)
                if run.search:
                    break
        return batches

    def _must_train(self, study: Work, run: Run) -> bool:
        """Another study may be training the run, or may have done so since this one began."""
        if run.id in self._training:
            self._duplicates[run.id].append((study, run))
            return False
        first_stage = study.committer.cache.first_stage(run)
        if first_stage and first_stage.status != "done":
            study.committer.begin(run)
            self._fail(study, run, f"its first stage {first_stage.status}: {first_stage.error}")
            return False
        if found := study.committer.finished_elsewhere(run):
            study.streak.note(run, found)
            study.agenda.tell(run, found)
            return False
        self._training.add(run.id)
        return True

    def _job(self, name: str, study: Work, batches: list[list[Run]]) -> Job:
        self._training.update(run.id for batch in batches for run in batch)
        first, runs = batches[0][0], sum(map(len, batches))
        config = {"study": study.name, "variant": first.arm, "seed": first.seed, "run": first.label}
        config |= masked(first.configuration.settings)
        tasks = [self._task(study, batch) for batch in batches]
        in_trainer = self.uses_trainer and not first.is_reference
        job = Job(
            self.studies.index(study),
            tasks,
            config if runs == 1 else {"study": study.name, "runs": runs},
            in_trainer,
            gpu=1 if self.gpu and study.retries.needs_whole_gpu(first) else self.gpu,
            excluded=self.roster.excluded(first.id),
        )
        self._jobs[name] = study, job, batches
        return job

    def _task(self, study: Work, runs: list[Run]) -> Task:
        first, committer = runs[0], study.committer
        prepared = committer.program.prepare(first.configuration.settings)
        first_stage = committer.cache.first_stage(first)
        stored = {"first_stage": committer.store.artifacts_name(first_stage)} if first_stage else {}
        return Task.of(runs, prepared, {run.id: committer.begin(run) for run in runs}, stored)

    def _scored(self, study: Work, run: Run, event: Scored) -> list[str]:
        for epoch in event.epochs:
            if curve := study.committer.add_epoch(run, epoch):
                study.progress.advance(run, *curve[-1])
                if run.search and study.agenda.should_stop(run, curve):
                    study.committer.prune(run)
                    return [run.id]
        return []

    def _end(self, name: str, run: Run, event: Finished | Died) -> None:
        study, job, _ = self._jobs[name]
        nodes = self._places.get(run.id, [])
        if isinstance(event, Finished) and event.outcome.status != "failed":
            excuse, is_crowded_out = self.roster.judge_success(run.id, nodes, event.accesses), False
        else:
            error = event.cause if isinstance(event, Died) else event.outcome.error
            excuse = self.roster.judge_failure(run.id, nodes, error)
            is_crowded_out = self._shares_a_gpu(name) and filled_its_gpu(event, study.committer.output(run))

        if excuse or run.id in self._evicted:
            study.committer.lose(run, excuse or "Its node was avoided for a time")
            study.retries.put_back(run)
        elif is_crowded_out:
            study.committer.lose(
                run, f"{error}\nIt ran out of memory on a shared GPU, and gets one to itself"
            )
            study.retries.note_full_gpu(run, job.in_trainer)
        elif isinstance(event, Finished):
            self._settle(study, run, event)
        elif last_error := study.retries.note_death(run, event):
            self._fail(study, run, last_error)
        else:
            study.committer.lose(run, event.cause)
        self._release(run)

    def _shares_a_gpu(self, name: str) -> bool:
        _, job, _ = self._jobs[name]
        is_alone = self.slots == 1 or (name == self._solitary if job.in_trainer else job.gpu >= 1)
        return 0 < self.gpu < 1 and not is_alone

    def _is_misplaced(self, run: Run) -> bool:
        nodes = self._places.get(run.id, [])
        return run.id in self._evicted or not self.roster.avoided.keys().isdisjoint(nodes)

    def _release(self, run: Run) -> None:
        self._training.discard(run.id)
        self._evicted.discard(run.id)
        self._places.pop(run.id, None)
        for study, duplicate in self._duplicates.pop(run.id, []):
            study.retries.put_back(duplicate)

    def _fail(self, study: Work, run: Run, error: str) -> None:
        self._settle(study, run, Finished(run.id, Outcome("failed", error)))

    def _settle(self, study: Work, run: Run, event: Finished) -> None:
        if nodes := self._places.get(run.id):
            outcome, project = event.outcome, study.committer.program.project
            outcome.node = self.roster.named(nodes)
            if self.roster.is_cluster:
                outcome.error += advice(outcome.error, outcome.node, project.folder)
        record = study.committer.finish(run, event)
        if self.uses_gpu and record.device == "cpu" and not run.is_reference:
            self.uses_gpu = False
            logging.getLogger("study").warning(NO_CUDA)
        if record.status == "done" and not run.is_reference:
            study.durations.append(record.seconds)
        study.streak.note(run, record)
        study.agenda.tell(run, record)
        study.progress.finish(run, record)
