import json
import re
import shutil
from math import log
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from study.errors import StudyError
from study.qa.data import Question
from study.qa.settings import TrainSettings
from study.qa.tasks import losses
from study.qa.tasks.build import build_task
from study.qa.tasks.references import bm25, overlap
from study.qa.trainable import qa
from study.qa.training.optimizer import WeightUpdater, learning_rate
from tests.qa.runs import SMALL, STATIC_MODELS, apply_gradient, context_for, curve, resolved, run

OPTIMIZERS = {"adam": 0.01, "adamw": 0.01, "adagrad": 0.05, "sgd": 0.1, "rmsprop": 0.005, "adadelta": 1.0}


@pytest.mark.parametrize("name", STATIC_MODELS)
def test_a_run_reports_what_it_promises_and_repeats_on_its_seed(tmp_path, name):
    *epochs, closing = results = run(tmp_path, {"model": name})
    settings = resolved(SMALL, {"model": name})
    assert [set(epoch) for epoch in epochs] == [{"train", "dev"}] * 2
    assert tuple(closing["test"]) == tuple(epochs[0]["dev"]) == qa.metrics(settings)
    assert len(closing["test"]["map"]) == len(qa.describe(settings).examples["test"])
    assert json.dumps(results) == json.dumps(run(tmp_path, {"model": name}))
    assert epochs[0]["train"] != run(tmp_path, {"model": name}, seed=1)[0]["train"]


def test_training_beats_the_references(tmp_path):
    data = {"data.limit": 150, "data.limit.train": 400, "encoder.dim": 32}
    references = qa.references(resolved(SMALL, data)).values()
    untrained = [curve(qa.fit(each, 0, context_for(each, tmp_path)), "test")[0] for each in references]
    assert curve(run(tmp_path, data | {"train.epochs": 4}), "test")[0] > max(untrained) + 0.03


@pytest.mark.parametrize(
    ("optimizer", "loss"), [*zip(OPTIMIZERS, ["pointwise", "hinge", "listwise"] * 2, strict=True)]
)
def test_every_optimizer_and_loss_descends(tmp_path, optimizer, loss):
    values = {"train.optimizer": optimizer, "train.lr": OPTIMIZERS[optimizer], "train.loss": loss}
    first, *_, last = curve(run(tmp_path, values | {"train.epochs": 4, "train.dropout": 0}), "train", "loss")
    assert last < 0.95 * first


@pytest.mark.parametrize(
    "values",
    [
        *({"train.optimizer": name, "train.momentum": 0.5} for name in OPTIMIZERS),
        {"model.aggregate": "bilinear", "model.own_candidates": True},
        {"model.init": "normal", "train.classify": True},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_undisturbed_one(tmp_path, values):
    settings = resolved(SMALL, values, {"train.epochs": 3, "train.dropout": 0.2, "train.schedule": "linear"})
    whole = []
    for result in qa.fit(settings, 0, context_for(settings, tmp_path)):
        whole.append(result)
        shutil.copytree(tmp_path / "checkpoint", tmp_path / str(len(whole)))
    for done in (1, 3):
        context = context_for(settings, tmp_path / "again", resume=tmp_path / str(done))
        assert list(qa.fit(settings, 0, context)) == whole[done:]


@pytest.mark.parametrize("mode", ["max", "min"])
def test_the_test_scores_and_artifacts_are_the_best_epoch_s(tmp_path, mode):
    values = {"train.epochs": 4, "train.lr": 0.03}
    results = run(tmp_path, values, metric="mrr", mode=mode)
    best = getattr(np, f"arg{mode}")(curve(results, metric="mrr"))
    settings = resolved(SMALL, values)
    task = build_task(settings, 9, context_for(settings, tmp_path))
    task.model.load_state_dict(load_file(tmp_path / "artifacts" / "weights.safetensors"))
    assert task.evaluate("dev") == results[best]["dev"]
    assert task.evaluate("test") == results[-1]["test"]


def test_patience_stops_a_run_that_does_not_improve(tmp_path):
    assert len(curve(run(tmp_path, {"train.lr": 1e-12, "train.epochs": 9, "train.patience": 2}))) == 3


def test_a_trial_scores_no_test_and_no_epochs_score_once(tmp_path):
    assert [set(result) for result in run(tmp_path, {"train.epochs": 0}, final=False)] == [{"dev"}]
    assert not (tmp_path / "artifacts").exists()


def test_divergence_surfaces_as_nan(tmp_path):
    (result,) = run(tmp_path, {"train.optimizer": "sgd", "train.lr": 1e30, "train.clip": 0})
    assert np.isnan(result["dev"]["map"]).all()


def test_all_variants_trace_the_same_question(tmp_path):
    full, plain = (run(tmp_path, {"model.refine": refine})[-1]["case"]["test"] for refine in ("both", "none"))
    assert (full["question"], full["candidates"]) == (plain["question"], plain["candidates"])
    assert np.shape(full["scores"]) == (3, len(full["candidates"]))
    shape = len(full["question_tokens"]), len(full["answer_tokens"])
    assert np.shape(full["similarity"]) == np.shape(full["memory"]) == shape
    assert (len(full["answer_neighbours"]), plain["answer_neighbours"], plain["memory"]) == (3, [], None)


def test_trials_share_what_is_prepared():
    assert qa.prepare(resolved(SMALL)) == qa.prepare(resolved(SMALL, {"model.l_a": 60, "model": "mmn"}))
    assert (
        qa.prepare(resolved(SMALL))["pools"]
        != qa.prepare(resolved(SMALL, {"model.aggregate": "mean"}))["pools"]
    )


def test_the_documented_own_model_trains(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text()
    (tmp_path / "my_net.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    own = {"model": f"{tmp_path}/my_net.py:Net", "train.lr": 0.02}
    first, last = curve(run(tmp_path, own | {"model.width": 8}), "train", "loss")
    assert last < first
    with pytest.raises(StudyError, match="widht"):
        run(tmp_path, own | {"model.widht": 8})


@pytest.mark.parametrize("loss", ["pointwise", "hinge", "listwise"])
def test_questions_with_no_right_or_no_wrong_candidate_train(tmp_path, loss):
    """TREC-QA's training split has both. With one question a step, some steps hold nothing else."""
    labels = ["10", "00", "11", "0", "1", "01"]
    rows = [
        f"question {q},answer {q} {a},{label}" for q, its in enumerate(labels) for a, label in enumerate(its)
    ]
    (tmp_path / "qa.csv").write_text("\n".join(["question,answer,label", *rows]))
    files = {f"data.{split}": str(tmp_path / "qa.csv") for split in ("train", "dev", "test")}
    values = files | {"data.keep": "all", "train.loss": loss, "train.batch_size": 1}
    assert np.isfinite(curve(run(tmp_path, values), "train", "loss")).tolist() == [True, True]
    settings = resolved(SMALL, values)
    task = build_task(settings, 0, context_for(settings, tmp_path))
    idle = {"pointwise": [], "hinge": [1, 2, 3, 4], "listwise": [1, 3, 4]}[loss]
    assert [row for row in range(6) if task.loss(np.array([row])) == 0] == idle


def test_the_note_on_cut_text_needs_no_earlier_run_and_only_tells_of_cuts(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_CACHE", str(tmp_path))

    def cuts(values):
        return [note for note in qa.describe(resolved(SMALL, values)).notes if "tokens cuts" in note]

    assert cuts({}) == []
    (note,) = cuts({"model.question_length": 2})
    assert note.startswith("The limit of 2 tokens cuts 90 of 90 questions")


def test_losses_against_torch_s():
    scores = torch.tensor([[1.0, 2.0, -1.0], [0.5, 0.4, 9.0]])
    right, wrong = torch.tensor([[[1, 0, 1], [1, 0, 0]], [[0, 1, 0], [0, 1, 0]]]).bool()
    F, real = torch.nn.functional, right | wrong
    by_pair = F.binary_cross_entropy_with_logits(scores[real], right[real].float(), reduction="sum")
    by_list = F.cross_entropy(scores[0], right[0] / 2) + F.cross_entropy(scores[1, :2], torch.tensor(0))
    torch.testing.assert_close(losses.pointwise(scores, right, wrong), by_pair)
    torch.testing.assert_close(losses.listwise(scores, right, wrong), by_list)
    assert losses.hinge(scores, right, wrong, 0.2).item() == pytest.approx((1.2 + 3.2) / 2 + 0.1)


def test_schedules():
    def rates(**values):
        settings = TrainSettings(lr=1, epochs=4, **values)
        return [learning_rate(settings, epoch, 0, 1) for epoch in range(4)]

    assert rates(schedule="step", halve_every=2) == [1, 1, 0.5, 0.5]
    assert rates(schedule="linear") == [1, 0.75, 0.5, 0.25]
    assert rates(schedule="linear", warmup=0.25) == pytest.approx([0.5, 1, 2 / 3, 1 / 3])


def test_clipping_weight_decay_and_averaging():
    model = torch.nn.ParameterList([torch.ones(2)])
    updater = WeightUpdater(model, TrainSettings(optimizer="sgd", clip=1, weight_decay=0.1, average=0.9))
    apply_gradient(updater, torch.tensor([30.0, 40.0]), lr=1)
    assert model[0].tolist() == pytest.approx([0.3, 0.1])
    apply_gradient(updater, torch.zeros(2), lr=1)
    with updater.averaged():
        assert model[0].tolist() == pytest.approx([0.285, 0.095])
    assert model[0].tolist() == pytest.approx([0.27, 0.09])


def test_the_average_is_a_plain_mean_until_the_decay_takes_over():
    model = torch.nn.ParameterList([torch.zeros(1)])
    updater, averages = WeightUpdater(model, TrainSettings(optimizer="sgd", average=0.7)), []
    for _ in range(5):  # the weight goes 1, 2, 3, 4, 5
        apply_gradient(updater, -torch.ones(1), lr=1)
        with updater.averaged():
            averages.append(model[0].item())
    assert averages == pytest.approx([1, 1.5, 2, 0.7 * 2 + 0.3 * 4, 0.7 * 2.6 + 0.3 * 5])


def test_a_model_with_no_weights_can_be_scored(tmp_path):
    source = "import torch\nclass Length(torch.nn.Module):\n def __init__(self, dim, dropout): super().__init__()\n"
    (tmp_path / "length.py").write_text(
        f"{source} def forward(self, batch): return batch.answer.mask.sum(1)\n"
    )
    results = run(tmp_path, {"model": f"{tmp_path}/length.py:Length", "train.epochs": 0})
    assert 0 < curve(results, "test")[0] < 1


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("adam", "Adam", {}),
        ("adamw", "AdamW", {}),
        ("adagrad", "Adagrad", {}),
        ("sgd", "SGD", {"momentum": 0.5}),
        ("rmsprop", "RMSprop", {"alpha": 0.8}),
        ("adadelta", "Adadelta", {"rho": 0.8}),
    ],
)
def test_each_optimizer_steps_as_torch_s_class_does(name, kind, options):
    torch.manual_seed(0)
    ours, theirs = (torch.nn.ParameterList([torch.ones(2, 2)]) for _ in range(2))
    updater = WeightUpdater(
        ours, TrainSettings(optimizer=name, clip=0, weight_decay=0.1, momentum=0.5, rho=0.8)
    )
    reference = getattr(torch.optim, kind)(theirs, lr=0.3, weight_decay=0.1, **options)
    for gradient in torch.randn(5, 4):
        theirs[0].grad = gradient.view(2, 2).clone()
        reference.step()
        apply_gradient(updater, gradient, 0.3)
    torch.testing.assert_close(ours[0], theirs[0])


def test_lexical_references_by_hand():
    questions = [Question("", "Red cat?", "", ("a red red cat", "red dog"), (True, False))]
    assert overlap(questions) == [2, 1]
    red, cat = log(1 + 0.5 / 2.5), log(1 + 1.5 / 1.5)
    assert bm25(questions) == pytest.approx([red * 4.4 / 3.5 + cat * 2.2 / 2.5, red * 2.2 / 1.9])
