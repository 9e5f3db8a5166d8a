from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sklearn_fairda import AdaptiveClassifier, AdaptiveRegressor
from sklearn_fairda._data.encoder import RowEncoder
from sklearn_fairda._shift.update import Kernels, Update
from sklearn_fairda.pipeline import FairPipeline
from tests.shift.shifts import blobs

EVEN, THIRDS = [0.5, 0.5], [0.3, 0.3, 0.4]


def updated(model, X, y, few, wrapper=AdaptiveClassifier):
    wrapped = wrapper(FrozenEstimator(model), correction="update", random_state=0)
    return wrapped.fit(X, y, labeled_target=few)


def priors(X, g, n, *wide):
    """Each prior's covariance without the slope, and the slope's direction."""
    z = (X - X.mean(axis=0)) / X.std(axis=0)
    squares = np.square(z[:, None] - z).sum(axis=2)
    local = np.exp(-squares / np.median(squares[:, :n][squares[:, :n] > 0]))
    g = (g - g.mean(axis=0)) / (g - g.mean(axis=0)).std()
    for c0, c1, c2, c3 in product(
        (0.01, 1, *wide), (0.001, 0.3, *wide), (0, 0.3, 2), (0, 1)
    ):
        yield c0 + c2 * z @ z.T / z.shape[1] + c3 * local, c1**0.5 * g


@pytest.mark.parametrize("kind", ["response", "two classes", "three classes"])
def test_it_is_the_mean_of_gaussian_processes_by_their_evidence(kind):
    rng, n = np.random.default_rng(0), 12
    X, f = rng.normal(size=(20, 3)), rng.normal(size=(20, 3))
    if kind == "three classes":
        answers = f = f - f.mean(axis=1, keepdims=True)
        y = (f + 2 * X)[:n].argmax(axis=1)
    elif kind == "two classes":
        f = f[:, :1]
        answers, y = np.c_[0 * f, f], (f[:n, 0] + 2 * X[:n, 0] > -1).astype(int)
    else:
        f = f[:, :1]
        answers, y = f[:, 0], 2 * f[:n, 0] + X[:n, 0] ** 2 + 1
    means, evidences, m = [], [], n * f.shape[1]
    for covariance, g in priors(X, f, n, *[100] * (kind == "response")):
        full = np.kron(covariance, np.eye(f.shape[1])) + np.outer(g, g)
        K, start = full[:m, :m], f[:n].ravel()
        if kind == "response":
            a = np.linalg.solve(K + np.eye(n), y - start)
            fit, W = -n / 2 * np.log(a @ (y - start)), np.eye(n)
        else:

            def chances(a, K=K, start=start):
                scores = (start + K @ a).reshape(n, -1)
                return log_softmax(scores if m > n else np.c_[0 * scores, scores], 1)

            mode = minimize(
                lambda a, K=K: a @ K @ a / 2 - chances(a)[np.arange(n), y].sum(),
                np.zeros(m),
            )
            a, fit, p = mode.x, -mode.fun, np.exp(chances(mode.x))[:, -f.shape[1] :]
            W = np.diag((p * (1 - p)).ravel())
        evidences.append(fit - np.linalg.slogdet(np.eye(m) + K @ W)[1] / 2)
        means.append(f + (full[:, :m] @ a).reshape(f.shape))
    expected = np.tensordot(softmax(evidences), means, 1)

    ((_, gram),) = Kernels.fit(RowEncoder.fit(X), X, X[:n]).blocks(X)
    found = Update.fit(gram[:, :n], answers[:n], y, answers)(gram, answers)
    assert_allclose(found.reshape(20, -1)[:, -f.shape[1] :], expected, atol=0.02)
    assert np.abs(expected - f).mean() > 0.3


@pytest.mark.parametrize(
    "model, shares",
    [
        (LogisticRegression(), EVEN),
        (LinearSVC(), THIRDS),
        (RandomForestClassifier(10, random_state=0), THIRDS),
    ],
)
@pytest.mark.parametrize("n_labels", [60, 400])
def test_it_learns_a_new_rule_and_leaves_the_model_alone(model, shares, n_labels):
    (X, y), (target, truth) = blobs(300, shares, 0), blobs(900, shares, 1)
    target = target[:, [3, 4, 2, 0, 1, 5]]
    before = model.fit(X, y).score(target[400:], truth[400:])
    found = updated(model, X, y, (target[:n_labels], truth[:n_labels]))
    assert found.score(target[400:], truth[400:]) > max(before + 0.15, 0.75)
    assert model.score(target[400:], truth[400:]) == before


def test_a_response_in_any_unit():
    X, target = blobs(200, EVEN, 0)[0], blobs(200, EVEN, 1)[0]
    y, truth = X[:, 0], 1.5 * target[:, 0] + target[:, 3] + 4
    answers = []
    for unit in (1, 1e6):
        model, few = Ridge().fit(X, unit * y), (target[:30], unit * truth[:30])
        found = updated(model, X, unit * y, few, AdaptiveRegressor)
        assert found.score(target, unit * truth) > 0.9
        answers.append(found.predict(target) / unit)
    assert_allclose(*answers)


@pytest.mark.parametrize("correction", ["update", "auto", "class_shares"])
@pytest.mark.parametrize("pos_label", [0, 1])
def test_it_keeps_the_models_threshold(correction, pos_label):
    (X, y), (target, truth) = blobs(200, EVEN, 0, 1), blobs(300, EVEN, 1, 1)
    inner = FixedThresholdClassifier(
        LogisticRegression(), threshold=0.15, pos_label=pos_label
    )
    model = AdaptiveClassifier(inner, correction=correction, random_state=0)
    model.fit(X, y, X_target=target, labeled_target=(target[:30], truth[:30]))
    chances = model.predict_proba(target)[:, pos_label]
    assert_array_equal(model.predict(target) == pos_label, chances > 0.15)


def test_a_threshold_is_found_from_predict_and_another_rule_is_named():
    class Strict(LogisticRegression):
        def predict(self, X):
            return (self.decision_function(X) > 1).astype(int)

    class ByGroup(LogisticRegression):
        def predict(self, X):
            return (self.decision_function(X) > np.sign(X[:, 5])).astype(int)

    X, y = blobs(500, EVEN, 0, 1)
    model = updated(Strict().fit(X, y), X, y, (X[:30], y[:30]))
    assert np.mean(model.predict(X) != (model.predict_proba(X)[:, 1] > expit(1))) < 0.01
    with pytest.warns(UserWarning, match="departs from its scores"):
        updated(ByGroup().fit(X, y), X, y, (X[:30], y[:30]))


def test_it_learns_nothing_from_a_protected_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"skill": rng.normal(size=300), "sex": rng.integers(2, size=300)})
    inner = FairPipeline([("ridge", Ridge())], sensitive_columns=["sex"])
    few = X[:60], X["skill"][:60] + 3 * X["sex"][:60]
    gaps = []
    for model in (inner, Ridge()):
        found = updated(model.fit(X, X["skill"]), X, X["skill"], few, AdaptiveRegressor)
        gaps.append(
            np.mean(found.predict(X.assign(sex=1)) - found.predict(X.assign(sex=0)))
        )
    assert abs(gaps[0]) < 0.01 and gaps[1] > 2


def test_texts_and_sparse_rows():
    y = np.arange(100) % 2
    X = [f"{['bad', 'good'][k]} item fine dull" for k in y]
    target = [f"item {['dull', 'fine'][k]}" for k in y]
    X[0] += " fine"
    X[1] += " dull"
    words = TfidfVectorizer().fit(X)
    for model, own, other in [
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), X, target),
        (LogisticRegression(), *map(words.transform, (X, target))),
    ]:
        assert model.fit(own, y).score(other, y) < 0.6
        assert updated(model, own, y, (other[:30], y[:30])).score(other, y) == 1
