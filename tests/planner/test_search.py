import json
from pathlib import Path

import pytest

from study.planner.budget import SEARCH_SEED
from tests.support import JOB, SPEC, inline, trace, write

pytestmark = pytest.mark.usefixtures("project")
SEARCH = "search: {trials: 12, space: {params.lr: {log: [1e-3, 0.5]}, params.width: {int: [1, 100]}}}"


@pytest.fixture(autouse=True)
def searching(project):
    write("study.yaml", SPEC + SEARCH)


def trial_starts():
    return [line for line in trace() if json.loads(line)[1] >= SEARCH_SEED]


@pytest.mark.parametrize("slots", [1, 4])
def test_each_variant_gets_the_budget_and_its_winner_runs_on_fresh_seeds(slots):
    tables = inline(slots=slots).tables
    assert tables.trials.groupby("variant")["number"].apply(list).tolist() == [list(range(12))] * 2
    assert tables.trials.iloc[0][["params.lr", "params.width"]].tolist() == [0.1, 64]
    assert tables.trials.query("variant == 'narrow'")["params.width"].isna().all()
    assert not [column for column in tables.trials if "test" in column]
    for variant, trials in tables.trials.query("state == 'complete'").groupby("variant"):
        runs = tables.runs[tables.runs["variant"] == variant]
        assert set(runs["params.lr"]) == {trials.loc[trials["value"].idxmax(), "params.lr"]}
        assert runs["seed"].tolist() == [0, 1]
    assert tables.trials["value"][0] == pytest.approx(0.776)  # its third epoch, not its last


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_the_budget_is_a_total_and_no_configuration_trains_twice(sampler):
    write("study.yaml", SPEC + SEARCH.replace("trials", f"sampler: {sampler}, trials"))
    early = inline(most_jobs=9, slots=2).tables
    assert not early.manifest.finished
    whole = inline().tables.trials
    assert whole.groupby("variant").size().tolist() == [12, 12]
    assert set(early.trials["params.lr"]) <= set(whole["params.lr"])
    assert inline().progress.done == 0
    assert len(inline("search.trials=15").tables.trials) == 30
    assert len(trial_starts()) == len(set(trial_starts())) == 30
    assert len(inline("search.trials=5").tables.trials) == 10
    assert len(trial_starts()) == 30


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_a_small_space_is_covered_once_and_then_stops(sampler):
    search = f"{{trials: 50, sampler: {sampler}, space: {{params.lr: [0.1, 0.2, 0.3], params.width: {{int: [1, 4]}}}}}}"
    write("study.yaml", f"{SPEC}search: {search}")
    assert inline(slots=3).tables.trials.groupby("variant").size().tolist() == [12, 3]
    assert len(trial_starts()) == len(set(trial_starts())) == 15
    assert inline(most_jobs=0).tables.manifest.finished


@pytest.mark.parametrize("pruner", ["trend", "asha"])
def test_poor_trials_stop_early(pruner):
    trials = inline(f"search.pruner={pruner}", "search.sampler=random").tables.trials
    pruned = trials.query("state == 'pruned'")
    assert len(pruned) > 5
    assert pruned["epochs"].max() < 4
    assert set(inline("search.pruner=none").tables.trials["state"]) == {"complete"}


def test_a_diverged_or_failed_trial_never_wins_and_only_the_failed_is_retried():
    write(
        "job.py",
        """
        def fit(params, seed):
            yield {"dev": {"accuracy": params["lr"]}}
            yield {"dev": {"accuracy": {4: float("nan"), 2: 0, 1: 0}[params["lr"]]}}
        """,
    )
    write(
        "study.yaml",
        "trainable: job.py:fit\nmetric: accuracy\nsearch: {pruner: none, space: {params.lr: [1, 2, 3, 4]}}",
    )
    tables = inline().tables
    assert tables.trials.sort_values("params.lr")["state"].tolist() == [
        "complete",
        "complete",
        "failed",
        "diverged",
    ]
    assert set(tables.runs["params.lr"]) == {2}
    again = inline()
    assert (again.progress.done, again.progress.failed, len(again.tables.trials)) == (0, 1, 4)


def test_a_shared_search_tunes_the_baseline_for_all():
    tables = inline("search.shared=true").tables
    assert set(tables.trials["variant"]) == {"full"}
    assert tables.runs["params.lr"].nunique() == 1
    assert tables.runs["params.width"].tolist()[2:] == [8, 8]


def test_a_range_follows_the_setting_that_it_depends_on():
    space = "{params.lr: {by: params.kind, cases: {a: {log: [1e-4, 1e-2]}, b: {float: [1, 2]}}}, params.kind: [a, b]}"
    write("study.yaml", f"{SPEC}search: {{trials: 16, space: {space}}}")
    trials = inline().tables.trials
    assert set(trials["params.kind"]) == {"a", "b"}
    assert ((trials["params.lr"] >= 1) == (trials["params.kind"] == "b")).all()


def test_importance_finds_what_matters():
    write(
        "job.py",
        "def fit(params, seed):\n    return {'dev': {'loss': abs(params['x'] - 0.7) + params['y'] / 500}}",
    )
    write(
        "study.yaml",
        "trainable: job.py:fit\nmetric: loss\n"
        "search: {trials: 40, space: {params.x: {float: [0, 1]}, params.y: {float: [0, 1]}}}",
    )
    assert inline("search.sampler=random").tables.manifest.searches[0].importance["params.x"] > 0.6


def test_the_best_settings_are_a_spec_whose_runs_are_cached():
    write("job.py", JOB)
    tuned = inline("across={a: {}, 'b/c': {params.sleep: 1e-6}}").tables.runs
    assert sorted(path.name for path in Path("results/study").glob("best*")) == [
        "best-a.yaml",
        "best-b_c.yaml",
    ]
    best = inline(spec="results/study/best-b_c.yaml")
    assert best.progress.done == 0
    assert best.tables.runs["run_id"].tolist() == tuned.query("group == 'b/c'")["run_id"].tolist()


def test_variants_get_the_same_random_draws_for_the_keys_that_they_share():
    rates = inline("search.sampler=random").tables.trials.groupby("variant")["params.lr"].apply(list)
    assert rates["full"] == rates["narrow"]


def test_mappings_can_be_choices():
    write(
        "job.py",
        "def fit(params, seed):\n    return {'dev': {'score': params['opt']['lr'] + params['weights'][0]}}",
    )
    write(
        "study.yaml",
        """
        trainable: job.py:fit
        metric: score
        params: {opt: {name: sgd, lr: 2, decay: 0}, weights: {0: 1}}
        seeds: 2
        variants: {plain: {}, decayed: {params.opt.decay: 1}}
        search:
          space:
            params.opt: [{name: adam, lr: 1}, {name: sgd, lr: 2}]
            params.weights: [{0: 1}, {0: 5}]
        """,
    )
    assert inline("search.trials=2").tables.trials["value"][0] == 3
    tables = inline().tables
    assert (len(tables.trials), set(tables.runs["dev_score"])) == (8, {7})
    assert inline(spec="results/study/best.yaml").progress.done == 0
