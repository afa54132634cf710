"""What a search found, and whether that beat the settings that the spec began with."""

from collections.abc import Iterator
from math import isfinite, nan, sqrt

from study.report.blocks import Cell, TextBlock
from study.report.view import View
from study.report.wording import count, listing, setting, titled
from study.stats.inference import ALPHA, critical
from study.store.manifest import SearchSummary


def search_findings(view: View) -> Iterator[TextBlock]:
    for group in view.groups:
        own = [search for search in view.searches if search.group == group]
        lines = [Cell(f"{outcome(view, search)} {_evidence(view, search)}", search.variant) for search in own]
        yield TextBlock(titled("What tuning found", group), lines, folded=len(lines) > 6)


def outcome(view: View, search: SearchSummary) -> str:
    trials = count(len(view.trials_of(search)), "trial")
    if search.winner is None:
        return f"None of {trials} has completed."
    best = listing([f"{key} = {setting(value)}" for key, value in search.best.items()], len(search.best))
    # Among several searches' winners the seeds decide, so it need not be the trial that scored highest.
    winner = f"The best of {trials}"
    if len(search.repeats) > 1:
        winner = f"Of the {len(search.repeats)} winners from {trials}, the best on fresh seeds"
    return f"{winner} has {best}. {_against_defaults(view, search)}"


def _against_defaults(view: View, search: SearchSummary) -> str:
    if search.start is None:
        return "No trial is known to have the default settings, so it is not compared with them."
    defaults = (
        "the defaults" if search.start_is_own else "the settings in range that are nearest the defaults"
    )
    if search.start == search.winner:
        why = "no other winner did better" if len(search.repeats) > 1 else "the search found nothing better"
        return f"These are {defaults}: {why}."
    start, metric = view.trials_of(search).set_index("number").loc[search.start], view.metric[search.group]
    if start["state"] != "complete":
        fate = "was stopped early, for trailing" if start["state"] == "pruned" else start["state"]
        return f"The trial of {defaults} {fate}."
    mean, sd, runs = _fresh_dev_scores(view, search)
    if not sd > 0:
        return f"It leads {defaults} on dev, but no seeds that differ can tell whether by luck."
    # The defaults ran once, so their score is taken to be as noisy as one run of the tuned settings.
    lead, noise = metric.sign * (mean - start["value"]), sd * sqrt(1 + 1 / runs)
    if abs(lead) <= critical(runs - 1, ALPHA) * noise:
        return f"On fresh seeds, tuning cannot be told apart from {defaults}."
    return f"On fresh seeds, tuning {'beat' if lead > 0 else 'did worse than'} {defaults} on dev."


def _evidence(view: View, search: SearchSummary) -> str:
    values, scale = view.trials_of(search).set_index("number")["value"], view.metric[search.group].scale
    mean, sd, runs = _fresh_dev_scores(view, search)
    scores = {
        "in the defaults' one trial" if search.start_is_own else "in that one trial": values.get(
            search.start, nan
        ),
        "in the winning trial": values.get(search.winner, nan) if search.winner != search.start else nan,
        f"{f'± {scale(sd)} ' if isfinite(sd) else ''}in {count(runs, 'tuned run')}": mean,
    }
    known = [f"{scale(score)} {where}" for where, score in scores.items() if isfinite(score)]
    return f"Dev {view.metric[search.group].label}: {listing(known)}." if known else ""


def _fresh_dev_scores(view: View, search: SearchSummary) -> tuple[float, float, int]:
    """Their mean, standard deviation and number. Unlike the winning trial, these were not picked for their luck."""
    runs = view.done[(view.done["group"] == search.group) & (view.done["variant"] == search.variant)]
    column = runs.reindex(columns=[f"dev_{view.metric[search.group].name}"]).iloc[:, 0].astype(float)
    scores = column.groupby(runs["seed"]).mean().dropna()  # over folds, as a trial's score is
    return scores.mean(), scores.std(), len(scores)
