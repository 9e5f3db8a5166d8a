import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power as power
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from sklearn_fairda import CORALClassifier, CORALRegressor
from sklearn_fairda.datasets import make_factor_model
from sklearn_fairda.exceptions import MissingSideDataWarning
from sklearn_fairda.metrics import prediction_consistency

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
TARGET = RNG.normal(size=(200, 3)) @ RNG.normal(size=(3, 3)) + 4
Y = X[:, 0] + X[:, 1]


class Keep(Ridge):
    def fit(self, X, y):
        self.rows_ = X
        return super().fit(X, y)


def covariance(rows):
    return np.cov(rows.T, bias=True)


def test_without_ridge_the_rows_take_each_targets_moments():
    targets = (TARGET, 2 * X[:150] - 1)
    moved = CORALRegressor(Keep(), ridge=0).fit(X, Y, X_target=targets).estimator_.rows_
    for rows, target in zip(np.split(moved, 2), targets, strict=True):
        assert_allclose(covariance(rows), covariance(target), atol=1e-10)
        assert_allclose(rows.mean(axis=0), target.mean(axis=0))


def test_the_map_is_the_papers_with_the_means_added():
    r = X.var(axis=0).mean() * np.eye(3)
    matrix = power(covariance(X) + r, -0.5) @ power(covariance(TARGET) + r, 0.5)
    frame = pd.DataFrame(X, columns=list("abc"))
    moved = (
        CORALRegressor(Keep(), standardize=False)
        .fit(frame, Y, X_target=TARGET)
        .estimator_.rows_
    )
    assert_allclose(moved, (X - X.mean(axis=0)) @ matrix + TARGET.mean(axis=0))
    assert list(moved) == list("abc")


def test_it_undoes_an_affine_shift():
    shifted, labels = X * [3, 1, 1] + 5, np.where(Y > 0, "yes", "no")
    model = CORALClassifier(LinearSVC(), ridge=0.01).fit(X, labels, X_target=shifted)
    assert model.score(shifted, labels) > 0.97
    assert LinearSVC().fit(X, labels).score(shifted, labels) < 0.6
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("within_class", [False, True])
def test_aligning_groups_raises_consistency(within_class):
    data = make_factor_model(label_bias=0 if within_class else 0.4, random_state=0)
    rows = np.flatnonzero(
        (data.y == data.sensitive_features) | (RNG.random(2000) < 0.3)
    )
    rows = rows if within_class else np.arange(2000)
    X, y = data.X[rows], data.y[rows]
    strong = LogisticRegression(C=1e-3 if within_class else 1)
    model = CORALClassifier(strong, within_class=within_class)
    model.fit(X, y, sensitive_features=data.sensitive_features[rows])
    fair, plain = (
        prediction_consistency(each, data.X, data.X_counterfactual)
        for each in (model, strong.fit(X, y))
    )
    assert fair > 0.99 > plain + 0.01


def test_weight_zero_and_missing_side_data_give_the_plain_model():
    plain = Ridge().fit(X, Y).predict(X)
    model = CORALRegressor(penalty_weight=0).fit(X, Y, X_target=TARGET)
    assert_array_equal(model.predict(X), plain)
    with pytest.warns(MissingSideDataWarning, match="X_target or sensitive_features"):
        assert_array_equal(CORALRegressor().fit(X, Y).predict(X), plain)


def test_constant_features_and_tiny_targets_stay_finite():
    rows = np.c_[X, np.ones(300)]
    with pytest.warns(UserWarning, match="Only 1 row"):
        model = CORALRegressor(ridge=0).fit(rows, Y, X_target=rows[:1])
    assert model.score(rows, Y) > 0.99


def test_weights_that_the_estimator_cannot_take_are_refused():
    with pytest.raises(ValueError, match="KNeighborsClassifier.fit does not"):
        CORALClassifier(KNeighborsClassifier()).fit(
            X, Y > 0, sample_weight=np.ones(300)
        )


def test_a_model_of_the_other_kind_is_refused():
    with pytest.raises(ValueError, match="estimator is a regressor.*CORALRegressor"):
        CORALClassifier(Ridge()).fit(X, Y > 0, X_target=TARGET)


def test_a_target_that_is_not_aligned_has_no_effect():
    rows, model = (
        np.c_[X, np.arange(300) % 5],
        CORALRegressor(KeepAny(), align="groups"),
    )
    rows[0, 0] = np.nan
    alone = model.fit(rows, Y, sensitive_features=Y > 0).estimator_.rows_
    with pytest.warns(UserWarning, match="got X_target"):
        model.fit(rows, Y, sensitive_features=Y > 0, X_target=9 * rows + 0.5)
    assert_array_equal(model.estimator_.rows_, alone)


def test_categories_stay_as_they_are_and_numbers_stay_valid():
    def table(shares, shift):
        kind = pd.Categorical(RNG.choice(3, 600, p=shares))
        age = RNG.integers(20, 60, 600) + shift
        return pd.DataFrame({"kind": kind, "age": age, "pay": [np.nan, 1, 2.5] * 200})

    source, target = table([0.8, 0.1, 0.1], 0), table([0.1, 0.1, 0.8], 20)
    model = CORALClassifier(HistGradientBoostingClassifier(max_iter=30))
    model.fit(source, source["kind"] == 2, X_target=target)
    assert model.score(target, target["kind"] == 2) == 1

    model = CORALRegressor(KeepAny()).fit(source, source["age"], X_target=target)
    moved = model.estimator_.rows_
    assert moved["kind"].equals(source["kind"]) and moved["pay"].isna().sum() == 200
    assert list(moved.dtypes) == list(source.dtypes)
    assert moved["age"].mean() == pytest.approx(target["age"].mean(), abs=0.5)


class KeepAny(HistGradientBoostingRegressor):
    def fit(self, X, y):
        self.rows_ = X
        return super().fit(X, y)


class Bare:
    """A model with neither scikit-learn's tags nor scores."""

    def __init__(self, model):
        self.model = model

    def get_params(self, deep=True):
        return {"model": self.model}

    def fit(self, X, y):
        self.model.fit(X, y)

    def predict(self, X):
        return self.model.predict(X)


@pytest.mark.parametrize(
    ("cls", "inner", "y"),
    [
        (CORALClassifier, LogisticRegression(), np.where(Y > 0, "yes", "no")),
        (CORALRegressor, Ridge(), Y),
    ],
)
def test_a_model_needs_only_fit_and_predict(cls, inner, y):
    bare, own = (cls(m).fit(X, y, X_target=TARGET) for m in (Bare(inner), inner))
    assert_array_equal(bare.predict(TARGET), own.predict(TARGET))
