"""A learned metric frees the directions that reveal an attribute, and no others."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_fairda.distances import ExploreMetric, ProtectedAttributeMetric

ATTRIBUTES = {
    "two groups": lambda rng, n: rng.integers(2, size=n),
    "many groups": lambda rng, n: rng.geometric(0.3, size=n).astype(str),
    "a quantity": lambda rng, n: rng.exponential(size=n),
    "several": lambda rng, n: np.c_[rng.integers(2, size=n), rng.normal(size=n)],
}


def proxies(X, attribute):
    return ProtectedAttributeMetric().fit(X, sensitive_features=attribute).components_


def test_independent_features_are_freed_in_at_most_one_table_in_twenty():
    rng, found = np.random.default_rng(0), []
    for attribute in ATTRIBUTES.values():
        for n_features in [4] * 12 + [150] * 3:
            X = rng.normal(size=(100, n_features))
            X[:, 0], X[:, 1] = X[:, 0] > 2, np.exp(2 * X[:, 1])
            found.append(len(proxies(X, attribute(rng, 100))) > 0)
    assert np.mean(found) <= 0.05


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_features", [6, 250])
@pytest.mark.parametrize("kind", ["two groups", "many groups", "a quantity"])
def test_one_proxy_is_freed_and_nothing_else(kind, n_features, container):
    rng = np.random.default_rng(0)
    attribute, X = ATTRIBUTES[kind](rng, 300), rng.normal(size=(300, n_features))
    X[:, 2] += 2 * (attribute.astype(float) >= 1 + (kind == "many groups"))
    assert_allclose(abs(proxies(container(X), attribute)), np.eye(n_features)[[2]])


def test_proxies_that_tell_only_together_are_freed():
    rng = np.random.default_rng(0)
    sex, X = rng.integers(2, size=400), rng.normal(size=(400, 40))
    weak = X + 0.15 * sex[:, np.newaxis]
    assert abs(proxies(weak, sex).sum()) / np.sqrt(40) > 0.7
    grade = 30 * X[:, 0]
    table = np.c_[grade, grade + 2 * sex + 0.3 * X[:, 1]]
    with_noise = proxies(np.c_[table, X[:, 2]], sex)
    assert len(with_noise) == 1 and with_noise[0, 0] * with_noise[0, 1] < -0.45


def test_groups_of_one_row_protect_no_feature():
    X = np.random.default_rng(0).normal(size=(20, 3))
    metric = ProtectedAttributeMetric().fit(
        X, sensitive_features=list("abcdefghij" * 2)
    )
    crossed = np.c_[np.arange(20) % 5, np.arange(20) % 4]
    assert not len(metric.protected_features_) and not len(proxies(X, crossed))


def test_pairs_judged_at_random_free_no_direction():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 200, 6))
    with pytest.warns(UserWarning, match="no evidence"):
        metric = ExploreMetric().fit_pairs(first, second, rng.integers(2, size=200))
    assert_allclose(metric.get_mahalanobis_matrix(), np.diag(1 / first.var(axis=0)))
    with warnings.catch_warnings(action="error"):
        metric.fit_pairs(first, second, abs(first - second)[:, 0] < 1)
    assert metric.get_mahalanobis_matrix().diagonal().argmax() == 0
