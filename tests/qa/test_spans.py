from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from study.errors import SettingError, StudyError
from study.qa.data import Question
from study.qa.encoders import prepare
from study.qa.encoders.pretrained import PretrainedTransformer
from study.qa.encoders.static import ENCODERS
from study.qa.encoders.tokens import read_split
from study.qa.encoders.windows import tokenize_windows
from study.qa.tasks.build import build_task
from study.qa.tasks.extraction import best_spans
from study.qa.trainable import qa
from study.zoo.registry import SPAN_MODELS
from tests.qa.checkpoints import from_hub
from tests.qa.runs import SMALL, context_for, curve, resolved, run

SPANS = {"data.task": "span", "data.limit": 10}
WORDS = st.sampled_from(["Ada", "İzmir", "naïve", "42", "o'clock", "𝒳", "🙂", "東京", "well-lit"])


@pytest.mark.parametrize("kind", ["random", "BertModel", "RobertaModel"])
@given(words=st.lists(WORDS, min_size=1, max_size=30), gap=st.sampled_from([" ", "  ", "\n"]), data=st.data())
def test_windows_cover_the_context_and_targets_map_back(tiny, kind, words, gap, data):
    encoder = ENCODERS[kind](kind, dim=2) if kind in ENCODERS else PretrainedTransformer(tiny(kind))
    place = data.draw(st.integers(0, len(words) - 1))
    context, start = gap.join(words), sum(len(word + gap) for word in words[:place])
    question = Question("", "Who?", context=context, span=(start, start + len(words[place])))
    tokens, windows = tokenize_windows({"train": [question]}, encoder, 4, 20, 0.5)
    seen = {
        int(first) + i
        for first, n in zip(windows.firsts, tokens.answer_lengths, strict=True)
        for i in range(n)
    }
    assert seen == set(range(len(encoder.locate([context])[0][0])))
    found = {windows.locate(window, *windows.targets[window]) for window in np.flatnonzero(tokens.labels)}
    assert found == {question.span}


@pytest.mark.parametrize("longest", [1, 3, 50])
def test_decoding_equals_trying_every_span(longest):
    logits = torch.randn(6, 9, 2, generator=torch.Generator().manual_seed(longest))
    logits[0, 2:] = -torch.inf
    allowed = [(i, j) for i, j in product(range(9), repeat=2) if 0 <= j - i < longest]
    expected = [max([float(row[i, 0] + row[j, 1]), i, j] for i, j in allowed) for row in logits]
    assert best_spans(logits, longest).tolist() == expected


def test_the_loss_is_one_softmax_over_a_question_s_windows(tmp_path):
    settings = resolved(SMALL, SPANS, {"model.answer_length": 24})
    task = build_task(settings, 0, context_for(settings, tmp_path))
    expected = 0
    for row in np.arange(4)[:, None]:
        targets = task.windows.targets[task.tokens.answers_of(row)[0]]
        assert len(targets) > 1
        for side, logits in enumerate(task.logits(row).unbind(2)):
            p = logits.flatten().softmax(0).view_as(logits)
            expected -= sum(p[window, at] for window, at in enumerate(targets[:, side]) if at >= 0).log()
    torch.testing.assert_close(task.loss(np.arange(4)), expected)


@pytest.mark.parametrize("kind", ["BertForQuestionAnswering", "RobertaForQuestionAnswering"])
@pytest.mark.parametrize(("model", "frozen"), [("cross-encoder", False), ("mmn-plus", True)])
def test_a_checkpoint_s_own_span_head_is_kept(tmp_path, tiny, kind, model, frozen):
    values = {"encoder": tiny(kind), "encoder.frozen": frozen, "model": model, "train.precision": "fp32"}
    settings = resolved(SMALL, SPANS, values)
    task = build_task(settings, 0, context_for(settings, tmp_path))
    questions = read_split(task.context.inputs["texts"], "dev")
    network = getattr(transformers, kind).from_pretrained(tiny(kind))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(kind))
    for question, answer in zip(questions, task.answers("dev", questions), strict=True):
        tokens = tokenizer(question.text, question.context, return_tensors="pt")
        starts, ends = (logits[0].tolist() for logits in network(**tokens).values())
        inside = [place for place, text in enumerate(tokens.sequence_ids()) if text == 1]
        score, i, j = max((starts[i] + ends[j], i, j) for i in inside for j in inside if 0 <= j - i < 30)
        assert answer.score == pytest.approx(score, abs=1e-4)
        assert (
            answer.text
            == question.context[tokens.token_to_chars(i).start : tokens.token_to_chars(j).end].lstrip()
        )


@pytest.mark.parametrize("name", SPAN_MODELS)
def test_a_span_run_reports_what_it_promises_and_repeats_on_its_seed(tmp_path, tiny, name):
    values = SPANS | {"model": name, "model.answer_length": 40}
    values |= {"encoder": tiny()} if name == "cross-encoder" else {}
    results, settings = run(tmp_path, values), resolved(SMALL, values)
    assert resolved(settings) == settings
    assert tuple(results[-1]["test"]) == qa.metrics(settings) == ("f1", "em")
    assert results == run(tmp_path, values)
    assert not qa.references(settings)


def test_mmn_plus_learns_to_extract(tmp_path):
    values = SPANS | {"data.limit": 60, "data.limit.train": 300, "model.hops": 1, "train.epochs": 3}
    (untrained,), (trained,) = (
        curve(run(tmp_path, values | more), "test", "f1") for more in ({"train.epochs": 0}, {})
    )
    assert trained > untrained + 0.15


def test_questions_without_a_span_are_scored_but_not_trained_on(tmp_path, monkeypatch):
    read, lost = prepare._splits, {1, 3, 5, 7, 9}

    def without_spans(settings):
        splits = read(settings).items()
        return {
            name: [replace(q, span=None) if i in lost else q for i, q in enumerate(qs)] for name, qs in splits
        }

    monkeypatch.setenv("STUDY_CACHE", str(tmp_path))
    monkeypatch.setattr(prepare, "_splits", without_spans)
    settings = resolved(SMALL, SPANS)
    task = build_task(settings, 0, context_for(settings, tmp_path))
    assert sorted(np.concatenate(task.plan(np.random.default_rng(0)))) == [0, 2, 4, 6, 8]
    assert len(run(tmp_path, SPANS)[-1]["test"]["f1"]) == 10
    lost |= {0, 2}
    with pytest.raises(StudyError, match="no training question"):
        run(tmp_path, SPANS | {"data.limit": 3})


def test_a_diverged_span_run_is_nan(tmp_path):
    (result,) = run(
        tmp_path, SPANS | {"train.optimizer": "sgd", "train.lr": 1e38, "train.clip": 0, "train.batch_size": 2}
    )
    assert np.isnan(result["dev"]["f1"]).all()


@pytest.mark.parametrize("name", ["cnn", "bm25"])
def test_a_ranker_is_refused_on_spans(name):
    with pytest.raises(SettingError, match="holds spans; use mmn"):
        resolved(SMALL, SPANS, {"model": name})


def test_distilbert_answers_real_squad_questions(tmp_path, real_data):
    encoder = from_hub("distilbert/distilbert-base-cased-distilled-squad")
    values = {
        "data": "squad",
        "data.limit": 1,
        "data.limit.dev": 40,
        "encoder": encoder,
        "model": "cross-encoder",
    }
    windows = {"train.epochs": 0, "model.answer_length": 128}  # so that most contexts need several
    assert curve(run(tmp_path, values | windows, final=False), metric="f1")[0] > 0.75
