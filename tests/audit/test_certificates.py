import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from sklearn_fairda.audit import certify_individual_fairness as certify
from sklearn_fairda.distances import MahalanobisMetric, SubspaceMetric

from .problems import METRIC_KINDS, blobs, fit_quietly, metric_of_kind


def network(*hidden):
    return MLPClassifier(hidden, solver="lbfgs", alpha=1, max_iter=15, random_state=0)


MODELS = {
    "logistic": (LogisticRegression(), 3),
    "svc": (SVC(), 2),
    "shallow": (network(8), 2),
    "deep": (network(8, 6, 5), 3),
    "projected svc": (
        make_pipeline(MahalanobisMetric(np.diag([4, 1, 1, 0])), SVC()),
        2,
    ),
    "projected net": (make_pipeline(SubspaceMetric([[1, 1, 0, 0]]), network(6, 6)), 2),
}


def ellipsoids(metric, eps, reach):
    """The neighbourhood from its definition: moves ``u @ A + v @ B`` of unit balls."""
    values, vectors = linalg.eigh(metric.get_mahalanobis_matrix())
    paid = values > 1e-9
    B = np.sqrt(eps) * (vectors[:, paid] / np.sqrt(values[paid])).T
    if hasattr(metric, "explained_variance_"):
        return reach * (metric.components_.T * metric.explained_variance_**0.5).T, B
    return reach * vectors[:, ~paid].T, B


def lead(model, rows, labels):
    """How far the score of each label is above the best other one."""
    if hasattr(model, "decision_function"):
        scores = model.decision_function(rows)
    else:
        scores = np.log(model.predict_proba(rows).clip(min=1e-300))
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    own = labels[:, np.newaxis] == model.classes_
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)


def least_lead_found(model, X, A, B, rng, n_steps=40, n_starts=8):
    """A hill-climbing random search that shares nothing with the library."""
    rows = np.repeat(X, n_starts, axis=0)
    labels, least = model.predict(rows), np.full(len(rows), np.inf)
    best = [np.zeros((len(rows), len(M))) for M in (A, B)]
    for step in np.geomspace(2, 0.05, n_steps):
        trial = [u + step * rng.normal(size=u.shape) for u in best]
        u, v = (t / linalg.norm(t, axis=1, keepdims=True).clip(min=1) for t in trial)
        found = lead(model, rows + u @ A + v @ B, labels)
        better = found < least
        least[better], best[0][better], best[1][better] = (
            values[better] for values in (found, u, v)
        )
    return least.reshape(len(X), n_starts).min(axis=1)


def assert_sound(model, X, metric, eps, reach, seed=0):
    result = certify(model, X, fair_metric=metric, eps=eps, reach=reach)
    A, B = ellipsoids(metric, eps, reach)
    found = least_lead_found(model, X, A, B, np.random.default_rng(seed))
    assert (found[result.certified] > 0).all()
    assert (result.margins <= found + 1e-4).all()
    return result


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(
    kind=st.sampled_from(METRIC_KINDS),
    eps=st.sampled_from([0, 0.003, 0.05, 0.5]),
    reach=st.sampled_from([0, 0.1, 0.5, 2]),
    seed=st.integers(0, 1000),
)
def test_no_search_gets_below_the_certified_margin(name, kind, eps, reach, seed):
    model, n_classes = MODELS[name]
    X, y = blobs(n_classes, n=45, seed=seed)
    model = fit_quietly(clone(model), X, y)
    assert_sound(model, X[:20], metric_of_kind(kind, X, seed), eps, reach, seed)


@pytest.mark.parametrize("name", MODELS)
def test_certificates_are_not_vacuous_and_counterexamples_are_real(name):
    model, n_classes = MODELS[name]
    X, y = blobs(n_classes, seed=2)
    model, metric = fit_quietly(clone(model), X, y), metric_of_kind("subspace", X)
    result = assert_sound(model, X, metric, eps=0.04, reach=0.4)
    assert result.certified.mean() > 0.4
    assert result.refuted.any()
    assert not (result.certified & result.refuted).any()
    originals, found = X[result.refuted], result.counterexamples
    assert (model.predict(found) != model.predict(originals)).all()
    assert np.diag(metric.pairwise(originals, found)).max() <= 0.2 + 1e-9
    free = (found - originals) @ metric.components_.T
    assert linalg.norm(free, axis=1).max() <= 0.4 + 1e-9

    point = certify(model, X, fair_metric=metric, eps=0, reach=0)
    assert_allclose(point.margins, lead(model, X, model.predict(X)), atol=1e-6)


@pytest.mark.parametrize("kind", METRIC_KINDS)
def test_linear_margins_are_those_of_a_conic_solver(kind):
    X, y = blobs()
    model, metric = LogisticRegression().fit(X, y), metric_of_kind(kind, X)
    move = cp.Variable(4)
    if kind == "soft":
        A, B = ellipsoids(metric, 0.2, 0.7)
        u, v = cp.Variable(len(A)), cp.Variable(len(B))
        limits = [move == u @ A + v @ B, cp.norm(u) <= 1, cp.norm(v) <= 1]
    else:
        sigma = metric.get_mahalanobis_matrix()
        free = np.eye(4) - linalg.pinvh(sigma, rtol=1e-9) @ sigma
        paid = cp.quad_form(move, cp.psd_wrap(sigma))
        limits = [paid <= 0.2, cp.norm(free @ move) <= 0.7]
    most = cp.Problem(cp.Maximize(model.coef_[0] @ move), limits).solve()
    result = certify(model, X, fair_metric=metric, eps=0.2, reach=0.7)
    assert_allclose(
        result.margins, np.abs(model.decision_function(X)) - most, atol=1e-4
    )


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(), 3),
        (RidgeClassifier(), 2),
        (LinearSVC(fit_intercept=False), 3),
        (LinearDiscriminantAnalysis(), 3),
        (SVC(kernel="linear"), 2),
    ],
)
def test_a_linear_model_leaves_no_row_undecided(model, n_classes):
    X, y = blobs(n_classes, seed=2)
    metric = metric_of_kind("matrix", X)
    result = certify(model.fit(X, y), X, fair_metric=metric, eps=0.1, reach=0.5)
    assert 0 < result.certified.mean() < 1
    assert (result.certified != result.refuted).all()
    assert "0.0% undecided" in repr(result)


def test_the_rbf_bound_beats_the_plain_norm_bound_and_takes_sparse_rows():
    X, y = blobs(seed=2)
    model = SVC(gamma=0.2).fit(X, y)
    coef = model.dual_coef_[0]
    norm = np.sqrt(coef @ rbf_kernel(model.support_vectors_, gamma=0.2) @ coef)
    change = norm * np.sqrt(2 - 2 * np.exp(-0.2 * 0.25))
    plain = np.abs(model.decision_function(X)) > change
    result = certify(model, X, fair_metric=None, eps=0.25, reach=0)
    assert result.certified[plain].all()
    assert result.certified.mean() > plain.mean() + 0.1
    rows = sparse.csr_matrix(X)
    again = certify(model.fit(rows, y), rows, fair_metric=None, eps=0.25, reach=0)
    assert_allclose(again.margins, result.margins, atol=1e-6)


def test_a_model_behind_its_metric_is_certified_at_any_reach():
    X, y = blobs()
    metric = SubspaceMetric([[1, 0, 2, 0]])
    for model in (SVC(), network(6, 6)):
        pipeline = fit_quietly(make_pipeline(metric, model), X, y)
        assert certify(
            pipeline, X, fair_metric=metric, eps=0, reach=100
        ).certified.all()
        alone = fit_quietly(clone(model), X, y)
        assert certify(alone, X, fair_metric=metric, eps=0, reach=100).refuted.any()


class Abstaining(LogisticRegression):
    def predict(self, X):
        return np.where(np.abs(X).max(axis=1) > 9, "a", super().predict(X))


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (RandomForestClassifier(2), 2),
        (SVC(kernel="poly"), 2),
        (SVC(), 3),
        (SVC(kernel="linear"), 3),
        (MLPClassifier(3, activation="tanh", max_iter=2), 2),
        (Abstaining(), 2),
    ],
)
def test_other_models_are_refused_by_name(model, n_classes):
    X, y = blobs(n_classes)
    with pytest.raises(ValueError, match=f"{type(model).__name__} cannot be certified"):
        certify(fit_quietly(model, X, y), X, fair_metric=None, eps=0.1, reach=1)


def test_a_multilabel_model_is_not_sent_to_the_audit_which_refuses_it_too():
    X, _ = blobs()
    model = RandomForestClassifier(2, random_state=0).fit(X, X[:, :2] > X[:, :2].mean())
    with pytest.raises(ValueError, match="several labels .* one classifier for each"):
        certify(model, X, changes={0: [1.0]})


def test_a_negative_budget_is_refused():
    X, y = blobs()
    with pytest.raises(ValueError, match="eps must be"):
        certify(SVC().fit(X, y), X, fair_metric=None, eps=-1, reach=1)
