"""The margin for noise, against closed forms and against drawn rows."""

import numpy as np
import pytest
from scipy.stats import norm, studentized_range

from sklearn_fairda._data.groups import check_groups
from sklearn_fairda._data.limit import GroupLimit
from sklearn_fairda._data.margin import AIM, Forecast, joint_risk
from sklearn_fairda.exceptions import TooFewRowsWarning


def forecast(rates, size, *, repeats=1, weights=1.0, **limit):
    said = np.concatenate([np.arange(size) < round(rate * size) for rate in rates])
    groups = check_groups(np.arange(len(rates)).repeat(size), len(said))
    compared = [(said, np.ones_like(said))] * repeats
    return Forecast.of(GroupLimit(**limit), compared, groups, weights)


def test_two_groups_get_the_normal_margin():
    error = np.sqrt(2 * 2 * 0.25 / 2000)  # two groups, and two samples
    found = forecast([0.3, 0.7], 2000, max_gap=0.1)
    assert 0.1 * found.safe_share() == pytest.approx(
        0.1 - norm.isf(AIM) * error, abs=0.002
    )
    assert not found.is_safe
    assert found.within(found.safe_share()).is_safe
    assert found.ranges()[0] == pytest.approx([0.4 - 0.04, 0.4 + 0.04], abs=0.003)


def test_equal_groups_follow_the_range_of_normal_numbers():
    found = forecast([0.5] * 8, 1000, max_gap=0.08)
    expected = studentized_range.sf(0.08 / np.sqrt(2 * 0.25 / 1000), 8, np.inf)
    assert found.risk == pytest.approx(expected, abs=0.02)
    with pytest.warns(TooFewRowsWarning, match="1000 rows"):
        assert found.warn_if_too_few()
    assert found.safe_share() == found.least_share
    assert not forecast([0.5] * 8, 1000, max_gap=0.12).warn_if_too_few()


def test_a_ratio_has_the_risk_of_drawn_rows():
    rng, rates = np.random.default_rng(0), np.array([0.26, 0.3, 0.28])
    truth = rng.beta(1500 * rates, 1500 * (1 - rates), (20_000, 3))
    drawn = rng.binomial(1500, truth)
    expected = np.mean(drawn.min(axis=1) < 0.8 * drawn.max(axis=1))
    found = forecast(rates, 1500, min_ratio=0.8)
    assert found.risk == pytest.approx(expected, abs=0.02)


def test_equal_cutoffs_count_once_and_attributes_add_up():
    once, thrice = (
        forecast([0.45, 0.5], 1000, repeats=k, max_gap=0.08) for k in (1, 3)
    )
    assert thrice.risk == pytest.approx(once.risk, abs=0.02)
    assert joint_risk([once, once]) == pytest.approx(1 - (1 - once.risk) ** 2)


def test_weights_have_no_units_and_unequal_ones_add_noise():
    plain, scaled, unequal = (
        forecast([0.44, 0.5], 1000, weights=weights, max_gap=0.1)
        for weights in (1.0, 300.0, np.tile([2.0, 9.0], 1000))
    )
    assert scaled.risk == plain.risk
    assert unequal.sizes == pytest.approx(1000 * 5.5**2 / 42.5)
    doubled = forecast([0.44, 0.5], 1000, weights=np.tile([1, 3], 1000), max_gap=0.1)
    assert doubled.risk == pytest.approx(forecast([0.44, 0.5], 2000, max_gap=0.1).risk)


def test_means_get_the_normal_margin():
    values = np.random.default_rng(0).normal(50, 10, 2000) + np.repeat([0, 9], 1000)
    limit = GroupLimit.check("demographic_parity", None, max_gap=3.0)
    groups = check_groups(np.repeat([0, 1], 1000), 2000)
    found = Forecast.of(limit, limit.compared(values, values), groups)
    expected = 3 - norm.isf(AIM) * np.sqrt(4 * 100 / 1000)
    assert 3 * found.safe_share() == pytest.approx(expected, abs=0.05)
    assert np.isnan(found.ranges()[1]).all()
