import subprocess
import sys

import pytest

from study.errors import SettingError
from study.protocol import Entry, Layer, Location
from study.qa.encoders.static import ENCODERS
from study.qa.settings import TrainSettings, TransformerSettings
from study.qa.trainable import qa
from study.zoo.registry import MODELS, SPAN_MODELS
from tests.qa.runs import SMALL, STATIC_MODELS, resolved

DEMO = {"data": "demo"}


@pytest.mark.parametrize("name", [*STATIC_MODELS, "bm25"])
@pytest.mark.parametrize("more", [{}, {"model.refine": "none", "train.epochs": 0}])
def test_resolving_twice_changes_nothing(name, more):
    settings = resolved(SMALL, more, {"model": name})
    for each in (settings, *qa.references(settings).values()):
        assert resolved(each) == each


def test_unset_keys_come_from_the_final_preset():
    settings = resolved(DEMO, {"model": "mmn-plus", "model.hops": 2, "train.lr": 0.5}, {"model.name": "mmn"})
    keys = ("model.hops", "train.lr", "model.similarity", "train.optimizer")
    assert [settings[key] for key in keys] == [2, 0.5, "rank-one", "rmsprop"]


def test_a_new_name_drops_the_keys_it_lacks():
    first = {"data": "wikiqa", "data.keep": "all", "encoder.normalize": False, "encoder": "minilm-table"}
    second = DEMO | {"encoder": "random", "model": "cnn"}
    assert resolved(first | {"model": "mmn", "model.hops": 2}, second) == resolved(second)
    assert resolved({"model.hops": 2}, second) == resolved(second)  # set for the default model


@pytest.mark.parametrize(
    ("choice", "idle"),
    [
        ({"model.refine": "none"}, {"model.hops": 1, "model.init": "normal", "model.l_a": 2, "model.k_q": 1}),
        ({"model.refine": "direct"}, {"model.attention": "none", "model.k_a": 1}),
        ({"model.refine": "rows"}, {"model.k_a": 1}),
        ({"model.attention": "columns"}, {"model.k_q": 1}),
        ({"model.init": "similarity"}, {"model.l_q": 1, "model.aggregate": "mean"}),
        ({"train.optimizer": "adam"}, {"train.rho": 0.5, "train.momentum": 0.5, "train.margin": 1}),
        ({"train.epochs": 0}, {"train.lr": 1}),
    ],
)
def test_settings_without_effect_are_left_out(choice, idle):
    assert resolved(DEMO, choice, idle) == resolved(DEMO, choice)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model.hop": 2}, "model.hop: .*did you mean hops"),
        ({"model": "mnn"}, "model.name: .*did you mean mmn"),
        ({"model": 3}, "model.name: should be text"),
        ({"model": "net.py"}, "model.name: .*my_net.py:Net"),
        ({"model": "absent.py:Net"}, "model.name: there is no file"),
        ({"model.refine": "row"}, "model.refine: .*did you mean rows"),
        ({"model.hops": 0}, "model.hops: .*greater than or equal to 1"),
        ({"model.hops": True}, "model.hops: should be a number"),
        ({"train.lr": float("nan")}, "train.lr: .*finite"),
        ({"train.epoch": 2}, "train.epoch: .*did you mean epochs"),
        ({"trian.lr": 1}, "did you mean train"),
        ({"encoder": "minilm"}, "encoder.name: .*did you mean minilm-"),
        ({"encoder": "file"}, "encoder.path: is missing"),
        ({"data.limt": 5}, "data.limt: .*did you mean limit"),
    ],
)
def test_errors_name_the_key_and_the_fix(values, message):
    with pytest.raises(SettingError, match=message):
        resolved(DEMO, values)


def test_paths_start_from_their_layer_and_own_models_take_any_key(tmp_path):
    (tmp_path / "net.py").touch()
    own = {"model": "net.py:Net", "model.width": 3, "encoder.path": "v.txt", "data.path": "qa.csv"}
    layers = [Layer(SMALL), Layer(own, tmp_path)]
    settings = qa.resolve(layers)
    assert resolved(settings) == settings
    assert settings["model.name"] == f"{tmp_path}/net.py:Net"
    assert settings["encoder.path"] == f"{tmp_path}/v.txt"
    assert [type(settings[key]) for key in ("model.name", "encoder.path", "data.path")] == [
        Entry,
        Location,
        Location,
    ]
    assert settings["model.width"] == 3
    assert "model.hops" not in settings
    assert "model.width" not in qa.resolve([*layers, Layer({"model": "lstm"})])


def test_every_setting_is_described():
    kinds = [TrainSettings, *(e.Settings for e in ENCODERS.values()), *(p.settings for p in MODELS.values())]
    kinds += [TransformerSettings, *(preset.settings for preset in SPAN_MODELS.values())]
    assert all(field.description for kind in kinds for field in kind.model_fields.values())


def test_the_driver_s_hooks_import_nothing_heavy():
    script = """
import sys
from tests.qa.runs import SMALL, qa, resolved
settings = resolved(SMALL)
for hook in qa.metrics, qa.identify, qa.prepare, qa.describe, qa.references:
    hook(settings)
print(sorted({"torch", "pandas", "scipy", "ray"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_later_limit_replaces_limits_by_split():
    assert resolved(DEMO | {"data.limit.train": 100}, {"data.limit": 20}) == resolved(
        DEMO | {"data.limit": 20}
    )


def test_a_key_set_beside_a_model_that_lacks_it_is_refused():
    with pytest.raises(SettingError, match="cnn has no such setting"):
        resolved(DEMO | {"model": "attentive-bilstm"}, {"model": "cnn", "model.layers": 2})


def test_own_models_inherit_each_other_s_keys_but_cannot_take_ours():
    first = DEMO | {"model": "nets:A", "model.width": 4}
    assert resolved(first, {"model": "nets:B"})["model.width"] == 4
    assert "model.width" not in resolved(first, {"model": "nets:B", "model.width": None})
    with pytest.raises(SettingError, match=r"train\.dropout"):
        resolved(first, {"model.dropout": 0.5})
