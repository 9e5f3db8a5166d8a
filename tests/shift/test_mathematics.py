import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from sklearn_fairda import LaplacianFairClassifier
from sklearn_fairda._data.table import TableView
from sklearn_fairda._shift.columns import ColumnMap
from sklearn_fairda._shift.overlap import Separation
from sklearn_fairda._shift.shares import Calibration, balance, estimate_shares
from sklearn_fairda.exceptions import MissingSideDataWarning
from tests.shift.shifts import blobs, remeasured


def test_em_maximises_the_smoothed_likelihood():
    p = np.random.default_rng(0).beta(3, 1.5, 200)
    prior, counts = np.array([0.6, 0.4]), np.array([2, 5])

    def loss(q):
        rows = np.log(q * p / 0.4 + (1 - q) * (1 - p) / 0.6).sum()
        return -rows - (counts + 2 * prior) @ np.log([1 - q, q])

    expected = minimize_scalar(loss, bounds=(0.01, 0.999), method="bounded").x
    found = estimate_shares(np.c_[1 - p, p], prior, counts)
    assert found[1] == pytest.approx(expected, abs=1e-4)


def test_calibration_undoes_a_temperature_and_a_bias():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(8000, 3))
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = 4 * logits + [3, 0, -2]
    found = Calibration.fit(distorted, codes).probabilities(distorted)
    assert_allclose(found, softmax(logits, axis=1), atol=0.03)


def test_balance_meets_the_shares_by_one_factor_a_class():
    given = np.random.default_rng(0).dirichlet([5, 1, 1], 50)
    found = balance(given, np.array([0.2, 0.3, 0.5]))
    assert_allclose(found.mean(axis=0), [0.2, 0.3, 0.5], atol=1e-3)
    assert np.linalg.matrix_rank(found / given, tol=1e-6) == 1


def test_density_ratios_and_overlap_of_gaussians():
    rng = np.random.default_rng(0)
    source, target = rng.normal(0, 1, (3000, 1)), rng.normal(0.5, 0.7, (1500, 1))
    found = Separation.fit(source, target, 0)
    ratios = stats.norm(0.5, 0.7).pdf(source[:, 0]) / stats.norm.pdf(source[:, 0])
    assert np.abs(found.ratios - ratios).mean() < 0.08
    assert found.overlap == pytest.approx(np.minimum(ratios, 1).mean(), abs=0.04)


def test_columns_return_to_the_source_and_codes_stay():
    rng = np.random.default_rng(0)
    amounts = rng.exponential(size=400) * (rng.random(400) < 0.5)
    grades, codes = rng.integers(1, 7, (2, 400))
    source = np.c_[rng.normal(size=400), amounts, grades, codes]
    source[0, 0] = np.nan
    target = source * [1.8, 100, 1, 1] + [32, 0, 2, 0]
    target[:, 3] = np.maximum(codes, rng.integers(1, 7, 400))
    moved = ColumnMap.fit(TableView.fit(source), source, target, np.ones(400))
    assert_allclose(moved.move(target), np.c_[source[:, :3], target[:, 3]], atol=1e-9)


def test_within_class_minimises_its_objective():
    (X, y), (target, _) = blobs(40, [0.5, 0.5], 0), blobs(30, [0.5, 0.5], 1)
    target, weights = remeasured(target), np.arange(40) % 3 + 1
    options = {"penalty_weight": 0, "alpha": 0.01, "standardize": False}
    model = LaplacianFairClassifier(within_class=True, **options)
    model.fit(X, y, X_target=target, sample_weight=weights)

    def objective(theta):
        f, g = X @ theta[:6] + theta[6], target @ theta[:6] + theta[6]
        value = np.average(np.logaddexp(0, f) - y * f, weights=weights)
        for k in (0, 1):
            own = np.average(f[y == k], weights=weights[y == k])
            share = weights[y == k].sum() / weights.sum()
            value += share * (own - g[model.pseudo_labels_ == k].mean()) ** 2
        return value + 0.01 * theta[:6] @ theta[:6]

    expected = minimize(objective, np.zeros(7), tol=1e-10).x
    assert_allclose(np.r_[model.coef_[0], model.intercept_], expected, atol=1e-4)
    plain = LaplacianFairClassifier(**options).fit(X, y, sample_weight=weights)
    assert not np.allclose(model.coef_, plain.coef_, atol=0.1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_within_class_helps_on_new_rows(kernel):
    shares = [0.3, 0.3, 0.4]
    (X, y), (target, truth) = blobs(200, shares, 0), blobs(400, shares, 1)
    target += [3, -1, 0, 2, 0, 2]
    plain, aligned = (
        LaplacianFairClassifier(within_class=flag, kernel=kernel)
        .fit(X, y, X_target=(target[:100], target[100:200]))
        .score(target[200:], truth[200:])
        for flag in (False, True)
    )
    assert aligned > max(plain + 0.1, 0.8)


def test_within_class_says_what_it_lacks():
    X, y = blobs(60, [0.5, 0.5], 0)
    model = LaplacianFairClassifier(within_class=True)
    with pytest.warns(MissingSideDataWarning, match="aligns nothing"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="needs 10 rows of X_target"):
        model.fit(X, y, X_target=X[:4])
