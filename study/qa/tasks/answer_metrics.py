"""How well an extracted answer matches the best of the right ones, as SQuAD 1.1 scores it."""

import re
import string
from collections import Counter
from collections.abc import Iterable

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def exact_match(prediction: str, answers: Iterable[str]) -> float:
    return float(_words(prediction) in map(_words, answers))


def token_f1(prediction: str, answers: Iterable[str]) -> float:
    predicted = Counter(_words(prediction))
    return max((_f1(predicted, Counter(_words(answer))) for answer in answers), default=0.0)


SPAN_METRICS = {"f1": token_f1, "em": exact_match}


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def _f1(predicted: Counter[str], right: Counter[str]) -> float:
    shared = (predicted & right).total()
    return 2 * shared / (predicted.total() + right.total()) if shared else 0.0
