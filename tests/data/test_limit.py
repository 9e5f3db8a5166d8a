"""The limit between groups, and its test against samples of known populations."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_fairda._data.groups import check_groups
from sklearn_fairda._data.limit import GroupLimit
from sklearn_fairda._data.verdict import (
    disparities,
    interval,
    p_beyond,
    p_within,
    verdict,
)
from sklearn_fairda._utils.means import Means

NO_LIMIT = GroupLimit()


def shares(counts, sizes):
    return [Means.of_counts(np.array(counts), np.array(sizes))]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_groups_give_each_named_attribute_and_then_the_crossing(frame):
    table = frame({"sex": list("mfmf"), "age": [30, 20, 20, 20]})
    found = check_groups(table, 4).by_attribute()
    assert {name: groups.labels for name, groups in found.items()} == {
        "sex": ["f", "m"],
        "age": [20, 30],
        "sex × age": [("f", 20), ("m", 20), ("m", 30)],
    }
    assert_array_equal(found["age"].codes, [1, 0, 0, 0])
    assert list(check_groups(table["sex"], 4).by_attribute()) == ["sex"]
    assert check_groups([0, 1], 2).name == "group"
    assert check_groups(np.eye(2), 2).name == "attribute 1 × attribute 2"


def test_selecting_nobody_breaks_no_ratio_and_is_no_evidence_of_one():
    limit, nobody = GroupLimit(min_ratio=0.8), np.zeros((1, 2))
    assert limit.is_met(nobody) and limit.usage(nobody) == 0
    assert np.isnan(limit.ratio(nobody))
    assert verdict(limit, shares([0, 0], [10**5, 10**5]), 0.95) == "undecided"
    # A rate that is 0 for everyone hides no other rate's ratio.
    assert limit.ratio(np.array([[0.3, 0.6], [0, 0]])) == 0.5


def test_the_solvers_views_of_a_limit_agree():
    limit = GroupLimit(max_gap=0.1, min_ratio=0.7)
    for low, top in np.sort(np.random.default_rng(0).random((200, 2)) / 2):
        rates, expected = np.array([[top, low]]), top - low <= 0.1 and low / top >= 0.7
        assert limit.is_met(rates) == (limit.usage(rates) <= 1) == expected
        assert (low >= limit.floor(top)) == (top <= limit.ceiling(low)) == expected
        assert limit.scaled(0.5).usage(rates) == pytest.approx(2 * limit.usage(rates))


def test_without_slack_the_p_values_bound_fishers():
    equal = GroupLimit(max_gap=0)
    for counts in ([3, 12], [0, 4], [20, 30], [10, 15]):
        table = np.column_stack([counts, np.array([20, 30]) - counts])
        sides = [stats.fisher_exact(table, side).pvalue for side in ("less", "greater")]
        found = shares(counts, [20, 30])
        assert max(sides) - 1e-9 <= p_within(equal, found) <= max(sides) + 0.02
        assert min(sides) - 1e-9 <= p_beyond(equal, found) / 2 <= min(sides) + 0.02


@pytest.mark.parametrize("sizes", [(25, 25), (8, 60)])
@pytest.mark.parametrize("limit", [GroupLimit(max_gap=0.45), GroupLimit(min_ratio=0.4)])
def test_the_level_holds_over_all_outcomes(sizes, limit):
    outcomes = np.stack(np.indices(np.add(sizes, 1)), axis=-1).reshape(-1, 2)
    samples = [shares(counts, sizes) for counts in outcomes]
    top = np.linspace(limit.max_gap or 0, 1, 60)
    edge = np.column_stack([top, limit.floor(top)])
    truths = np.vstack([edge, edge[:, ::-1]])
    chances = stats.binom.pmf(outcomes[:, np.newaxis], sizes, truths).prod(axis=-1)
    passing, failing = (
        np.array([test(limit, sample) for sample in samples])
        for test in (p_within, p_beyond)
    )
    for level in (0.00625, 0.025, 0.05):
        assert ((passing <= level) @ chances).max() <= level
        assert ((failing <= level) @ chances).max() <= level
    assert ((passing <= 0.05) @ chances).max() > 0.01


@pytest.mark.parametrize(
    ("rates", "sizes"),
    [
        ([0.4, 0.5], [300, 300]),
        ([0.5] * 8, [200] * 8),
        ([0.4, *[0.5] * 7], [200] * 8),
        ([0.78, 0.975], [10, 2000]),
        ([0.016, 0.02], [200, 200]),
    ],
)
def test_on_the_edge_each_verdict_errs_no_more_than_its_share(rates, sizes):
    rng = np.random.default_rng(0)
    samples = [shares(rng.binomial(sizes, rates), sizes) for _ in range(300)]
    for limit in (
        GroupLimit(min_ratio=min(rates) / max(rates)),
        GroupLimit(max_gap=np.ptp(rates)),
    ):
        rulings = [verdict(limit, sample, 0.8) for sample in samples]
        assert max(rulings.count("pass"), rulings.count("fail")) < 0.12 * 300


def test_two_large_groups_get_the_textbook_intervals():
    found = shares([3000, 8000], [10_000, 20_000])
    katz = stats.contingency.relative_risk(3000, 10_000, 8000, 20_000)
    ends = katz.confidence_interval(0.95).low, katz.confidence_interval(0.975).high
    assert_allclose(interval(NO_LIMIT, "ratio", found, 0.95), [0.75, *ends], atol=1e-3)
    error = np.sqrt(0.21 / 10_000 + 0.24 / 20_000)
    expected = [0.1, 0.1 - 2.241 * error, 0.1 + 1.96 * error]
    # The test's grid widens each end by up to its step, which is 4e-4 here.
    assert_allclose(interval(NO_LIMIT, "gap", found, 0.95), expected, atol=4e-4)
    rulings = [verdict(GroupLimit(min_ratio=r), found, 0.95) for r in (0.7, 0.75, 0.8)]
    assert rulings == ["pass", "undecided", "fail"]


def test_a_verdict_changes_exactly_at_the_ends_of_its_interval():
    found = shares([30, 160, 45], [100, 250, 90]) + shares([9, 20, 5], [50, 70, 40])
    ratio, gap = disparities(NO_LIMIT, found, 0.9)
    for name, row, order in [("min_ratio", ratio, 1), ("max_gap", gap, -1)]:
        near = [end + step for end in (row.low, row.high) for step in (-1e-5, 1e-5)]
        rulings = [verdict(GroupLimit(**{name: x}), found, 0.9) for x in near]
        assert rulings[::order] == ["pass", "undecided", "undecided", "fail"]
        assert row.verdict is None


def test_a_gap_in_means_gets_welchs_interval():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1], [12, 40])
    noise = np.outer(rng.normal(size=26), [1, -1]).ravel()  # which has no skew
    values = 10 * codes + (3 - 2 * codes) * noise
    means = Means.of_rows(values, np.ones(52), codes, 2, units=None, confidence=0.9)
    limit = GroupLimit.check("demographic_parity", None, max_gap=20)
    (gap,) = disparities(limit, [means], 0.9)
    welch = stats.ttest_ind(values[12:], values[:12], equal_var=False)
    ends = welch.confidence_interval(0.95).low, welch.confidence_interval(0.9).high
    assert_allclose([gap.low, gap.high], ends, rtol=1e-5)
    assert gap.verdict == "pass"


@pytest.mark.parametrize(("second", "ruling"), [(2500, "undecided"), (500, "fail")])
def test_a_group_without_rows_never_passes_and_never_hides_a_failure(second, ruling):
    found = shares([2500, second, 0], [5000, 5000, 0])
    ratio, gap = disparities(GroupLimit(max_gap=0.1, min_ratio=0.8), found, 0.95)
    assert ratio.verdict == gap.verdict == ruling
    assert (ratio.low, gap.high) == (0, 1)
