"""Rebuild a report from a study's tables, or join several studies in one."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "studies",
        nargs="+",
        metavar="STUDY_DIR",
        help="a study's folder, <storage>/<name>; studies that share a baseline are joined in one table",
    )
    parser.add_argument("--reports", metavar="DIR", help="the folder of all reports (default: the spec's)")
    parser.add_argument("--name", help="the report's title and folder (default: the studies' names)")
    parser.add_argument("--no-text", action="store_true", help="leave data set text out, for publishing")


def main(args: argparse.Namespace) -> int:
    from study.analysis.publish import load_or_rebuild

    studies = [load_or_rebuild(folder) for folder in dict.fromkeys(args.studies)]

    from study.report.page import write_report

    reports = Path(args.reports or studies[0].manifest.reports).expanduser()
    print(f"Report: {write_report(studies, reports, args.name, False if args.no_text else None)}")
    return 0
