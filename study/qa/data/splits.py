"""Seeded splits and subsets. They go by hashes, so neither file order nor Python's version moves them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b

from study.qa.data.records import Question, wording
from study.qa.data.settings import Keep

Splits = dict[str, list[Question]]


def shuffled[T](items: Iterable[T], salt: str, key: Callable[[T], str] = str) -> list[T]:
    return sorted(items, key=lambda item: blake2b(f"{salt} {key(item)}".encode(errors="replace")).digest())


def carve(
    questions: Sequence[Question],
    parts: Sequence[str],
    group: Callable[[Question], str] = lambda question: wording(question.text),
    share: float = 0.1,
) -> Splits:
    """Give each of `parts` about `share` of the questions, in whole groups. The rest is train."""
    groups = [group(question) for question in questions]
    sizes = Counter(groups)
    waiting, place = shuffled(sizes, "split"), {}
    for done, part in enumerate(parts):
        taken = 0
        while taken < share * len(questions) and len(waiting) > len(parts) - done:
            name = waiting.pop()
            place[name] = part
            taken += sizes[name]
    splits: Splits = {part: [] for part in ("train", *parts)}
    for name, question in zip(groups, questions, strict=True):
        splits[place.get(name, "train")].append(question)
    return splits


def subset[T](items: Sequence[T], limit: int | None, key: Callable[[T], str]) -> list[T]:
    """At most `limit` items, in their order. A larger limit keeps all that a smaller one does."""
    if limit is None or limit >= len(items):
        return list(items)
    chosen = shuffled(range(len(items)), "limit", lambda index: key(items[index]))[:limit]
    return [items[index] for index in sorted(chosen)]


def keep_questions(splits: Mapping[str, Sequence[Question]], keep: Keep) -> tuple[Splits, list[str]]:
    """The questions that count, and a note if that is not all of them."""
    needed = {"all": set(), "answered": {True}, "mixed": {True, False}}[keep]
    kept = {
        split: [question for question in questions if question.labels and needed <= set(question.labels)]
        for split, questions in splits.items()
    }
    lost = {split: len(splits[split]) - len(kept[split]) for split in splits}
    what = {
        "all": "candidates",
        "answered": "a right candidate",
        "mixed": "both a right and a wrong candidate",
    }
    if not any(lost.values()):
        return kept, []
    return kept, [f"Questions without {what[keep]} are left out: {counted(lost)}."]


def train_on_found_answers(splits: Splits) -> tuple[Splits, list[str]]:
    """Training needs a target. Dev and test keep every question, or their scores would be too high."""
    if not any((lost := {split: sum(not q.span for q in splits[split]) for split in splits}).values()):
        return splits, []
    note = f"Examples whose text holds no answer ({counted(lost)}) are left out of train only."
    return splits | {"train": [question for question in splits["train"] if question.span]}, [note]


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} in {split}" for split, count in counts.items() if count)


def identity(question: Question) -> tuple[str, ...]:
    """Equal for two questions with the same wording and, for spans, the same first answer."""
    return wording(question.text), *map(wording, question.answers[:1])


def passage_groups(questions: Sequence[Question]) -> Callable[[Question], str]:
    """Names each question's group. Questions share one if they share a passage, or are the same question."""
    parent: dict[str, str] = {}

    def root(question: Question) -> str:
        passage = question.context
        while (above := parent.get(passage, passage)) != passage:
            parent[passage], passage = parent.get(above, above), above
        return passage

    first: dict[tuple[str, ...], Question] = {}
    for question in questions:
        low, high = sorted([root(first.setdefault(identity(question), question)), root(question)])
        parent[high] = low
    return root


def overlap_notes(splits: Mapping[str, Sequence[Question]]) -> list[str]:
    """Questions that stand in two splits; for spans, with the same answer."""
    seen = {split: list(map(identity, questions)) for split, questions in splits.items()}
    notes = []
    for early, late in (("train", "test"), ("train", "dev"), ("dev", "test")):
        known = set(seen[early])
        if shared := sum(question in known for question in seen[late]):
            verb = "occurs" if shared == 1 else "occur"
            notes.append(
                f"{shared:,} of the {len(seen[late]):,} {late} questions also {verb} "
                f"in {early}, which can flatter {late} scores."
            )
    return notes
