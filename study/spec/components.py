"""From components and a design to variants: which components each one lacks."""

from collections.abc import Sequence
from itertools import product
from typing import Literal

from study.errors import SettingError

Design = Literal["leave-one-out", "add-one-in", "factorial"]
MOST_IN_FULL = 4  # components of which every combination is trained
MOST_IN_A_FRACTION = 32
RESOLUTION = 4  # no main effect is mixed up with another, or with an interaction of two components


def cells_of(components: Sequence[str], design: Design) -> dict[str, list[str]]:
    """By each variant's label, the components that it lacks. The first is the baseline."""
    if design == "add-one-in":
        only = {f"only {name}": [other for other in components if other != name] for name in components}
        return {"bare": list(components), **only}
    lacking = [[], *([name] for name in components)] if design == "leave-one-out" else _factorial(components)
    return {", ".join(f"no {name}" for name in names) or "full": names for names in lacking}


def _factorial(components: Sequence[str]) -> list[list[str]]:
    if len(components) > MOST_IN_A_FRACTION:
        raise SettingError("components", f"a factorial design takes at most {MOST_IN_A_FRACTION}")
    if len(components) <= MOST_IN_FULL:
        rows = list(product((1, -1), repeat=len(components)))
    else:
        from pydoe import fracfact_by_res  # it imports most of SciPy

        rows = list(map(tuple, fracfact_by_res(len(components), RESOLUTION)))
    rows.sort(key=lambda signs: (signs.count(-1), signs))
    return [[name for name, sign in zip(components, signs, strict=True) if sign < 0] for signs in rows]
