"""Ray Tune runs the dispatcher's jobs: each is a trial, on reused actors."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.callback import CallbackList
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.engine import placement as placing
from study.engine import ray_private
from study.engine.dispatcher import Dispatcher
from study.engine.jobs import Job
from study.engine.shipping import Shipment, shipped
from study.engine.worker import Worker
from study.engine.workspace import Workspace
from study.errors import StudyError
from study.spec.schema import Resources
from study.support.files import digest

RECOUNT_SECONDS = 5
SHIPMENTS_KEPT = 32  # in the object store; each first stage's weights are one


def run_on_tune(
    dispatcher: Dispatcher,
    workspaces: Sequence[Workspace],
    resources: Resources,
    on_tick: Callable[[], None],
    callbacks: Sequence[tune.Callback] = (),
) -> list[dict[str, float]]:
    """One workspace for each of the dispatcher's studies. Returns the resources of the nodes that it ran on."""
    is_remote = workspaces[0].is_remote
    placement = placing.place(resources, placing.nodes(is_remote))
    dispatcher.slots, dispatcher.uses_gpu, dispatcher.uses_trainer = (
        placement.slots,
        placement.gpu > 0,
        placement.in_trainer,
    )
    workspaces = [replace(workspace, uses_gpu=placement.gpu > 0) for workspace in workspaces]
    if is_remote:
        programs = (study.committer.program for study in dispatcher.studies)
        workspaces = [
            shipped(each, program.declared) for each, program in zip(workspaces, programs, strict=True)
        ]
    bundle = ray_private.HEAD_ONLY if placement.in_trainer else {"CPU": placement.cpu, "GPU": placement.gpu}
    source = _JobSource(dispatcher, is_remote)
    collector = _Collector(source, resources, on_tick)
    for name in ("ray", "ray.tune", "ray.air"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with ray_private.losses_end_one_trial():
            tune.run(
                tune.with_parameters(
                    Worker, workspaces=workspaces, placement=placement, every_epoch=bool(callbacks)
                ),
                resources_per_trial=tune.PlacementGroupFactory([bundle]),
                search_alg=source,
                scheduler=_InOrder(),
                callbacks=[collector, _ScoresOnly(list(callbacks))],
                num_samples=-1,
                reuse_actors=True,
                raise_on_failed_trial=False,
                trial_name_creator=lambda trial: trial.config.get("run", "short runs"),
                trial_dirname_creator=lambda trial: trial.trial_id,
                storage_path=str(workspaces[0].scratch),
                verbose=0,
            )
    finally:
        for actor in collector.actors.values():  # on a Ray that outlives the study, their runs would go on
            ray.kill(actor)
    return [node["Resources"] for node in ray.nodes()]


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        return ray_private.first_pending_trial(tune_controller)


class _JobSource(Searcher):
    """To Tune, the dispatcher is a search algorithm: it names the next trial, or says to wait."""

    def __init__(self, dispatcher: Dispatcher, is_remote: bool) -> None:
        super().__init__()
        self.dispatcher, self.is_remote, self.unstarted = dispatcher, is_remote, dict[str, Job]()
        self._ship = lru_cache(SHIPMENTS_KEPT)(lambda path: Shipment.of(path, digest(str(path))))

    def suggest(self, trial_id: str) -> Any:
        job = self.dispatcher.next_job(trial_id)
        if job is None:
            return Searcher.FINISHED if self.dispatcher.is_over else None
        if self.is_remote:
            job.shipments = {path: self._ship(path) for task in job.tasks for path in task.prepared.values()}
        self.unstarted[trial_id] = job
        return {**job.config, "job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The collector has told the dispatcher."""


class _Collector(tune.Callback):
    """Takes our own parts out of trials and results, before any other callback sees them.

    It tells the dispatcher between Tune's steps, where an error of ours is not wrapped in one of Tune's.
    """

    def __init__(self, source: _JobSource, resources: Resources, on_tick: Callable[[], None]) -> None:
        self.source, self.dispatcher, self.resources, self.on_tick = (
            source,
            source.dispatcher,
            resources,
            on_tick,
        )
        self.actors: dict[str, Any] = {}  # by running trial
        self._pending: deque[Callable[[], None]] = deque()
        self._faults: dict[str, str] = {}
        self._counted = time.monotonic()

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        job = self.source.unstarted.pop(trial.trial_id)
        job.tasks, job.shipments = [], {}
        trial.config.pop("job", None)
        trial.evaluated_params.pop("job", None)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        post = result.pop("post")
        result["training_iteration"] = result.get("epoch", trial.last_result.get("training_iteration", 0))
        if post.actor:
            self.actors[trial.trial_id] = post.actor
        if post.fault:
            self._faults[trial.trial_id] = post.fault
        self._pending.append(partial(self._handle, trial.trial_id, post.events))

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self.actors.pop(trial.trial_id, None)
        self._pending.append(partial(self.dispatcher.end_job, trial.trial_id))

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        self.source.unstarted.pop(trial.trial_id, None)
        self.actors.pop(trial.trial_id, None)
        fault = (
            self._faults.pop(trial.trial_id, None) or Path(trial.error_file).read_text().partition("\n")[2]
        )
        self._pending.append(partial(self.dispatcher.end_job, trial.trial_id, fault.strip()))

    def on_step_end(self, **_: Any) -> None:
        while self._pending:
            self._pending.popleft()()
        self.dispatcher.tick()
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._counted = time.monotonic()
            with contextlib.suppress(StudyError):  # nodes that are gone may come back
                self.dispatcher.slots = placing.place(
                    self.resources, placing.nodes(self.source.is_remote)
                ).slots
        self.on_tick()

    def _handle(self, trial: str, events: Sequence[Any]) -> None:
        if (unwanted := self.dispatcher.handle(trial, events)) and trial in self.actors:
            self.actors[trial].stop_runs.remote(unwanted)


class _ScoresOnly(CallbackList):
    """The user's callbacks. They are spared the results that only carry output, or keep a long epoch in touch."""

    def on_trial_result(self, **info: Any) -> None:
        if "epoch" in info["result"] or "status" in info["result"]:
            super().on_trial_result(**info)
