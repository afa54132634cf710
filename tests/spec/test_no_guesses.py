import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from study import StudyError
from study.planner.plan import load_plan
from study.spec.direction import KNOWN, usual_mode
from study.spec.reader import read
from study.spec.yaml_text import dump
from tests.support import write

pytestmark = pytest.mark.usefixtures("project")
START = "trainable: job.py:fit\nmetric: accuracy\n"
DIRECTIONS = {
    "min": "loss valLoss Loss/val val_loss_epoch bce val_ce l1 rmse f1_loss top1_error word_error_rate fpr nll "
    "bits_per_byte mean_rank flops FLOPs runtime brier_score negative_log_likelihood mean_absolute_error",
    "max": "accuracy map mAP@0.5 error_detection_f1 l2_acc dice ndcg@10 nDCG p@1 top5_acc acc1 score val_score "
    "reward episode_reward_mean f1_macro roc_auc_score rougeL pass@1 r2 mean_reciprocal_rank "
    "neg_mean_squared_error neg_log_loss neg_brier_score neg_root_mean_squared_error log_likelihood",
    None: "gap m l10 entropy anomaly_score attention_map survival_time effective_rank accuracy_gap loss_scale "
    "reward_std one_minus_accuracy 1-acc neg_f1 neg_loss distance glossary mean 损失",
}


@pytest.mark.parametrize("mode", DIRECTIONS)
def test_only_a_well_known_name_has_a_direction(mode):
    assert [name for name in DIRECTIONS[mode].split() if usual_mode(name) != mode] == []


def test_every_name_in_the_table_can_be_reached():
    assert {name: usual_mode(name) for name in KNOWN} == KNOWN


@pytest.mark.parametrize("data", ["demo", "{name: demo, task: span}"])
def test_the_zoo_s_metrics_are_known(data):
    write("study.yaml", f"data: {data}\nencoder: random\nmodel: mmn")
    plan = load_plan("study.yaml")
    names = plan.program.trainable.metrics(plan.arms[0].resolve())
    assert {usual_mode(name) for name in names} == {"max"}


@pytest.mark.parametrize("override", ["metric=gap", "across={a: {metric: gap}}"])
def test_an_unknown_main_metric_is_refused_with_the_line_to_add(override):
    with pytest.raises(StudyError, match=re.escape("metric: {name: gap, mode: max}")):
        load_plan("study.yaml", [override])
    assert load_plan("study.yaml", [override, "modes.gap=min"]).arms[0].metric.mode == "min"


@pytest.mark.parametrize(
    "place",
    [
        "params:\n  a: {}",
        "params:\n  a:\n    - b: {}",
        "variants:\n  off:\n    params.a: {}",
        "across:\n  group:\n    params:\n      a: {}",
        "sweep:\n  params.a:\n    - {}",
        "search:\n  space:\n    params.a:\n      - {}",
        "model:\n  a: {}",
    ],
)
@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("no", "false"),
        ("Off", "false"),
        ("yes", "true"),
        ("None", "null"),
        ("???", "a value"),
        ("${a}/b", "itself"),
    ],
)
def test_a_word_that_is_text_only_here_needs_quotes(place, word, advice):
    with pytest.raises(StudyError, match=rf"study\.yaml: .*\ba\b.*would arrive as text; .*{advice}"):
        read(write("study.yaml", START + place.format(word)))
    assert read(write("study.yaml", START + place.format(f"'{word}'")))


def test_the_command_line_follows_the_same_rule_and_can_fill_a_gap():
    write("study.yaml", START + "params:\n  a: ???\n  key: <hidden>\nvariants: {on: {}}")
    with pytest.raises(StudyError, match=r"the command line: params\.a: no would arrive as text"):
        read("study.yaml", ["params.a=no", "params.key=1"])
    with pytest.raises(StudyError, match=r"params\.key: a secret was left out"):
        read("study.yaml", ["params.a=1"])
    document = read("study.yaml", ['params.a="no"', "params.key=none"])
    assert document.layers[-1].values == {"params.a": "no", "params.key": "none"}
    assert [type(label) for label in document.spec.variants] == [str]


@given(st.lists(st.sampled_from(["no", "ON", "None", "???", "${a}", "null", "1e3", "a"]) | st.booleans()))
def test_a_written_spec_reads_back_the_same(values):
    document = read(write("written.yaml", dump({"params": {"a": values}})))
    assert repr(document.layers[0].values) == repr({"params.a": values})
