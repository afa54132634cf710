"""The findings, in plain sentences made from the numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, inf, isfinite
from statistics import NormalDist

from study.report.blocks import Block, Cell, TextBlock
from study.report.view import Gain, View
from study.report.wording import count, listing, percent
from study.stats.inference import ALPHA, POWER

MANY_SEEDS = 100


def findings(view: View) -> list[Block]:
    return [TextBlock(group, list(_group(view, group))) for group in view.groups]


def headline(view: View) -> str:
    """The verdicts in a few words, for the list of all reports."""
    gains = [gain for group in view.groups for gain in view.scored(group, view.variants[1:])]
    tally = Counter("undecided" if gain.verdict == "no evidence" else gain.verdict for gain in gains)
    if tally:
        counts = [
            f"{tally[word]} {word}" for word in ("better", "worse", "equivalent", "undecided") if tally[word]
        ]
        return f"{view.label(view.groups)} against {view.baseline}: {', '.join(counts)}"
    scores = [view.score(gain) for group in view.groups for gain in view.scored(group, [view.baseline])]
    return f"{view.label(view.groups)} {listing(scores)}" if scores else "No score yet"


def _group(view: View, group: str) -> Iterator[Cell]:
    baseline, metric = view.scored(group, [view.baseline]), view.metric[group]
    if not baseline:
        yield Cell(
            f"{_name(view.baseline)} has no finished run, so nothing can be compared with it.", "Baseline"
        )
        return
    yield Cell(_baseline(view, baseline[0]), "Baseline")

    gains = sorted(view.scored(group, view.variants[1:]), key=lambda gain: -abs(gain.diff))
    for verdict, lead, verb in (("better", "Helps", "beat"), ("worse", "Hurts", "trail")):
        if found := [gain for gain in gains if gain.verdict == verdict]:
            sizes = listing([_effect(view, gain) for gain in found], 4)
            inflected = f"{verb}s" if len(found) == 1 else verb
            yield Cell(f"{sizes} {inflected} the baseline.", lead, verdict)
    if equal := [gain for gain in gains if gain.verdict == "equivalent"]:
        margin = max(view.home(gain.variant).manifest.margin or 0 for gain in equal)
        text = f"The 95% interval of {_names(equal)} is within ±{margin:g} {metric.label} of the baseline."
        yield Cell(text, "Equivalent", "equivalent")

    yield from (Cell(line, "Identical") for line in sameness(view, group))
    unsettled = [gain for gain in gains if gain.verdict == "no evidence" and not identical(gain)]
    if undecided := [gain for gain in unsettled if isfinite(gain.p)]:
        yield Cell(
            f"There is no evidence either way for {_names(undecided)}. This study would detect a true "
            f"difference in {metric.label} of {_span(view, undecided, 'detectable')} "
            f"({POWER:.0%} power); smaller ones may exist.",
            "Undecided",
        )
        yield Cell(" ".join(_remedies(view, undecided)), "To settle it")
    if untested := [gain for gain in unsettled if not isfinite(gain.p)]:
        yield Cell(
            f"A verdict on {_names(untested)} needs at least two seeds that the baseline finished too.",
            "Untested",
        )
    if empty := [
        name for name in view.variants if (gain := view.gain(group, name)) and not isfinite(gain.mean)
    ]:
        yield Cell(f"No run of {listing(list(map(_name, empty)))} has finished.", "No score")


def sameness(view: View, group: str) -> list[str]:
    same = [gain for gain in view.scored(group, view.variants[1:]) if identical(gain)]
    if not same:
        return []
    return [f"{_names(same)} scored exactly as the baseline did. Check that the change takes effect."]


def identical(gain: Gain) -> bool:
    return bool(gain.diff == 0 and gain.diff_low == 0 and gain.diff_high == 0)


def _baseline(view: View, gain: Gain) -> str:
    metric = view.metric[gain.group]
    direction = " (lower is better)" if metric.sign < 0 else ""
    text = (
        f"{_name(gain.variant)} has a {view.split} {metric.label} of {view.score(gain)}{direction} "
        f"over {count(int(gain.seeds), 'seed')}."
    )
    if references := view.scored(gain.group, view.references):
        best = max(references, key=lambda reference: metric.sign * reference.mean)
        ahead = metric.sign * best.diff < 0
        if best.p < ALPHA:
            relation = "beats" if ahead else "trails"
        else:
            relation = "cannot be told apart from" if isfinite(best.p) else "is not tested against"
        text += f" It {relation} the best untrained reference, {best.variant} ({metric.scale(best.mean)})."
    return text


def _effect(view: View, gain: Gain) -> str:
    relative = f", δ {percent(gain.delta, 1)}%" if isfinite(gain.delta) else ""
    return f"{_name(gain.variant)} ({view.metric[gain.group].scale(gain.diff, '+')}{relative})"


def _name(variant: str) -> str:
    """In quotes where it could be read as part of the sentence, as "no memory" would."""
    return f"“{variant}”" if " " in variant else variant


def _names(gains: Sequence[Gain]) -> str:
    return listing([_name(gain.variant) for gain in gains])


def _span(view: View, gains: Sequence[Gain], column: str) -> str:
    sizes, scale = [getattr(gain, column) for gain in gains], view.metric[gains[0].group].scale
    low, high = scale.size(min(sizes)), scale.size(max(sizes))
    return low if low == high else f"{low} to {high}"


def _remedies(view: View, gains: Sequence[Gain]) -> Iterator[str]:
    examples = f"{view.split} {view.noun}s"
    needs = [(gain, seeds_needed(gain, _family(view, gain))) for gain in gains]
    if near := sorted(
        ((gain, seeds) for gain, seeds in needs if seeds <= MANY_SEEDS), key=lambda need: need[1]
    ):
        names = listing([f"{_name(gain.variant)} (about {seeds} seeds)" for gain, seeds in near], 4)
        yield f"If the differences seen are real, more seeds would settle {names}."
    if limited := [gain for gain, _ in needs if abs(gain.diff) <= gain.detectable_floor > 0]:
        yield (
            f"Only more {examples} would settle {_names(limited)}: the difference seen is below the "
            f"{_span(view, limited, 'detectable_floor')} that endless seeds could detect."
        )
    if far := [gain for gain, seeds in needs if seeds > MANY_SEEDS and gain not in limited]:
        yield f"The difference seen for {_names(far)} would take over {MANY_SEEDS} seeds to confirm."
    if not any(isfinite(gain.example_variance) for gain in gains):
        yield f"Scores are not paired by {view.noun}, so the luck of the {view.split} set is not counted."


def _family(view: View, gain: Gain) -> int:
    """How many tests shared this one's Holm correction."""
    rivals = view.scored(gain.group, view.home(gain.variant).manifest.variants)
    return max(sum(isfinite(rival.p_holm) for rival in rivals), 1)


def seeds_needed(gain: Gain, tests: int) -> float:
    """The seeds that would find the observed difference: a normal estimate, with Guenther's term for t."""
    critical = NormalDist().inv_cdf(1 - ALPHA / tests / 2)
    floor = gain.detectable_floor if isfinite(gain.detectable_floor) else 0
    if abs(gain.diff) <= floor:
        return inf
    normal = (
        (critical + NormalDist().inv_cdf(POWER)) ** 2
        * gain.seed_variance
        * gain.pairs
        / (gain.diff**2 - floor**2)
    )
    return max(ceil(normal + critical**2 / 2), int(gain.pairs) + 1)
