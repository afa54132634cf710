"""Finding an answer in its passage."""

from collections.abc import Iterable, Iterator
from unicodedata import east_asian_width, normalize

Span = tuple[int, int]
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")


def first_mention(context: str, answers: Iterable[str]) -> Span | None:
    """The earliest answer that stands as whole words, in any letter case; of two there, the longer."""
    folded = _fold(context)
    mentions = (
        next((span for span in _occurrences(folded, answer) if _is_whole(folded, span)), None)
        for answer in set(map(_fold, answers))
    )
    return min(filter(None, mentions), key=lambda span: (span[0], -span[1]), default=None)


def find_span(context: str, answer: str, start: int | None) -> Span | None:
    """The occurrence nearest to `start`, which changed line ends or spaces may have moved a little.

    Without a start, the first that stands as whole words. An occurrence may differ in letter case, spacing,
    the shape of its quotes and dashes, or whether accents are characters of their own. An exact one is preferred.
    """
    spellings = dict.fromkeys([answer, normalize("NFC", answer), normalize("NFD", answer)])
    return next(filter(None, (_find_spelling(context, spelling, start) for spelling in spellings)), None)


def _find_spelling(context: str, answer: str, start: int | None) -> Span | None:
    if start is not None and start >= 0 and context.startswith(answer, start):
        return start, start + len(answer)
    exact = list(_occurrences(context, answer))
    if start is None and (whole := next((span for span in exact if _is_whole(context, span)), None)):
        return whole
    folded = _fold(context).translate(_PLAIN_MARKS), _fold(answer).translate(_PLAIN_MARKS)
    spans = [*(exact or _occurrences(*folded)), *_respaced(*folded)]
    if start is None:
        return min(spans, key=lambda span: not _is_whole(context, span), default=None)
    return min(spans, key=lambda span: abs(span[0] - start), default=None)


def _respaced(context: str, answer: str) -> Iterator[Span]:
    """Where the answer stands if spaces do not count, as when it was tokenised and the context was not."""
    places = [place for place, character in enumerate(context) if not character.isspace()]
    for start, end in _occurrences("".join(context.split()), "".join(answer.split())):
        span = places[start], places[end - 1] + 1
        # "ice" is not in "magic eye". Scripts of wide characters, such as Chinese, do not mark where words end.
        if _is_whole(context, span) or east_asian_width(context[span[0]]) == "W":
            yield span


def _fold(text: str) -> str:
    # İ is the one letter whose lower case is longer, which would move offsets.
    return text.replace("İ", "I").replace("\xa0", " ").lower()


def _occurrences(context: str, answer: str) -> Iterator[Span]:
    start = -1
    while answer and (start := context.find(answer, start + 1)) >= 0:
        yield start, start + len(answer)


def _is_whole(context: str, span: Span) -> bool:
    start, end = span
    return not (context[start - 1 : start].isalnum() or context[end : end + 1].isalnum())
