"""What each component adds: findings and a table."""

import json
from collections.abc import Iterator, Sequence
from math import isfinite

from study.report import contrasts
from study.report.blocks import Cell, Column, TableBlock, TextBlock
from study.report.view import Gain, View
from study.report.wording import count, listing, quoted, titled
from study.stats.blends import TIMES
from study.store.manifest import Asked
from study.store.tables import Tables

MEANING = {
    "leave-one-out": "An effect is the full model's score minus the score without the component.",
    "add-one-in": "An effect is the score with only this component minus the bare model's.",
    "factorial": "A main effect is the score with the component minus the score without it, averaged over the "
    "others. a × b is how much more a adds with b than without it.",
}
OF_A_COMPONENT = {"better": "helps", "worse": "hurts", "equivalent": "negligible"}
OF_A_PAIR = {"better": "better together", "worse": "worse together", "equivalent": "negligible"}
MOST_ALIASES = 4


class Effects:
    """Of one study and group, on its leading metric."""

    def __init__(self, view: View, study: Tables, group: str) -> None:
        self.view, self.study, self.group, self.asked = view, study, group, study.manifest.asked
        self.metric = contrasts.leading_metric(view, study, group)
        rows = contrasts.rows_of(study.effects, group=group, metric=self.metric.name)
        self.main = sorted((row for row in rows if TIMES not in row.term), key=_largest_first)
        chains = {frozenset(_chain(row)): row for row in reversed(rows) if TIMES in row.term}
        self.interactions = sorted(chains.values(), key=_largest_first)

    def findings(self) -> TextBlock:
        return TextBlock(titled("Components", self.group), list(self._lines()))

    def table(self) -> TableBlock:
        def row(effect: Gain) -> list[Cell]:
            words = OF_A_PAIR if TIMES in effect.term else OF_A_COMPONENT
            name = Cell(term_name(effect), about=self.asked.components.get(effect.term, ""))
            return [name, *contrasts.cells(self.metric, effect.effect, effect, words.get(effect.verdict, ""))]

        bodies = [("", list(map(row, self.main))), ("Interactions", list(map(row, self.interactions)))]
        return TableBlock(
            f"effects-{self.group}",
            titled(
                f"Effect of each component on {self.metric.label}{contrasts.direction(self.metric)}",
                self.group,
            ),
            [Column("Component", "prose"), *contrasts.columns("Effect")],
            [body for body in bodies if body[1]],
            " ".join(filter(None, [MEANING[self.asked.design], _aliasing(self.asked), contrasts.CORRECTED])),
            self.study.effects[self.study.effects["group"] == self.group],
        )

    def _lines(self) -> Iterator[Cell]:
        label = f"{self.view.split} {self.metric.label}{contrasts.direction(self.metric)}"
        for verdict, lead in (
            ("better", "Helps"),
            ("worse", "Hurts"),
            ("higher", "Higher"),
            ("lower", "Lower"),
        ):
            if found := [row for row in self.main if row.verdict == verdict]:
                sizes = listing([self._sized(row) for row in found], len(found))
                yield Cell(f"{sizes}: the change in {label} from having it.", lead, verdict)
        for row in self.interactions:
            if row.verdict in ("better", "worse", "higher", "lower"):
                more = {"better": "do better", "worse": "do worse"}.get(row.verdict, f"score {row.verdict}")
                doubt = " This design cannot tell which of these pairs it is." if row.aliases else ""
                size = self.metric.scale(row.effect, "+")
                yield Cell(
                    f"{term_name(row)}: the two {more} together than their own effects add up to ({size}).{doubt}",
                    "Interaction",
                )
        if found := [row for row in self.main if row.verdict == "equivalent"]:
            margin = self.study.manifest.margin
            yield Cell(
                f"The effect of {_names(found)} is within ±{margin:g} {self.metric.label}.",
                "Negligible",
                "equivalent",
            )
        unsettled = [row for row in self.main if row.verdict == "no evidence"]
        if found := [row for row in unsettled if isfinite(row.p)]:
            size = self.metric.scale.size(max(row.detectable for row in found))
            yield Cell(
                f"There is no evidence either way for {_names(found)}. An effect below {size} could be missed.",
                "Undecided",
            )
        if found := [row for row in unsettled if not isfinite(row.p)]:
            yield Cell(f"For {_names(found)}: {self._why_untested(found[0])}.", "Not tested")
        if found := [
            row
            for row in self.main
            if isinstance(getattr(row, "departing", None), str) and json.loads(row.departing)
        ]:
            yield Cell(
                " ".join(f"{quoted(row.term)}: {self._by_group(row)}." for row in found), "Groups disagree"
            )

    def _sized(self, row: Gain) -> str:
        details = [self.asked.components[row.term], self.metric.scale(row.effect, "+")]
        return f"{quoted(row.term)} ({', '.join(filter(None, details))})"

    def _why_untested(self, row: Gain) -> str:
        if row.caveat != "few seeds":
            return str(row.caveat)
        needed = "every combination" if self.asked.design == "factorial" else "both sides"
        return f"a test needs two seeds that {needed} finished"

    def _by_group(self, overall: Gain) -> str:
        sizes = []
        for group in self.study.manifest.groups:
            metric = self.view.metric[group]
            for row in contrasts.rows_of(
                self.study.effects, group=group, metric=metric.name, term=overall.term
            ):
                sizes.append(f"{metric.scale(row.effect, '+')} in {group}")
        return listing(sizes, 8)


def all_effects(view: View) -> list[Effects]:
    asking = [study for study in view.studies if len(study.effects)]
    return [Effects(view, study, group) for study in asking for group in contrasts.groups_of(study)]


def _aliasing(asked: Asked) -> str:
    combinations = 2 ** len(asked.components)
    if asked.design != "factorial" or len(asked.cells) == combinations:
        return ""
    return (
        f"The design trains {len(asked.cells)} of {count(combinations, 'combination')}, so a main effect is aliased "
        "with interactions of three or more components, and pairs that share a row cannot be told apart."
    )


def _chain(row: Gain) -> list[str]:
    return [row.term, *(row.aliases.split(", ") if row.aliases else [])]


def term_name(row: Gain) -> str:
    chain = _chain(row)
    shown = (
        chain
        if len(chain) <= MOST_ALIASES
        else [*chain[: MOST_ALIASES - 1], f"{len(chain) - MOST_ALIASES + 1} more"]
    )
    return " or ".join(shown)


def _names(rows: Sequence[Gain]) -> str:
    return listing([quoted(row.term) for row in rows], len(rows))


def _largest_first(row: Gain) -> float:
    return -abs(row.effect) if isfinite(row.effect) else 0
