"""What a first-time reader is told: the answer, descriptions, what a search found, and what is withheld."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as reference

from study.report import canvas
from study.report.answer import answer
from study.report.exports import export
from study.report.findings import findings
from study.report.gain_tables import comparison, main_tables
from study.report.questions import case_blocks, question_blocks
from study.report.search_findings import outcome
from study.report.view import View
from study.spec.components import cells_of
from study.stats import Looks, VariantScores, gain_rows
from tests.report.made_up import made_up
from tests.support import inline, write

DESCRIBED = {"full": "the whole model", "bare": "no memory"}


def view(effects, show_text=True, **more):
    return View(
        [made_up(effects, **{"groups": [""], "metrics": ["map"], "questions": 100} | more)], show_text
    )


def told(view):
    return " ".join(line.text for line in answer(view))


def test_the_answer_says_what_matters_in_the_variants_own_words():
    shown = view({"full": 0, "bare": -0.1, "a": 0, "b": 0, "c": 0}, descriptions=DESCRIBED)
    baseline, bare = shown.gain("", "full"), shown.gain("", "bare")
    assert told(shown) == (
        f"The baseline, full (the whole model), has a test MAP of {baseline.mean:.3f}. "
        f"It scores worse with “no memory” (bare, −{-bare.diff:.3f}). "
        "There is no evidence either way for 3 of the 4 variants."
    )
    files = export(next(main_tables(shown)), [])
    assert all(b"no memory" in content for content in files.values())


def test_the_answer_says_when_the_baseline_loses_to_no_training():
    assert "worse than BM25 with no training" in told(view({"full": -0.1}))


def test_the_answer_tells_equivalent_from_untested_and_counts_many_groups():
    assert "the same, within the margin, with flat" in told(view({"full": 0, "flat": 0}, margin=0.1))
    assert "No test was possible for up" in told(view({"full": 0, "up": 0.3}, seeds=1))
    assert "bare (no memory) is worse in 3" in told(
        view({"full": 0, "bare": -0.1}, groups="abc", descriptions=DESCRIBED)
    )


@pytest.mark.parametrize("seeds", [1, 3])
def test_every_undecided_variant_is_listed(seeds):
    shown = view({f"v{number}": 0 for number in range(30)}, seeds=seeds, zoo=False, questions=5)
    listed = {item.partition(":")[0] for line in findings(shown)[0].lines for item in line.items}
    assert listed == set(shown.variants[1:])


@pytest.mark.parametrize("looks", [(8,), (4, 6, 8, 12)])
def test_an_interval_leaves_out_zero_exactly_where_there_is_a_verdict(looks):
    rng, borderline = np.random.default_rng(0), 0
    for _ in range(40):
        arms = [VariantScores(str(shift), dict(enumerate(rng.normal(shift / 2, 1, 8)))) for shift in range(6)]
        for row in gain_rows(arms, "max", looks=Looks(looks))[1:]:
            assert (row["holm_low"] > 0 or row["holm_high"] < 0) == (row["verdict"] != "no evidence")
            assert row["holm_low"] <= row["diff_low"] < row["diff_high"] <= row["holm_high"]
            borderline += row["verdict"] == "no evidence" and row["diff_low"] > 0
    assert borderline > 5


def test_without_a_verdict_the_interval_is_bonferronis():
    scores = np.random.default_rng(0).normal(size=(4, 6))
    rows = gain_rows([VariantScores(str(i), dict(enumerate(own))) for i, own in enumerate(scores)], "max")
    expected = reference.ttest_rel(scores[1], scores[0]).confidence_interval(1 - 0.05 / 3)
    assert (rows[1]["holm_low"], rows[1]["holm_high"]) == pytest.approx(tuple(expected))


def test_an_uncorrected_interval_of_release_0_1_says_so():
    study = made_up({"full": 0, "flat": 0}, groups=[""], metrics=["map"], questions=10)
    study.gains.loc[1, ["diff_low", "diff_high", "verdict"]] = 0.0002, 0.04, "no evidence"
    del study.gains["holm_low"], study.gains["holm_high"]
    old = View([study])
    interval = comparison(old, old.gain("", "flat"))[3]
    assert (interval.text, interval.detail) == ("[+0.0002, +0.040]", "not corrected")


@pytest.mark.parametrize(
    ("default", "verdict"),
    [
        (0.3, "tuning beat the defaults on dev"),
        (0.1, "These are the defaults: the search found nothing better"),
        (0.1001, "cannot be told apart from the defaults"),
        (0.9, "tuning beat the settings in range that are nearest the defaults"),
    ],
)
def test_a_search_says_what_it_found_and_whether_that_beat_the_defaults(project, default, verdict):
    noisy = 'return {"dev": {"accuracy": 1 - abs(params["lr"] - 0.1) + random.Random(seed).random() / 100}}'
    write("job.py", f"import random\ndef fit(params, seed):\n    {noisy}")
    spec = f"trainable: job.py:fit\nparams: {{lr: {default}}}\nmetric: accuracy\n"
    write("study.yaml", spec + "search: {space: {params.lr: [0.1, 0.1001, 0.3]}}")
    shown = View([inline().tables])
    said = outcome(shown, shown.searches[0])
    assert said.startswith("The best of 3 trials has params.lr = 0.1.") and verdict in said
    assert said in told(shown)


def test_withheld_text_is_named_by_the_data_sets_ids():
    shown = view({"full": 0, "bare": -0.1}, show_text=False)
    shown.questions["id"] = [f"Q{number}" for number in range(100)]
    shown.questions.loc[7, "text"] = "where did the heron leave the lantern?"
    [extremes], (purpose, question) = question_blocks(shown), next(case_blocks(shown)).lines
    assert list(extremes.data["question"]) == [f"Question Q{number}" for number in extremes.data["example"]]
    assert "withheld" in extremes.note and question.text.startswith(
        "Question Q7. The data set's text is withheld"
    )
    assert "ranks the candidate answers to one test question" in purpose.text


@given(st.lists(st.text("ab", max_size=70), min_size=1, max_size=6, unique=True), st.integers(0, 60))
def test_long_labels_stay_distinct_and_fit(middles, padding):
    names = [f"{'x' * padding}<{middle}>{'y' * padding}" for middle in middles]
    for width, lines in [(32, 2), (20, 1)]:
        labels = canvas.labels(names, width, lines)
        assert len(set(labels)) == len(names)
        assert all(len(line) <= width for label in labels for line in label.splitlines())


def test_a_winner_that_the_seeds_chose_is_not_called_the_best_trial(project):
    write("job.py", 'def fit(params, seed):\n    return {"dev": {"accuracy": -abs(params["lr"] - 0.1)}}')
    spec = "trainable: job.py:fit\nparams: {lr: 0.1}\nmetric: accuracy\nseeds: 2\n"
    write("study.yaml", spec + "search: {repeats: 2, trials: 4, space: {params.lr: [0.1, 0.3]}}")
    shown = View([inline().tables])
    said = outcome(shown, shown.searches[0])
    assert said.startswith("Of the 2 winners from 4 trials, the best on fresh seeds has params.lr = 0.1.")
    assert "found nothing better" not in said


def test_a_combination_s_name_says_no_to_each_component():
    assert list(cells_of(["a", "b"], "factorial")) == ["full", "no a", "no b", "no a, no b"]
