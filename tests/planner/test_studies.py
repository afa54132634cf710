"""Tuned and adaptive studies from spec to report, on the real engine and store."""

import io
from pathlib import Path

import pytest
from rich.console import Console

from study.cli.dry_run import print_plan
from study.report import write_report
from study.report.terminal import print_gains
from study.session.session import Session
from tests.support import inline, write

pytestmark = pytest.mark.usefixtures("project")


def run(job, spec, *overrides):
    """The tables, and what the terminal and the page say."""
    write("job.py", job)
    write("study.yaml", f"trainable: job.py:fit\n{spec}")
    tables, console = inline(*overrides).tables, Console(file=io.StringIO(), width=400)
    print_gains(tables, console)
    return tables, console.file.getvalue()


def page(tables):
    return write_report([tables], Path("reports")).read_text()


def dry_run(*overrides):
    session = Session("study.yaml", overrides, Console(file=io.StringIO(), width=400))
    session.look_up()
    print_plan(session)
    return session.console.file.getvalue()


def test_tuning_closes_a_gap_that_the_baselines_settings_show():
    job = """
    def fit(params, seed):
        score = 0.8 - 0.2 * abs(params["lr"] - params["best"]) + hash((seed, params["best"])) % 97 / 1e4
        return {"dev": {"accuracy": score, "latency": params["lr"]}, "test": {"accuracy": score}}
    """
    spec = "metric: accuracy\nparams: {lr: 1, best: 1}\nvariants: {base: {}, other: {params.best: 2}}\n"
    tables, said = run(job, spec + "search: {at_baseline: true, space: {params.lr: [1, 2]}}")
    other = tables.gains.iloc[1]
    assert (other.verdict, other.at_baseline_verdict, other.searches) == ("no evidence", "worse", 4)
    assert other.at_baseline_diff == pytest.approx(-0.2, abs=0.01)
    assert tables.runs["search"].tolist() == [0, 1, 2, 3, 0, 1, 2, 3]
    assert tables.trials.groupby(["variant", "search"]).size().eq(2).all()
    assert tables.trials["dev_latency"].tolist() == tables.trials["params.lr"].tolist()
    assert "At the baseline's tuned settings" in said
    assert all(words in page(tables) for words in ("Component or tuning?", "The winner of each search"))
    assert inline(spec="results/study/best.yaml").tables.runs["params.lr"].tolist() == [1, 1, 1, 2, 2, 2]
    assert "4 independent searches" in dry_run() and "at least seeds=3" in dry_run("seeds=2")


def test_added_seeds_count_the_examples_which_are_matched_by_their_ids():
    job = """
    import random
    def fit(params, seed):
        rng, ids = random.Random(f"{seed} {params}"), list(range(40))
        rng.shuffle(ids)
        luck = rng.gauss(0, 0.1)
        values = [i % 7 + params["gain"] * (1 + i % 2) + luck + rng.gauss(0, 0.01) for i in ids]
        return {"dev": {"score": 1}, "test": {"score": values, "ids": ids}}
    """
    spec = "metric: score\nsweep: {params.gain: [0, 0.15, 50]}\nseeds: {min: 3, max: 12}"
    tables, said = run(job, spec)
    base, small, large = tables.gains.itertuples()
    assert (small.verdict, large.verdict) == (
        "better",
        "better",
    ) and 3 == large.seeds < small.seeds == base.seeds
    assert set(tables.gains["caveat"]) == {""} and large.example_variance > 10
    assert "seeds" in said and "of 3 seeds" not in said and "repeated tests" in page(tables)
    assert inline(spec="results/study/spec.yaml").progress.done == 0


def test_false_claims_are_withheld_and_explained():
    job = """
    def fit(params, seed):
        kind, noise = params["kind"], hash((seed, len(params["kind"]))) % 101 / 1e4
        if kind == "fragile" and seed >= 3:
            return {"train": {"loss": float("nan")}, "dev": {"mse": 0.1}}
        mse = {"base": 0.5, "fragile": 0.1, "huge": 1e190}[kind] * (1 + noise)
        return {"dev": {"mse": mse}, "test": {"mse": mse, "fixed": len(kind), "spikes": mse}}
    """
    tables, said = run(job, "metric: mse\nsweep: {params.kind: [base, fragile, huge]}\nseeds: 11")
    gains = tables.gains.set_index(["metric", "variant"])
    assert gains.loc["mse", "verdict"].tolist() == ["baseline", "worse", "worse"]
    assert gains.loc["spikes", "verdict"].tolist() == ["baseline", "worse", "higher"]
    assert gains.loc[("fixed", "params.kind=huge"), "p"] == 1
    assert "diverged where the baseline did not" in said and "this test set only" in said
    assert "Which way is better for fixed and spikes is unknown" in page(tables)


def test_a_script_that_ignores_its_seed_is_told_so():
    job = "def fit(params, seed):\n    return {'dev': {'accuracy': params['width'] / 10}}"
    _, said = run(job, "metric: accuracy\nsweep: {params.width: [1, 2]}")
    assert "not tested" in said and "Every seed scored the same" in said


@pytest.mark.parametrize("kind", ["sweep: {params.opt: CHOICES}", "search: {space: {params.opt: CHOICES}}"])
def test_a_mapping_that_is_a_choice_replaces_the_whole_parameter(kind):
    job = "def fit(params, seed):\n    return {'dev': {'loss': len(params['opt'])}}"
    choices = "[{name: sgd, momentum: 0.9}, {name: adam}]"
    spec = "metric: loss\nseeds: 1\nparams: {opt: {name: sgd, momentum: 0.9}}\n"
    assert run(job, spec + kind.replace("CHOICES", choices))[0].runs["dev_loss"].min() == 1


def test_winners_with_mappings_of_different_keys_share_one_spec():
    job = "def fit(params, seed):\n    return {'dev': {'loss': abs(len(params['opt']) - params['keys'])}}"
    spec = "metric: loss\nseeds: 1\nparams: {keys: 2, opt: {name: sgd}}\nvariants: {a: {}, b: {params.keys: 1}}\n"
    run(job, spec + "search: {space: {params.opt: [{name: sgd, momentum: 0.9}, {name: adam}]}}")
    best = inline(spec="results/study/best.yaml")
    assert best.progress.done == 0 and best.tables.runs["dev_loss"].tolist() == [0, 0]


def test_a_wider_grid_trains_only_the_new_point_as_the_dry_run_says():
    job = "def fit(params, seed):\n    return {'dev': {'accuracy': -abs(params['width'] - 4)}}"
    run(job, "metric: accuracy\nseeds: 1\nsearch: {sampler: grid, space: {params.width: [2, 4, 8]}}")
    assert "3 of 4" in dry_run(wider := "search.space.params.width=[2, 4, 8, 16]")
    assert inline(wider).progress.done == 1


def test_ranges_that_public_sweeps_use_are_searched_and_drawn():
    """From RL Baselines3 Zoo's PPO and TRPO searches, and the sweep example of Weights & Biases."""
    job = "def fit(params, seed):\n    return {'dev': {'reward': params['gamma'] + len(params['net']['pi'])}}"
    spec = """metric: reward
seeds: 1
search:
  trials: 12
  where: params.batch_size <= params.n_steps
  space:
    params.batch_size: {log_int: [32, 256], step: 8}
    params.n_steps: [32, 64, 128, 256, 512]
    params.gamma: {near_one: [0.97, 0.9999]}
    params.net: [{pi: [64], vf: [64]}, {pi: [64, 64], vf: [64, 64]}]
    params.dropout: [0, {float: [0.05, 0.4]}]
    params.noise: [normal, null]
"""
    tables, _ = run(job, spec)
    batch, steps = tables.trials["params.batch_size"], tables.trials["params.n_steps"]
    assert len(batch) == 12 and (batch % 8 == 0).all() and (batch <= steps).all()
    assert tables.runs["dev_reward"].item() > 2.99 and "Trials by params.gamma" in page(tables)
