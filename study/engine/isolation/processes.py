"""Ending a run's process together with all that it started."""

import os
import signal
import time
from contextlib import suppress

import psutil


def end_group(leader: int, grace: float) -> None:
    """For a run that is still going. Launchers such as torchrun put their children in groups of their own."""
    family = []
    with suppress(psutil.Error):
        family = [process := psutil.Process(leader), *process.children(recursive=True)]
    if grace:
        signal_group(leader, signal.SIGTERM)
        deadline = time.monotonic() + grace
        while any(map(_is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.005)
    signal_group(leader, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
