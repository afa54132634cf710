"""`study report` on generated tables of three sizes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import Desk, Row, duration, medians
from study.store.filesystem import Folder
from study.store.tables import save
from study.support.files import files_under
from tests.report.made_up import made_up

GRID = {f"{a}, {b}": {"params.a": a, "params.b": b} for a in range(40) for b in range(50)}
STUDIES: dict[str, tuple[int, dict[str, Any]]] = {
    "as `memory.yaml`": (5, {}),
    "2,000 runs, 200 variants": (
        30,
        {"effects": {f"v{n}": n / 1000 for n in range(100)}, "seeds": 10, "epochs": 20},
    ),
    "2,000 runs, a 40 × 50 sweep": (
        30,
        {"effects": dict.fromkeys(GRID, 0), "variants": GRID, "groups": [""], "seeds": 1, "metrics": ["map"]}
        | {"sweep": {"params.a": [*range(40)], "params.b": [*range(50)]}},
    ),
}


def report(scratch: Path, quick: bool, name: str) -> Row:
    target, options = STUDIES[name]
    desk = Desk(scratch)
    save(made_up(**options), Folder(str(desk.folder / "tables")))

    def build() -> float:
        return desk.run("study.report", "tables", "--name=r", f"--reports={Desk(desk.folder).folder}").seconds

    [seconds] = medians(build, quick=quick)
    page = next(desk.folder.glob("*/r/index.html"))
    sizes = [sum(file.stat().st_size for file in files_under(path)) / 1e6 for path in (page, page.parent)]
    notes = "The page has {:.1f} MB, and {:.1f} MB with its exports".format(*sizes)
    return Row(f"Report, {name}", duration(seconds), target=f"≤ {target} s", notes=notes)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    return (report(scratch, quick, name) for name in list(STUDIES)[: 1 if quick else None])
