"""Carries workers' calls to the driver's `Porter`. Ray can call only actors, and the driver is none."""

import asyncio
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from study.engine.workspace import Workspace
from study.errors import StudyError
from study.store.depot import Depot, Porter
from study.store.filesystem import Folder

CALLS_AT_ONCE = 2  # this bounds the driver's memory, as each may be an upload that holds several parts
CLOSING_SECONDS = 1


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
class Exchange:
    """A call's content stays in the caller's object store until the driver has time for it."""

    def __init__(self) -> None:
        self.calls: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self.answers: dict[str, asyncio.Future[Any]] = {}

    async def ask(self, call: Any) -> Any:
        ticket = uuid.uuid4().hex
        self.answers[ticket] = answer = asyncio.get_running_loop().create_future()
        self.calls.put_nowait((ticket, call))
        return await answer

    async def answer_and_take_next(self, ticket: str, answer: Any) -> tuple[str, Any]:
        if waiting := self.answers.pop(ticket, None):
            waiting.set_result(answer)
        return await self.calls.get()


@dataclass(frozen=True)
class RayRelay:
    exchange: Any
    study: int

    def ask[T](self, method: Callable[..., T], *arguments: Any) -> T:
        call = ray.put((self.study, method, arguments))
        answer = ray.get(self.exchange.ask.remote([call]))  # in a list, Ray passes the reference itself
        if isinstance(answer, Exception):
            raise answer
        return answer


@contextmanager
def relayed(workspaces: Sequence[Workspace], stores: Sequence[Folder]) -> Iterator[Sequence[Workspace]]:
    """The workspaces, with depots that can turn to the driver."""
    if not workspaces[0].is_remote and all(store.is_local for store in stores):
        yield workspaces
        return
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    exchange = Exchange.options(label_selector=here).remote()  # type: ignore[attr-defined]
    with TemporaryDirectory(prefix="spool-", dir=workspaces[0].scratch, ignore_cleanup_errors=True) as spool:
        porters, is_over = [Porter(store, Path(spool)) for store in stores], threading.Event()
        threads = [
            threading.Thread(target=_serve, args=[exchange, porters, is_over], daemon=True)
            for _ in range(CALLS_AT_ONCE)
        ]
        for thread in threads:
            thread.start()
        try:
            yield [
                replace(workspace, depot=Depot(workspace.depot.url, RayRelay(exchange, study)))
                for study, workspace in enumerate(workspaces)
            ]
        finally:
            is_over.set()
            ray.kill(exchange)
            for thread in threads:
                thread.join(CLOSING_SECONDS)  # one that waits for the storage will not touch Ray again


def _serve(exchange: Any, porters: Sequence[Porter], is_over: threading.Event) -> None:
    ticket, answer = "", None
    while not is_over.is_set():
        try:
            ticket, [call] = ray.get(exchange.answer_and_take_next.remote(ticket, answer))
            study, method, arguments = ray.get(call)
            answer = method(porters[study], *arguments)
        except StudyError as error:
            answer = error
        except Exception as error:  # as when the caller has died, or the exchange
            answer = RuntimeError(f"the driver could not carry a file: {error!r}")
            is_over.wait(CLOSING_SECONDS)
