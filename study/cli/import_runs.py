"""Make a study's tables and report from runs made elsewhere: a CSV or Parquet file with a row for each run."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from study.errors import StudyError

if TYPE_CHECKING:
    from study.analysis.exported import ExportedRun
    from study.analysis.imported import Import


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="as W&B, MLflow or a spreadsheet exports it")
    add(
        "--variant",
        metavar="COL",
        action="append",
        required=True,
        help="names a run's variant; may be repeated",
    )
    add("--seed", metavar="COL", help="runs with the same seed are paired (default: none are)")
    add(
        "--metric",
        metavar="COL",
        action="append",
        required=True,
        help="the score; repeat it for more metrics",
    )
    add("--group", metavar="COL", help="such as the data set; each group has its own comparisons")
    add("--name", help="the study's name (default: the file's)")
    add(
        "--baseline",
        metavar="VARIANT",
        help="default: one named baseline, base, full or control, else the first",
    )
    add("--mode", choices=["max", "min"], help="whether more or less of the first metric is better")
    add("--margin", type=float, help="differences within it are equivalent")
    add(
        "--cost",
        metavar="COL",
        action="append",
        default=[],
        help="draw the score against it; may be repeated",
    )
    add("--storage", metavar="DIR", default="results", help="default: results")
    add("--reports", metavar="DIR", default="reports", help="default: reports")


def main(args: argparse.Namespace) -> int:
    from study.analysis.imported import tables_of
    from study.cli import console
    from study.report import print_gains, write_report
    from study.store import tables
    from study.store.filesystem import Folder

    runs, options = _read(args), _options(args)
    made, folder = tables_of(runs, options), Folder(args.storage) / options.name
    is_ours = "study.parquet" in folder.listing("") and tables.load(folder.url).manifest.imported
    if folder.listing("") and not is_ours:
        raise StudyError(f"{folder.url} is in use, and was not imported; choose another --name")
    Folder(args.storage).check_writable()
    tables.save(made, folder)
    print_gains(made, console())
    if args.baseline is None and len(made.manifest.variants) > 1:
        console().print(f"The baseline is {next(iter(made.manifest.variants))}; --baseline chooses another.")
    print(f"Tables: {folder.url}")
    print(f"Report: {write_report([made], Path(args.reports).expanduser())}")
    return 0


def _read(args: argparse.Namespace) -> list[ExportedRun]:
    from study.analysis.exported import Columns, runs_in
    from study.qa.data.tables import read_table

    columns = Columns(args.variant, args.seed, args.group, [*args.metric, *args.cost])
    table = read_table(args.file.expanduser(), columns.count_in)
    try:
        return runs_in(table.header, table.rows, columns)
    except StudyError as error:
        raise StudyError(f"{args.file}: {error}") from None


def _options(args: argparse.Namespace) -> Import:
    from study.analysis.imported import Import
    from study.spec.direction import usual_mode
    from study.spec.schema import folder_name
    from study.support.provenance import without_absolute_paths

    modes = {metric: usual_mode(metric) for metric in args.metric}
    modes[args.metric[0]] = args.mode or modes[args.metric[0]]
    if modes[args.metric[0]] is None:
        raise StudyError(
            f"cannot tell whether more {args.metric[0]} is better; add --mode max if it is, or --mode min"
        )
    if args.margin is not None and not args.margin > 0:
        raise StudyError(f"--margin: must be above 0; got {args.margin}")
    try:
        # W&B puts the time, with its colons, into an export's name.
        name = folder_name(args.file.stem.replace(":", "_") if args.name is None else args.name)
    except ValueError as error:
        raise StudyError(f"--name: {error}") from None
    words = ["study", "import", str(args.file)]
    for option in ("variant", "seed", "metric", "group", "name", "baseline", "mode", "margin", "cost"):
        given = getattr(args, option)
        for value in given if isinstance(given, list) else [given]:
            words += [] if value is None else [f"--{option}", str(value)]
    command = without_absolute_paths(shlex.join(words))
    return Import(name, args.file.name, modes, args.cost, args.baseline, args.margin, command, args.reports)
