"""What a reader must know about a group's verdicts, for the page and the terminal alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isfinite, isnan

from study.report.blocks import Cell
from study.report.view import Gain, View
from study.report.wording import listing, quoted
from study.stats import Caveat

MOST_NAMED = 5
DECIDED = ("better", "worse", "higher", "lower", "equivalent")
# By caveat: a heading, and a sentence about {names}.
EXPLANATIONS = {
    Caveat.SAME_SCORES: (
        "Not tested",
        "Every seed scored the same for {names} and for the baseline, so there is one observation and no test. "
        "Check that the code uses its seed.",
    ),
    Caveat.ONE_SEARCH: (
        "Not tested",
        "For {names}, there are too few searches to tell an effect from the luck of a search.",
    ),
    Caveat.FEW_SEEDS: (
        "Not tested",
        "A verdict on {names} needs at least two seeds that the baseline finished too.",
    ),
    Caveat.UNORDERED: (
        "Example order",
        "For {names}, the scores of single examples do not line up from seed to seed, as when the examples are "
        "shuffled. The test allows for the worst, and finds less. Keep the order fixed, or report the examples' `ids`.",
    ),
    Caveat.UNPAIRED: (
        "Unpaired",
        "The seeds of {names} are mostly not the baseline's, so the test is Welch's, which does not pair runs.",
    ),
    Caveat.DIVERGED: (
        "Diverged",
        "{names} diverged where the baseline did not. That counts against a variant, whatever its other seeds scored.",
    ),
    Caveat.BASELINE_DIVERGED: (
        "Diverged",
        "The baseline diverged where {names} did not. That counts against it, whatever its other seeds scored.",
    ),
}


def caveats(view: View, group: str) -> Iterator[Cell]:
    gains = view.compared(group)
    if same := [gain for gain in gains if identical(gain)]:
        text = f"{names(same)} scored exactly as the baseline did. Check that the change takes effect."
        yield Cell(text, "Identical", items=_unnamed(view, same))
    for caveat, (heading, sentence) in EXPLANATIONS.items():
        if found := [gain for gain in gains if gain.caveat == caveat]:
            yield Cell(sentence.format(names=names(found)), heading, items=_unnamed(view, found))
    if text := mixed_devices(view, group):
        yield Cell(text, "Mixed devices")
    if text := scope(view, gains):
        yield Cell(text, "Scope")


def mixed_devices(view: View, group: str) -> str:
    """A stored run counts wherever it trained."""
    runs = view.done[(view.done["group"] == group) & view.done["variant"].isin(view.variants)]
    counts = Counter(runs.get("device", ()))
    if not (counts["cpu"] and counts["cuda"]):
        return ""
    return (
        f"Of these runs, {counts['cuda']} trained on a GPU and {counts['cpu']} on a CPU. The two round differently "
        "and draw other random numbers, and a transformer's `train.precision: auto` may differ between them."
    )


def scope(view: View, gains: Sequence[Gain]) -> str:
    if not any(
        gain.verdict in DECIDED and isfinite(gain.diff_low) and isnan(gain.example_variance) for gain in gains
    ):
        return ""
    return f"A verdict on one number a run holds for this {view.split} set only."


def identical(gain: Gain) -> bool:
    return bool(gain.diff == 0 and gain.diff_low == 0 and gain.diff_high == 0)


def names(gains: Sequence[Gain]) -> str:
    return listing([quoted(gain.variant) for gain in gains], MOST_NAMED)


def _unnamed(view: View, gains: Sequence[Gain]) -> tuple[str, ...]:
    """All of them, where a sentence has no room for that."""
    return tuple(view.called(gain.variant) for gain in gains) if len(gains) > MOST_NAMED else ()
