"""`study predict` with the best mmn-plus of memory.yaml, on a small file and a large one."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.readers import candidates
from benchmarks.share import memory_study
from benchmarks.timing import Row, duration, megabytes

SIZES, QUICK_SIZES = (10, 10_000, 100_000), (10, 100)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    desk = memory_study(scratch, quick)[0]
    for rows in QUICK_SIZES if quick else SIZES:
        candidates(rows).to_csv(desk.folder / "new.csv", index=False)
        words = ["results/memory", "new.csv", "--group=plus", "--variant=MMN", "--output=ranked.csv"]
        done = desk.run("study.predict", *words)
        yield Row(f"Ranking {rows:,} candidates", duration(done.seconds), notes=megabytes(done.peak_memory))
