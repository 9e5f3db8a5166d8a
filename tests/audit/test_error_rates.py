"""Small runs of the simulations in ``benchmarks.error_rates``."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from benchmarks import error_rates as simulated
from sklearn_fairda._data.limit import GroupLimit
from sklearn_fairda._utils.intervals import jackknife, mean_lower_bound
from sklearn_fairda._utils.means import Means
from sklearn_fairda.bounds import (
    generalization_bound,
    inductive_bound,
    transductive_bound,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rulings(model, population, n_runs, rng):
    runs = [
        simulated.judge(model, population, 2000, simulated.RATIO, rng)
        for _ in range(n_runs)
    ]
    return map(np.array, zip(*runs, strict=True))


def test_folds_whose_biases_cancel_do_not_pass(rng):
    ours, pooled, within = rulings(simulated.STUMP, simulated.rivals, 15, rng)
    assert not within.any() and "pass" in pooled
    assert "pass" not in ours


def test_a_fair_model_passes(rng):
    ours, _, within = rulings(LogisticRegression(), simulated.leaning(0, 0), 6, rng)
    assert within.all() and "fail" not in ours
    assert np.mean(ours == "pass") > 0.8


def test_a_long_tail_in_a_small_group_seldom_gives_a_wrong_pass(rng):
    limit = GroupLimit.check("mean_prediction", None, max_gap=1)
    design = [100, 2000], simulated.amounts, limit
    # Welch's test alone passes about 7%.
    assert max(simulated.rulings_on_the_limit(*design, 600, rng)) < 0.04


def test_intervals_of_a_skewed_mean_miss_less_often_than_students(rng):
    missed = []
    for values in rng.exponential(size=(600, 30)):
        left_out = (values.sum() - values) / 29
        one = np.ones(30), np.zeros(30, int), 1
        highs = [
            stats.ttest_1samp(values, 1).confidence_interval().high,
            jackknife(np.append(values.mean(), left_out), 0.95).high,
            Means.of_rows(values, *one, units=None, confidence=0.95).bounds(0.025)[1][
                0
            ],
        ]
        missed.append(np.less(highs, 1))
    student, *ours = np.mean(missed, axis=0)
    assert max(ours) < 0.045 < student


def test_the_audits_bound_keeps_its_level_on_a_few_rows(rng):
    bounds = [mean_lower_bound(values, 0.95) for values in rng.normal(size=(500, 4))]
    assert np.mean(np.greater(bounds, 0)) < 0.07  # the normal bound errs in 10%


@pytest.mark.parametrize("model", simulated.CERTIFIABLE.values())
def test_no_certified_row_flips(model, rng):
    n_certified, n_wrong = simulated.wrong_certificates(model, rng)
    assert n_certified > 50 and n_wrong == 0


@pytest.mark.parametrize(
    "bound", [generalization_bound, inductive_bound, transductive_bound]
)
def test_bounds_on_the_target_hold_with_noisy_labels(bound, rng):
    assert all(all(simulated.target_bound_holds(bound, rng)) for _ in range(5))


def test_the_bounds_of_a_stable_machine_hold(rng):
    assert simulated.beta_holds(rng) == (True, True)
    assert all(simulated.risk_bound_holds(2000, rng)[0] for _ in range(3))


def test_the_audit_does_not_condemn_a_model_that_never_sees_sex(rng):
    blind = simulated.blind(LogisticRegression())
    assert not np.any([simulated.audit_alarms(blind, 200, rng) for _ in range(2)])
    assert all(simulated.audit_alarms(LogisticRegression(), 200, rng, bias=3))
