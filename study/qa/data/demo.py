"""Generated stories about people, things and places, for trying things without a download.

A question names three parts of an event and asks for the fourth. Wrong sentences differ from the right one
in a named part, or repeat them all about an event that did not happen, so counting shared words falls short.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random

from study.qa.data.records import Corpus, Question
from study.qa.data.settings import DataSettings, task_of

SIZES = {"train": 600, "dev": 150, "test": 200}
NOTE = "The data is synthetic: generated stories about people, things and places."

PAST = {
    "hide": "hid",
    "find": "found",
    "drop": "dropped",
    "repair": "repaired",
    "paint": "painted",
    "sell": "sold",
}
WORDS = {
    "person": "Ada Boris Clara Dev Elena Farid Greta Hugo Ines Jonas Kira Leo Mona Nico Olga Pablo Rosa Sven",
    "thing": "lamp drum kettle ladder compass violin basket helmet mirror clock kite saddle vase globe",
    "place": "attic cellar harbour orchard library stable market tower meadow chapel bakery station barn",
    "verb": " ".join(PAST),
}
QUESTIONS = {
    "place": ("Where did {person} {verb} the {thing}?", "In which place did {person} {verb} the {thing}?"),
    "person": ("Who {past} the {thing} in the {place}?", "Which person {past} the {thing} in the {place}?"),
    "thing": ("What did {person} {verb} in the {place}?", "Which thing did {person} {verb} in the {place}?"),
}
HAPPENED = (
    "{person} {past} the {thing} in the {place}.",
    "In the {place}, {person} {past} the {thing}.",
    "After lunch {person} {past} the {thing} in the {place}.",
    "{person} went to the {place} and {past} the {thing} there.",
    "One rainy morning {person} {past} the old {thing} in the {place}.",
)
DID_NOT_HAPPEN = (
    "{person} never {past} the {thing} in the {place}.",
    "{person} did not {verb} the {thing} in the {place}.",
    "In the {place}, {person} almost {past} the {thing}.",
    "After lunch {person} refused to {verb} the {thing} in the {place}.",
    "{person} only dreamed of going to the {place} to {verb} the {thing}.",
)


def locate(settings: DataSettings) -> dict[str, Path]:
    return {"generator": Path(__file__)}


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    task, random = task_of(settings), Random(0)
    splits: dict[str, list[Question]] = {split: [] for split in SIZES}
    asked = set()
    for split, questions in splits.items():
        while len(questions) < SIZES[split]:
            question = _story(random, f"{split}-{len(questions)}", spans=task == "span")
            if question.text not in asked:
                asked.add(question.text)
                questions.append(question)
    return Corpus(task, splits, [NOTE])


def _story(random: Random, name: str, spans: bool) -> Question:
    def pick(options: Sequence[str]) -> str:
        return options[int(random.random() * len(options))]  # only random() is stable across Python versions

    def say(templates: Sequence[str], parts: Mapping[str, str]) -> str:
        return pick(templates).format(past=PAST[parts["verb"]], **parts)

    def changed(*parts: str) -> dict[str, str]:
        return event | {part: pick([w for w in WORDS[part].split() if w != event[part]]) for part in parts}

    event = {part: pick(words.split()) for part, words in WORDS.items()}
    sought = pick(list(QUESTIONS))
    named = [part for part in WORDS if part != sought]
    nouns = [part for part in named if part != "verb"]

    right = say(HAPPENED, event)
    sentences = [right, *(say(HAPPENED, changed(sought, noun)) for noun in nouns)]
    sentences.append(say(HAPPENED, changed(sought, *named)))
    sentences.append(say(DID_NOT_HAPPEN, changed(sought, pick(nouns))))
    for chance, templates, parts in (
        (0.7, DID_NOT_HAPPEN, []),
        (0.3, HAPPENED, ["verb"]),
        (0.6, HAPPENED, ["verb", pick(nouns)]),
        (0.6, HAPPENED, nouns),
    ):
        if random.random() < chance:
            sentences.append(say(templates, changed(sought, *parts)))
    sentences.sort(key=lambda _: random.random())

    text = say(QUESTIONS[sought], event)
    if not spans:
        return Question(name, text, candidates=tuple(sentences), labels=tuple(s == right for s in sentences))
    answer = event[sought]
    start = sum(len(sentence) + 1 for sentence in sentences[: sentences.index(right)]) + right.index(answer)
    span = (start, start + len(answer))
    return Question(name, text, context=" ".join(sentences), answers=(answer,), span=span)
