"""Every run in a table, with the curve, settings and log that the page's script opens."""

import re
from collections.abc import Iterator
from math import ceil, isfinite, nan
from typing import Any

import pandas as pd

from study.report.blocks import Cell, Column, RunsBlock, TableBlock
from study.report.view import View
from study.report.wording import count, duration, metric_name, setting
from study.store.logs import read_logs
from study.support.provenance import without_absolute_paths

MOST_RUNS, MOST_LOGS = 2000, 200
LOG_LETTERS, LONGEST_LOG = 300_000, 16_000  # of all logs together, and of one
CURVE_VALUES, LONGEST_CURVE = 100_000, 200  # likewise
MOST_CURVES = 6  # of one run
EPOCH_LINE = re.compile(r"^epoch \d+: (train|dev)_.*\n", re.MULTILINE)


def run_blocks(view: View) -> Iterator[RunsBlock]:
    if view.runs.empty:
        return
    # Where not all fit, the runs that went wrong come first, and then each variant's first seeds.
    turn = view.runs.groupby(["group", "variant"]).cumcount().where(view.runs["status"] == "done", -1)
    ranked = view.runs.iloc[turn.to_numpy().argsort(kind="stable")[:MOST_RUNS]]
    runs, logs = ranked.sort_index().to_dict("records"), _logs(view, list(ranked["run_id"][:MOST_LOGS]))
    curves, settings = _curves(view, ranked), dict[tuple[tuple[str, str], ...], int]()
    details = []
    for run in runs:
        own = tuple((key, setting(run[key])) for key in view.setting_names if pd.notna(run[key]))
        details.append(
            {
                "id": run["run_id"],
                "title": f"{run['group'] and run['group'] + ' / '}{run['variant']}, seed {run['seed']}",
                "best": _number(run.get("best_epoch")),
                "settings": settings.setdefault(own, len(settings)),
                "curves": curves.get(run["run_id"], {}),
                "log": logs.get(run["run_id"], ""),
            }
        )
    no_log = "The page does not hold this run's log: study logs STUDY_DIR {id} prints it."
    if not view.show_text:
        no_log = "Logs are withheld, because they may quote the data set."
    content = {
        "runs": details,
        "settings": list(settings),
        "noLog": "An imported run has no log." if view.is_imported else no_log,
    }
    yield RunsBlock(_table(view, runs), content)


def _table(view: View, runs: list[dict[str, Any]]) -> TableBlock:
    splits = list(dict.fromkeys(["dev", view.split]))
    bodies: dict[str, list[list[Cell]]] = {}
    for number, run in enumerate(runs):
        metric = view.metric[run["group"]]
        scores = (run.get(f"{split}_{metric.name}", nan) for split in splits)
        seed = f"{run['seed']}, fold {run['fold']:.0f}" if pd.notna(run.get("fold")) else str(run["seed"])
        bodies.setdefault(run["group"], []).append(
            [
                Cell(run["variant"], opens=number),
                Cell(seed),
                *(Cell(metric.scale(nan if pd.isna(score) else score)) for score in scores),
                Cell(setting(_number(run.get("best_epoch")) or nan)),
                Cell(duration(_number(run.get("seconds")) or nan)),
                Cell(run["status"], tone="" if run["status"] == "done" else "worse"),
            ]
        )
    titles = [
        "Seed",
        *(f"{split.capitalize()} {view.label(view.groups)}" for split in splits),
        "Best epoch",
        "Time",
    ]
    columns = [Column("Variant", "name"), *map(Column, titles), Column("Status", "name")]
    title = count(len(view.runs), "run")
    if len(runs) < len(view.runs):
        title = f"{len(runs):,} of {title}"
    return TableBlock("runs", title, columns, list(bodies.items()), folded=len(runs) > 12)


def _number(value: Any) -> float | None:
    """As JSON can hold it, and no longer than a reader needs."""
    return float(f"{value:.5g}") if pd.notna(value) and isfinite(value) else None


def _curves(view: View, runs: pd.DataFrame) -> dict[str, dict[str, list[list[float]]]]:
    """Pairs of an epoch and a value, by run and then by name. The main metric and the loss come first."""
    epochs = view.epochs[view.epochs["run_id"].isin(runs["run_id"])]
    leading = [metric.name for metric in view.metric.values()] + ["loss"]
    wanted = [f"{split}_{name}" for name in leading for split in ("dev", "train")]
    names = [name for name in dict.fromkeys([*wanted, *epochs.columns[2:]]) if name in epochs][:MOST_CURVES]
    most = min(max(CURVE_VALUES // (2 * len(runs) * max(len(names), 1)), 4), LONGEST_CURVE)
    values = epochs[["epoch", *names]].to_numpy(float)
    labels = [f"{name.partition('_')[0]} {metric_name(name.partition('_')[2])}" for name in names]
    curves: dict[str, dict[str, list[list[float]]]] = {}
    for run, rows in epochs.groupby("run_id").indices.items():
        curves[run] = {}
        own = values[rows]
        for column, label in enumerate(labels, 1):
            known = own[pd.notna(own[:, column])]  # dev scores may come only every nth epoch
            thinned = known[::-1][:: ceil(len(known) / most) or 1][::-1]
            if points := [
                [int(row[0]), value] for row in thinned if (value := _number(row[column])) is not None
            ]:
                curves[run][label] = points
    return curves


def _logs(view: View, run_ids: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for study in view.studies if view.show_text else []:
        own = sorted(set(study.runs["run_id"]).intersection(run_ids) - found.keys())
        found |= read_logs(study.folder, own, 4 * LONGEST_LOG) if study.folder else {}
    room = min(LOG_LETTERS // max(len(found), 1), LONGEST_LOG)
    return {run: without_absolute_paths(_shortened(log, room)) for run, log in found.items()}


def _shortened(log: str, room: int) -> str:
    """The list of epochs that closes a log goes first, as the curves show it."""
    log = log if len(log) <= room else EPOCH_LINE.sub("", log)
    return log if len(log) <= room else "[earlier output cut]\n" + log[-room:]
