"""What follows the device, and the benchmark that checks a GPU. It uses one where there is one."""

import json
import math

import numpy as np
import pytest

from benchmarks import gpu
from study.errors import StudyError
from study.qa import devices
from study.qa.predict.saved_model import SavedModel
from study.qa.tasks.build import build_task
from study.qa.training.stacked import StackedUpdater
from study.report.caveats import caveats
from study.report.view import View
from study.zoo.registry import BY_TASK
from tests.qa.runs import SMALL, context_for, resolved, run
from tests.report.made_up import made_up


def test_auto_precision_follows_the_device_and_reuses_no_states_of_the_other(tmp_path, tiny, monkeypatch):
    def scores(precision, has_bf16):
        monkeypatch.setattr(devices, "computes_bf16", lambda device: has_bf16)
        frozen = {"encoder": tiny(), "encoder.frozen": True, "model": "cross-encoder", "data.limit": 4}
        settings = resolved(SMALL, frozen, {"train.precision": precision})
        return build_task(settings, 0, context_for(settings, tmp_path)).scores("dev")

    fast, exact = scores("auto", True), scores("auto", False)
    assert not np.array_equal(fast, exact)
    np.testing.assert_array_equal(fast, scores("bf16", False))
    np.testing.assert_array_equal(exact, scores("fp32", True))


def test_a_model_trained_in_bf16_predicts_in_fp32_on_a_device_without_it(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(devices, "computes_bf16", lambda device: True)
    run(tmp_path, {"encoder": tiny(), "model": "cross-encoder", "data.limit": 4, "train.epochs": 0})
    assert json.loads((tmp_path / "artifacts/model.json").read_text())["trained_in"] == "bf16"
    monkeypatch.setattr(devices, "computes_bf16", lambda device: False)
    assert not SavedModel(tmp_path / "artifacts").network.backbone.bf16


def test_a_report_says_when_its_runs_trained_on_both_kinds_of_device():
    def said(tables):
        return " ".join(cell.text for cell in caveats(View([tables]), ""))

    tables = made_up({"full": 0, "bare": -0.1}, groups=[""], metrics=["map"], questions=10, seeds=3)
    tables.runs["device"] = np.where(tables.runs["variant"].isin(["full", "bare"]), "cuda", "cpu")
    assert "GPU" not in said(tables)
    tables.runs.loc[tables.runs["variant"] == "bare", "device"] = "cpu"
    assert "3 trained on a GPU and 3 on a CPU" in said(tables)


def test_torch_is_kept_from_compiling_kernels():
    native = pytest.importorskip("torch.backends.python_native")
    devices.use_no_compiler()
    assert not native.triton.enabled


def test_the_gpu_benchmark_checks_every_model(tmp_path):
    *checks, timing = gpu.measure(tmp_path, quick=True)
    named = {row.work.rpartition(",")[0] for row in checks}
    assert named >= {f"`{name}`, {task}" for task, presets in BY_TASK.items() for name in presets}
    assert math.isfinite(float(timing.ratio.removesuffix("x")))


def test_the_gpu_benchmark_fails_on_a_wrong_step(tmp_path, monkeypatch):
    sound = StackedUpdater.step
    monkeypatch.setattr(StackedUpdater, "step", lambda self, g, lr, active: sound(self, g, 9 * lr, active))
    monkeypatch.setattr(gpu, "models", lambda _: [("MMN", {"train.epochs": 2, "train.lr": 0.1})])
    monkeypatch.setattr(gpu, "compare", lambda *_: None)
    with pytest.raises(StudyError, match=r"failed: MMN, fused$"):
        list(gpu.measure(tmp_path, quick=True))
