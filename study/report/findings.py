"""The findings, in plain sentences made from the numbers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import ceil, inf, isfinite, isnan
from statistics import NormalDist

from study.report.at_baseline import at_baseline_findings
from study.report.blocks import Block, Cell, TextBlock
from study.report.caveats import DECIDED, caveats, identical, names
from study.report.view import Gain, View
from study.report.wording import count, listing, percent, quoted
from study.stats import Caveat
from study.stats.inference import ALPHA, POWER

MANY_SEEDS = 100
UNSTABLE = (Caveat.DIVERGED, Caveat.BASELINE_DIVERGED)


def findings(view: View) -> list[Block]:
    return [TextBlock(view.group_title(group), list(_group(view, group))) for group in view.groups]


def headline(view: View) -> str:
    """The verdicts in a few words, for the list of all reports."""
    gains = [gain for group in view.groups for gain in view.compared(group)]
    tally = Counter("undecided" if gain.verdict == "no evidence" else gain.verdict for gain in gains)
    if tally:
        counts = [f"{tally[word]} {word}" for word in (*DECIDED, "undecided") if tally[word]]
        return f"{view.label(view.groups)} against {view.baseline}: {', '.join(counts)}"
    scores = [view.score(gain) for group in view.groups for gain in view.scored(group, [view.baseline])]
    return f"{view.label(view.groups)} {listing(scores)}" if scores else "No score yet"


def _group(view: View, group: str) -> Iterator[Cell]:
    baseline, metric = view.scored(group, [view.baseline]), view.metric[group]
    if not baseline:
        yield Cell(
            f"{quoted(view.baseline)} has no finished run, so nothing can be compared with it.", "Baseline"
        )
        return
    yield Cell(_baseline(view, baseline[0]), "Baseline")
    if view.is_about_components:
        yield from caveats(view, group)
        return

    gains = by_size(view.compared(group))
    unknown = f" Give `modes: {{{metric.name}: max}}` or `min` to say which way is better."
    for verdict, lead, advice in [
        ("better", "Helps", ""),
        ("worse", "Hurts", ""),
        ("higher", "Higher", unknown),
        ("lower", "Lower", unknown),
    ]:
        if found := [gain for gain in gains if gain.verdict == verdict]:
            verb = "scores" if len(found) == 1 else "score"
            text = f"{count(len(found), 'variant')} {verb} {verdict} than the baseline.{advice}"
            yield Cell(text, lead, verdict, items=_effects(view, found))
    if equal := [gain for gain in gains if gain.verdict == "equivalent"]:
        margin = max(view.home(gain.variant).manifest.margin or 0 for gain in equal)
        text = f"With 95% confidence, within ±{margin:g} {metric.label} of the baseline:"
        yield Cell(text, "Equivalent", "equivalent", items=_effects(view, equal))

    unsettled = [gain for gain in gains if gain.verdict == "no evidence" and not identical(gain)]
    if undecided := [gain for gain in unsettled if isfinite(gain.detectable) and gain.caveat not in UNSTABLE]:
        yield Cell(
            f"There is no evidence either way for {count(len(undecided), 'variant')}. This study would detect a "
            f"true difference in {metric.label} of {_span(view, undecided, 'detectable')} "
            f"({POWER:.0%} power); smaller ones may exist.",
            "Undecided",
            items=_effects(view, undecided),
        )
        if remedies := " ".join(_remedies(view, undecided)):
            yield Cell(remedies, "To settle it")
    yield from caveats(view, group)
    yield from at_baseline_findings(view, group)
    if empty := [
        name for name in view.variants if (gain := view.gain(group, name)) and not isfinite(gain.mean)
    ]:
        yield Cell(f"No run of {listing(list(map(quoted, empty)))} has finished.", "No score")


def _baseline(view: View, gain: Gain) -> str:
    metric = view.metric[gain.group]
    direction = " (lower is better)" if metric.sign < 0 else ""
    text = (
        f"{view.called(gain.variant)} has a {view.split} {metric.label} of {view.score(gain)}{direction} "
        f"over {count(int(gain.seeds), 'seed')}"
    )
    text += f", spread over the winners of {gain.searches:.0f} searches." if gain.searches > 1 else "."
    if metric.has_direction and (references := view.scored(gain.group, view.references)):
        best = max(references, key=lambda reference: metric.sign * reference.mean)
        ahead = metric.sign * best.diff < 0
        if best.p < ALPHA:
            relation = "beats" if ahead else "trails"
        else:
            relation = "cannot be told apart from" if isfinite(best.p) else "is not tested against"
        text += f" It {relation} the best untrained reference, {best.variant} ({metric.scale(best.mean)})."
    return text


def by_size(gains: Iterable[Gain]) -> list[Gain]:
    return sorted(gains, key=lambda gain: -abs(gain.diff) if isfinite(gain.diff) else -inf)


def _effects(view: View, gains: Sequence[Gain]) -> tuple[str, ...]:
    def size(gain: Gain) -> str:
        if gain.caveat in UNSTABLE:  # its mean may point the other way
            return f"{'it' if gain.caveat == Caveat.DIVERGED else 'the baseline'} diverged more often"
        # Beyond 100%, δ needs the explanation that it has under the table.
        relative = f", δ {percent(gain.delta, 1)}%" if abs(gain.delta) < 100 else ""
        return view.metric[gain.group].scale(gain.diff, "+") + relative

    return tuple(f"{view.called(gain.variant)}: {size(gain)}" for gain in gains)


def _span(view: View, gains: Sequence[Gain], column: str) -> str:
    sizes, scale = [getattr(gain, column) for gain in gains], view.metric[gains[0].group].scale
    low, high = scale.size(min(sizes)), scale.size(max(sizes))
    return low if low == high else f"{low} to {high}"


def _remedies(view: View, gains: Sequence[Gain]) -> Iterator[str]:
    examples = "data" if view.folds > 1 else f"{view.split} {view.noun}s"
    repeats = "searches" if any(gain.searches for gain in gains) else "seeds"
    # The variance of a loss that blew up is beyond floating point.
    needs = [
        (gain, repeats_needed(gain, _family(view, gain))) for gain in gains if isfinite(_run_variance(gain))
    ]
    if near := sorted(
        ((gain, seeds) for gain, seeds in needs if seeds <= MANY_SEEDS), key=lambda need: need[1]
    ):
        listed = listing([f"{quoted(gain.variant)} (about {seeds} {repeats})" for gain, seeds in near], 4)
        yield f"If the true differences are as seen, more {repeats} would probably settle {listed}."
    if limited := [gain for gain, _ in needs if abs(gain.diff) <= gain.detectable_floor > 0]:
        # The floor is a matter of power, and both sides of it are estimates: more seeds may still give a verdict.
        yield (
            f"More {examples} would help most with {names(limited)}: the difference seen is below the "
            f"{_span(view, limited, 'detectable_floor')} that endless {repeats} would reliably detect. "
            f"More {repeats} may still give a verdict."
        )
    if far := [gain for gain, seeds in needs if seeds > MANY_SEEDS and gain not in limited]:
        yield f"A true difference as small as that of {names(far)} would take over {MANY_SEEDS} {repeats} to confirm."
    if near and repeats == "searches":
        yield "Raise search.repeats, and search.trials and seeds with it."
    if not any(isfinite(gain.example_variance) for gain in gains):
        yield f"Scores are not paired by {view.noun}, so the luck of the {view.split} set is not counted."


def _family(view: View, gain: Gain) -> int:
    """How many tests shared this one's Holm correction."""
    rivals = view.scored(gain.group, view.home(gain.variant).manifest.variants)
    return max(sum(isfinite(rival.p_holm) for rival in rivals), 1)


def _run_variance(gain: Gain) -> float:
    """The part of a difference's variance that more seeds, or more searches, would lower."""
    return sum(part for part in (gain.seed_variance, gain.search_variance) if not isnan(part))


def repeats_needed(gain: Gain, tests: int) -> float:
    """The seeds or searches that would find the observed difference: a normal estimate, with Guenther's term."""
    critical = NormalDist().inv_cdf(1 - ALPHA / tests / 2)
    floor = gain.detectable_floor if isfinite(gain.detectable_floor) else 0
    if abs(gain.diff) <= floor:
        return inf
    repeats = int(gain.searches or gain.pairs or gain.seeds)
    share = _run_variance(gain) / (abs(gain.diff) - floor) / (abs(gain.diff) + floor)
    normal = (critical + NormalDist().inv_cdf(POWER)) ** 2 * share * repeats
    return max(ceil(normal + critical**2 / 2), repeats + 1)
