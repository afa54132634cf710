"""The gain table on a terminal."""

from collections.abc import Mapping
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from study.report.asked import asked_tables
from study.report.at_baseline import borrowed
from study.report.blocks import TableBlock
from study.report.caveats import caveats
from study.report.gain_tables import comparison, seeds_cell
from study.report.view import Gain, View
from study.report.wording import one_line
from study.store.tables import Tables

ROOMY = 100  # columns
STYLES = {"better": "bold green", "worse": "bold red", "equivalent": "cyan", "quiet": "dim"}


def print_gains(tables: Tables, console: Console) -> None:
    """Each group's gains on its own metric, then what a reader must know about them."""
    view = View([tables])
    shared_remarks: dict[str, None] = {}  # those that many groups would repeat come once, at the end
    for group in view.groups:
        metric = view.metric[group]
        heading = f"{view.split} {metric.label}"
        if metric.has_direction:
            heading += f", {'lower' if metric.sign < 0 else 'higher'} is better"
        gains = {name: view.gain(group, name) for name in [*view.variants, *view.references]}
        _print_table(view, f"{group}: {heading}" if group else heading, gains, console)
        if others := {gain.variant: other for gain in view.compared(group) if (other := borrowed(gain))}:
            _print_table(view, "At the baseline's tuned settings", others, console)
        for remark in caveats(view, group):
            if remark.detail == "Scope":
                shared_remarks[remark.text] = None
            else:
                console.print(_text(console, remark.text, "yellow"))
        console.print()
    for block in asked_tables(view):
        _print_block(block, console)
    for warning in [*shared_remarks, *view.warnings(), *view.notes]:
        console.print(_text(console, warning, "yellow"))


def _print_table(view: View, heading: str, gains: Mapping[str, Gain | None], console: Console) -> None:
    table = _table(console)
    table.add_column("variant", overflow="fold")
    counted = ["seeds"] if view.adds_seeds else []
    for title in (*counted, "mean ± sd", "diff", "δ %", "Holm interval", "Holm p", "verdict"):
        table.add_column(
            _text(console, title), justify="left" if title == "verdict" else "right", no_wrap=True
        )
    remarks = []
    for name, gain in gains.items():
        cells = comparison(view, gain)
        if shortfall := "; ".join(
            filter(None, [cells[0].detail, cells[3].detail and f"interval {cells[3].detail}"])
        ):
            remarks.append(f"* {name}: {shortfall}")
        cells = [*(seeds_cell(gain) for _ in counted), *cells]
        styled = [_text(console, cell.text, STYLES.get(cell.tone.rpartition(" ")[2], "")) for cell in cells]
        table.add_row(_text(console, f"{name} *" if shortfall else name), *styled)
    console.print(_text(console, heading, "bold"))
    console.print(table)
    for line in remarks:
        console.print(_text(console, line, "yellow"))


def _print_block(block: TableBlock, console: Console) -> None:
    table = _table(console)
    for column in block.columns:
        side: Literal["left", "right"] = "right" if column.kind == "number" else "left"
        table.add_column(_text(console, column.title), justify=side, no_wrap=side == "right", overflow="fold")
    for row in (row for _, rows in block.bodies for row in rows):
        table.add_row(
            *(_text(console, cell.text, STYLES.get(cell.tone.rpartition(" ")[2], "")) for cell in row)
        )
    console.print(_text(console, block.title, "bold"))
    console.print(table, soft_wrap=False)
    console.print()


def _table(console: Console) -> Table:
    """On a narrow terminal, the names get the room between the columns."""
    gap = 1 if console.width >= ROOMY else 0
    return Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, gap, 0, 0)
    )


def _text(console: Console, words: str, style: str = "") -> Text:
    plain = one_line(words).replace("−", "-")  # a hyphen, so that other programs read the numbers
    return Text(plain.encode(console.encoding, "replace").decode(console.encoding), style=style)
