"""From a spec to its tables, terminal and report."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from rich.console import Console

import study
from benchmarks import questions as simulated
from benchmarks.simulation import Memory, plan_for, simulate
from study import StudyError, cli
from study.analysis.rejudge import against, rejudged
from study.planner.plan import load_plan
from study.report import print_gains, write_report
from study.report.asked import further_findings, leading_findings
from study.report.view import View
from tests.support import ROOT, inline, write

pytestmark = pytest.mark.usefixtures("project")

JOB = """
import random

def fit(params, seed, context):
    noise = random.Random(repr([params, seed, context.fold]))
    a, b = params["a"], params["b"]
    score = 1 + 0.2 * a + 0.1 * a * b - 0.3 * b * params["data"] + 0.01 * (context.fold or 0) + noise.gauss(0, 0.001)
    scores = {"accuracy": score, "loss": 3 - score}
    return {"dev": scores, "test": scores, "info": {"latency": 1 + a + 5 * (not b), "fps": 9 - a, "gpu": "none"}}
"""
BASE = "trainable: parts.py:fit\nparams: {a: true, b: true, data: 0}\nmetric: accuracy\n"
PARTS = "components: {a: {params.a: false, description: the first part}, b: {params.b: false}}\n"
RANKER = """
import numpy as np

def auc(labels, scores):
    return (scores[labels == 1][:, None] > scores[labels == 0]).mean()

def result(params, seed, epoch):
    labels, ids = np.arange(150) % 2, np.random.default_rng(seed).permutation(150)
    scores = np.random.default_rng(0).normal(size=150) + labels * params["skill"] / epoch
    split = {"predictions": scores[ids].tolist(), "labels": labels[ids].tolist(), "ids": ids.tolist()}
    return {"dev": split, "test": split}

def fit(params, seed):
    return [result(params, seed, epoch) for epoch in (2, 1, 3)]

if __name__ == "__main__":
    import json, sys
    for each in fit({"skill": float(sys.argv[1])}, int(sys.argv[2])):
        print(json.dumps(each | {"info": {"latency": 7}}))
"""
SCORED = "params: {skill: 1}\nmetric: auc\nscoring: {auc: 'ranker.py:auc'}\nseeds: 2\n"


@pytest.fixture(autouse=True)
def parts(project):
    write("parts.py", JOB)
    write("ranker.py", RANKER)
    write("study.yaml", BASE + PARTS)


def effects_of(tables, group=""):
    return tables.effects.query("metric == 'accuracy' and group == @group").set_index("term")


def said(tables):
    view = View([tables])
    return " ".join(
        line.text for block in [*leading_findings(view), *further_findings(view)] for line in block.lines
    )


def test_the_three_designs_share_runs_and_answer_their_own_questions():
    full = inline("design=factorial", "costs=[latency, fps, watts]").tables
    assert effects_of(full).effect.to_dict() == pytest.approx({"a": 0.25, "b": 0.05, "a × b": 0.1}, abs=0.003)
    assert set(full.effects.verdict) == {"better"}  # on the loss too
    assert "a (the first part, +0.25" in said(full)
    assert re.search(
        r"latency: “no a” \(\S+ at 1.00\) and full .* fps: “no a.* No run reports watts", said(full)
    )
    assert_frame_equal(study.load("results/study").effects, full.effects)
    assert (
        load_plan("results/study/spec.yaml").asked
        == load_plan("study.yaml", ["design=factorial", "costs=[latency, fps, watts]"]).asked
    )

    left_out, added = inline(), inline("design=add-one-in")
    assert left_out.progress.done == added.progress.done == 0
    assert effects_of(left_out.tables).effect.to_dict() == pytest.approx({"a": 0.3, "b": 0.1}, abs=0.003)
    assert effects_of(left_out.tables).p_holm.tolist() == pytest.approx(
        left_out.tables.gains.p_holm[1:3].tolist()
    )
    assert left_out.tables.manifest.descriptions == {"no a": "without the first part"}
    assert list(added.tables.manifest.variants) == ["bare", "only a", "only b"]
    assert effects_of(added.tables).verdict.to_dict() == {"a": "better", "b": "no evidence"}


def test_overall_says_where_groups_disagree_and_another_baseline_trains_nothing(capsys):
    variants = "variants: {full: {}, A: {params.a: false}, B: {params.b: false}}\ncompare: [[B, A]]\n"
    write("study.yaml", BASE + variants + "across: {x: {}, y: {params.data: 1}}\noverall: true")
    tables = inline().tables
    overall = tables.overall.query("metric == 'accuracy'").set_index(["variant", "baseline"])
    assert overall["diff"].tolist() == pytest.approx([-0.3, 0.05, 0.35], abs=0.003)
    assert list(map(json.loads, overall.departing)) == [[], ["x", "y"], ["x", "y"]]
    assert re.search(r"B against full: −\S+ in x \(worse\) and \+\S+ in y \(better\)", said(tables))
    for table in ("gains", "comparisons", "overall"):
        assert_frame_equal(getattr(rejudged(tables), table), getattr(tables, table))

    before = {path: path.read_bytes() for path in Path("results/study").glob("*.parquet")}
    Path("parts.py").rename("gone.py")
    assert cli.main(["report", "results/study", "--baseline", "A"]) == 0
    assert "B beats A" in Path("reports/study-against-A/index.html").read_text()
    assert "Overall" in capsys.readouterr().out
    assert before == {path: path.read_bytes() for path in before}
    again = against(tables, "A").gains.query("variant == 'B'")
    assert again.p.tolist() == pytest.approx(tables.comparisons.p.tolist())
    with pytest.raises(StudyError, match="has no variant ful; did you mean full"):
        against(tables, "ful")

    Path("gone.py").rename("parts.py")
    mixed = inline("across.y.metric=loss", "seeds=2").tables
    relative = mixed.overall.query("metric == 'relative score'").iloc[0]
    assert relative["diff"] == pytest.approx(-(30 / 1.3 + 30 / 2) / 2, abs=0.3)
    assert "A trails full" in said(mixed)


def test_tables_of_release_0_1_take_another_baseline():
    tables = study.load(ROOT / "tests/store/format-1/results/own")
    first, second, *_ = tables.manifest.variants
    before = tables.gains.set_index(["group", "variant", "metric"])["diff"].xs(second, level="variant")
    other = against(tables, second)
    after = other.gains.set_index(["group", "variant", "metric"])["diff"].xs(first, level="variant")
    assert after.tolist() == pytest.approx((-before).tolist())
    assert other.gains.caveat[1] == "one search"  # that release tuned each variant once
    untuned = replace(tables, manifest=tables.manifest.model_copy(update={"searches": []}))
    assert against(untuned, second).gains.p[1] == pytest.approx(tables.gains.p[1])
    assert set(other.gains.variant) == set(tables.gains.variant)
    assert tables.effects.empty
    print_gains(other, Console(file=io.StringIO()))


def test_an_unfinished_study_has_its_report():
    asked = [
        "design=factorial",
        "across={x: {}, y: {params.data: 1}}",
        "overall=true",
        "costs=latency",
        "folds=2",
    ]
    tables = inline(*asked, "compare=[[no a, no b]]", most_jobs=1).tables
    assert set(tables.effects.verdict) == {"no evidence"}
    assert "not tested" in write_report([tables], Path("reports")).read_text()


def test_each_fold_is_a_run_of_its_own():
    tables = inline("folds=3", "seeds=1").tables
    runs = tables.runs.query("variant == 'full'")
    assert runs.fold.tolist() == [0, 1, 2]
    assert runs.test_accuracy.tolist() == pytest.approx([1.3, 1.31, 1.32], abs=0.004)
    assert effects_of(tables).verdict.tolist() == ["better", "better"]
    assert_frame_equal(rejudged(tables).gains, tables.gains)
    assert (
        inline("folds=2", "seeds=1", "components=null").progress.done == 2
    )  # two folds are not two of three


def test_a_function_that_ignores_its_fold_fails():
    write("study.yaml", "trainable: job.py:fit\nparams: {width: 8}\nmetric: accuracy\nfolds: 2\nseeds: 1")
    assert "without reading context.fold" in inline().tables.runs.error[0]


def test_a_command_is_given_its_fold():
    write("fold.py", "import sys; print('acc', int(sys.argv[1]) / int(sys.argv[2]))")
    write(
        "study.yaml",
        "command: python fold.py {fold} {folds}\nread: {dev.acc: 'acc (.*)'}\nmetric: acc\nfolds: 2",
    )
    assert inline("seeds=1").tables.runs.dev_acc.tolist() == [0, 0.5]


@pytest.mark.parametrize("code", ["trainable: ranker.py:fit", "command: python ranker.py {skill} {seed}"])
def test_a_scoring_function_picks_the_epoch_and_counts_the_test_set(code):
    write("study.yaml", f"{code}\n{SCORED}variants: {{full: {{}}, weak: {{params.skill: 0.2}}}}")
    tables = inline().tables
    labels = np.arange(150) % 2
    expected = simulated.auc(labels == 1, np.random.default_rng(0).normal(size=150) + labels)
    assert tables.runs.test_auc[:2].tolist() == pytest.approx([expected, expected])
    assert set(tables.runs.best_epoch) == {2}
    weak = tables.gains.iloc[1]
    assert (len(tables.gains), weak.verdict, weak.caveat) == (2, "worse", "")
    assert weak.example_variance > 0
    assert ("info_latency" in tables.runs) == ("command" in code)


def test_a_scoring_function_is_part_of_a_run():
    write("metrics.py", "def hits(labels, texts): return sum(map(str.__eq__, labels, texts))")
    write(
        "words.py",
        "def fit(params, seed): return {'dev': {'predictions': list('abc'), 'labels': list('abd')}}",
    )
    write("study.yaml", "trainable: words.py:fit\nmetric: hits\nscoring: {hits: 'metrics.py:hits'}\nseeds: 1")
    assert inline().tables.runs.dev_hits[0] == 2
    write(
        "metrics.py", "def hits(labels, texts): return 1 / (len(texts) - 2)"
    )  # it cannot leave an example out
    tables = inline().tables
    assert (tables.runs.dev_hits[0], len(tables.examples)) == (1, 0)
    assert (
        "scoring.hits must return one number" in inline("scoring.hits=operator:concat").tables.runs.error[0]
    )


def test_a_scored_best_epoch_survives_a_checkpoint():
    resuming = """
        import os, time
        from ranker import result

        def fit(params, seed, context):
            if not context.resume:
                (context.checkpoint / "state").write_text("1")
                yield result(params, seed, 1)
                time.sleep(0.3)  # for the checkpoint to be taken
                os.kill(os.getpid(), 9)
            yield result(params, seed, 2)
        """
    write("resuming.py", resuming)
    write("study.yaml", f"trainable: ranker.py:fit\n{SCORED}resources: {{checkpoint_seconds: 0}}")
    calm, resumed = (inline("seeds=1", f"trainable={name}.py:fit").tables for name in ("ranker", "resuming"))
    assert (resumed.runs.best_epoch[0], len(resumed.epochs)) == (1, 2)
    assert resumed.examples.value.tolist() == calm.examples.value.tolist() != []


def seeds_given(project, spec, score):
    params = {"params": {"a": 1, "b": 1, "x": 0.5, "data": 0}, "seeds": {"min": 3, "max": 12}}
    planner = simulate(
        plan_for(project, params | spec),
        lambda run: [score(run, run.configuration.settings)],
        memory := Memory(),
    )
    return {arm.label: len(runs) for arm, runs in planner.finals.runs.items()}, memory.trained


def test_seeds_go_where_a_further_pair_or_an_overall_verdict_is_open(project):
    def score(run, settings):  # both are far behind the baseline, and "no a" is a little behind "no b"
        return (
            100 * settings["params.a"]
            + 99 * settings["params.b"]
            + (-0.7, 0, 0.7)[run.seed % 3] * settings["params.a"]
        )

    assert set(seeds_given(project, {"variants": simulated.THREE}, score)[0].values()) == {3}
    counts, _ = seeds_given(project, simulated.SPECS["comparisons"], score)
    assert counts["full"] == 3 < counts["no a"] == counts["no b"]

    def by_group(run, settings):  # clear in each group, and nearly cancelling over both
        gain = (100, -98)[settings["params.data"]] + (-0.7, 0, 0.7)[run.seed % 3]
        return gain * (1 - settings["params.a"] * settings["params.b"])

    assert set(
        seeds_given(project, simulated.SPECS["overall"] | {"overall": False}, by_group)[0].values()
    ) == {3}
    assert min(seeds_given(project, simulated.SPECS["overall"], by_group)[0].values()) > 3


def test_each_search_tunes_on_one_fold_and_its_winner_trains_on_all(project):
    search = {
        "search": {"trials": 15, "sampler": "random", "space": {"params.x": {"float": [0, 1]}}},
        "seeds": 3,
    }
    counts, runs = seeds_given(
        project, simulated.SPECS["gains"] | search, lambda run, settings: settings["params.x"]
    )
    assert set(counts.values()) == {15}
    assert sorted(
        fold for _, fold in {(run.search, run.configuration.fold) for run in runs if run.search}
    ) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (PARTS + "variants: {x: {}}", "components make the variants"),
        ("design: factorial", "design needs `components`"),
        ("components: {a: {}}", "component a: say how to take it out"),
        ("components: {'a, b': {params.a: false}}", "cannot hold a comma"),
        ("design: factorial\ncomponents: {a: {params.a: 0}, b: {params.a: 2}}", "is also set by component a"),
        (PARTS + "compare: [[no a, no c]]", "compare: no c is not a variant"),
        (PARTS + "compare: [[no a, no b], [no b, no a]]", "lists a pair twice"),
        (PARTS + "overall: true", "overall: needs at least two variants, and two groups"),
        (PARTS + "overall: true\nacross: {overall: {}, y: {params.data: 1}}", "rename that group"),
        ("folds: 1", "folds: should be greater than or equal to 2"),
        ("scoring: {auc: 'ranker.py:auk'}", "has no auk; did you mean auc"),
    ],
)
def test_a_bad_question_is_named(extra, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        load_plan(write("bad.yaml", BASE + extra))


def test_variants_replace_inherited_components_and_a_command_needs_its_fold():
    write("base.yaml", BASE + PARTS + "design: factorial")
    plan = load_plan(write("own.yaml", "extends: base.yaml\nvariants: {x: {}}"))
    assert [arm.variant for arm in plan.arms] == ["x"]
    with pytest.raises(StudyError, match=r"add \{fold} to it"):
        load_plan(write("bad.yaml", "command: python parts.py\nmetric: loss\nfolds: 3"))
