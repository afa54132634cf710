"""The planner's decisions, on scores that are computed and not trained."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

from benchmarks.simulation import Memory, gains, plan_for, simulate
from study.errors import StudyError
from study.planner import search
from study.planner.planner import Planner

SPACE = {"params.x": {"float": [0, 1]}, "params.y": {"float": [0, 1]}}
SAMPLERS = ["joint", "tpe", "random"]
VARIANTS = {"base": {}, "other": {"params.kind": 1}}


def bowl(run):
    settings = run.configuration.settings
    distance = math.hypot(settings["params.x"] - 0.7, settings["params.y"] - 0.3)
    return [settings["params.kind"] - distance + random.Random(run.id).gauss(0, 0.01)]


@pytest.fixture
def study(tmp_path):
    def run(search=None, curve_of=bowl, memory=None, slots=1, most=None, **keys):
        spec = {"params": {"x": 0.5, "y": 0.5, "kind": 0}, **keys}
        spec |= {} if search is None else {"search": {"space": SPACE, **search}}
        return simulate(plan_for(tmp_path, spec), curve_of, memory or Memory(), slots, most)

    return run


def points(planner):
    return [trial.point for search in planner.searches for trial in search.trials]


@pytest.mark.parametrize(
    ("trials", "seeds", "split", "remedy"),
    [
        (None, None, [11, 11, 11, 11], ""),
        (22, 6, [6, 6, 5, 5], ""),
        (44, 3, [15, 15, 14], ""),
        (16, None, [6, 5, 5], ""),
        (14, 5, [14], "at least search.trials=15, for 3"),
        (30, 2, [30], "at least seeds=3, for 3"),
        (6, 1, [6], "search.trials=15 and seeds=3"),
    ],
)
def test_a_comparison_splits_its_trials_and_trains_no_more_than_the_spec_says(
    study, trials, seeds, split, remedy
):
    memory = Memory()
    planner = study(
        {"trials": trials}, memory=memory, variants=VARIANTS, **({"seeds": seeds} if seeds else {})
    )
    assert len(memory.trained) == planner.total == 2 * (sum(split) + (seeds or len(split)))
    for arm in planner.plan.arms:
        searches = planner.own_searches(arm)
        assert [len(each.trials) for each in searches] == split
        assert len({run.seed for each in searches for trial in each.trials for run in trial.runs}) == len(
            split
        )
        winners = itertools.cycle(each.winner.runs[0].configuration.id for each in searches)
        assert all(run.configuration.id == next(winners) for run in planner.finals.runs[arm])
    shortfall = planner.plan.budgets[""].shortfall
    assert remedy in shortfall and bool(remedy) == bool(shortfall)
    assert gains(planner)[1]["verdict"] == ("no evidence" if remedy else "better")


def test_one_variant_spends_all_on_one_search_that_starts_at_its_own_settings(study):
    [only] = study({}).searches
    assert len(only.trials) == 20 and only.trials[0].point == {"params.x": 0.5, "params.y": 0.5}


@pytest.mark.parametrize("slots", [1, 5])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_resuming_and_raising_the_budget_train_only_what_is_missing(study, sampler, slots):
    memory = Memory()

    def trials_after(trials, most=None):
        planner = study({"sampler": sampler, "trials": trials}, bowl, memory, slots, most, variants=VARIANTS)
        trained = [run.id for run in memory.trained if run.search]
        assert len(trained) == len(set(trained))
        return len(points(planner)), len(trained)

    assert trials_after(24, most=17)[0] < 48
    assert [trials_after(trials) for trials in (24, 24, 30, 20)] == [(48, 48), (48, 48), (60, 60), (40, 60)]


@pytest.mark.parametrize(("sampler", "share"), [("joint", 0.4), ("tpe", 0.8)])
def test_samplers_that_learn_beat_random_search(study, sampler, share):
    def regret(name):
        searches = (study({"sampler": name, "trials": 25, "seed": seed}).searches[0] for seed in range(5))
        return -np.mean([trial.score for each in searches for trial in each.trials[15:]])

    assert regret(sampler) < share * regret("random")


def test_a_variant_that_wants_other_settings_gets_few_verdicts_however_many_seeds(study):
    def mirrored(run):
        x, y, kind = (run.configuration.settings[f"params.{key}"] for key in ("x", "y", "kind"))
        return [random.Random(run.id).gauss(-math.hypot(abs(kind - x) - 0.8, y - 0.3), 0.01)]

    keys = {"variants": VARIANTS, "params": {"x": 0.8, "y": 0.3, "kind": 0}, "seeds": 20}
    verdicts = [gains(study({"seed": seed}, mirrored, **keys))[1]["verdict"] for seed in range(20)]
    assert verdicts.count("no evidence") >= 18


def slow_starter(run):
    """Low rates learn slowly and end higher."""
    rate = 10 ** (-3 * run.configuration.settings["params.x"])
    top = 0.83 - 0.065 * (math.log10(rate) + 2) ** 2
    return [top * (1 - math.exp(-epoch * 2 * rate**0.5)) for epoch in range(1, 31)]


@pytest.mark.parametrize("slots", [1, 32])
def test_the_default_pruner_saves_epochs_and_keeps_a_slow_starter(study, slots):
    def outcome(pruner):
        memory = Memory()
        options = {"sampler": "random", "trials": 32, "pruner": pruner}
        planner = study(options, slow_starter, memory, slots, params={"x": 0, "y": 0})
        return planner.searches[0].winner.point, memory.epochs

    (best, all_epochs), (kept, epochs) = outcome("none"), outcome("trend")
    assert kept == best and epochs < 0.7 * all_epochs
    for pruner in ("asha", "median"):
        assert outcome(pruner)[1] < 0.7 * all_epochs


def test_a_wide_cluster_does_not_start_a_learning_search_all_at_once(tmp_path):
    def started(**options):
        plan = plan_for(tmp_path, {"search": {"space": SPACE, "trials": 40, **options}})
        return len(list(iter(Planner(plan, Memory()).next, None)))

    assert (started(), started(sampler="random"), started(parallel=32)) == (10, 40, 32)


def test_a_wider_space_or_another_sampler_retrains_nothing_that_is_stored(study):
    memory, values = Memory(), [0.6, 0.7, 0, 0.05, 0.1, 0.15]
    first = study({"sampler": "grid", "space": {"params.x": values}}, slow_starter, memory)
    assert {trial.status for trial in first.searches[0].trials} == {"done", "pruned"}
    for options in ({"sampler": "grid", "space": {"params.x": [*values, 0.02]}}, {"sampler": "tpe"}):
        study({"space": {"params.x": values}, **options}, slow_starter, memory)
    trained = [run.id for run in memory.trained if run.search]
    assert len(trained) == len(set(trained)) == 7


@pytest.mark.parametrize("sampler", [*SAMPLERS, "grid"])
def test_a_constraint_costs_no_budget(study, sampler):
    space = {key: {"float": [0, 1], "step": 0.1} for key in SPACE}
    options = {"sampler": sampler, "space": space, "trials": 15, "where": "params.x + 0.45 < params.y"}
    tried = points(study(options))
    assert len(tried) == 15 and all(point["params.x"] + 0.45 < point["params.y"] for point in tried)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_kind_of_range_works_with_variants_that_search_other_keys(study, sampler):
    space = {
        "params.x": [0, {"float": [0.05, 0.4]}],
        "params.y": {"near_one": [0.9, 0.9999]},
        "params.width": {"log_int": [16, 1024]},
        "params.opt": ["sgd", "adam"],
        "params.lr": {"by": "params.opt", "cases": {"sgd": [0.1, 0.3], "adam": {"log": [1e-4, 1e-2]}}},
    }
    params = {"x": 0.1, "y": 0.99, "kind": 0, "width": 64, "opt": "sgd", "lr": 0.1}
    variants = {"base": {}, "adam": {"params.opt": "adam"}, "fixed": {"params.x": 0.2}}
    planner = study({"sampler": sampler, "space": space}, slots=6, params=params, variants=variants)
    settings = [trial.runs[0].configuration.settings for each in planner.searches for trial in each.trials]
    assert len(settings) == 3 * 44
    assert all((each["params.lr"] <= 0.01) == (each["params.opt"] == "adam") for each in settings)
    assert 0 in {each["params.x"] for each in settings} and len({each["params.x"] for each in settings}) > 10
    assert all(type(each["params.width"]) is int for each in settings)


def test_a_range_near_one_has_room_for_all_its_trials(study):
    assert len(points(study({"space": {"params.x": {"float": [0.9995, 0.99999]}}}))) == 20


def test_starting_points_are_dealt_to_the_searches(study):
    planner = study({"start": [{"params.x": 0.1}, {"params": {"x": 0.2, "y": 0.9}}]}, variants=VARIANTS)
    for arm in planner.plan.arms:
        firsts = [tuple(each.trials[0].point.values()) for each in planner.own_searches(arm)]
        assert firsts[:3] == [(0.5, 0.5), (0.1, 0.5), (0.2, 0.9)] and firsts[3] not in firsts[:3]


def test_a_trial_of_several_seeds_is_their_mean_and_resumes_halfway(study):
    memory = Memory()
    study({"trials": 6, "trial_seeds": 3}, memory=memory, most=7)
    planner = study({"trials": 6, "trial_seeds": 3}, memory=memory)
    assert len(memory.trained) == planner.total == 6 * 3 + 3
    for trial in planner.searches[0].trials:
        assert len({run.seed for run in trial.runs}) == 3
        assert trial.score == pytest.approx(np.mean([bowl(run) for run in trial.runs]))


@pytest.mark.parametrize(("minutes", "trials", "verdict"), [(50, 7, "better"), (10, 2, "no evidence")])
def test_a_time_limit_ends_all_searches_level_and_stays_spent(study, monkeypatch, minutes, trials, verdict):
    memory = Memory()
    monkeypatch.setattr(search.time, "monotonic", lambda: 1 + 60 * len(memory.trained))
    for _ in range(2):
        planner = study({"minutes": minutes}, memory=memory, variants=VARIANTS)
        assert [len(each.trials) for each in planner.searches] == [trials for _ in range(8)]
        assert len(memory.trained) == 8 * trials + 8 and gains(planner)[1]["verdict"] == verdict
    assert len(points(study({"minutes": 500}, memory=memory, variants=VARIANTS))) == 88


def test_a_search_in_which_all_diverged_counts_against_its_variant(study):
    def fragile(run):
        is_unlucky = run.seed in (1_000_003, 0) and run.configuration.settings["params.kind"]
        return [math.nan] if is_unlucky else bowl(run)

    row = gains(study({}, fragile, variants=VARIANTS))[1]
    assert (row["verdict"], row["caveat"], row["searches"]) == ("no evidence", "diverged", 3)


@pytest.mark.parametrize("options", [None, {"trials": 20}])
def test_seeds_are_added_only_where_a_verdict_is_open_and_a_resumed_study_agrees(study, options):
    def noisy(run):
        return [random.Random(run.id).gauss(run.configuration.settings["params.kind"], 1)]

    keys = {"sweep": {"params.kind": [0, 2, 100]}, "seeds": {"min": 3, "max": 30}}
    calm, memory = study(options, noisy, slots=4, **keys), Memory()
    base, small, large = (
        len(runs)
        for _, runs in sorted(calm.finals.runs.items(), key=lambda item: item[0].swept["params.kind"])
    )
    assert large <= 5 < small == base
    study(options, noisy, memory, most=12, **keys)
    resumed = study(options, noisy, memory, **keys)
    assert max(Counter(run.id for run in memory.trained).values()) == 1
    assert options or resumed.records.keys() == calm.records.keys()


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ({"where": "params.z > 1"}, {}, "params.z is not a setting"),
        ({"where": "params.x > 2"}, {}, "nothing, to try"),
        ({"start": {"params.x": 3}}, {}, "outside its range"),
        ({"start": {"params.kind": 3}}, {}, "not in search.space"),
        ({"start": {"params.x": 0.1}, "where": "params.x > 0.2"}, {}, "breaks search.where"),
        ({"repeats": 5}, {"seeds": 4}, "set `seeds: 5`"),
        ({"repeats": 5, "trials": 4}, {}, "cannot make 5 searches"),
        ({"shared": True, "at_baseline": True}, {}, "remove `at_baseline`"),
        ({}, {"seeds": [1, 2, 1_000_004], "variants": VARIANTS}, "kept for search trials"),
        (None, {"seeds": {"min": 5, "max": 4}}, "min ≤ max"),
        (None, {"seeds": {"most": 4}}, "min ≤ max"),
    ],
)
def test_a_mistake_names_its_cause(study, options, keys, message):
    with pytest.raises(StudyError, match=message):
        study(options, **keys)
