"""The Tune trainable: a warm actor that does one job after another."""

import queue
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import tune

from study.engine.cluster import Placement
from study.engine.jobs import Checkpointed, Event, Job
from study.engine.logs import explain
from study.engine.runner import WorkerSpent, run_job
from study.engine.workspace import Workspace

STEP_SECONDS = 1.0  # a step always returns, so that Tune can stop the actor
LINGER_SECONDS = 0.05  # for more events to share the trip to the driver


@dataclass(repr=False)
class Post:
    """Opaque to Tune, which would flatten, copy and keep a dict, and turns each result into text."""

    events: list[Event] = field(default_factory=list)
    fault: str | None = None  # set once the job is over; empty if it ended well


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], workspace: Workspace, placement: Placement) -> None:
        self.workspace, self.placement, self.is_spent = workspace, placement, False
        self.reset_config(self.config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.outbox: queue.Queue[Event | str] = queue.Queue(maxsize=64)
        threading.Thread(target=self._work, args=[config.pop("job")], daemon=True).start()
        return True

    def step(self) -> dict[str, Any]:
        if self.is_spent:
            raise WorkerSpent  # Tune replaces an actor that raises
        post, deadline = Post(), time.monotonic() + STEP_SECONDS
        while post.fault is None and (left := deadline - time.monotonic()) > 0:
            try:
                item = self.outbox.get(timeout=left)
            except queue.Empty:
                break
            self.outbox.task_done()
            if isinstance(item, str):
                post.fault = item
            else:
                post.events.append(item)
                deadline = min(deadline, time.monotonic() + LINGER_SECONDS)
        self.is_spent = bool(post.fault)
        return {"post": post, "done": post.fault == ""}

    def _send(self, event: Event) -> None:
        if isinstance(event, Checkpointed):
            self.outbox.join()  # while the driver is held up, checkpoints must not pile up in memory
        self.outbox.put(event)

    def _work(self, job: Job) -> None:
        try:
            if job.in_trainer:
                self._train(job)
            else:
                run_job(job, self.workspace, self._send)
        except BaseException as error:
            self.outbox.put(explain(error))
        else:
            self.outbox.put("")

    def _train(self, job: Job) -> None:
        """Results and checkpoints come back through this actor, so that nodes need share no storage."""
        import torch
        from ray.train import FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchConfig, TorchTrainer
        from ray.util.queue import Queue

        here = {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}, "num_cpus": 0}
        channel = self.channel = getattr(self, "channel", None) or Queue(maxsize=2, actor_options=here)

        def relay() -> None:
            for event in iter(channel.get, None):
                self._send(event)

        placement, relaying = self.placement, threading.Thread(target=relay, daemon=True)
        whole_gpus = placement.gpu >= 1 and torch.distributed.is_nccl_available()  # NCCL cannot share a GPU
        # Train would start the job over, for ever. The driver knows which seeds and epochs are done.
        no_retries = FailureConfig(max_preemption_failures=0, controller_failure_limit=0)
        relaying.start()
        try:
            with tempfile.TemporaryDirectory(prefix="study-train-") as scratch:
                TorchTrainer(
                    _train_worker,
                    train_loop_config={"arguments": [ray.put((job, self.workspace))], "channel": channel},
                    torch_config=TorchConfig(backend="nccl" if whole_gpus else "gloo"),
                    scaling_config=ScalingConfig(
                        num_workers=placement.workers,
                        use_gpu=bool(placement.gpu),
                        resources_per_worker={"CPU": placement.cpu}
                        | ({"GPU": placement.gpu} if placement.gpu else {}),
                    ),
                    run_config=RunConfig(
                        name=uuid.uuid4().hex, storage_path=scratch, failure_config=no_retries
                    ),
                ).fit()
        finally:
            channel.put(None)
            relaying.join()


def _train_worker(config: dict[str, Any]) -> None:
    import torch
    from ray.train import get_context
    from ray.train.torch import get_device

    if torch.cuda.is_available() and get_device().type == "cuda":
        torch.cuda.set_device(get_device())
    [(job, workspace)], context = ray.get(config["arguments"]), get_context()
    run_job(job, workspace, config["channel"].put, context.get_world_rank(), context.get_world_size())
