"""Ray Tune runs the dispatcher's jobs: each is a trial, on reused actors."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count, product
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.callback import CallbackList
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from rich.text import Text

from study.engine import ray_private
from study.engine.dispatcher import Dispatcher
from study.engine.jobs import Job
from study.engine.lookout import Lookout
from study.engine.placement import Placement
from study.engine.roster import Roster
from study.engine.shipping import Shipment, shipped
from study.engine.spreading import spreading_share
from study.engine.survey import Survey
from study.engine.worker import Worker
from study.engine.workspace import Workspace
from study.spec.schema import Resources
from study.store.events import Started
from study.support import libraries
from study.support.files import digest
from study.support.masking import masked_text

SHIPMENTS_KEPT = 32  # in the object store; each first stage's weights are one


def run_on_tune(
    dispatcher: Dispatcher,
    workspaces: Sequence[Workspace],
    resources: Resources,
    survey: Survey,
    on_tick: Callable[[], None],
    callbacks: Sequence[tune.Callback] = (),
) -> list[dict[str, float]]:
    """One workspace for each of the dispatcher's studies. Returns the resources of the nodes that it ran on."""
    is_remote = workspaces[0].is_remote
    dispatcher.roster = _roster(dispatcher, workspaces)
    lookout = Lookout(survey, dispatcher, resources, on_tick)
    placement = lookout.first_placement()
    dispatcher.slots, dispatcher.gpu = placement.slots, placement.gpu
    dispatcher.uses_gpu, dispatcher.uses_trainer = placement.gpu > 0, placement.in_trainer
    workspaces = [replace(workspace, uses_gpu=placement.gpu > 0) for workspace in workspaces]
    if is_remote:
        programs = (study.committer.program for study in dispatcher.studies)
        workspaces = [
            shipped(each, program.declared) for each, program in zip(workspaces, programs, strict=True)
        ]
    source = _JobSource(dispatcher, lookout, placement)
    collector = _Collector(source, lookout)
    worker = tune.with_parameters(
        Worker, workspaces=workspaces, placement=placement, every_epoch=bool(callbacks)
    )
    for name in ("ray", "ray.tune", "ray.air"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with ray_private.losses_end_one_trial():
            tune.run(
                tune.with_resources(worker, lambda config: _request(placement, config["job"])),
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
    return [node.resources for node in lookout.seen.values()]


def _roster(dispatcher: Dispatcher, workspaces: Sequence[Workspace]) -> Roster:
    console = dispatcher.studies[0].progress.console
    roster = Roster(lambda line: console.print(Text(masked_text(line))), libraries.installed())
    modules = {name.partition(".")[0] for workspace in workspaces for name in workspace.libraries}
    found = (record for study in dispatcher.studies for _, record in study.committer.cache.found.values())
    roster.expect(libraries.providers(product(libraries.sites(), modules)), (record.used for record in found))
    return roster


def _request(placement: Placement, job: Job) -> tune.PlacementGroupFactory:
    if placement.in_trainer:
        return tune.PlacementGroupFactory([ray_private.HEAD_ONLY])
    bundle = {"CPU": placement.cpu, "GPU": job.gpu}
    return tune.PlacementGroupFactory(
        [bundle], bundle_label_selector=[job.selector] if job.excluded else None
    )


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        return ray_private.first_pending_trial(tune_controller)


class _JobSource(Searcher):
    """To Tune, the dispatcher is a search algorithm: it names the next trial, or says to wait."""

    def __init__(self, dispatcher: Dispatcher, lookout: Lookout, placement: Placement) -> None:
        super().__init__()
        self.dispatcher, self.lookout, self.placement = dispatcher, lookout, placement
        self.jobs: dict[str, tuple[str, Job]] = {}  # by unfinished trial, with the dispatcher's names
        self._starting: deque[tuple[str, Job]] = deque()
        self._names = map(str, count())
        # Beside another Ray job, a larger share might never be free.
        free, total = (each.get("GPU", 0) for each in (ray.available_resources(), ray.cluster_resources()))
        self._may_spread = free == total or not lookout.survey.is_remote
        self._ship = lru_cache(SHIPMENTS_KEPT)(lambda path: Shipment.of(path, digest(str(path))))

    def suggest(self, trial_id: str) -> Any:
        # A job's share of a GPU depends on how many start with it.
        while job := self.dispatcher.next_job(name := next(self._names)):
            self._starting.append((name, job))
        if not self._starting:
            return Searcher.FINISHED if self.dispatcher.is_over else None
        name, job = self._starting.popleft()
        if self._may_spread:
            held, starting = [other.gpu for _, other in self.jobs.values()], len(self._starting) + 1
            job.gpu = spreading_share(job.gpu, self.placement, self.lookout.shapes, held, starting)
        self.jobs[trial_id] = name, job
        if self.lookout.survey.is_remote:
            job.shipments = {path: self._ship(path) for task in job.tasks for path in task.prepared.values()}
        return {**job.config, "job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The collector has told the dispatcher."""


class _Collector(tune.Callback):
    """Takes our own parts out of trials and results, before any other callback sees them.

    It tells the dispatcher between Tune's steps, where an error of ours is not wrapped in one of Tune's.
    """

    def __init__(self, source: _JobSource, lookout: Lookout) -> None:
        self.source, self.dispatcher, self.lookout = source, source.dispatcher, lookout
        self.actors: dict[str, Any] = {}  # by running trial
        self._pending: deque[Callable[[], None]] = deque()
        self._faults: dict[str, str] = {}

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        job = self.source.jobs[trial.trial_id][1]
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
        self._pending.append(partial(self._end, trial.trial_id))

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        self.actors.pop(trial.trial_id, None)
        fault = (
            self._faults.pop(trial.trial_id, None) or Path(trial.error_file).read_text().partition("\n")[2]
        )
        self._pending.append(partial(self._end, trial.trial_id, fault.strip()))

    def on_step_end(self, **_: Any) -> None:
        while self._pending:
            self._pending.popleft()()
        self.dispatcher.tick()
        self.lookout.tick()

    def _handle(self, trial: str, events: Sequence[Any]) -> None:
        places = {node for event in events if isinstance(event, Started) for node in event.node_ids}
        if not places <= self.lookout.seen.keys():
            self.lookout.look()  # Ray gives work to a new node before the study has seen it
        name, _ = self.source.jobs[trial]
        if (unwanted := self.dispatcher.handle(name, events)) and trial in self.actors:
            self.actors[trial].stop_runs.remote(unwanted)

    def _end(self, trial: str, fault: str = "") -> None:
        if fault:
            self.lookout.look()
        name, _ = self.source.jobs.pop(trial)
        self.dispatcher.end_job(name, fault)


class _ScoresOnly(CallbackList):
    """The user's callbacks. They are spared the results that only carry output, or keep a long epoch in touch."""

    def on_trial_result(self, **info: Any) -> None:
        if "epoch" in info["result"] or "status" in info["result"]:
            super().on_trial_result(**info)
