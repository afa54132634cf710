"""The commands that train nothing, on memory.yaml."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.share import memory_study
from benchmarks.timing import Row, duration, medians


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    desk, spec, _ = memory_study(scratch, quick)

    def run(*words: object) -> float:
        return desk.run("study.run", *words).seconds

    for work, words, target in (
        ("`--help`", ["--help"], 0.5),
        ("`--dry-run`", [*spec, "--dry-run"], 2),
        ("A fully cached study with its report", spec, 6),
    ):
        yield Row(work, duration(*medians(partial(run, *words), quick=quick)), target=f"≤ {target} s")
