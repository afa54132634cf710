"""The Tune trainable: a warm actor that supervises one job after another."""

import queue
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray import tune

from study.engine.isolation.runner import Membership, Runner
from study.engine.jobs import Job, Task
from study.engine.placement import Placement
from study.engine.workspace import Workspace
from study.store.events import Emit, Event, Finished, Scored, Started

STEP_SECONDS = 1.0  # a step always returns, so that the driver can reach the actor
LINGER_SECONDS = 0.02  # for more events to share the trip to the driver
EVENTS_IN_A_STEP = 64
IDLE_SECONDS = 10  # after which a trainer gives up its nodes, for which another job's trainer may be waiting


@dataclass(repr=False)
class Post:
    """Opaque to Tune, which would flatten, copy and keep a dict."""

    events: list[Event] = field(default_factory=list)
    fault: str | None = None  # set once the job is over; empty if it ended well
    actor: Any = None  # with a job's first post, so that the driver can stop its runs


class WorkerBroken(Exception):
    """Tune replaces an actor that raises."""


class Worker(tune.Trainable):
    def setup(
        self, config: dict[str, Any], workspaces: Sequence[Workspace], placement: Placement, every_epoch: bool
    ) -> None:
        """Without `every_epoch`, Tune sees only the latest of epochs that come in quick succession."""
        self.workspaces, self.placement, self.every_epoch = workspaces, placement, every_epoch
        self.runners = [Runner(workspace) for workspace in workspaces]
        self.member = Membership(node_id=ray.get_runtime_context().get_node_id())
        self.trainer: Any = None
        self.is_broken, self.is_closing = False, threading.Lock()
        self.is_busy, self.has_new_job = threading.Lock(), threading.Event()
        self.reset_config(self.config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.outbox: queue.Queue[Event | str] = queue.Queue(EVENTS_IN_A_STEP)
        self.unwanted: set[str] = set()
        self.actor = ray.get_runtime_context().current_actor
        self.has_new_job.set()
        threading.Thread(target=self._serve, args=[config.pop("job")], daemon=True).start()
        return True

    def stop_runs(self, runs: Sequence[str]) -> None:
        self.unwanted.update(runs)

    def step(self) -> dict[str, Any]:
        if self.is_broken:
            raise WorkerBroken
        post, scores, self.actor = Post(actor=self.actor), dict[str, Any](), None
        while (
            post.fault is None and len(post.events) < EVENTS_IN_A_STEP and not (scores and self.every_epoch)
        ):
            try:
                item = self.outbox.get(timeout=LINGER_SECONDS if post.events else STEP_SECONDS)
            except queue.Empty:
                break
            if isinstance(item, str):
                post.fault = item
            else:
                post.events.append(item)
                scores |= _scores(item)
        self.is_broken = bool(post.fault)
        return {**scores, "post": post, "done": post.fault == ""}

    def cleanup(self) -> None:
        with self.is_closing:  # Tune ends the actor next, and a trainer that is cut off keeps its nodes
            trainer, self.trainer = self.trainer, None
            if trainer:
                trainer.close()

    def _send(self, event: Event) -> None:
        if isinstance(event, Scored) and self.every_epoch:
            for epoch in event.epochs:
                self.outbox.put(Scored(event.run, [epoch]))
        else:
            self.outbox.put(event)

    def _serve(self, job: Job) -> None:
        with self.is_busy:
            self.has_new_job.clear()
            self._work(job)
            if self.trainer and self.workspaces[0].is_remote and not self.has_new_job.wait(IDLE_SECONDS):
                self.cleanup()

    def _work(self, job: Job) -> None:
        try:
            for task in job.tasks:
                if job.in_trainer:
                    self._trainer(job.selector).run(job, task, self._send, self.unwanted)
                else:
                    run_here(self.runners[job.study], job, task, self._send, self.unwanted, self.member)
        except BaseException:
            self.outbox.put(traceback.format_exc())
        else:
            self.outbox.put("")

    def _trainer(self, selector: dict[str, str] | None) -> Any:
        from study.engine.trainer import Trainer  # it imports torch

        if self.trainer and self.trainer.selector != selector:
            self.cleanup()
        self.trainer = self.trainer or Trainer(self.workspaces, self.placement, selector)
        return self.trainer


def run_here(
    runner: Runner, job: Job, task: Task, emit: Emit, unwanted: set[str], member: Membership
) -> None:
    """A fault before the runs start, as of a full disk, still tells the driver which node to blame."""
    has_started = False

    def send(event: Event) -> None:
        nonlocal has_started
        has_started = True
        emit(event)

    try:
        runner.run(received(job, task), send, unwanted, member)
    except Exception:
        for run in () if has_started else task.run_ids.values():
            emit(Started(run, [], [member.node_id]))
        raise


def received(job: Job, task: Task) -> Task:
    """With its prepared files on this node."""
    prepared = {
        name: job.shipments[path].receive() if job.shipments else path for name, path in task.prepared.items()
    }
    return replace(task, prepared=prepared)


def _scores(event: Event) -> dict[str, Any]:
    """What Tune and its callbacks are told, under the names of the tables' columns."""
    if isinstance(event, Scored):
        return dict(event.epochs[-1])
    if isinstance(event, Finished):
        outcome = event.outcome
        best = {f"best_dev_{name}": mean for name, mean in outcome.scores.get("dev", {}).items()}
        test = {f"test_{name}": mean for name, mean in outcome.scores.get("test", {}).items()}
        return {"status": outcome.status, "best_epoch": outcome.best_epoch, **best, **test}
    return {}
