"""Writes to the store in order, on a thread of its own, so that slow storage keeps no worker waiting."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

BACKLOG_BYTES = 256 << 20


class Writer:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "study-store")
        self._backlog: deque[tuple[Future[Any], int, str]] = deque()
        self._bytes = 0
        self._error: BaseException | None = None

    def submit(self, write: Callable[..., Any], *arguments: Any, topic: str = "") -> Future[Any]:
        size = sum(len(argument) for argument in arguments if isinstance(argument, bytes | str))
        future = self._thread.submit(self._unless_failed, write, *arguments)
        self._backlog.append((future, size, topic))
        self._bytes += size
        self.check()
        return future

    def check(self) -> None:
        """Raise a write's error here, and wait while too much is held in memory."""
        while self._backlog and (self._backlog[0][0].done() or self._bytes > BACKLOG_BYTES):
            self._settle_oldest()

    def wait_for(self, topic: str) -> None:
        """Until what was submitted under this topic can be read back."""
        if any(topic == its for _, _, its in self._backlog):
            self.flush()

    def flush(self) -> None:
        while self._backlog:
            self._settle_oldest()

    def _settle_oldest(self) -> None:
        future, size, _ = self._backlog[0]
        future.exception()  # an interrupt while waiting must leave the write in the backlog
        self._backlog.popleft()
        self._bytes -= size
        future.result()

    def _unless_failed(self, write: Callable[..., Any], *arguments: Any) -> None:
        """What follows a failed write may depend on it."""
        if self._error:
            raise self._error
        try:
            write(*arguments)
        except BaseException as error:
            self._error = error
            raise
