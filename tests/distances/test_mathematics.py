import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from sklearn_fairda.distances import (
    CounterfactualMetric,
    ExploreMetric,
    MahalanobisMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from sklearn_fairda.distances._explore import explore_objective
from sklearn_fairda.exceptions import MissingSideDataWarning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def people(rng):
    sex = rng.integers(2, size=300)
    return pd.DataFrame(
        {
            "height": sex + rng.normal(size=300),
            "sex": sex,
            "skill": rng.normal(size=300),
            "hours": rng.normal(size=300) - sex,
        }
    )


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(0, 3))
def test_subspace_metric_is_the_projector(seed, rank, n_dependent):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(rank, 6)) * 10.0 ** rng.integers(-1, 2, size=(rank, 1))
    directions = np.vstack([basis, rng.normal(size=(n_dependent, rank)) @ basis])
    sigma = SubspaceMetric(directions).fit(np.eye(6)).get_mahalanobis_matrix()
    assert_allclose(sigma @ sigma, sigma, atol=1e-10)
    assert_allclose(sigma @ directions.T, 0, atol=1e-9)
    assert np.trace(sigma) == pytest.approx(6 - rank)


@pytest.mark.parametrize("rank", [2, 4])
def test_pairwise_is_the_root_of_the_quadratic_form(rng, rank):
    factor, X, Y = (rng.normal(size=(n, 4)) for n in (rank, 5, 3))
    matrix = factor.T @ factor
    metric = MahalanobisMetric(matrix).fit(X)
    expected = [[np.sqrt((x - y) @ matrix @ (x - y)) for y in Y] for x in X]
    assert_allclose(metric.pairwise(X, Y), expected)
    assert_allclose(metric.get_mahalanobis_matrix(), matrix, atol=1e-12)
    assert not metric.pairwise(X).diagonal().any()


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (MahalanobisMetric(np.eye(3)), "matrix has shape .* 4 features"),
        (MahalanobisMetric(-np.eye(4)), "positive semi-definite"),
        (MahalanobisMetric(np.tri(4)), "symmetric"),
        (SubspaceMetric([[1, np.nan, 0, 0]]), "directions contains NaN"),
        (ProtectedAttributeMetric(["gender"]), "'gender', which X does not have"),
        (ProtectedAttributeMetric([7]), "position 7"),
        (CounterfactualMetric(0), "n_components"),
    ],
)
def test_bad_parameters_are_named_and_leave_nothing_fitted(people, metric, message):
    with pytest.raises(ValueError, match=message):
        metric.fit(people)
    assert not hasattr(metric, "n_features_in_")


def test_protected_metric_frees_the_axis_and_its_regression(people, rng):
    people["size"] = people["sex"] + rng.normal(size=300)
    metric = ProtectedAttributeMetric(["sex"], standardize=False).fit(people)
    model = LogisticRegression(tol=1e-10).fit(
        people[["height", "hours", "size"]], people["sex"]
    )
    sigma = metric.get_mahalanobis_matrix()
    assert_allclose(sigma[:, [0, 3, 4]] @ model.coef_[0], 0, atol=2e-3)
    assert_allclose(sigma[2], np.eye(5)[2], atol=1e-12)  # skill tells nothing
    assert_allclose(sigma[1], 0, atol=1e-12)
    assert np.trace(sigma) == pytest.approx(3)
    assert list(metric.get_feature_names_out()) == list(people)
    with pytest.raises(ValueError, match="same order"):
        metric.transform(people[people.columns[::-1]])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_encoded_attribute_is_found_among_the_features(rng, container):
    race = rng.integers(3, size=400)
    X = np.hstack([rng.normal(race[:, None], size=(400, 5)), np.eye(3)[race] * 2 - 1])
    names = np.array(["a", "b", "c"])[race]
    metric = ProtectedAttributeMetric().fit(container(X), sensitive_features=names)
    assert metric.protected_features_.tolist() == [5, 6, 7]
    assert len(metric.components_) == 3 + 1  # the three means lie on a line


def test_continuous_attribute_frees_one_proxy(rng):
    age = rng.normal(40, 10, size=200)
    X = np.column_stack(
        [(age - 40) / 10, rng.normal(age / 10), rng.normal(size=(200, 2))]
    )
    by_column = ProtectedAttributeMetric([0]).fit(X)
    by_keyword = ProtectedAttributeMetric(sensitive_type="continuous")
    by_keyword.fit(X, sensitive_features=age)
    assert len(by_column.components_) == 2
    assert_allclose(by_keyword.transform(X), by_column.transform(X), atol=1e-8)
    by_default = ProtectedAttributeMetric().fit(X, sensitive_features=age)
    assert_allclose(by_default.transform(X), by_column.transform(X), atol=1e-8)
    with pytest.raises(ValueError, match="200 groups.*continuous"):
        ProtectedAttributeMetric(sensitive_type="groups").fit(X, sensitive_features=age)


def test_face_matches_the_projector_and_infairness(rng):
    import torch
    from inFairness.distances import SVDSensitiveSubspaceDistance

    b, X = rng.normal(size=5), rng.normal(size=(20, 5))
    variants = X[:, None] + rng.normal(size=(20, 3, 1)) * b
    metric = CounterfactualMetric(1, standardize=False).fit(
        X, X_counterfactual=variants
    )
    sigma = metric.get_mahalanobis_matrix()
    assert_allclose(sigma, np.eye(5) - np.outer(b, b) / (b @ b), atol=1e-10)

    peer = SVDSensitiveSubspaceDistance()
    sets = np.concatenate([X[:, None], variants], axis=1)
    peer.fit([torch.tensor(rows, dtype=torch.float32) for rows in sets], n_components=1)
    assert_allclose(sigma, peer.sigma, atol=1e-5)


def test_one_constant_shift_is_not_centred_away(rng):
    X = rng.normal(size=(10, 3))
    metric = CounterfactualMetric(1).fit(X, X_counterfactual=X + np.array([0, 2, 0]))
    assert_allclose(np.abs(metric.components_), [[0, 1, 0]])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_soft_metric_inverts_the_covariance_of_the_sets(rng, container):
    X = rng.normal(size=(30, 4))
    variants = [
        x + rng.normal(size=(i % 4, 4)) * [3, 1, 0.2, 0] for i, x in enumerate(X)
    ]
    sets = [np.vstack([x, v]) for x, v in zip(X, variants, strict=True) if len(v)]
    centred = np.vstack([rows - rows.mean(axis=0) for rows in sets])
    C = centred.T @ centred / len(centred)
    expected = np.linalg.inv(np.eye(4) + C / (0.05 * np.linalg.eigvalsh(C)[-1]))
    metric = CounterfactualMetric(shrinkage=0.05, standardize=False)
    metric.fit(container(X), X_counterfactual=variants)
    assert_allclose(metric.get_mahalanobis_matrix(), expected, atol=1e-10)


def test_wide_sparse_rows_get_a_low_rank_metric(rng):
    X = sparse.random_array((200, 20_000), density=0.002, format="csr", rng=rng)
    shift = sparse.csr_array((np.ones(200), (np.arange(200), np.full(200, 7))), X.shape)
    metric = CounterfactualMetric(1).fit(X, X_counterfactual=0.99 * X + shift)
    assert abs(metric.components_[0, 7]) > 0.999


def test_explore_gradient_equals_infairness(rng):
    from inFairness.distances import EXPLOREDistance

    deltas, comparable = rng.normal(size=(40, 3)), rng.random(40) < 0.5
    matrix = np.diag([0.5, 1.0, 2.0])
    peer = EXPLOREDistance().__grad_likelihood__(deltas, comparable * 1.0, matrix)
    assert_allclose(explore_objective(matrix, deltas, comparable)[1], peer, atol=1e-8)


def test_explore_reaches_the_maximum_likelihood(rng):
    deltas = rng.normal(size=(600, 2))
    squared = np.einsum("ij,jk,ik->i", deltas, [[1.0, 0.4], [0.4, 0.3]], deltas)
    comparable = rng.random(600) < 2 / (1 + np.exp(squared))

    def loss(factor):
        p = 2 / (1 + np.exp(np.square(deltas @ factor.reshape(2, 2)).sum(axis=1)))
        return -np.log(np.where(comparable, p, 1 - p)).mean()

    best = minimize(loss, [0.5, 0, 0, 0.5]).x.reshape(2, 2)
    metric = ExploreMetric(tol=1e-12).fit_pairs(deltas, 0 * deltas, comparable)
    assert_allclose(metric.get_mahalanobis_matrix(), best @ best.T, atol=1e-3)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ExploreMetric(max_iter=1).fit_pairs(deltas, 0 * deltas, comparable)
    with pytest.raises(ValueError, match="comparable must hold both"):
        metric.fit_pairs(deltas, deltas, np.ones(600))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", [CounterfactualMetric, ExploreMetric])
def test_variants_that_equal_their_rows_teach_nothing(people, metric, form):
    X = form(people.to_numpy())
    with pytest.warns(MissingSideDataWarning, match="that differs from X"):
        fitted = metric(standardize=False).fit(X, X_counterfactual=X)
    assert_allclose(fitted.get_mahalanobis_matrix(), np.eye(X.shape[1]))


def test_explore_makes_the_swapped_column_cheap(people):
    swapped = people.assign(sex=1 - people["sex"])
    metric = ExploreMetric().fit(people, people["skill"] > 0, X_counterfactual=swapped)
    weights = metric.get_mahalanobis_matrix().diagonal()
    assert weights[1] < 0.01 * weights[2]


@pytest.mark.parametrize(
    ("metric", "keyword"),
    [
        (ProtectedAttributeMetric(), "sensitive_features"),
        (CounterfactualMetric(), "X_counterfactual"),
        (ExploreMetric(), "X_counterfactual"),
    ],
)
def test_missing_side_data_warns_and_is_euclidean(people, metric, keyword):
    with pytest.warns(MissingSideDataWarning, match=keyword):
        metric.set_params(standardize=False).fit(people)
    assert_allclose(metric.transform(people), people)


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("rank", [2, 4])
def test_a_given_matrix_gives_the_same_distances_in_any_units(rank, gap):
    rng, units = np.random.default_rng(0), np.array([1, 1e7, 1e-2, 1])
    factor, X = rng.normal(size=(rank, 4)), rng.normal(size=(9, 4))
    X[-1, 0] = np.nan if gap else 0
    metric = MahalanobisMetric(factor.T @ factor / np.outer(units, units))
    expected = np.linalg.norm((X[:-1, None] - X[:-1]) @ factor.T, axis=2)
    found = metric.fit(X * units).pairwise(X[:-1] * units)
    assert_allclose(found, expected, atol=1e-3)
    assert np.count_nonzero(metric.geometry_.scales == 0) == 4 - rank


@pytest.mark.parametrize(
    ("corner", "message"), [([[1, 0], [0, -1]], "definite"), ([[1, 1], [0, 1]], "symm")]
)
def test_a_fault_of_a_matrix_does_not_hide_in_a_large_column(corner, message):
    matrix = np.diag([1.0, 0, 0])
    matrix[1:, 1:] = 1e-10 * np.array(corner)
    X = np.random.default_rng(0).normal(size=(9, 3)) * [1, 1e5, 1e5]
    with pytest.raises(ValueError, match=message):
        MahalanobisMetric(matrix).fit(X)


def test_a_large_column_does_not_free_the_others_or_lose_its_own_freedom():
    X = np.random.default_rng(0).normal(size=(9, 3)) * [1, 1e8, 1e5]
    scales = MahalanobisMetric(np.diag([2, 2, 1e-17])).fit(X).geometry_.scales
    assert_allclose(np.sort(scales) ** 2, [0, 2, 2])


def test_a_metric_does_not_store_the_highest_pay():
    X = np.array([[0, 31_000.0], [1, 47_250.0], [0, 812_345.0]])
    assert SubspaceMetric([1, 0]).fit(X).max_abs_.tolist() == [2, 2**20]
