"""A score as programs print it."""

import re
import unicodedata
from typing import Any

NUMBER = re.compile(
    r"""(?:[\s'"\[(]|[A-Za-z_][\w.]*\()*  # quotes, brackets, tensor( or np.float64(
    (?P<number>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))
    (?P<rest>.*)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
CHANGES_THE_NUMBER = re.compile(r"\w|[./:]\d")  # 1.5k, 1.2.3, 45/50, 1:30


class UnclearNumber(ValueError):
    """Text with digits in it that is not plainly one number."""


def number_in(value: Any) -> float | list[float] | None:
    """A number, one for each example, or None for a word such as "n/a". 91.2% is 91.2."""
    if isinstance(value, list):
        return [float(item) for item in value] if value and all(map(_is_number, value)) else None
    if not isinstance(value, str):
        return float(value) if _is_number(value) else None
    if match := NUMBER.fullmatch(unicodedata.normalize("NFKC", value).replace("−", "-")):
        number, rest = match["number"], match["rest"]
        has_comma = "." not in number and re.match(r",\d", rest)  # 0,5 or 1,234
        if not has_comma and not CHANGES_THE_NUMBER.match(rest):
            return float(number)
    if re.search(r"\d", value):
        raise UnclearNumber(value)
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)
