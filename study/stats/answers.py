"""All the tests of a study on one metric: against the baseline, of further pairs, of components, and overall."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import isfinite, nan
from typing import Any

from study.protocol import Mode
from study.stats.blends import Cells, averaged, departure, factorial_pairs, terms_of
from study.stats.comparison import Pair, Searches, VariantScores, mean_over
from study.stats.gains import ONE_LOOK, Test, baseline_row, has_hope, pair_tests
from study.stats.inference import ALPHA
from study.stats.sequential import Looks

Row = dict[str, Any]


@dataclass(frozen=True)
class Questions:
    """What a study asks besides each variant against the first."""

    compare: Sequence[Sequence[str]] = ()
    design: str = ""
    components: Sequence[str] = ()
    cells: Cells = field(default_factory=dict)


@dataclass(frozen=True)
class Rules:
    mode: Mode | None
    margin: float | None = None
    searches: Searches | None = None
    looks: Looks = ONE_LOOK

    def test(self, pairs: Sequence[Pair]) -> list[Test]:
        """As one family of Holm's correction."""
        return pair_tests(pairs, self.mode, self.margin, self.searches, self.looks)


class Answers:
    """For one group. The first variant is the baseline, and references come last."""

    def __init__(self, questions: Questions, variants: Sequence[VariantScores], rules: Rules) -> None:
        self.questions, self.rules = questions, rules
        self.variants = [variant for variant in variants if not variant.reference]
        baseline, named = variants[0], {variant.name: variant for variant in self.variants}
        further = [
            (named[one], named[other])
            for one, other in questions.compare
            if baseline.name not in (one, other)
        ]
        tests = rules.test([*((variant, baseline) for variant in variants[1:]), *further])
        self.gains, self.comparisons = tests[: len(variants) - 1], tests[len(variants) - 1 :]
        self.effects = self._effects(named)

    @property
    def pairs(self) -> list[Test]:
        return [test for test in [*self.gains, *self.comparisons] if not test.variant.reference]

    def gain_rows(self) -> list[Row]:
        return [baseline_row(self.variants[0], self.rules.searches), *(test.row for test in self.gains)]

    def effect_rows(self) -> list[Row]:
        """Terms that a fractional design cannot tell apart have the same figures."""
        questions = self.questions
        chains = [[name] for name in questions.components]
        if questions.design == "factorial":
            chains = list(terms_of(questions.components, questions.cells).values())
        return [
            {
                "term": term,
                "aliases": ", ".join(other for other in chain if other != term),
                **_as_effect(test.row),
            }
            for chain, test in zip(chains, self.effects, strict=True)
            for term in chain
        ]

    def wanting_seeds(self, seeds: int) -> set[str]:
        """The variants behind verdicts that are open after so many seeds, and that more seeds may settle."""

        def is_open(test: Test) -> bool:
            is_undecided = test.row["verdict"] == "no evidence"
            return (
                is_undecided and test.seeds == seeds and has_hope(test, self.rules.margin, self.rules.looks)
            )

        is_factorial = self.questions.design == "factorial"
        if is_factorial and any(map(is_open, self.effects[: len(self.questions.components)])):
            return {variant.name for variant in self.variants}
        pairs = filter(is_open, self.comparisons if is_factorial else self.pairs)
        return {side.name for test in pairs for side in (test.variant, test.baseline)}

    def _effects(self, named: dict[str, VariantScores]) -> list[Test]:
        questions = self.questions
        if not questions.components:
            return []
        cells = [named[label] for label in questions.cells]
        if questions.design == "factorial":
            return self.rules.test(
                factorial_pairs(questions.components, questions.cells, cells, self.rules.searches)
            )
        pairs = [
            (cell, cells[0]) if questions.design == "add-one-in" else (cells[0], cell) for cell in cells[1:]
        ]
        # In the same family as the gains, of which they are another view, so that the verdicts agree.
        further = [
            (named[one], named[other])
            for one, other in questions.compare
            if cells[0].name not in (one, other)
        ]
        return self.rules.test([*pairs, *further])[: len(pairs)]


def overall(groups: dict[str, Answers], is_relative: bool = False) -> Answers:
    """Over groups, each of which weighs the same. Rows also say which groups depart from the overall gain.

    `is_relative` is for groups with different metrics: scores become percent of the baseline's, and more is better.
    """
    first = next(iter(groups.values()))
    scales = [_percent_scale(answers) if is_relative else 1.0 for answers in groups.values()]
    rules = replace(first.rules, mode="max", margin=None) if is_relative else first.rules
    found = Answers(first.questions, averaged([each.variants for each in groups.values()], scales), rules)
    _note_departures(found.pairs, {group: each.pairs for group, each in groups.items()}, scales, rules)
    _note_departures(found.effects, {group: each.effects for group, each in groups.items()}, scales, rules)
    return found


def _percent_scale(answers: Answers) -> float:
    means = {seed: float(values.mean()) for seed, values in answers.variants[0].finished.items()}
    size = abs(mean_over(means, answers.rules.searches))
    return (-100 if answers.rules.mode == "min" else 100) / size if size else nan


def _note_departures(
    pooled: Sequence[Test], groups: dict[str, list[Test]], scales: Sequence[float], rules: Rules
) -> None:
    tested = list(zip(groups, scales, strict=True))
    tested = tested[:1] if len(tested) == 2 else tested  # of two groups, each departs as far as the other
    pairs = [
        departure((own.variant, own.baseline), scale, (test.variant, test.baseline))
        for number, test in enumerate(pooled)
        for group, scale in tested
        for own in [groups[group][number]]
    ]
    results = iter(replace(rules, margin=None).test(pairs))
    for test in pooled:
        p = {group: next(results).row["p_holm"] for group, _ in tested}
        departing = [group for group in p if p[group] < ALPHA]
        test.row["p_groups_differ"] = min(filter(isfinite, p.values()), default=nan)
        test.row["departing"] = list(groups) if departing and len(groups) == 2 else departing


def _as_effect(row: Row) -> Row:
    kept = (
        "holm_low",
        "holm_high",
        "p",
        "p_holm",
        "verdict",
        "caveat",
        "pairs",
        "detectable",
        "p_groups_differ",
        "departing",
    )
    sizes = {"effect": row["diff"], "low": row["diff_low"], "high": row["diff_high"]}
    return sizes | {name: row[name] for name in kept if name in row}
