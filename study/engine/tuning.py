"""Ray Tune runs the schedule: each job is a trial, on reused actors."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.engine import cluster
from study.engine.jobs import Job
from study.engine.logs import log_file, tail
from study.engine.schedule import Schedule
from study.engine.worker import Worker
from study.engine.workspace import Shipment, Workspace
from study.errors import StudyError
from study.support.files import digest

HEAD_ONLY = {"node:__internal_head__": 0.0001}
RECOUNT_SECONDS = 5
SHIPMENTS_KEPT = 32  # in the object store; each first stage's weights are one


class _Hopeless(Exception):
    pass


def run_schedule(
    schedule: Schedule, is_remote: bool, scratch: Path, on_tick: Callable[[], None]
) -> list[dict[str, float]]:
    """Returns the resources of the nodes that it ran on."""
    resources = schedule.ledger.plan.spec.resources
    placement = cluster.place(resources, cluster.nodes(is_remote))
    schedule.uses_gpu, schedule.uses_trainer = placement.gpu > 0, placement.in_trainer
    schedule.slots = schedule.progress.slots = placement.slots
    # A trial that only drives a trainer takes no core from it, and stays on the node that is never reclaimed.
    bundle = HEAD_ONLY if placement.in_trainer else {"CPU": placement.cpu, "GPU": placement.gpu}
    dispatcher = _Dispatcher(schedule, is_remote)
    for name in ("ray", "ray.tune", "ray.air"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with contextlib.suppress(_Hopeless), _any_loss_as_a_death():
        workspace = Workspace.of(
            schedule.program,
            ray.put if is_remote else None,
            scratch=scratch,
            checkpoint_seconds=resources.checkpoint_seconds,
            uses_gpu=placement.gpu > 0,
        )
        schedule.start()
        tune.run(
            tune.with_parameters(Worker, workspace=workspace, placement=placement),
            resources_per_trial=tune.PlacementGroupFactory([bundle]),
            search_alg=dispatcher,
            scheduler=_InOrder(),
            callbacks=[_Collector(dispatcher, workspace.scratch, on_tick)],
            num_samples=-1,
            reuse_actors=True,
            raise_on_failed_trial=False,
            trial_dirname_creator=lambda trial: trial.trial_id,
            storage_path=str(scratch),
            verbose=0,
        )
    return [node["Resources"] for node in ray.nodes()]


@contextlib.contextmanager
def _any_loss_as_a_death() -> Iterator[None]:
    """Tune ends the whole experiment when Ray's memory monitor kills an actor, or a result is lost with its node."""
    get = ray.get

    def get_or_death(*arguments: Any, **options: Any) -> Any:
        try:
            return get(*arguments, **options)
        except (OutOfMemoryError, ObjectLostError) as error:
            raise RayActorError(error_msg=str(error).partition("\n")[0]) from None

    with patch.object(ray, "get", get_or_death):
        yield


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Tune's own looks through every trial there has been, at each of its steps."""
        return next((trial for trial in tune_controller.get_live_trials() if trial.status == "PENDING"), None)


class _Dispatcher(Searcher):
    """To Tune, the schedule is a search algorithm: it names the next job, or says to wait."""

    def __init__(self, schedule: Schedule, is_remote: bool) -> None:
        super().__init__()
        self.schedule, self.is_remote, self.jobs = schedule, is_remote, dict[str, Job]()
        self._ship = lru_cache(SHIPMENTS_KEPT)(
            lambda path: Shipment.of(digest(str(path)), [path], {}, ray.put)
        )

    def suggest(self, trial_id: str) -> Any:
        job = self.schedule.next_job(trial_id)
        if job is None:
            return Searcher.FINISHED if self.schedule.is_over else None
        paths: list[Path] = [path for task in job.tasks for path in task.prepared.values()]
        job.shipments = {path: self._ship(path) for path in paths if self.is_remote}
        self.jobs[trial_id] = job
        return {"job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The collector has told the schedule."""


class _Collector(tune.Callback):
    """Acts between Tune's steps, where an error of ours is not wrapped in one of Tune's."""

    def __init__(self, dispatcher: _Dispatcher, scratch: Path, on_tick: Callable[[], None]) -> None:
        self.dispatcher, self.schedule, self.on_tick = dispatcher, dispatcher.schedule, on_tick
        self._last_words = lambda run_id: tail(
            log_file(scratch, run_id)
        )  # where the worker was on this machine
        self._pending: list[Callable[[], None]] = []
        self._faults: dict[str, str] = {}
        self._counted = time.monotonic()

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        job = self.dispatcher.jobs.pop(trial.trial_id)
        job.tasks, job.shipments = [], {}

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        post = result.pop("post")
        self._pending.append(partial(self.schedule.handle, trial.trial_id, post.events))
        if post.fault:
            self._faults[trial.trial_id] = post.fault

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self._pending.append(partial(self.schedule.end_job, trial.trial_id))

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        self.dispatcher.jobs.pop(trial.trial_id, None)
        fault = self._faults.pop(trial.trial_id, None) or tail(Path(trial.error_file)).partition("\n")[2]
        self._pending.append(partial(self.schedule.end_job, trial.trial_id, fault.strip(), self._last_words))

    def on_step_end(self, **_: Any) -> None:
        while self._pending:
            self._pending.pop(0)()
        self.schedule.writer.check()
        if self.schedule.hopeless:
            raise _Hopeless
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._counted = time.monotonic()
            with contextlib.suppress(StudyError):  # nodes that are gone may come back
                placement = cluster.place(
                    self.schedule.ledger.plan.spec.resources, cluster.nodes(self.dispatcher.is_remote)
                )
                self.schedule.slots = self.schedule.progress.slots = placement.slots
        self.on_tick()
