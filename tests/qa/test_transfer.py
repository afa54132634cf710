from dataclasses import replace

import pytest
from safetensors.torch import load_file

from study.errors import SettingError
from study.protocol import Layer, Location
from study.qa.trainable import qa
from tests.qa.runs import SMALL, context_for, resolved

TRANSFER = {"transfer.data": "demo", "transfer.data.limit": 30, "transfer.train.epochs": 1}


@pytest.mark.parametrize("on_transformer", [False, True])
def test_the_second_stage_starts_from_the_first_s_best_weights(tmp_path, tiny, on_transformer):
    encoder = {"encoder": tiny(), "transfer.train.lr": 0.01} if on_transformer else {}
    settings = resolved(SMALL, TRANSFER, encoder, {"train.epochs": 0})
    earlier = qa.first_stage(settings)
    first, *_ = list(qa.fit(earlier, 0, context_for(earlier, tmp_path / "first")))
    context = context_for(settings, tmp_path)
    handed = replace(context, inputs={**context.inputs, "first_stage": tmp_path / "first" / "artifacts"})
    assert (
        next(qa.fit(settings, 0, handed))["dev"] == first["dev"] != next(qa.fit(settings, 0, context))["dev"]
    )


def test_a_memory_holds_the_training_questions_of_its_own_stage(tmp_path):
    settings = resolved(SMALL, TRANSFER, {"model": "mmn-recall", "data.limit": 12})
    earlier, first = qa.first_stage(settings), tmp_path / "first"
    list(qa.fit(earlier, 0, context_for(earlier, first)))
    context = context_for(settings, tmp_path)
    list(qa.fit(settings, 0, replace(context, inputs={**context.inputs, "first_stage": first / "artifacts"})))
    saved = [load_file(folder / "artifacts/weights.safetensors") for folder in (first, tmp_path)]
    assert [len(weights["precedents.keys"]) for weights in saved] == [30, 12]


def test_the_first_stage_is_the_plain_run_on_its_data_whatever_the_second_does():
    settings = resolved(SMALL, TRANSFER, {"data": "wikiqa", "train.lr": 0.5})
    assert resolved(settings) == settings
    assert qa.first_stage(settings) == resolved(SMALL, {"train.epochs": 1})
    assert qa.first_stage(qa.first_stage(settings)) is None
    assert not any(map(qa.first_stage, qa.references(settings).values()))


def test_a_variant_can_turn_transfer_off():
    assert resolved(SMALL, TRANSFER, {"transfer.data": None}) == resolved(SMALL)


def test_its_paths_start_from_their_layer(tmp_path):
    path = qa.first_stage(qa.resolve([Layer(SMALL), Layer({"transfer.data.path": "a.csv"}, tmp_path)]))[
        "data.path"
    ]
    assert (path, type(path)) == (f"{tmp_path}/a.csv", Location)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"transfer": "demo"}, "transfer: should be a map"),
        ({"transfer.train.epochs": 1}, "transfer.data.name: name a data set"),
        ({"transfer.data": "squad"}, "transfer.data.name: this data is for span"),
        ({"transfer.model.hops": 1}, "transfer.model.hops: unknown setting"),
        (TRANSFER | {"transfer.train.epoch": 1}, "transfer.train.epoch: .*did you mean epochs"),
    ],
)
def test_errors_name_the_key(values, message):
    with pytest.raises(SettingError, match=message):
        resolved(SMALL, values)


def test_test_questions_in_the_first_stage_are_reported(tmp_path):
    for name in "ab":
        rows = "".join(
            f"{name} {n}?,{answer},{int(answer == 'yes')}\n" for n in range(20) for answer in ("yes", "no")
        )
        (tmp_path / f"{name}.csv").write_text(f"question,answer,label\n{rows}")
    files = {"data.train": "a.csv", "data.test": "b.csv", "transfer.data.path": "b.csv", "encoder": "random"}
    notes = qa.describe(qa.resolve([Layer(files, tmp_path)])).notes
    assert any("16 of the 20 test questions also occur in the first stage's" in note for note in notes)
