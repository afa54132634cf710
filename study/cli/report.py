"""Rebuild a report from a study's tables, or join several studies in one."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from study.store.tables import Tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "studies",
        nargs="+",
        metavar="STUDY_DIR",
        help="a study's folder, <storage>/<name>; studies that share a baseline are joined in one table",
    )
    parser.add_argument(
        "--baseline",
        metavar="VARIANT",
        help="compare with this variant, in a report of its own; the tables stay",
    )
    parser.add_argument("--reports", metavar="DIR", help="the folder of all reports (default: the spec's)")
    parser.add_argument("--name", help="the report's title and folder (default: the studies' names)")
    parser.add_argument("--no-text", action="store_true", help="leave data set text out, for publishing")


def main(args: argparse.Namespace) -> int:
    from study.analysis.publish import load_or_rebuild

    studies = [load_or_rebuild(folder) for folder in dict.fromkeys(args.studies)]

    if args.baseline is not None:
        studies = [_against(study, args.baseline) for study in studies]

    from study.report.page import folder_name, write_report

    name = args.name
    if name is None and args.baseline is not None:
        variant = re.sub(r"[^\w.=+-]+", "_", args.baseline)[:60]
        name = f"{folder_name([study.manifest.name for study in studies])}-against-{variant}"
    reports = Path(args.reports or studies[0].manifest.reports).expanduser()
    print(f"Report: {write_report(studies, reports, name, False if args.no_text else None)}")
    return 0


def _against(study: Tables, baseline: str) -> Tables:
    from study.analysis.rejudge import against
    from study.cli import console
    from study.report import print_gains

    tables = against(study, baseline)
    print_gains(tables, console())
    return tables
