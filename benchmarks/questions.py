"""False findings and power of the tests for components, groups, folds, scoring functions and imported runs.

A study here is a function of a random generator and a true effect. It returns its verdicts, that on the effect first.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.simulation import Memory, plan_for, simulate
from benchmarks.timing import Row
from study.planner.plan import Plan
from study.planner.seeds import SeedAdder
from study.spec.components import Design, cells_of
from study.stats import VariantScores
from study.stats.answers import Answers, Questions, Rules, overall
from study.trainables.runs import Run
from study.trainables.scoring import Score

Study = Callable[[np.random.Generator, float], list[str]]
RUN_NOISE = 0.01  # the standard deviation of a run's score
MAX = Rules("max")


def effects(
    rng: np.random.Generator,
    effect: float,
    count: int,
    seeds: int,
    design: Design,
    by_seed: float = 0,
    examples: int = 1,
) -> list[dict[str, Any]]:
    """The first component adds `effect`, give or take `by_seed`. With examples, each component helps on some."""
    names = list("abcdefg"[:count])
    cells = cells_of(names, design)
    shared = rng.normal(0, 0.02, (seeds, 1)) + rng.normal(0, 0.3, examples)
    adds = {name: rng.normal(0, 0.05 if examples > 1 else 0, examples) for name in names}
    adds["a"] = adds["a"] + rng.normal(effect, by_seed, (seeds, 1))
    variants = []
    for label, lacking in cells.items():
        scores = shared + sum(adds[name] for name in names if name not in lacking)
        scores = (
            scores
            + rng.normal(0, RUN_NOISE, (seeds, 1))
            + rng.normal(0, 0.05 if examples > 1 else 0, shared.shape)
        )
        variants.append(VariantScores(label, dict(enumerate(scores))))
    return Answers(Questions((), design, names, cells), variants, MAX).effect_rows()


def components(rng: np.random.Generator, effect: float, **design: Any) -> list[str]:
    return [row["verdict"] for row in effects(rng, effect, **design)]


def groups(rng: np.random.Generator, gains: Sequence[float], sizes: Sequence[int]) -> dict[str, Any]:
    """Groups of one size share their test set, and all share half of a seed's luck."""
    by_example = {size: (rng.normal(0, 0.3, size), rng.normal(0, 0.1, size)) for size in sizes}
    by_seed, answers = rng.normal(0, RUN_NOISE, (5, 1)), {}
    for number, (gain, size) in enumerate(zip(gains, sizes, strict=True)):
        ease, fit = by_example[size]
        base = ease + rng.normal(0, 0.1, (5, size))
        other = ease + fit + gain + by_seed + rng.normal(0, RUN_NOISE, (5, 1)) + rng.normal(0, 0.1, (5, size))
        variants = [
            VariantScores("base", dict(enumerate(base))),
            VariantScores("other", dict(enumerate(other))),
        ]
        answers[str(number)] = Answers(Questions(), variants, MAX)
    return overall(answers).pairs[0].row


def over_groups(rng: np.random.Generator, effect: float, sizes: Sequence[int]) -> list[str]:
    return [groups(rng, [effect for _ in sizes], sizes)["verdict"]]


def disagreement(rng: np.random.Generator, effect: float) -> list[str]:
    departing = groups(rng, [0.05 + effect, 0.05, 0.05], [100, 243, 500])["departing"]
    return ["better" if group in departing else "no evidence" for group in "012"]


def folds(
    rng: np.random.Generator, effect: float, seeds: int, reshuffles: bool, allows: bool = True
) -> list[str]:
    """Two real classifiers, by the nearest class mean, each on 20 features of its own, and 100 examples."""
    labels, sides = np.arange(100) % 2 * 2 - 1, []
    orders = [rng.permutation(100) if reshuffles else np.arange(100) for _ in range(seeds)]
    for signal in (0.1, 0.1 + effect):
        signed = (rng.normal(size=(100, 20)) + signal * labels[:, None]) * labels[:, None]
        tests = signed[orders].reshape(seeds, 5, 20, 20)  # (seeds, folds, examples, features)
        weights = signed.sum(0) - tests.sum(2)
        accuracy = (np.einsum("sfed,sfd->sfe", tests, weights) > 0).mean(2)
        scores = accuracy if allows else accuracy.reshape(-1, 1)
        sides.append(
            VariantScores(str(len(sides)), dict(enumerate(scores)), by_fold=allows, known_order=True)
        )
    return _verdict(*sides)


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    right = labels[np.argsort(scores)]
    return float(np.cumsum(~right)[right].mean() / (~right).sum())


def f1(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(2 * (labels & (scores > 0.5)).sum() / (labels.sum() + (scores > 0.5).sum()))


def scoring(rng: np.random.Generator, effect: float, scorer: Any, counts_examples: bool = True) -> list[str]:
    """Two systems that err on different examples of one test set of 300."""
    labels, ease, sides = rng.random(300) < 0.3, rng.normal(0, 0.8, 300), []
    for skill in (1, 1 + effect):
        own = skill * labels + ease + rng.normal(0, 0.5, 300)
        runs = [Score.of("", scorer, labels, own + rng.normal(0, 0.2, 300)) for _ in range(3)]
        values = [run.by_block if counts_examples else np.array(float(run)) for run in runs]
        sides.append(VariantScores(str(len(sides)), dict(enumerate(values))))
    return _verdict(*sides)


def unpaired(rng: np.random.Generator, effect: float) -> list[str]:
    base = VariantScores("base", dict(enumerate(rng.normal(0, RUN_NOISE, 10))), any_seeds=True)
    other = VariantScores("other", dict(enumerate(rng.normal(effect, 3 * RUN_NOISE, 4), 100)), any_seeds=True)
    return _verdict(base, other)


def _verdict(baseline: VariantScores, variant: VariantScores) -> list[str]:
    return [Answers(Questions(), [baseline, variant], MAX).gains[0].row["verdict"]]


PARTS = {"a": {"params.a": 0}, "b": {"params.b": 0}}
THREE = {"full": {}, "no a": {"params.a": 0}, "no b": {"params.b": 0}}
SPECS: dict[str, dict[str, Any]] = {
    "effects": {"components": PARTS, "design": "factorial"},
    "comparisons": {"variants": THREE, "compare": [["no b", "no a"]]},
    "overall": {"variants": THREE, "across": {"x": {}, "y": {"params.data": 1}}, "overall": True},
    "gains": {"variants": {"no a": {"params.a": 0}, "full": {}}, "folds": 5},
}


@cache
def plan_of(table: str, is_tuned: bool) -> Plan:
    search = {"search": {"trials": 20, "sampler": "random", "space": {"params.x": {"float": [0, 1]}}}}
    spec = {"params": {"a": 1, "b": 1, "x": 0.5, "data": 0}, "seeds": {"min": 4, "max": 12}, **SPECS[table]}
    with TemporaryDirectory() as folder:
        return plan_for(Path(folder), spec | search if is_tuned else spec)


def planned(rng: np.random.Generator, effect: float, table: str, is_tuned: bool) -> list[str]:
    """Through the planner, which adds seeds. A tuned setting has its best value elsewhere for every variant."""
    plan = plan_of(table, is_tuned)
    best = dict(zip([arm.label for arm in plan.arms], rng.random(len(plan.arms)), strict=True))
    luck = rng.random()  # the planner shuffles its runs, so each one's noise comes from its id

    def curve(run: Run) -> list[float]:
        settings = run.configuration.settings
        mistuning = 0.2 * (settings["params.x"] - best[run.arm]) ** 2 if is_tuned else 0
        return [
            effect * settings["params.a"] - mistuning + random.Random(f"{luck} {run.id}").gauss(0, RUN_NOISE)
        ]

    rows = SeedAdder(simulate(plan, curve, Memory()), list(plan.groups)).judge().rows()
    asked = [*rows[table], *(rows["gains"] if table == "comparisons" else [])]
    return [row["verdict"] for row in asked if row["verdict"] != "baseline"]


# Each with the effect to plant.
STUDIES: dict[str, tuple[Study, float]] = {
    "leave-one-out": (partial(components, count=3, seeds=5, design="leave-one-out", examples=100), 0.06),
    "add-one-in": (partial(components, count=3, seeds=5, design="add-one-in", examples=100), 0.06),
    "factorial of 3": (partial(components, count=3, seeds=3, design="factorial", examples=100), 0.04),
    "factorial of 7": (partial(components, count=7, seeds=3, design="factorial"), 0.02),
    "an effect that varies by seed": (
        partial(components, count=7, seeds=3, design="factorial", by_seed=0.01),
        0.08,
    ),
    "overall, three test sets": (partial(over_groups, sizes=[100, 243, 500]), 0.04),
    "overall, one test set": (partial(over_groups, sizes=[243, 243, 243]), 0.04),
    "a group that disagrees": (disagreement, 0.06),
    "5 folds, 1 seed": (partial(folds, seeds=1, reshuffles=False), 0.4),
    "5 folds, 5 seeds, fixed": (partial(folds, seeds=5, reshuffles=False), 0.4),
    "5 folds, 5 seeds, reshuffled": (partial(folds, seeds=5, reshuffles=True), 0.4),
    "AUC": (partial(scoring, scorer=auc), 0.6),
    "F1": (partial(scoring, scorer=f1), 1.0),
    "unpaired": (unpaired, 0.08),
    **{
        f"{table}, added seeds{', tuned' if is_tuned else ''}": (
            partial(planned, table=table, is_tuned=is_tuned),
            0.08,
        )
        for table in SPECS
        for is_tuned in (False, True)
    },
}
# The same with a plain paired t: over all 25 runs, and over one number for each seed.
NAIVE: dict[str, Study] = {
    "5 folds, 5 seeds, reshuffled": partial(folds, seeds=5, reshuffles=True, allows=False),
    "AUC": partial(scoring, scorer=auc, counts_examples=False),
}


def false_rate(study: Study, repeats: int) -> float:
    """Of studies with any verdict, where nothing has an effect."""
    rng = np.random.default_rng(10)
    return float(np.mean([set(study(rng, 0)) != {"no evidence"} for _ in range(repeats)]))


def power(study: Study, effect: float, repeats: int) -> float:
    rng = np.random.default_rng(11)
    return float(np.mean([study(rng, effect)[0] != "no evidence" for _ in range(repeats)]))


def precision(design: Design, seeds: int, repeats: int) -> Iterator[float]:
    """For 7 components: the main effects' error, their intervals' mean half width, and the power for 2 sd."""
    rng = np.random.default_rng(12)
    studies = [effects(rng, 2 * RUN_NOISE, 7, seeds, design)[:7] for _ in range(repeats)]
    yield float(np.sqrt(np.mean([row["effect"] ** 2 for rows in studies for row in rows[1:]])))
    yield float(np.mean([(row["high"] - row["low"]) / 2 for rows in studies for row in rows]))
    yield float(np.mean([rows[0]["verdict"] == "better" for rows in studies]))


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    for name, (study, effect) in STUDIES.items():
        repeats = 8 if quick else 200 if "tuned" in name else 400 if "added" in name else 1000
        naive = f"{false_rate(NAIVE[name], repeats):.1%}" if name in NAIVE else ""
        notes = (
            f"{repeats} studies; an effect of {effect} is found in {power(study, effect, repeats // 4):.0%}"
        )
        yield Row(f"False findings: {name}", f"{false_rate(study, repeats):.1%}", naive, "", "≤ 8%", notes)
    repeats = 8 if quick else 400
    figures = zip(precision("factorial", 3, repeats), precision("leave-one-out", 18, repeats), strict=True)
    for name, (ours, theirs) in zip(("error", "interval's half width", "power"), figures, strict=True):
        notes = "48 factorial runs against 144 of leave-one-out"
        yield Row(
            f"7 main effects: {name}",
            f"{ours:.2g}",
            f"{theirs:.2g}",
            f"{ours / theirs:.2f}",
            "as precise",
            notes,
        )
