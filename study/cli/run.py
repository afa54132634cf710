"""Train what a study lacks, write its tables and report, and print its gains. Running it again resumes."""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study import cli

if TYPE_CHECKING:
    from study.store.tables import Tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a YAML file")
    parser.add_argument(
        "overrides", metavar="key=value", nargs="*", default=[], help="such as seeds=3 or train.lr=1e-3"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and what is cached; train nothing"
    )
    parser.add_argument("--debug", action="store_true", help="do one run in this process, where pdb works")
    parser.add_argument("--force", action="store_true", help="train again what is cached")
    parser.add_argument("--address", help="join this Ray cluster: auto, or host:port (default: RAY_ADDRESS)")


def main(args: argparse.Namespace) -> int:
    if not (args.dry_run or args.debug):
        return run(args.spec, args.overrides, args.address, args.force)[1]
    from study.cli.inspection import debug, print_plan
    from study.planner.plan import load_plan
    from study.support.files import files_pinned

    with files_pinned():
        plan = load_plan(args.spec, args.overrides)
        if args.dry_run:
            print_plan(plan, cli.console(), args.force)
            return 0
        return int(debug(plan, cli.console()).status != "done")


def run(
    spec: str | Path | Mapping[str, Any],
    overrides: Sequence[str] | Mapping[str, Any],
    address: str | None,
    force: bool,
) -> tuple["Tables", int]:
    """The tables and the exit code."""
    from study.planner.plan import load_plan
    from study.session import Session
    from study.support.files import files_pinned

    console = cli.console()
    typed = (
        [f"{key}={value}" for key, value in overrides.items()]
        if isinstance(overrides, Mapping)
        else overrides
    )
    command = shlex.join(
        ["python", "-m", "study.run", "spec.yaml" if isinstance(spec, Mapping) else str(spec), *typed]
    )
    with files_pinned():
        plan = load_plan(spec, overrides)
        session = Session(plan, console, command, force)
        tables = session.run(address)

    from study.report import print_gains, write_report

    if session.hopeless:
        console.print(f"\nStopped early: the first runs all failed alike.\n\n{session.hopeless.error}\n")
    else:
        print_gains(tables, console)
    page = write_report([tables], Path(plan.spec.reports).expanduser())
    failed = [record for record in session.records if record.status == "failed"]
    console.print(f"Runs: {session.progress.counts}")
    if failed:
        console.print(
            f"Failed runs are tried again next time. Log: {session.folder.url}/logs/{failed[0].run_id}.log"
        )
    console.print(f"Tables: {session.folder.url}\nReport: {page}")
    scored = tables.runs[tables.runs["status"] == "done"].groupby(["group", "variant"]).ngroups
    return tables, int(bool(failed) or scored < len(plan.arms))
