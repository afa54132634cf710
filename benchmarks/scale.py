"""How the driver's time and memory grow with ten times the runs."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.empty import QUICK_RUNS, RUNS, our_runs
from benchmarks.timing import Row, duration, growth, megabytes


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    runs = QUICK_RUNS if quick else RUNS
    small, large = our_runs(scratch, runs), our_runs(scratch, 10 * runs)
    work = f"{10 * runs:,} empty runs beside {runs:,}"
    each = duration((large.seconds - small.seconds) / (9 * runs))
    yield growth(f"{work}: time", large.seconds, small.seconds, 10, duration, f"{each} for each further run")
    yield growth(f"{work}: peak driver memory", large.peak_memory, small.peak_memory, 10, megabytes)
