"""Finding an answer in its passage."""

from collections.abc import Iterable, Iterator

Span = tuple[int, int]


def first_mention(context: str, answers: Iterable[str]) -> Span | None:
    """The earliest answer that stands as whole words, in any letter case; of two there, the longer."""
    folded = _fold(context)
    mentions = (
        next((span for span in _occurrences(folded, answer) if _is_whole(folded, span)), None)
        for answer in set(map(_fold, answers))
    )
    return min(filter(None, mentions), key=lambda span: (span[0], -span[1]), default=None)


def find_span(context: str, answer: str, start: int | None) -> Span | None:
    """The occurrence nearest to `start`, which changed line ends or spaces may have moved a little."""
    if start is not None and start >= 0 and context.startswith(answer, start):
        return start, start + len(answer)
    spans = list(_occurrences(context, answer)) or list(_occurrences(_fold(context), _fold(answer)))
    if start is None:
        return min(spans, key=lambda span: not _is_whole(context, span), default=None)
    return min(spans, key=lambda span: abs(span[0] - start), default=None)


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
