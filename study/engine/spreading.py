"""Ray fills one GPU with fractions before it begins the next, so runs spread only if each asks for more."""

import math
from collections.abc import Sequence

from study.engine.placement import Placement, holds

UNITS = 10_000  # into which Ray divides a GPU


def spreading_share(
    asked: float, placement: Placement, nodes: list[dict[str, float]], held: Sequence[float], starting: int
) -> float:
    """What to ask of Ray for the first of `starting` runs, so that together they take what is not `held`.

    Shares halve and the largest come first, which leaves no gaps too small for the later ones.
    """
    if not 0 < asked < 1 or placement.in_trainer:
        return asked
    rooms = [(node["GPU"], runs) for node in nodes if (runs := holds(node, placement.cpu, placement.gpu))]
    gpus = sum(count for count, _ in rooms)
    if gpus < 2:
        return asked
    # No node may fit fewer runs for it.
    free = sum(runs for _, runs in rooms) * min(min(1, count / runs) for count, runs in rooms) - sum(held)
    share, gap = 1.0, _sure_gap(gpus, held)
    while share > asked and (share > gap or share + (starting - 1) * max(share / 2, asked) > free + 1e-9):
        share /= 2
    return max(share, asked)


def _sure_gap(gpus: float, held: Sequence[float]) -> float:
    """The largest share that some GPU has room for, wherever Ray has put the others. A larger one might wait."""
    parts = [round(share * UNITS) for share in held if share < 1]
    shared = gpus - (len(held) - len(parts))
    if shared <= 0:
        return 0
    if len(parts) < shared:
        return 1
    step = math.gcd(UNITS, *parts)
    return math.ceil((UNITS - sum(parts) / shared) / step) * step / UNITS
