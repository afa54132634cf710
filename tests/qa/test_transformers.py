import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from study.errors import SettingError, StudyError
from study.protocol import Layer, Location
from study.qa.encoders import contextual
from study.qa.encoders.tokens import read_split
from study.qa.tasks.build import build_task
from study.qa.trainable import qa
from study.qa.training.optimizer import WeightUpdater
from study.zoo.registry import MODELS
from study.zoo.transformer import passes
from tests.qa.checkpoints import from_hub
from tests.qa.runs import SMALL, apply_gradient, context_for, curve, resolved, run

RANKER = "BertForSequenceClassification"
FEW = {"data.limit": 8, "train.precision": "fp32"}


def task_of(folder, values):
    settings = resolved(SMALL, FEW, values)
    return build_task(settings, 0, context_for(settings, folder))


def library_scores(kind, folder, questions):
    network = getattr(transformers, kind).from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pairs = zip(*((q.text, text) for q in questions for text in q.candidates), strict=True)
    logits = network(**tokenizer(*map(list, pairs), padding=True, return_tensors="pt")).logits.detach()
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]


@pytest.mark.parametrize(
    "kind", [RANKER, "RobertaForSequenceClassification", "DebertaV2ForSequenceClassification"]
)
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("model", ["cross-encoder", "mmn-plus"])
def test_an_untrained_model_gives_the_library_s_scores(tmp_path, tiny, kind, frozen, model):
    task = task_of(tmp_path, {"encoder": tiny(kind), "encoder.frozen": frozen, "model": model})
    expected = library_scores(kind, tiny(kind), read_split(task.context.inputs["texts"], "dev"))
    assert expected.std() > 0.01
    np.testing.assert_allclose(task.scores("dev"), expected, atol=1e-5)


@pytest.mark.parametrize("frozen", [False, True])
def test_token_states_are_the_library_s(tmp_path, tiny, frozen):
    task = task_of(tmp_path, {"encoder": tiny(), "encoder.frozen": frozen})
    rows = task.tokens.rows("dev")[:3]
    batch, answers = task.inputs.batch(rows), task.tokens.answers_of(rows)[0]
    encoded = task.features(batch, answers) if frozen else task.model.eval().backbone(batch)
    network, tokenizer = (
        transformers.BertModel.from_pretrained(tiny()),
        transformers.AutoTokenizer.from_pretrained(tiny()),
    )
    pairs = [(q.text, a) for q in read_split(task.context.inputs["texts"], "dev")[:3] for a in q.candidates]
    for row, pair in enumerate(pairs):
        tokens = tokenizer(*pair, return_tensors="pt")
        states = network(**tokens).last_hidden_state[0]
        texts = (states[[text == part for text in tokens.sequence_ids()]] for part in (0, 1))
        ours = (
            encoded.question[row, batch.question.mask[batch.owner[row]]],
            encoded.answer[row, batch.answer.mask[row]],
        )
        torch.testing.assert_close((encoded.first[row], *ours), (states[0], *texts), atol=3e-3, rtol=0)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_on_a_transformer_and_repeats_on_its_seed(tmp_path, tiny, name, frozen):
    values = FEW | {"encoder": tiny(), "encoder.frozen": frozen, "encoder.dropout": False, "model": name}
    values |= {"train.lr": 0.003, "train.head_lr": 0.003, "train.dropout": 0, "train.epochs": 3}
    results = run(tmp_path, values)
    first, _, last = curve(results, "train", "loss")
    assert last < first
    assert results == run(tmp_path, values)


def test_frozen_features_are_computed_once(tmp_path, tiny, monkeypatch):
    values = FEW | {"encoder": tiny(), "encoder.frozen": True}
    run(tmp_path, values)
    monkeypatch.setattr(contextual, "load_backbone", None)
    assert len(run(tmp_path, values | {"model": "cnn"}, seed=1)) == 3
    assert not any("backbone" in name for name in load_file(tmp_path / "artifacts" / "weights.safetensors"))


@pytest.mark.parametrize("train_words", [False, True])
def test_encoder_and_head_have_their_own_rates(tmp_path, tiny, train_words):
    rates = {"train.lr": 1e-3, "train.head_lr": 0.1, "train.weight_decay": 0, "train.clip": 0}
    task = task_of(tmp_path, rates | {"encoder": tiny(RANKER), "encoder.train_words": train_words})
    before = {name: weight.clone() for name, weight in task.model.named_parameters()}
    apply_gradient(
        WeightUpdater(task.model, task.settings), torch.ones(sum(map(torch.numel, before.values()))), 1e-3
    )
    for name, weight in task.model.named_parameters():
        rate = 1e-3 if name.startswith("backbone") else 0.1
        assert (before[name] - weight).mean().item() == pytest.approx(rate, rel=1e-3)
    assert any("word_embeddings" in name for name in task.model.state_dict()) == train_words


def test_a_resumed_fine_tuning_equals_an_undisturbed_one(tmp_path, tiny):
    settings = resolved(
        SMALL, FEW, {"encoder": tiny(RANKER), "model.aggregate": "bilinear", "train.lr": 0.01}
    )
    running = qa.fit(settings, 0, context_for(settings, tmp_path))
    next(running)
    resume = shutil.copytree(tmp_path / "checkpoint", tmp_path / "saved")
    rest = list(running)
    assert list(qa.fit(settings, 0, context_for(settings, tmp_path, resume=resume))) == rest


def test_bf16_is_close_to_fp32_and_its_scores_keep_their_digits(tmp_path, tiny):
    values = {"encoder": tiny(RANKER), "model": "cross-encoder"}
    exact, fast = (task_of(tmp_path, values | {"train.precision": p}).scores("dev") for p in ("fp32", "bf16"))
    assert 0 < abs(exact - fast).max() < 0.1
    assert (torch.tensor(fast).bfloat16().float().numpy() != fast).mean() > 0.9


def test_passes_cover_every_pair_within_their_limits():
    lengths = sorted(np.random.default_rng(0).integers(5, 300, 200).tolist(), reverse=True)
    runs = [lengths[run] for run in passes(lengths, 50, 1000)]
    assert [length for run in runs for length in run] == lengths
    assert all(len(run) * run[0] <= min(1000, sum(run) + 50) for run in runs)
    assert len(runs) < 60


def test_settings_on_a_transformer(tmp_path, tiny):
    settings = resolved(SMALL, {"encoder": "roberta-large"})
    assert resolved(settings) == settings
    assert settings["train.precision"] == "auto"
    assert (settings["train.lr"], settings["train.average"], settings["model.answer_length"]) == (3e-5, 0, 96)
    assert "train.head_lr" not in resolved(settings, {"model": "cross-encoder"})
    assert not {"train.head_lr", "train.precision"} & resolved(settings, {"encoder": "random"}).keys()

    shutil.copytree(tiny(), tmp_path / "mine")
    local = qa.resolve([Layer(SMALL), Layer({"encoder": "mine"}, tmp_path)])
    assert type(local["encoder.name"]) is Location
    before = qa.identify(local)
    shutil.copy(f"{tiny(RANKER)}/model.safetensors", tmp_path / "mine")
    assert qa.identify(local) != before


def test_bad_encoders_are_named(tmp_path, tiny):
    with pytest.raises(SettingError, match="cross-encoder needs a Hugging Face encoder"):
        resolved(SMALL, {"model": "cross-encoder"})
    with pytest.raises(SettingError, match=r"absent/config\.json"):
        resolved(SMALL, {"encoder": "./absent"})
    with pytest.raises(StudyError, match="reads at most 497 tokens"):
        qa.describe(resolved(SMALL, {"encoder": tiny(), "model.answer_length": 480}))
    for lost in ("tokenizer*", "*.safetensors"):
        folder = shutil.copytree(tiny(), tmp_path / lost.strip("*."), ignore=shutil.ignore_patterns(lost))
        with pytest.raises(StudyError, match="cannot use"):
            qa.prepare(resolved(SMALL, {"encoder": str(folder)}))


def test_weights_under_other_names_are_not_replaced_by_random_ones(tmp_path, tiny):
    folder = shutil.copytree(tiny(), tmp_path / "compiled")
    weights = {f"_orig_mod.{name}": w.clone() for name, w in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(StudyError, match=r"lacks \d+ of its weights, such as .*, but has _orig_mod"):
        qa.prepare(resolved(SMALL, {"encoder": str(folder)}))


def test_a_hub_model_is_fine_tuned_and_once_cached_needs_no_network(tmp_path):
    values = {
        "encoder": from_hub("sentence-transformers/all-MiniLM-L6-v2"),
        "model": "cross-encoder",
        "data.limit": 2,
    }
    first, last = curve(run(tmp_path, values | {"train.lr": 1e-4, "encoder.dropout": False}), "train", "loss")
    assert last < first
    script = f"""
import sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event)
        raise OSError
sys.addaudithook(refuse)
from tests.qa.runs import SMALL, qa, resolved
from study.qa.encoders.prepare import encoder_of
settings = resolved(SMALL, {values})
assert len(qa.identify(settings)["encoder"]) == 40
qa.prepare(settings), encoder_of(settings).source()
print(sorted({{"torch", "transformers"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_train_dropout_reaches_a_checkpoint_s_own_head(tmp_path, tiny):
    task = task_of(tmp_path, {"encoder": tiny(RANKER), "model": "cross-encoder", "train.dropout": 0.7})
    assert task.model.backbone.network.dropout.p == 0.7
