"""The share of the cores' time that goes into training, from command to report."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import study
from benchmarks.tasks import WIKIQA, prepared
from benchmarks.timing import ABLATIONS, Desk, Finished, Row, duration, megabytes

QUICK_OVERRIDES = ["data.limit=10", "train.epochs=1", "seeds=1"]


@cache
def memory_study(scratch: Path, quick: bool) -> tuple[Desk, list[object], Finished]:
    """Runs memory.yaml with nothing prepared. Returns where, the command's words, and what it took."""
    prepared(scratch, WIKIQA)  # so that no download is timed
    desk, words = Desk(scratch), [ABLATIONS / "memory.yaml", *(QUICK_OVERRIDES if quick else [])]
    return desk, words, desk.run("study.run", *words)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    desk, _, finished = memory_study(scratch, quick)
    seconds = finished.seconds
    tables = study.load(desk.folder / "results" / "memory")
    training = tables.runs.drop_duplicates("run_id").seconds.sum()
    cores = int(tables.manifest.hardware.split()[0])  # "2 cores; ...", as Ray counted them
    yield Row(
        "Core time spent training, over `memory.yaml`",
        duration(training),
        duration(cores * seconds),
        f"{training / (cores * seconds):.0%}",
        "≥ 90%",
        f"The runs' own seconds, scoring included, over {cores:g} cores for {duration(seconds)}",
    )
    yield Row(
        "Its largest worker", megabytes(finished.worker_memory), target="≤ 1,000 MB", notes="Resident memory"
    )
