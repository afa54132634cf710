"""Whether it is the component or the tuning: each variant at the baseline's settings, beside its own."""

from collections.abc import Iterator
from math import isfinite

from study.report.blocks import Cell, Column, TableBlock
from study.report.caveats import names
from study.report.gain_tables import compared_columns, comparison
from study.report.view import Gain, View, gain_of
from study.store.tables import AT_BASELINE


def borrowed(gain: Gain) -> Gain | None:
    """The gain of the same variant, trained at the baseline's tuned settings."""
    found = {key.removeprefix(AT_BASELINE): v for key, v in vars(gain).items() if key.startswith(AT_BASELINE)}
    return (
        gain_of(vars(gain) | dict.fromkeys(["holm_low", "holm_high"]) | found)
        if isinstance(found.get("verdict"), str)
        else None
    )


def at_baseline_table(view: View) -> Iterator[TableBlock]:
    overs = ("At its own tuned settings", "At the baseline's settings")
    columns = [column for over in overs for column in compared_columns("Score", over)]
    bodies = []
    for group in view.groups:
        rows = [
            [view.name_cell(gain.variant), *comparison(view, gain), *comparison(view, other)]
            for gain in view.compared(group)
            if (other := borrowed(gain))
        ]
        bodies += [(group, rows)] if rows else []
    if bodies:
        note = (
            "Both are compared with the tuned baseline, on the same seeds. The right half favours the baseline: "
            "a gap that is there and not on the left is one that tuning closes."
        )
        yield TableBlock(
            "at-baseline", "Component or tuning?", [Column("Variant", "name"), *columns], bodies, note
        )


def at_baseline_findings(view: View, group: str) -> Iterator[Cell]:
    pairs = [
        (gain, other) for gain in view.compared(group) if (other := borrowed(gain)) and isfinite(other.p)
    ]
    if same := [gain for gain, other in pairs if gain.verdict == other.verdict in ("better", "worse")]:
        yield Cell(f"The verdict on {names(same)} is the same at the baseline's settings.", "Component")
    if moved := [gain for gain, other in pairs if gain.verdict != other.verdict]:
        yield Cell(f"The verdict on {names(moved)} is another at the baseline's settings.", "Tuning")
