"""Say whether a study is alive, what trains where, what waits and why, and the gains so far."""

import argparse
from typing import TYPE_CHECKING

from study import cli

if TYPE_CHECKING:
    from rich.console import Console

    from study.store.status import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY_DIR", help="a study's folder, <storage>/<name>")


def main(args: argparse.Namespace) -> int:
    from study.live.observer import Observer

    study, console = Observer(args.study), cli.console()
    study.require()
    if status := study.status():
        _print_status(status, console)
    outline = study.outline()
    if (outline is None or outline.records) and (tables := study.tables()) and len(tables.runs):
        from study.report import print_gains

        console.print()
        print_gains(tables, console)
    return 0


def _print_status(status: Status, console: Console) -> None:
    from rich.table import Table

    from study.live import wording

    console.print(f"{status.name}: {wording.headline(status)}", style="bold")
    if status.counts:
        console.print(f"Runs: {wording.progress(status)}")
    if rows := [wording.training_row(status, run) for run in status.training]:
        table = Table(box=None, pad_edge=False)
        for title in rows[0]:
            table.add_column(title, overflow="fold", no_wrap=title not in ("run", "node"))
        for row in rows:
            table.add_row(*row.values())
        console.print(f"\n{wording.training_title(status)}:")
        console.print(table)
    for lines, style in [(wording.waiting_lines(status), ""), (wording.mishap_lines(status), "yellow")]:
        if lines:
            console.print("\n".join(["", *lines]), style=style)
