"""The fusion benchmark at the sizes of `ablations/demo.yaml`, for a machine with no data or download."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.fusion import compare
from benchmarks.timing import Row

DEMO = {"data": "demo", "data.limit.train": 300, "encoder": "random", "encoder.dim": 32}
POOLS = {"model.l_q": 4, "model.l_a": 8}


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    yield compare(scratch, quick, DEMO | POOLS)
