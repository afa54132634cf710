"""What a report says about a configuration's data and encoder."""

from collections.abc import Iterator

from study.protocol import Description, Settings
from study.qa import data
from study.qa.data.splits import overlap_notes
from study.qa.encoders.prepare import encoder_of, prepare_tokens
from study.qa.encoders.static import Glove
from study.qa.encoders.tokens import Tokens
from study.qa.resolve import first_stage
from study.qa.sections import data_settings
from study.qa.tasks.references import REFERENCES


def describe(settings: Settings) -> Description:
    corpus = data.load(data_settings(settings))
    notes = list(corpus.notes)
    if settings["model.name"] not in REFERENCES:
        notes += encoder_notes(settings)
        notes += cut_notes(Tokens.load(prepare_tokens(settings)))
    if earlier := first_stage(settings):
        notes += first_stage_notes(earlier, corpus)
    examples = {split: [(q.id, q.text) for q in corpus.splits[split]] for split in ("dev", "test")}
    return Description(notes, examples)


def encoder_notes(settings: Settings) -> Iterator[str]:
    encoder = encoder_of(settings)
    if isinstance(encoder, Glove) and "trimmed" in (file := encoder.place().name):
        yield f"{encoder.name} was read from {file}, which has only part of its words."


def cut_notes(tokens: Tokens) -> Iterator[str]:
    for kind, lengths, limit in (
        ("questions", tokens.question_lengths, tokens.questions.shape[1]),
        ("answers", tokens.answer_lengths, tokens.answers.shape[1]),
    ):
        if cut := (lengths > limit).sum():
            lost = (lengths - limit).clip(min=0).sum() / lengths.sum()
            share = f"{lost:.1%}" if lost >= 0.001 else "under 0.1%"
            yield f"The limit of {limit} tokens cuts {cut:,} of {len(lengths):,} {kind} ({share} of all tokens)."


def first_stage_notes(earlier: Settings, corpus: data.Corpus) -> Iterator[str]:
    """The first stage's own notes, and whether it trained on this corpus's dev or test questions."""
    yield from (f"First stage: {note}" for note in describe(earlier).notes)
    taught = data.load(data_settings(earlier)).splits["train"]
    for note in overlap_notes({**corpus.splits, "train": taught}):
        if " in train" in note:
            yield note.replace(" in train", " in the first stage's training data")
