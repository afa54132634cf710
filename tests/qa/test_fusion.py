"""Seeds trained together against each seed alone."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from study.qa.tasks import build
from study.qa.trainable import qa
from study.qa.training import fit
from study.qa.training.fusion import FusedSeeds
from study.qa.training.graphs import Graphs
from study.qa.training.loop import Learner, Step, backward
from study.zoo.layers import Dropout
from study.zoo.registry import BY_TASK
from tests.qa.runs import SMALL, context_for, curve, resolved

# An operation with no batching rule runs seed by seed, and torch warns of it.
pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")

TINY = SMALL | {"data.limit": 12, "train.batch_size": 14, "train.dropout": 0.3, "train.lr": 0.01}
PRINTED = {"model": "mmn", "model.answer_length": 12}
VARIANTS = [
    {},
    {"model.reader": 4, "train.loss": "hinge", "train.optimizer": "adamw", "train.schedule": "linear"},
    {"model.init": "normal", "train.classify": True, "train.optimizer": "adagrad"},
    {"model.refine": "none", "train.dropout": 0, "train.batch_size": 1},
    PRINTED | {"train.clip": 0.05, "model.own_candidates": True, "model.aggregate": "mean"},
    PRINTED | {"model.similarity": "scalar", "model.attention": "rows", "train.optimizer": "adadelta"},
    PRINTED
    | {"model.refine": "direct", "train.optimizer": "sgd", "train.momentum": 0.5, "train.warmup": 0.3},
    PRINTED | {"model.refine": "rows", "model.init": "similarity", "model.k_q": 2},
    PRINTED | {"model.refine": "columns", "model.attention": "none", "model.question_length": 4},
]


@pytest.fixture(autouse=True)
def precise(monkeypatch):
    """Double precision, because Adam and its kin turn a gradient's rounding error into a full step."""

    def build_task(settings, seed, context):
        task = build.build_task(settings, seed, context)
        task.model.double()
        task.inputs = type(task.inputs)(replace(task.tokens, table=task.tokens.table.astype(float)), "cpu")
        if task.neighbours:
            task.neighbours.inputs = task.inputs
        return task

    monkeypatch.setattr(fit, "build_task", build_task)


def together(settings, contexts):
    results = {seed: [] for seed in contexts}
    for seed, result in qa.fit_together(settings, contexts):
        results[seed].append(result)
    return results


def contexts_for(settings, folder, seeds):
    return {seed: context_for(settings, folder / str(seed)) for seed in seeds}


def assert_same(results, expected):
    def numbers(results):
        parts = ("train", "dev", "test", "info")
        return [{part: result[part] for part in parts if part in result} for result in results]

    torch.testing.assert_close(numbers(results), numbers(expected), rtol=1e-6, atol=1e-6, equal_nan=True)


def assert_same_files(context, expected):
    for folder, other in ((context.artifacts, expected.artifacts), (context.checkpoint, expected.checkpoint)):
        assert {file.name for file in folder.glob("*")} == {file.name for file in other.glob("*")}
        for pattern, read in (("*.safetensors", load_file), ("*.pt", torch.load)):
            for file in folder.glob(pattern):
                torch.testing.assert_close(read(file), read(other / file.name), rtol=1e-6, atol=1e-6)


def assert_each_as_alone(settings, folder, seeds):
    contexts, singly = (contexts_for(settings, folder / name, seeds) for name in ("together", "alone"))
    results = together(settings, contexts)
    for seed in seeds:
        assert_same(results[seed], list(qa.fit(settings, seed, singly[seed])))
        assert_same_files(contexts[seed], singly[seed])
    return results


@pytest.mark.parametrize("values", VARIANTS, ids=str)
def test_each_seed_gets_the_results_and_files_that_it_gets_alone(tmp_path, values):
    settings = resolved(TINY, values)
    assert qa.companions(settings, gpu=True) == 16
    assert_each_as_alone(settings, tmp_path, (5, 0, 2))


def test_seeds_of_unequal_batches_and_steps_stop_early_on_their_own(tmp_path):
    """Questions differ in length and in their number of candidates, and some have no right one."""
    rng = np.random.default_rng(0)

    def text(most):
        return " ".join(f"w{word}" for word in rng.integers(30, size=rng.integers(1, most)))

    asked = [f"q{number} {text(9)}" for number in range(12)]
    rows = [
        f"{q},a{a} {text(14)},{int(rng.random() < 0.4)}" for q in asked for a in range(rng.integers(1, 9))
    ]
    (tmp_path / "qa.csv").write_text("\n".join(["question,answer,label", *rows]))
    files = {f"data.{split}": str(tmp_path / "qa.csv") for split in ("train", "dev", "test")}
    stopping = {"train.epochs": 5, "train.patience": 1, "train.batch_size": 6, "train.schedule": "linear"}
    settings = resolved(TINY, files | stopping | {"data.keep": "all", "model.hops": 1})
    task = build.build_task(settings, 0, context_for(settings, tmp_path))
    assert len({len(Learner(task, seed).begin_epoch()) for seed in range(4)}) > 1
    results = assert_each_as_alone(settings, tmp_path, range(4))
    assert len({len(each) for each in results.values()}) > 1


def test_seeds_resume_from_different_epochs_of_either_kind_of_run(tmp_path):
    settings = resolved(TINY, {"model.init": "normal", "train.epochs": 3, "train.schedule": "linear"})
    contexts, whole = contexts_for(settings, tmp_path, range(3)), {seed: [] for seed in range(3)}
    for seed, result in qa.fit_together(settings, contexts):
        whole[seed].append(result)
        shutil.copytree(contexts[seed].checkpoint, tmp_path / f"{seed} after {len(whole[seed])}")
    done, again = {0: 0, 1: 1, 2: 3}, contexts_for(settings, tmp_path / "again", range(3))
    for seed in (1, 2):
        again[seed] = replace(again[seed], resume=tmp_path / f"{seed} after {done[seed]}")
    for seed, results in together(settings, again).items():
        assert_same(results, whole[seed][done[seed] :])
    assert_same(list(qa.fit(settings, 1, again[1])), whole[1][1:])


def test_a_seed_that_diverges_harms_no_companion(tmp_path, monkeypatch):
    sound = fit.build_task

    def build_task(settings, seed, context):
        task = sound(settings, seed, context)
        if seed == 0:
            task.model.similarity.p2.data.fill_(torch.nan)
        return task

    monkeypatch.setattr(fit, "build_task", build_task)
    results = assert_each_as_alone(resolved(TINY), tmp_path, (0, 1))
    assert [np.isnan(curve(results[seed])).tolist() for seed in (0, 1)] == [[True], [False, False]]


def test_single_precision_agrees_to_its_own_rounding(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "build_task", build.build_task)
    assert_each_as_alone(resolved(TINY, {"train.optimizer": "sgd"}), tmp_path, (0, 1))


def test_what_cannot_fuse_trains_seed_by_seed(tmp_path, tiny):
    others = [
        {"model.aggregate": "bilinear"},
        {"model": "cnn"},
        {"model": "bm25"},
        {"data.task": "span"},
        {"encoder": tiny()},
        {"train.epochs": 0},
        {"train.batch_size": 5000},
    ]
    assert [qa.companions(resolved(TINY, values), gpu=True) for values in others] == [1] * len(others)
    assert_each_as_alone(resolved(TINY, others[0]), tmp_path, (0, 1))


def test_dropout_draws_what_torch_s_draws():
    states, outputs = torch.randn(9, 7), []
    for kind in (Dropout, torch.nn.Dropout):
        torch.manual_seed(0)
        outputs.append(kind(0.3)(states))
    assert torch.equal(*outputs)


class OneDevice(TorchDispatchMode):
    """Refuses, as CUDA does, an operation on tensors of two devices. Only scalars may stay on the host."""

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        tensors = [leaf for leaf in tree_leaves((arguments, named)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim or not tensor.is_cpu}) <= 1, operation
        return operation(*arguments, **named or {})


@pytest.mark.parametrize("values", [{"model.reader": 4}, PRINTED | {"model.init": "normal"}], ids=str)
def test_a_step_stays_on_its_device_and_reads_nothing_back(tmp_path, values):
    """A meta tensor has no values, so whatever would make the host wait for a GPU raises."""
    settings = resolved(TINY, values, {"model.hops": 1, "train.optimizer": "rmsprop"})
    context = context_for(settings, tmp_path, device="meta")
    first, second = (Learner(build.build_task(settings, seed, context), seed) for seed in range(2))
    fused = FusedSeeds([first, second])
    with OneDevice():
        fused.step({first: Step(np.arange(2), 0.1), second: Step(np.arange(3), 0.1)})
        assert backward(first.task, np.arange(2)).is_meta
        first.updater.step(0.1)


@pytest.mark.parametrize(
    ("task", "name"),
    [
        (task, name)
        for task, presets in BY_TASK.items()
        for name in presets
        if not presets[name].needs_transformer
    ],
)
def test_every_model_stays_on_its_device(tmp_path, task, name):
    lengths = {"model.question_length": 4, "model.answer_length": 32 if task == "span" else 4}
    settings = resolved(TINY, {"data.task": task, "model": name}, lengths)
    on_meta = build.build_task(settings, 0, context_for(settings, tmp_path, device="meta"))
    with OneDevice():
        assert backward(on_meta, np.arange(2)).is_meta


class Tape(TorchDispatchMode):
    """Repeats operations on the very tensors that they were recorded with, and runs no Python, as a CUDA graph does."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **named or {})
        if not (
            operation.is_view or "_unsafe_view" in str(operation) or torch.Tag.inplace_view in operation.tags
        ):
            self.calls.append((operation, arguments, named or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, named, result in self.calls:
            for held, new in zip(
                tree_leaves(result), tree_leaves(operation(*arguments, **named)), strict=True
            ):
                held.data.copy_(new)


class Tapes(Graphs):
    def __init__(self):
        self.recorded = {}

    def _run_and_record(self, step, arguments):
        with Tape() as tape:
            step(*arguments)
        return tape


def test_a_recorded_step_learns_from_each_new_batch_at_its_own_rate(tmp_path, monkeypatch):
    tapes = Tapes()

    def recording(learners):
        fused = FusedSeeds(learners)
        fused.graphs = tapes
        return fused

    monkeypatch.setattr(fit, "FusedSeeds", recording)
    settings = resolved(TINY, {"train.schedule": "linear", "train.epochs": 3, "model.hops": 1})
    assert_each_as_alone(settings, tmp_path, (0, 1))
    steps = torch.load(tmp_path / "together/0/checkpoint/state.pt")["updater"]["average"]["n_averaged"]
    assert 0 < len(tapes.recorded) < steps / 2
