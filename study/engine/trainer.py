"""Runs on whole GPUs or several workers train in Ray Train. One trainer serves many runs, as its start is slow."""

import asyncio
import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, get_context
from ray.train.torch import TorchTrainer, get_device

from study.engine.gloo import GlooConfig, gloo_variables
from study.engine.isolation.runner import Membership, Runner
from study.engine.jobs import Job, Task
from study.engine.placement import Placement
from study.engine.worker import received
from study.engine.workspace import Workspace
from study.store.events import Emit, Event

POLL_SECONDS = 0.2
CLOSING_SECONDS = 30
TASK_OVER = "over"


@ray.remote(num_cpus=0)
class Mailbox:
    """Between a Tune actor and its trainer's workers, so that nodes need share no storage."""

    def __init__(self, workers: int) -> None:
        self.orders: list[asyncio.Queue[Any]] = [asyncio.Queue() for _ in range(workers)]
        self.events: asyncio.Queue[Event | str] = asyncio.Queue(2)
        self.unwanted: set[str] = set()

    async def order(self, order: Any) -> None:
        self.unwanted.clear()
        for orders in self.orders:
            orders.put_nowait(order)

    async def next_order(self, rank: int) -> Any:
        return await self.orders[rank].get()

    async def post(self, event: Event | str) -> None:
        await self.events.put(event)

    async def next_event(self) -> Event | str:
        return await self.events.get()

    async def stop_runs(self, runs: Collection[str]) -> None:
        self.unwanted.update(runs)

    async def is_unwanted(self, run: str) -> bool:
        return run in self.unwanted


class Trainer:
    def __init__(
        self, workspaces: Sequence[Workspace], placement: Placement, selector: dict[str, str] | None
    ) -> None:
        self.selector = selector  # for the nodes that its workers may be on
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self.mailbox = Mailbox.options(label_selector=here).remote(placement.workers)  # type: ignore[attr-defined]
        self.error: BaseException | None = None
        self.thread = threading.Thread(target=self._fit, args=[workspaces, placement], daemon=True)
        self.thread.start()

    def run(self, job: Job, task: Task, emit: Emit, unwanted: Collection[str]) -> None:
        ray.get(self.mailbox.order.remote((replace(job, tasks=[]), task)))
        while True:
            awaited = self.mailbox.next_event.remote()
            while not ray.wait([awaited], timeout=POLL_SECONDS)[0]:
                if not self.thread.is_alive():
                    raise RuntimeError(f"Ray Train has stopped: {self.error}")
                self._pass_on(unwanted)
            if (event := ray.get(awaited)) == TASK_OVER:
                return
            emit(event)
            self._pass_on(unwanted)

    def close(self) -> None:
        self.mailbox.order.remote(None)
        self.thread.join(CLOSING_SECONDS)

    def _pass_on(self, unwanted: Collection[str]) -> None:
        if unwanted:
            self.mailbox.stop_runs.remote(list(unwanted))

    def _fit(self, workspaces: Sequence[Workspace], placement: Placement) -> None:
        resources = {"CPU": placement.cpu} | ({"GPU": placement.gpu} if placement.gpu else {})
        # Train would start its workers over, for ever. The driver knows which runs and epochs are done.
        no_retries = FailureConfig(max_preemption_failures=0, controller_failure_limit=0)
        try:
            with tempfile.TemporaryDirectory(prefix="study-train-") as scratch:
                TorchTrainer(
                    _serve,
                    train_loop_config={
                        "arguments": [ray.put((workspaces, placement))],
                        "mailbox": self.mailbox,
                    },
                    torch_config=GlooConfig(),  # for supervising; each run forms a group of its own
                    scaling_config=ScalingConfig(
                        num_workers=placement.workers,
                        use_gpu=bool(placement.gpu),
                        resources_per_worker=resources,
                        label_selector=self.selector,
                    ),
                    run_config=RunConfig(
                        name=uuid.uuid4().hex, storage_path=scratch, failure_config=no_retries
                    ),
                ).fit()
        except BaseException as error:
            self.error = error


class _TrainRanks:
    def __init__(self) -> None:
        self.rank, self.world_size = get_context().get_world_rank(), get_context().get_world_size()

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.world_size
        if self.world_size > 1:
            torch.distributed.all_gather_object(values, value)
        return values


class _Unwanted:
    def __init__(self, mailbox: Any) -> None:
        self.mailbox = mailbox

    def __contains__(self, run: object) -> bool:
        return ray.get(self.mailbox.is_unwanted.remote(run))


def _serve(config: dict[str, Any]) -> None:
    """In each of Ray Train's workers."""
    [(workspaces, placement)], mailbox, ranks = ray.get(config["arguments"]), config["mailbox"], _TrainRanks()
    runners = [Runner(workspace) for workspace in workspaces]
    while order := ray.get(mailbox.next_order.remote(ranks.rank)):
        job, task = order
        may_be_stopped = not task.final or workspaces[0].is_remote  # as on a node that is avoided
        unwanted = _Unwanted(mailbox) if ranks.rank == 0 and may_be_stopped else ()
        member = replace(_membership(ranks, placement), node_id=ray.get_runtime_context().get_node_id())
        runners[job.study].run(
            received(job, task), lambda event: ray.get(mailbox.post.remote(event)), unwanted, member
        )
        if ranks.rank == 0:
            ray.get(mailbox.post.remote(TASK_OVER))


def _membership(ranks: _TrainRanks, placement: Placement) -> Membership:
    device = str(get_device()) if placement.gpu and torch.cuda.device_count() else "cuda:0"
    if ranks.world_size == 1:
        return Membership(ranks, device=device)
    with socket.socket() as free:
        free.bind((os.environ["MASTER_ADDR"] if ranks.rank == 0 else "127.0.0.1", 0))
        port = ranks.gather(free.getsockname()[1])[0]
    context = get_context()
    variables = {
        "MASTER_ADDR": os.environ["MASTER_ADDR"],
        "MASTER_PORT": port,
        "RANK": ranks.rank,
        "WORLD_SIZE": ranks.world_size,
        "LOCAL_RANK": context.get_local_rank(),
        "LOCAL_WORLD_SIZE": context.get_local_world_size(),
        "NODE_RANK": context.get_node_rank(),
        **gloo_variables(),
    }
    backend = (
        "nccl" if placement.gpu >= 1 and torch.distributed.is_nccl_available() else "gloo"
    )  # NCCL cannot share a GPU
    return Membership(
        ranks, ranks.world_size, device, backend, {name: str(value) for name, value in variables.items()}
    )
