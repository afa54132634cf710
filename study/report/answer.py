"""The answer in a few plain sentences, for the top of the page."""

from collections.abc import Callable, Iterator, Sequence
from math import isfinite

from study.report import contrasts
from study.report.blocks import Cell
from study.report.effects import Effects, all_effects
from study.report.findings import UNSTABLE, by_size
from study.report.search_findings import outcome
from study.report.view import Gain, MetricStyle, View
from study.report.wording import count, described, listing, quoted
from study.stats.inference import ALPHA
from study.store.manifest import OVERALL

MOST_NAMED = 3  # variants or components in one sentence
MOST_GROUPS = 2  # that get sentences of their own
DIRECTED = ("better", "worse", "higher", "lower")


def answer(view: View) -> list[Cell]:
    """A paragraph for each group, or one for all of them."""
    if view.done.empty:
        return [Cell("No run has finished with a score, so there is no answer yet.")]
    if view.is_about_components and (effects := all_effects(view)):
        shown = [each for each in effects if each.group == OVERALL] or effects[:MOST_GROUPS]
        lines = [Cell(" ".join(_of_components(each)), _title(view, each.group)) for each in shown]
        if shown[0].group != OVERALL and (others := len(effects) - len(shown)):
            lines.append(Cell(f"The findings have {count(others, 'more group')}."))
        return lines
    if len(view.studies) == 1 and len(view.studies[0].overall):
        return [Cell(" ".join(_overall(view)), _title(view, OVERALL))]
    if len(view.groups) > MOST_GROUPS and len(view.variants) > 1:
        return [Cell(" ".join(_across(view)))]
    groups, untold = view.groups[: MOST_GROUPS + 1], dict(view.descriptions)
    return [Cell(" ".join(_of_group(view, group, untold)), _title(view, group)) for group in groups]


def _title(view: View, group: str) -> str:
    if group not in view.groups:
        return f"On average over {count(len(view.groups), 'group')}"
    return view.group_title(group)


def _of_group(view: View, group: str, untold: dict[str, str]) -> Iterator[str]:
    """A description is taken out of `untold` as it is used, so that a second group's paragraph is short."""
    metric, name, gains = view.metric[group], _introduced(view.baseline, untold), view.compared(group)
    baseline = next(iter(view.scored(group, [view.baseline])), None)
    if baseline is None:
        yield f"The baseline, {name}, has no finished run, so nothing can be compared with it."
        return
    subject = f"The baseline, {name}," if len(view.variants) > 1 else name
    score = f"{metric.scale(baseline.mean)}{contrasts.direction(metric)}"
    references = view.scored(group, view.references) if metric.has_direction else []
    if ahead := by_size(each for each in references if metric.sign * each.diff > 0 and each.p < ALPHA):
        score += f", worse than {ahead[0].variant} with no training ({metric.scale(ahead[0].mean)})"
    yield f"{subject} has a {view.split} {metric.label} of {score}."
    yield from _verdicts(gains, metric, untold)
    if unscored := len(view.variants) - 1 - len(gains):
        yield f"{count(unscored, 'variant')} {'has' if unscored == 1 else 'have'} no score."
    if len(view.variants) == 1:
        yield from (outcome(view, search) for search in view.searches if search.group == group)


def _introduced(variant: str, untold: dict[str, str]) -> str:
    return described(variant, untold.pop(variant, ""))


def _overall(view: View) -> Iterator[str]:
    [study] = view.studies
    metric = contrasts.leading_metric(view, study, OVERALL)
    rows = contrasts.rows_of(study.overall, metric=metric.name, baseline=view.baseline)
    measure = f"{view.split} {metric.label}{contrasts.direction(metric)}"
    yield f"The baseline, {view.called(view.baseline)}, is compared on {measure}."
    yield from _verdicts(rows, metric, dict(view.descriptions))
    if departing := [quoted(row.variant) for row in rows if row.departing != "[]"]:
        yield f"The groups disagree on {listing(departing, MOST_NAMED + 1)}."


def _verdicts(gains: Sequence[Gain], metric: MetricStyle, untold: dict[str, str]) -> Iterator[str]:
    def sized(gain: Gain) -> str:
        size = "by how often runs diverged" if gain.caveat in UNSTABLE else metric.scale(gain.diff, "+")
        if description := untold.pop(gain.variant, ""):
            return f"“{description}” ({gain.variant}, {size})"
        return f"{quoted(gain.variant)} ({size})"

    for verdict in (*DIRECTED, "equivalent"):
        if found := by_size(gain for gain in gains if gain.verdict == verdict):
            named = [sized(gain) for gain in found[:MOST_NAMED]]
            named += [f"{len(found) - MOST_NAMED:,} more"] if len(found) > MOST_NAMED else []
            how = "the same, within the margin," if verdict == "equivalent" else verdict
            yield f"It scores {how} with {listing(named)}."
    yield from _unsettled(gains, lambda gain: _introduced(gain.variant, untold), "variant")


def _of_components(effects: Effects) -> Iterator[str]:
    metric = effects.metric
    names = {row.term: described(row.term, effects.asked.components[row.term]) for row in effects.main}
    measure = f"{effects.view.split} {metric.label}{contrasts.direction(metric)}"
    for verdict, verb in zip(DIRECTED, ("improves", "worsens", "raises", "lowers"), strict=True):
        if found := [row for row in effects.main if row.verdict == verdict]:
            sizes = [f"{names[row.term]} by {metric.scale(abs(row.effect))}" for row in found]
            yield f"What {verb} {measure}: {listing(sizes, MOST_NAMED + 2)}."
    if negligible := [names[row.term] for row in effects.main if row.verdict == "equivalent"]:
        yield f"What makes no difference beyond the margin: {listing(negligible, MOST_NAMED + 1)}."
    if pairs := [row for row in effects.interactions if row.verdict in DIRECTED]:
        yield f"Some depend on each other: the findings have {count(len(pairs), 'interaction')}."
    yield from _unsettled(effects.main, lambda row: names[row.term], "component")


def _unsettled(rows: Sequence[Gain], name: Callable[[Gain], str], noun: str) -> Iterator[str]:
    for is_tested, sentence in [
        (True, "There is no evidence either way for {}."),
        (False, "No test was possible for {}; the findings say why."),
    ]:
        found = [row for row in rows if row.verdict == "no evidence" and isfinite(row.p) == is_tested]
        if len(found) >= MOST_NAMED:
            share = "any of the" if len(found) == len(rows) else f"{len(found):,} of the"
            yield sentence.format(f"{share} {count(len(rows), noun)}")
        elif found:
            yield sentence.format(listing(list(map(name, found))))


def _across(view: View) -> Iterator[str]:
    """Without `overall`, many groups have no joint verdict, so theirs are counted."""
    tallies = {}
    for variant in view.variants[1:]:
        verdicts = [gain.verdict for group in view.groups if (gain := view.gain(group, variant))]
        if counts := {word: verdicts.count(word) for word in (*DIRECTED, "equivalent") if word in verdicts}:
            tallies[variant] = counts
    yield f"The baseline is {view.called(view.baseline)}, in each of {count(len(view.groups), 'group')}."
    ranked = sorted(tallies, key=lambda variant: -sum(tallies[variant].values()))
    for variant in ranked[:MOST_NAMED]:
        counted = listing([f"{word} in {number}" for word, number in tallies[variant].items()])
        yield f"{view.called(variant)} is {counted}."
    if others := len(ranked[MOST_NAMED:]):
        yield f"The findings have verdicts on {count(others, 'more variant')}."
    if undecided := len(view.variants) - 1 - len(ranked):
        yield f"No group has a verdict on {count(undecided, 'variant')}."
