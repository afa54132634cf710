import numpy as np
import pytest
from scipy import optimize, stats

from study.planner import gaussian_process, joint
from study.planner.gaussian_process import Inputs, Kernel, Posterior, misfit, squared_gaps
from study.planner.joint import JointModel, Observation, Region

ORDERED = np.array([True, True, False])


def sample(trials=12):
    rng = np.random.default_rng(0)
    places = rng.random((trials, 3))
    places[:, 2] = rng.integers(3, size=trials) / 3
    return Inputs(places, rng.integers(2, size=trials)), rng.normal(size=trials), rng.normal(size=11)


def test_the_misfit_is_the_normal_likelihood_and_has_the_right_gradient():
    inputs, scores, deviations = sample()
    data = (squared_gaps(inputs.places, inputs.places, ORDERED), inputs.variants, scores, ORDERED, 2)
    kernel = Kernel.at(deviations, ORDERED, 2)
    covariance = kernel.between(inputs, inputs) + (kernel.noise + gaussian_process.JITTER) * np.eye(12)
    likelihood = stats.multivariate_normal(cov=covariance).logpdf(scores) + 6 * np.log(2 * np.pi)
    loss, gradient = misfit(deviations, *data)
    assert loss == pytest.approx(deviations @ deviations / 2 - likelihood)
    assert gradient == pytest.approx(
        optimize.approx_fprime(deviations, lambda at: misfit(at, *data)[0], 1e-7), abs=1e-3
    )


def test_a_running_trial_lowers_the_doubt_at_its_place_and_moves_no_mean():
    inputs, scores, deviations = sample()
    kernel, last = Kernel.at(0 * deviations, ORDERED, 2), Inputs(inputs.places[-1:], inputs.variants[-1:])
    before = Posterior(kernel, Inputs(inputs.places[:-1], inputs.variants[:-1]), scores[:-1]).predict(last)
    after = Posterior(kernel, inputs, scores[:-1]).predict(last)
    assert after[0] == pytest.approx(before[0]) and after[1] < min(before[1], kernel.noise**0.5)


def search(peaks, trials, seed):
    """Each variant's distance from its peak, after its trials."""
    rng, peaks = np.random.default_rng(seed), np.array(peaks)
    region = Region(np.full(4, 0.5), np.ones(4, bool), np.zeros(4))
    sampler, seen = JointModel([region for _ in peaks], np.ones(4, bool)), []
    for _ in range(trials):
        for variant, peak in enumerate(peaks):
            places = sampler.candidates(variant, seen, rng)[0]
            score = -np.inf if places[3] > 0.9 else -np.linalg.norm(places - peak)
            seen.append(Observation(variant, places, score))
    return [-max(each.score for each in seen if each.variant == variant) for variant in range(len(peaks))]


def test_variants_gain_from_each_other_and_an_unlike_one_does_not_lose():
    usual, unlike = [0.15, 0.7, 0.3, 0.6], [0.85, 0.7, 0.3, 0.6]
    together = np.mean([search([usual, usual, usual, usual, unlike], 10, seed) for seed in range(8)], 0)
    alone = np.mean([search([usual], 10, seed) for seed in range(16)])
    assert together[:4].mean() < 0.7 * alone and together[4] < 1.1 * alone


def test_candidates_keep_to_the_variants_levels_and_fixed_settings():
    inputs, scores, _ = sample()
    region = Region(np.array([0.2, 0.5, 0.5]), np.array([False, True, True]), np.array([0, 0, 3]))
    seen = [Observation(*each) for each in zip(inputs.variants, inputs.places, scores, strict=True)]
    for known in ([], seen):
        places = JointModel([region, region], ORDERED).candidates(0, known, np.random.default_rng(0))
        assert set(places[:, 0]) == {0.2} and set(places[:, 2] * 6) == {1, 3, 5}
        assert places.min() >= 0 and places.max() <= 1


def test_thousands_of_trials_are_modelled_by_a_bounded_few(monkeypatch):
    inputs, scores, _ = sample(3000)
    seen = [Observation(*each) for each in zip(inputs.variants, inputs.places, scores, strict=True)]
    modelled = []
    monkeypatch.setattr(joint, "Posterior", lambda *given: modelled.append(given[1]) or Posterior(*given))
    region = Region(np.full(3, 0.5), np.ones(3, bool), np.zeros(3))
    JointModel([region, region], ORDERED).candidates(0, seen, np.random.default_rng(0))
    assert len(modelled[0].places) == joint.MOST_MODELLED
    assert inputs.places[scores.argmax()].tolist() in modelled[0].places.tolist()
