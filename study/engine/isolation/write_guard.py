"""Stops a program that opens one of the user's linked files for writing, before it can change a byte.

The watcher sees only Python. A lease on a file makes the kernel hold up any writer, whatever its language,
and tell who it is.
"""

import fcntl
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

MOST_FILES = 256  # each takes a file descriptor


class WriteGuard:
    def __init__(self, targets: Mapping[str, Path]) -> None:
        """Files of another owner or on a network file system allow no lease, and are passed over."""
        self._open: dict[str, int] = {}
        for name, target in list(targets.items())[:MOST_FILES]:
            with suppress(OSError):
                self._open[name] = os.open(target, os.O_RDONLY | os.O_NONBLOCK)
                _lease(self._open[name])

    def held_up(self, run: int) -> str:
        """The file that this run's process, or a child of it, waits to write. Any other writer is let through."""
        for name, descriptor in self._open.items():
            if fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK:
                if any(_belongs_to(writer, run) for writer in _waiting_for(descriptor)):
                    return name
                with suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
                with suppress(OSError):  # it is refused for as long as the writer has the file open
                    _lease(descriptor)
        return ""

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])


def _lease(descriptor: int) -> None:
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # by default a writer would end us with SIGIO
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)


def _waiting_for(descriptor: int) -> list[int]:
    """In /proc/locks, a waiting process follows the lease that it waits for, under the same number."""
    locks, inode = Path("/proc/locks").read_text(), os.fstat(descriptor).st_ino
    numbers = re.findall(rf"^(\d+): LEASE .*:{inode} ", locks, re.MULTILINE)
    waiting = re.findall(r"^(\d+): +-> LEASE +\w+ +\w+ +(\d+) ", locks, re.MULTILINE)
    return [int(process) for number, process in waiting if number in numbers]


def _belongs_to(process: int, run: int) -> bool:
    with suppress(psutil.Error, ProcessLookupError):
        return os.getsid(process) == run or run in (
            parent.pid for parent in psutil.Process(process).parents()
        )
    return False
