"""Ending a run's process together with all that it started."""

import os
import signal
import time
from contextlib import suppress

import psutil

KILL_SECONDS = 10


def end_group(leader: int, grace: float) -> None:
    """For a run that is still going. Launchers such as torchrun put their children in groups of their own."""
    family = []
    with suppress(psutil.Error):
        family = [process := psutil.Process(leader), *process.children(recursive=True)]
    if grace:
        signal_group(leader, signal.SIGTERM)
        _await_end(family, grace)
    signal_group(leader, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    _await_end(family, KILL_SECONDS)  # until then they hold their GPU memory, and may still write


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _await_end(family: list[psutil.Process], seconds: float) -> None:
    """psutil's own wait would reap a child, and would count a zombie as alive."""
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
