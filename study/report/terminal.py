"""The gain table on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from study.report.findings import sameness
from study.report.gain_tables import comparison
from study.report.view import View
from study.report.wording import one_line
from study.store.tables import Tables

STYLES = {"better": "bold green", "worse": "bold red", "equivalent": "cyan", "quiet": "dim"}


def print_gains(tables: Tables, console: Console) -> None:
    """Each group's gains on its own metric, then what a reader must know about them."""
    view = View([tables])

    def text(words: str, style: str = "") -> Text:
        plain = one_line(words).replace("−", "-")  # a hyphen, so that other programs read the numbers
        return Text(plain.encode(console.encoding, "replace").decode(console.encoding), style=style)

    for group in view.groups:
        metric = view.metric[group]
        heading = f"{view.split} {metric.label}, {'lower' if metric.sign < 0 else 'higher'} is better"
        table = Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0)
        )
        table.add_column("variant", overflow="fold")
        for title in ("mean ± sd", "δ %", "95% interval", "Holm p", "verdict"):
            table.add_column(text(title), justify="left" if title == "verdict" else "right", no_wrap=True)
        remarks = []
        for name in [*view.variants, *view.references]:
            cells = comparison(view, view.gain(group, name))
            if cells[0].detail:
                remarks.append(f"* {name}: {cells[0].detail}")
            styled = [text(cell.text, STYLES.get(cell.tone.rpartition(" ")[2], "")) for cell in cells]
            table.add_row(text(f"{name} *" if cells[0].detail else name), *styled)
        remarks += sameness(view, group)
        console.print(text(f"{group}: {heading}" if group else heading, "bold"))
        console.print(table)
        for line in remarks:
            console.print(text(line, "yellow"))
        console.print()
    for warning in view.warnings():
        console.print(text(warning, "yellow"))
