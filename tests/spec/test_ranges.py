import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from study.errors import SettingError
from study.spec.constraint import Constraint
from study.spec.ranges import parse_range

PLACES = (np.arange(2000) + 0.5) / 2000
WRITTEN = [
    {"int": [-2, 5]},
    {"int": [16, 100], "step": 16},
    {"float": [0.0, 0.5], "step": 0.1},
    {"float": [0.9995, 0.99999]},
    {"float": [-1e9, 1e9]},
    {"log": [1e-12, 1.0]},
    {"log": [0.9995, 0.99999]},
    {"log_int": [1, 1024]},
    {"log_int": [32, 256], "step": 8},
    {"near_one": [0.9, 0.999999]},
    [64, 16, 32],
    [0, {"float": [0.05, 0.4]}],
    [None, {"int": [2, 9]}],
    [False, 0, 1, True, "a", [1, 2], {"name": "adam"}],
]


def draws(written):
    values = parse_range("key", written)
    return [values.at(place) for place in PLACES]


@given(st.sampled_from(WRITTEN), st.floats(0, 1))
def test_every_place_has_a_value_of_the_range_that_leads_back_to_it(written, place):
    values = parse_range("key", written)
    value = values.at(place)
    assert value in values and values.nearest(value) == value
    assert 0 <= values.place(value) <= 1
    assert values.at(values.place(value)) == (
        pytest.approx(value, rel=2e-3) if type(value) is float else value
    )
    assert values.as_written() == written


def test_steps_are_the_numbers_that_one_would_write():
    assert list(parse_range("key", {"float": [0, 0.5], "step": 0.1})) == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert sorted(set(draws({"int": [16, 100], "step": 16}))) == [16, 32, 48, 64, 80, 96]
    assert set(draws({"log_int": [32, 256], "step": 8})) == set(range(32, 257, 8))


@pytest.mark.parametrize("kind", ["float", "log", "near_one"])
def test_rounding_leaves_a_range_near_one_its_values(kind):
    values = draws({kind: [0.9995, 0.99999]})
    assert len(set(values)) >= 1000 and max(len(str(value)) for value in values) <= 11


def test_log_ranges_are_even_in_the_logarithm():
    for values, reference in (
        (draws({"log": [1e-5, 0.1]}), stats.loguniform(1e-5, 0.1)),
        (draws({"log_int": [100, 10_000]}), stats.loguniform(100, 10_000)),
        (1 - np.array(draws({"near_one": [0.9, 0.9999]})), stats.loguniform(1e-4, 0.1)),
    ):
        assert stats.kstest(values, reference.cdf).statistic < 0.005


def test_a_range_among_choices_is_one_choice():
    values = np.array(draws([{"float": [0.05, 0.4]}, 0]))
    assert np.mean(values == 0) == 0.5
    assert values[values > 0].min() == pytest.approx(0.05, abs=1e-3) and (np.diff(values) >= 0).all()


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"int": [1, 5], "step": 0.5}, "positive whole number"),
        ({"float": [0, 1], "step": 2}, "fits into"),
        ({"float": [0, 1], "step": None}, "step must be"),
        ({"log_int": [0, 8]}, "above 0"),
        ({"near_one": [0.9, 1]}, "below 1"),
        ({"uniform": [0, 1]}, "not a range"),
        ([0, {"float": [1, 0]}], "low to high"),
        ([{"name": "adam", "lr": {"log": [1e-4, 1e-2]}}], "holds a range"),
        ([1, 2, 1.0], "twice"),
    ],
)
def test_a_bad_range_names_its_fault(written, message):
    with pytest.raises(SettingError, match=message):
        parse_range("key", written)


@given(
    st.sampled_from(
        [
            "p.a % p.b == 0",
            "1 < p.a <= p.b * 2",
            "not p.a in [1, 2] or p.a ** 2 / p.b > 3",
            "p.a - p.b != -1 and p.a // p.b + 1 >= 2",
        ]
    ),
    st.integers(1, 9),
    st.integers(1, 9),
)
def test_a_constraint_means_what_it_means_in_python(text, a, b):
    expected = eval(text.replace("p.", ""), {"a": a, "b": b})
    assert Constraint(text).allows({"p.a": a, "p.b": b}) == expected


def test_a_constraint_knows_its_keys_and_spares_settings_without_them():
    constraint = Constraint("p.opt.name != 'sgd' or p.nesterov == true")
    assert constraint.keys == {"p.opt.name", "p.nesterov"}
    assert not constraint.allows({"p.opt.name": "sgd", "p.nesterov": False})
    assert constraint.allows({"p.opt.name": "sgd"})
    assert not Constraint("1 / p.a > 0").allows({"p.a": 0})


@pytest.mark.parametrize("text", ["print(1)", "p.a = 3", "p.a[0] > 1", "p.a < 'x'"])
def test_a_bad_constraint_is_refused(text):
    with pytest.raises(SettingError, match="where"):
        Constraint(text).allows({"p.a": 1})
