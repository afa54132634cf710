"""Clocks, and the rows of the table. Work in this process is timed by CPU, and a command by the wall."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from study.errors import StudyError
from study.support.files import cache_folder

ROOT = Path(__file__).resolve().parent.parent
ABLATIONS = ROOT / "ablations"


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    notes: str = ""


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.2 else f"{seconds:,.{2 if seconds < 10 else 0}f} s"


def speedup(work: str, ours: float, baseline: float, target: float, notes: str = "") -> Row:
    return Row(work, duration(ours), duration(baseline), f"{baseline / ours:.2f}x", f"≥ {target:.2g}x", notes)


def growth(
    work: str, large: float, small: float, target: float, show: Callable[[float], str], notes: str = ""
) -> Row:
    return Row(
        work, show(large), show(small), f"{large / small:.1f}x as much", f"≤ {target:g}x as much", notes
    )


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def medians(*sides: Callable[[], float], quick: bool) -> list[float]:
    """The sides take turns, so that a change in the machine's load meets them all."""
    rounds = [[side() for side in sides] for _ in range(1 if quick else 3)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


class Finished(NamedTuple):
    seconds: float
    peak_memory: int  # resident bytes of the command's own process
    worker_memory: int  # those of the largest process that it started
    cpu_seconds: float  # of its own process


class Desk:
    """An empty working folder to run commands in. Its cache starts with the downloads and nothing else."""

    def __init__(self, scratch: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.cache, downloads = self.folder / "cache", cache_folder() / "downloads"
        downloads.mkdir(parents=True, exist_ok=True)
        self.cache.mkdir()
        (self.cache / "downloads").symlink_to(downloads)

    def write(self, name: str, spec: dict[str, Any]) -> Path:
        path = self.folder / f"{name}.yaml"
        path.write_text(json.dumps(spec))
        return path

    def run(self, module: str, *words: object) -> Finished:
        variables = os.environ | {"STUDY_CACHE": str(self.cache), "PYTHONPATH": str(ROOT)}
        variables.pop("RAY_ADDRESS", None)
        if data := variables.get("STUDY_DATA"):
            variables["STUDY_DATA"] = data if "://" in data else str(Path(data).expanduser().resolve())
        command, log = [sys.executable, "-m", module, *map(str, words)], self.folder / "log"
        over, sizes, below, cpu = threading.Event(), [0], [0], [0.0]

        def watch() -> None:
            while not over.wait(0.05):
                with contextlib.suppress(psutil.Error):
                    sizes.append(process.memory_info().rss)
                    cpu.append(sum(process.cpu_times()[:2]))
                    if len(sizes) % 40 == 0:
                        below.extend(self._worker_sizes(process.pid))

        with log.open("w") as output:
            start = time.monotonic()
            process = psutil.Popen(
                command, cwd=self.folder, env=variables, stdout=output, stderr=subprocess.STDOUT
            )
            threading.Thread(target=watch, daemon=True).start()
            code = process.wait()
            seconds = time.monotonic() - start
            over.set()
        if code:
            raise StudyError(f"{module} exited with {code}:\n{log.read_text()[-3000:]}")
        return Finished(seconds, max(sizes), max(below), max(cpu))

    def _worker_sizes(self, driver: int) -> list[int]:
        """Runs are no descendants of the command, but they have its environment."""
        found = (process.info for process in psutil.process_iter(["pid", "environ", "memory_info"]))
        ours = (each for each in found if (each["environ"] or {}).get("STUDY_CACHE") == str(self.cache))
        return [each["memory_info"].rss for each in ours if each["pid"] != driver and each["memory_info"]]
