"""Numbers, settings and lists as a reader sees them."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import floor, isfinite, isnan, log10
from statistics import median
from typing import Any

MISSING = "–"
METRICS = {"map": "MAP", "mrr": "MRR", "p_at_1": "P@1", "f1": "F1", "em": "EM"}


@dataclass(frozen=True)
class Scale:
    """Writes one metric's values with the same number of decimals."""

    decimals: int

    @classmethod
    def of(cls, means: Iterable[float], spreads: Iterable[float] = ()) -> Scale:
        """Three digits of a typical score, and up to three more where its spread needs them."""
        size, spread = (median([abs(v) for v in vs if v and isfinite(v)] or [0]) for vs in (means, spreads))
        decimals = 2 - floor(log10(size or 0.1))
        if spread > size * 1e-9:
            decimals = min(max(decimals, -floor(log10(spread))), decimals + 3)
        return cls(max(decimals, 0))

    def __call__(self, value: float, sign: str = "") -> str:
        if not isfinite(value):
            return MISSING
        if self.decimals > 7 or abs(value) >= 1e7:
            return minus(f"{value:{sign}.3g}")
        return minus(f"{value:{sign if round(value, self.decimals) else 'z'}.{self.decimals}f}")

    def size(self, value: float) -> str:
        """A positive amount, which must not read as zero."""
        return self(value) if value >= 10**-self.decimals else f"{value:.1g}"


def minus(number: str) -> str:
    return re.sub("^-", "−", number)


def percent(value: float, decimals: int = 2) -> str:
    return Scale(decimals if abs(value) < 1000 else 0)(value, "+")


def p_value(p: float) -> str:
    if not isfinite(p):
        return MISSING
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def duration(seconds: float) -> str:
    if not isfinite(seconds):
        return MISSING
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{seconds / size:.{0 if seconds / size >= 10 else 1 if seconds >= 1 else 2}f} {unit}"


def amount(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.0f}" if isfinite(number) else MISSING


def setting(value: Any) -> str:
    if isinstance(value, float):
        if isnan(value):
            return MISSING
        return f"{value:.0f}" if value % 1 == 0 and value < 1e9 else f"{value:.7g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def metric_name(metric: str) -> str:
    """Without the split or section that an imported column's name may start with."""
    name = re.sub(r"^((metrics|summary)[./])?((test|dev|val|valid|validation)[_/. ](?=.))?", "", metric)
    return METRICS.get(name, name)


def quoted(name: str) -> str:
    """In quotes where it could be read as part of the sentence, as "no memory" would."""
    return f"“{name}”" if " " in name else name


def described(name: str, description: str) -> str:
    return f"{quoted(name)} ({description})" if description else quoted(name)


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(items: Sequence[str], most: int = 5) -> str:
    shown = [*items[: most - 1], f"{len(items) - most + 1} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def one_line(text: str) -> str:
    """Without line breaks and control characters, which XML, TeX and terminals would act on."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+", " ", text)


def titled(subject: str, group: str) -> str:
    return f"{subject} · {group}" if group else subject
