"""One process on each node imports the slow libraries, and forks a fresh process for every run.

It never runs a training, so each fork starts from the same state. It lives for as long as somebody is
connected, and it ends a run whose worker is gone.
"""

import gc
import importlib
import os
import pickle
import selectors
import shutil
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from study.engine.isolation import run_process
from study.engine.isolation.processes import end_group
from study.engine.isolation.request import ACCESSES, Surroundings
from study.engine.isolation.seeding import seed_globals
from study.engine.isolation.watcher.study_watcher import LIBRARY, note

SETUP = "setup.pickle"


@dataclass(frozen=True)
class Setup:
    libraries: Sequence[str]
    preload: Sequence[str]
    surroundings: Surroundings | None  # for the user's modules


@dataclass
class Client:
    """It sends its scratch folder, and then attempts' folders. For each it gets a process id and an exit code."""

    connection: Connection
    scratch: str | None = None
    child: int = 0


def main(folder: Path, listening: int) -> None:
    if os.fork():  # Ray ends a worker's children with it, and other workers depend on this process
        os._exit(0)
    error = _import_all(pickle.loads((folder / SETUP).read_bytes()), folder)
    gc.freeze()  # else each fork's first collection would touch, and so copy, every object
    gc.enable()
    attempt = _Server(socket.socket(fileno=listening)).serve()
    if attempt is None:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
    run_process.main(attempt, error)


def _import_all(setup: Setup, folder: Path) -> str:
    """Returns the error of a user's module, which every run then reports."""
    gc.disable()
    ours = set(sys.modules) - {"numpy"}
    for name in setup.libraries:
        with suppress(Exception):  # the run's own import will say what is wrong
            _import(name)
    files = (
        getattr(vars(module).get("__spec__"), "origin", None)
        for name, module in list(sys.modules.items())
        if name not in ours and hasattr(module, "__dict__")
    )
    found = (LIBRARY.match(file) for file in files if isinstance(file, str))
    note(str(folder / ACCESSES), "imported", sorted({library[0] for library in found if library}))
    if setup.surroundings is None:
        return ""
    gc.enable()
    try:
        _preload(setup.preload, setup.surroundings)
    except BaseException as error:
        return f"preload: {run_process.explain(error)}"
    return ""


def _import(name: str) -> None:
    """`a.b` may be a module, or a name that a library such as transformers loads on first use."""
    package, _, last = name.rpartition(".")
    try:
        importlib.import_module(name)
    except ImportError:
        getattr(importlib.import_module(package), last)


def _preload(modules: Sequence[str], surroundings: Surroundings) -> None:
    from threadpoolctl import threadpool_limits

    assert surroundings.watch
    root = surroundings.watch["root"]
    unread = list(_files_and_links(root))
    run_process.enter(surroundings)
    seed_globals(0)
    with threadpool_limits(1):  # a fork of a process whose thread pool has started would hang
        for module in modules:
            importlib.import_module(module)
    read = [entry for entry in unread if os.path.lexists(entry) and os.lstat(entry).st_atime_ns]
    note(surroundings.watch["log"], "read", read)  # by native code too
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        raise RuntimeError(
            "a preloaded module has used the GPU, which no run could then do; keep its data on the CPU"
        )


def _files_and_links(folder: str) -> Iterator[str]:
    """No link is followed, as that would count as reading it."""
    for entry in list(os.scandir(folder)):
        yield from _files_and_links(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.path]


class _Server:
    def __init__(self, listener: socket.socket) -> None:
        self.listener, self.clients = listener, dict[int, Client]()
        self.selector = selectors.PollSelector()  # epoll's state would be shared with each fork
        self.woken, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for source in (listener, self.woken):
            self.selector.register(source, selectors.EVENT_READ)

    def serve(self) -> Path | None:
        """Returns in each fork, with its attempt's folder; and in the server once the last client has gone."""
        while True:
            ready = self.selector.select(None if self.clients else 0)
            if not ready and not self.clients:
                return None
            for key, _ in ready:
                if key.fileobj is self.listener:
                    client = Client(Connection(self.listener.accept()[0].detach()))
                    self.clients[client.connection.fileno()] = client
                    self.selector.register(client.connection.fileno(), selectors.EVENT_READ)
                elif key.fileobj is self.woken:
                    self.woken.recv(4096)
                    self._reap()
                elif attempt := self._answer(self.clients[key.fd]):
                    return attempt

    def _answer(self, client: Client) -> Path | None:
        try:
            message = client.connection.recv()
        except EOFError, OSError:
            self._drop(client)
            return None
        if client.scratch is None:
            client.scratch = message
            return None
        client.child = os.fork()
        if client.child:
            with suppress(OSError):
                client.connection.send(client.child)
            return None
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in (self.listener, self.woken, self.waker):
            each.close()
        for other in self.clients.values():
            other.connection.close()
        return Path(message)

    def _reap(self) -> None:
        for client in [each for each in self.clients.values() if each.child]:
            child, status = os.waitpid(client.child, os.WNOHANG)
            if child:
                client.child = 0
                with suppress(OSError):
                    client.connection.send(os.waitstatus_to_exitcode(status))

    def _drop(self, client: Client) -> None:
        self.selector.unregister(client.connection.fileno())
        del self.clients[client.connection.fileno()]
        client.connection.close()
        if client.child:
            end_group(client.child, grace=0)
            os.waitpid(client.child, 0)
        if client.scratch:
            shutil.rmtree(client.scratch, ignore_errors=True)
