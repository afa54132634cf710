import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study import StudyError
from study.planner.plan import load_plan
from study.spec.dotted import flatten, nest
from tests.support import ROOT, SPEC, write

pytestmark = pytest.mark.usefixtures("project")
ZOO = "data: demo\nencoder: random\nmodel: mmn\n"


def settings(*overrides, spec="study.yaml"):
    plan = load_plan(spec, overrides)
    return {arm.label: configuration.settings for arm, configuration in plan.untuned.items()}


def test_layers_merge_in_order():
    write(
        "common/base.yaml",
        "name: other\ntrainable: ../job.py:fit\nparams: {a: 1, b: 1, c: 1, d: 1, e: 1}\nseeds: 7",
    )
    write(
        "study.yaml",
        """
        extends: common/base.yaml
        metric: accuracy
        params: {b: 2, c: 2, d: 2, e: 2}
        across: {g: {params.d: 4}, h: {}}
        variants: {v: {params: {e: 5}}, w: }
        """,
    )
    found = settings("params.c=3", "params.d=3", "params.e=3")
    assert list(found["g / v"].values()) == [1, 2, 3, 4, 5]
    assert list(found["h / w"].values()) == [1, 2, 3, 3, 3]
    plan = load_plan("study.yaml")
    assert (plan.spec.name, plan.spec.seeds) == ("study", list(range(7)))


def test_yaml_is_version_1_2():
    write(
        "study.yaml",
        "trainable: job.py:fit\nmetric: loss\nparams: {a: 1e-3, b: 'no', c: 2020-01-02, d: {0: 1.5}}",
    )
    assert settings()["base"] == {
        "params.a": 0.001,
        "params.b": "no",
        "params.c": "2020-01-02",
        "params.d": {0: 1.5},
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_reads_the_same(encoding):
    Path("windows.yaml").write_bytes(SPEC.replace("\n", "\r\n").encode(encoding))
    assert settings(spec="windows.yaml") == settings()


def test_a_sweep_makes_a_variant_for_each_combination():
    found = settings("variants=null", "sweep={params.width: [1, 2], params.kind: [a, b]}")
    assert list(found) == [f"params.width={width}, params.kind={kind}" for width in (1, 2) for kind in "ab"]


def test_paths_start_from_the_file_or_the_working_folder(project):
    write("specs/a.txt", "a")
    write("b.txt", "b")
    write("specs/study.yaml", "trainable: ../job.py:fit\nmetric: loss\ninputs: [a.txt]")
    assert load_plan("specs/study.yaml").program.inputs == {"a.txt": project / "specs/a.txt"}
    assert load_plan("specs/study.yaml", ["inputs=[b.txt]"]).program.inputs == {"b.txt": project / "b.txt"}


@pytest.mark.parametrize(
    ("metric", "mode"),
    [
        ("loss", "min"),
        ("val_rmse", "min"),
        ("logloss", "min"),
        ("valLoss", "min"),
        ("cross_entropy", "min"),
        ("glossary_f1", "max"),
        ("{name: loss, mode: max}", "max"),
    ],
)
def test_the_direction_follows_the_name_unless_given(metric, mode):
    assert load_plan("study.yaml", [f"metric={metric}"]).arms[0].metric.mode == mode


def test_each_variant_searches_only_what_it_leaves_open_and_uses():
    variants = (
        "variants: {full: {}, none: {model.refine: none}, one: {model.hops: 1}, lstm: {model.name: lstm}}\n"
    )
    write(
        "zoo.yaml",
        ZOO + variants + "search: {space: {model.hops: {int: [1, 5]}, train.lr: {log: [1e-4, 0.1]}}}",
    )
    spaces = {arm.label: list(arm.space) for arm in load_plan("zoo.yaml").arms}
    assert spaces == {
        "full": ["model.hops", "train.lr"],
        **{name: ["train.lr"] for name in ("none", "one", "lstm")},
    }


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("sedes: 3", "study.yaml: sedes: unknown key; did you mean seeds?"),
        ("Seeds: 3", "did you mean seeds?"),
        ("metric: loss", 'line 6: found duplicate key "metric"; keep one'),
        ("params.width: 3", "params.width: is given twice"),
        ("\tsplit: dev", "indent with spaces"),
        ("split: train", "split: should be 'dev' or 'test'; got 'train'"),
        ("name: ../up", "cannot name a study's folder"),
        ("resources: {cpus: 2}", "resources.cpus: unknown key; did you mean cpu?"),
        ("resources: {gpu: 1.5}", "resources.gpu: must be a whole number"),
        ("resources: 3", "resources: should be a valid dictionary"),
        ("model: mmn", "model.name: a `trainable:` or `command:` takes only `params`"),
        ("sweep: {params.lr: [1, 2]}", "either variants or sweep"),
        (
            "across: {a: {params.width: 2}}",
            "variant narrow: params.width: is also set by study.yaml, group a",
        ),
        ("across: {a: {width: 2}}", "group a: width: is not a setting"),
        (
            "across: {a: {params.widht: 2}}",
            "params.widht: is neither under `params` nor named in the code; did you mean params.width?",
        ),
        ("search: {space: {params.learning_rate: [1, 2]}}", "params.learning_rate: is neither under"),
        ("across: {a: {params.lr: 1, params.lr.x: 1}}", "params.lr.x: lies inside params.lr"),
        ("inputs: [absent.csv]", "absent.csv does not exist"),
        ("extends: study.yaml", "leads back to itself"),
        ("extends: stuyd.yaml", "did you mean study.yaml?"),
        ("train: {timeout: soon}", "train.timeout: must be a positive number"),
        ("search: {trials: 3}", "search.space: is required"),
        ("search: {space: {params.lr: {log: [0, 1]}}}", "params.lr: a log range must start above 0"),
        ("search: {space: {params.lr: {int: [5, 1]}}}", "must go from low to high"),
        ("search: {space: {params.lr: {uniform: [0, 1]}}}", "is not a range"),
        ("search: {sampler: grid, space: {params.lr: {float: [0, 1]}}}", "a grid needs lists, ints or steps"),
        (
            "search: {space: {params.kind: [a, b], params.lr: {by: params.kind, cases: {a: [1]}}}}",
            "params.lr: has no range for params.kind = b",
        ),
    ],
)
def test_a_bad_spec_is_named(extra, message):
    write("study.yaml", SPEC + extra)
    with pytest.raises(StudyError, match=re.escape(message)):
        load_plan("study.yaml")


@pytest.mark.parametrize(
    "code",
    ["params['decay']", "config.decay", "def train(decay=0): ...", "class Config:\n    decay: float = 0"],
)
def test_a_parameter_with_no_default_must_be_readable_by_the_code(code):
    write("job.py", "def fit(params, seed):\n    decay = 0.1  # decay\n")
    with pytest.raises(StudyError, match="neither under `params` nor named in the code"):
        load_plan("study.yaml", ["params.decay=1"])
    write("job.py", f"def fit(params, seed): ...\n{code}\n")
    assert load_plan("study.yaml", ["params.decay=1"]).arms


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seeds"], "'seeds' is not key=value"),
        (["seeds=0"], "the command line: seeds: must be a count"),
        (["seeds=[1, 1]"], "lists a seed twice"),
        (["seeds=150000"], "the study has 300,000 runs, and the limit is 200,000"),
        (["params.width=8"], "full and narrow are the same configuration"),
        (
            ["params.width=9", "variants.full={params.width: 1}"],
            "params.width: every run would replace this value",
        ),
        (["metric=null"], "metric: is required"),
        (["trainable=job.py:fitt"], "has no fitt; did you mean fit?"),
        (["trainable=job.py"], "does not name code"),
        (["trainable=absent.module:fit"], "cannot find absent.module"),
    ],
)
def test_a_bad_override_is_named(overrides, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        load_plan("study.yaml", overrides)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("variants: {a: {}, b: {model.hop: 2}}", "zoo.yaml, variant b: model.hop"),
        ("metric: mpa", "did you mean map?"),
        ("metric: ndcg", "ndcg is not reported here"),
        ("search: {space: {model.hops: {int: [-2, 3]}}}", "search.space: model.hops"),
        ("search: {space: {model.hopz: [1, 2]}}", "model.hopz"),
        ("model.refine: none\nvariants: {a: {}, b: {model.hops: 2}}", "model.hops has no effect here"),
    ],
)
def test_a_bad_zoo_setting_is_traced_to_its_place(extra, message):
    write("zoo.yaml", ZOO + extra)
    with pytest.raises(StudyError, match=re.escape(message)):
        load_plan("zoo.yaml")


@pytest.mark.parametrize("spec", sorted((ROOT / "ablations").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_spec_resolves(spec, monkeypatch):
    from study.qa.trainable import qa

    monkeypatch.setattr(type(qa), "identify", lambda self, settings: {})  # needs the data and the encoder
    plan = load_plan(spec)
    assert all(qa.resolve([*arm.base, *arm.own]) == plan.untuned[arm].settings for arm in plan.arms)


names = st.text("abc", min_size=1, max_size=2)


@given(
    st.dictionaries(
        names, st.recursive(st.integers(), lambda inner: st.dictionaries(names, inner), max_leaves=6)
    )
)
def test_flattening_loses_nothing(nested):
    assert nest(flatten(nested)) == nested


def test_modes_also_direct_the_metric_that_picks_epochs():
    assert load_plan("study.yaml", ["metric=gap", "modes={gap: min}"]).arms[0].metric.mode == "min"


def test_a_mapping_with_dotted_keys_reaches_the_function_as_written():
    rates = {"encoder": 0.1, "encoder.layer.0": 1}
    plan = load_plan({"trainable": "job.py:fit", "metric": "loss", "params": {"rates": rates}})
    assert nest(plan.untuned[plan.arms[0]].settings) == {"params": {"rates": rates}}


def test_python_callers_may_give_paths_and_arrays():
    plan = load_plan("study.yaml", {"storage": Path("there"), "sweep": {"params.lr": np.array([0.5, 1])}})
    assert (plan.spec.storage, plan.arms[0].variant) == ("there", "params.lr=0.5")


def test_a_shared_search_refuses_a_range_that_would_not_fit_a_variant():
    space = "{params.lr: {by: params.width, cases: {64: [1, 2], 8: [3, 4]}}}"
    with pytest.raises(StudyError, match="cannot be shared with narrow"):
        load_plan("study.yaml", [f"search={{shared: true, space: {space}}}"])
