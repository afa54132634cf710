"""A study's tables from runs that were made elsewhere."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from study.analysis.exported import ExportedRun
from study.analysis.rejudge import rejudged
from study.errors import StudyError, suggest
from study.protocol import Mode
from study.spec.direction import usual_mode
from study.store.manifest import Asked, GroupRules, Manifest
from study.store.tables import COLUMNS, Tables, frame
from study.support.files import digest

USUAL_BASELINES = ("baseline", "base", "full", "control")
OF_DEV = re.compile(r"(^|[\W_])(dev|val|valid|validation)([\W_]|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Import:
    name: str
    file: str
    modes: Mapping[str, Mode | None]  # by metric; the main one comes first
    costs: Sequence[str] = ()
    baseline: str | None = None
    margin: float | None = None
    command: str = ""
    reports: str = "reports"


def tables_of(runs: Sequence[ExportedRun], options: Import) -> Tables:
    metric, seeds = next(iter(options.modes)), _numbered([run.seed for run in runs])
    variants = _baseline_first(list(dict.fromkeys(run.variant for run in runs)), options.baseline)
    counts = Counter((run.group, run.variant) for run in runs)
    groups = list(dict.fromkeys(run.group for run in runs))
    manifest = Manifest(
        name=options.name,
        metric=metric,
        modes=dict(options.modes),
        split="dev" if OF_DEV.search(metric) else "test",
        margin=options.margin,
        groups=groups,
        variants={variant: {} for variant in variants},
        seeds=sorted(set(seeds.values())),
        planned=len(runs),
        finished=True,
        asked=Asked(
            costs=list(options.costs),
            more_is_cheaper=[cost for cost in options.costs if usual_mode(cost) == "max"],
        ),
        rules={
            group: GroupRules(
                metric=metric, looks=[1], planned={name: counts[group, name] for name in variants}
            )
            for group in groups
        },
        imported=options.file,
        notes=[
            f"The runs come from {options.file}. The luck of any tuning behind them is not counted.",
        ],
        command=options.command,
        reports=options.reports,
        written=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    rows = [_row(run, seeds[run.seed], manifest.split, options) for run in runs]
    empty = {table: frame(table, []) for table in COLUMNS}
    return rejudged(Tables(manifest, **empty | {"runs": frame("runs", rows)}))


def _row(run: ExportedRun, seed: int, split: str, options: Import) -> dict[str, Any]:
    numbers = run.numbers if run.status == "done" else {}
    return {
        "run_id": digest([options.name, run.group, run.variant, run.seed, repr(numbers)]),
        "group": run.group,
        "variant": run.variant,
        "seed": seed,
        "status": run.status,
        "error": run.error,
        "search": 0,
        **{f"{split}_{name}": numbers[name] for name in options.modes if name in numbers},
        **{f"info_{name}": numbers[name] for name in options.costs if name in numbers},
    }


def _numbered(seeds: Sequence[str]) -> dict[str, int]:
    """Seeds such as "run-a" pair up by their text, under a number."""
    if all(re.fullmatch(r"[0-9]{1,18}", seed) for seed in seeds):
        return {seed: int(seed) for seed in seeds}
    return {seed: number for number, seed in enumerate(dict.fromkeys(seeds))}


def _baseline_first(variants: Sequence[str], baseline: str | None) -> list[str]:
    """Trackers export the newest run first, so the first row is only the last resort."""
    if baseline is not None and baseline not in variants:
        raise StudyError(f"--baseline: no run is of the variant {baseline}; {suggest(baseline, variants)}")
    usual = (variant for name in USUAL_BASELINES for variant in variants if variant.lower() == name)
    return list(dict.fromkeys([baseline or next(usual, variants[0]), *variants]))
