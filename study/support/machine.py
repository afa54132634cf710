"""This machine's name, and the part of it that Slurm, `taskset` or a control group has granted."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP, CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def name() -> str:
    return os.environ.get("STUDY_NODE") or socket.gethostname()


def cores() -> int:
    limits = [len(os.sched_getaffinity(0)), *_numbers_in("SLURM_CPUS_ON_NODE")]
    for folder in _control_groups("cpu"):
        quota = _numbers_of(folder / "cpu.max")
        quota = quota or _numbers_of(folder / "cpu.cfs_quota_us") + _numbers_of(folder / "cpu.cfs_period_us")
        if len(quota) == 2:  # microseconds to run, in each period of so many
            limits.append(max(1, quota[0] // quota[1]))
    return min(limits)


def memory() -> int:
    """In bytes."""
    limits = [total_memory()]
    limits += [megabytes << 20 for megabytes in _numbers_in("SLURM_MEM_PER_NODE")]
    limits += [
        (megabytes << 20) * count
        for megabytes in _numbers_in("SLURM_MEM_PER_CPU")
        for count in _numbers_in("SLURM_CPUS_ON_NODE")
    ]
    for folder in _control_groups("memory"):
        limits += _numbers_of(folder / "memory.max") + _numbers_of(folder / "memory.limit_in_bytes")
    return min(limits)


def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's own, and those above it: Slurm limits a job, and runs its tasks some levels further down."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                top, own = CONTROL_GROUPS / (controller if controllers else ""), Path(group.lstrip("/"))
                yield from (top / each for each in (own, *own.parents))


def _numbers_of(file: Path) -> list[int]:
    try:
        return _limits(file.read_text())
    except OSError:
        return []


def _numbers_in(variable: str) -> list[int]:
    return _limits(os.environ.get(variable, ""))


def _limits(text: str) -> list[int]:
    """Each of "max", -1 and 0 says that there is no limit."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word)]
