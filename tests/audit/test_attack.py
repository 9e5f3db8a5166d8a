import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda.audit import audit_individual_fairness as audit
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from sklearn_fairda.exceptions import DegenerateModelWarning

from .problems import blobs, fit_quietly, metric_of_kind

FIRST_AXIS = SubspaceMetric([[1.0, 0, 0]])


def biased(n=600, seed=0, bias=1.5):
    """The label depends on the first feature, which should not matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, 1 * (rng.random(n) < expit(X @ [bias, 2, 0]))


def logistic(coef):
    model = LogisticRegression().fit(*biased(50))
    model.coef_, model.intercept_ = np.array([coef], float), np.zeros(1)
    return model


def test_the_margin_of_a_logistic_model_follows_its_recurrence():
    X, y = biased(50)
    result = audit(logistic([1.5, 0, 0]), X, y, fair_metric=FIRST_AXIS, min_loss=1e-12)
    start = margin = (2 * y - 1) * 1.5 * X[:, 0]
    for _ in range(200):
        margin = margin - 0.01 * 1.5**2 * expit(-margin)
    ratios = np.logaddexp(0, -margin) / np.logaddexp(0, -start)
    assert_allclose(result.ratios, ratios)
    assert (result.method, result.distance_weight) == ("gradient", 50)
    z = (ratios.mean() - 1.25) / stats.sem(ratios)
    assert_allclose(result.pvalue, stats.norm.sf(z))
    assert_allclose(result.lower_bound, ratios.mean() - 1.644854 * stats.sem(ratios))


@pytest.mark.parametrize("kind", ["subspace", "matrix", "soft"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(), 3),
        (SVC(), 2),
        (MLPClassifier((6, 5), max_iter=30, random_state=0), 3),
        (make_pipeline(SubspaceMetric([[1, 1, 0, 0]]), SVC()), 2),
    ],
)
def test_steps_follow_the_numerical_gradient(model, n_classes, kind):
    X, y = blobs(n_classes, n=30)
    fit_quietly(model, X, y)
    metric, codes = metric_of_kind(kind, X), np.searchsorted(model.classes_, y)
    sigma = metric.get_mahalanobis_matrix()

    def objective(rows):
        if hasattr(model, "predict_proba"):
            loss = -np.log(model.predict_proba(rows)[np.arange(len(y)), codes])
        else:
            loss = np.logaddexp(0, (1 - 2 * codes) * model.decision_function(rows))
        return loss - 2 * np.sum((rows - X) @ sigma * (rows - X), axis=1)

    result = audit(model, X, y, fair_metric=metric, distance_weight=2, attack_steps=3)
    rows = X
    for _ in range(3):
        slopes = [objective(rows + h) - objective(rows - h) for h in 1e-4 * np.eye(4)]
        rows = rows + result.attack_lr * np.transpose(slopes) / 2e-4
    assert result.method == "gradient"
    assert_allclose(result.X_attacked, rows, atol=1e-6)
    assert_allclose(result.distances, np.diag(metric.pairwise(X, rows)), atol=1e-6)


def test_search_finds_its_optimum_and_nearly_agrees_with_the_gradient():
    X, y = biased(100)
    by_gradient, by_search = (
        audit(logistic([0.7, 0, 0]), X, y, fair_metric=FIRST_AXIS, method=method)
        for method in ("gradient", "search")
    )
    moves = np.linspace(-3, 3, 601)[:, np.newaxis]
    gains = np.logaddexp(0, (1 - 2 * y) * 0.7 * (X[:, 0] + moves)) - moves**2 / 4
    found = by_search.X_attacked[:, 0] - X[:, 0]
    assert_allclose(found, moves[gains.argmax(axis=0), 0], atol=0.08)
    assert by_gradient.mean_ratio > 1.2
    assert_allclose(by_search.mean_ratio, by_gradient.mean_ratio, rtol=0.05)


def test_boosted_trees_are_rejected_unless_the_metric_stands_before_them():
    trees = HistGradientBoostingClassifier(max_iter=20, max_depth=3)
    X, y = biased(300, seed=1)
    unfair, fair = (
        audit(model.fit(*biased()), X, y, fair_metric=FIRST_AXIS, attack_steps=60)
        for model in (make_pipeline(trees), make_pipeline(FIRST_AXIS, trees))
    )
    assert unfair.method == fair.method == "search"
    assert unfair.rejected
    assert unfair.pvalue < 1e-6
    assert not fair.rejected
    assert "no proof" in repr(fair)


def test_false_alarms_at_the_very_threshold_stay_within_the_level():
    model, settings = logistic([0.6, 2, 0]), {"fair_metric": FIRST_AXIS}
    settings |= {"distance_weight": 2.5, "attack_steps": 5}
    population = audit(model, *biased(200_000), **settings)
    assert population.mean_ratio > 1.3

    def rate(threshold):
        """Each row is attacked on its own, so a slice is the audit of a sample."""
        samples = np.split(population.ratios, 1000)
        runs = [replace(population, ratios=r, threshold=threshold) for r in samples]
        assert all(run.rejected == (run.pvalue < 0.05) for run in runs[:100])
        return np.mean([run.rejected for run in runs])

    assert 0.03 < rate(population.mean_ratio) < 0.065  # 0.05, with an error of 0.007
    assert rate(1.25) > 0.9


def test_a_constant_model_has_ratio_one_and_certain_trees_a_finite_one():
    X, y = biased(100)
    settings = {"fair_metric": FIRST_AXIS, "attack_steps": 20}
    with pytest.warns(DegenerateModelWarning, match="same answer"):
        result = audit(DummyClassifier().fit(X, y), X, y, **settings)
    assert (result.mean_ratio, result.lower_bound, result.pvalue) == (1, 1, 1)
    result = audit(DecisionTreeClassifier().fit(X, y), X, y, **settings)
    assert np.isfinite(result.ratios).all()
    assert result.rejected


def test_the_default_test_does_not_depend_on_the_unit_of_the_features():
    X, y = biased(100)
    usual = audit(logistic([1, 2, 0]), X, y, fair_metric=FIRST_AXIS)
    small = audit(logistic([10, 20, 0]), X / 10, y, fair_metric=FIRST_AXIS)
    assert_allclose(small.ratios, usual.ratios)
    with pytest.warns(UserWarning, match="'x2' varies far more"):
        audit(logistic([1, 2, 0]), X * [1, 1, 100], y, fair_metric=FIRST_AXIS)


def test_probabilities_that_are_no_softmax_of_the_scores_are_searched():
    X, y = blobs(3)
    model = SGDClassifier(loss="log_loss", alpha=1, random_state=0).fit(X, y)
    assert audit(model, X, y, fair_metric=None, attack_steps=1).method == "search"
    with pytest.raises(ValueError, match="gradient of SGDClassifier.predict_proba"):
        audit(model, X, y, fair_metric=None, method="gradient")


@pytest.mark.filterwarnings("error")
def test_a_search_over_a_pipeline_on_a_raw_frame_names_its_worst_rows():
    rows, y = biased(200)
    X = pd.DataFrame(rows[:, 1:], columns=["skill", "age"])
    X["sex"] = np.where(rows[:, 0] > 0, "m", "f")
    prepare = make_column_transformer(
        (StandardScaler(), ["skill", "age"]),
        (OneHotEncoder(drop="first"), ["sex"]),
        verbose_feature_names_out=False,
    )
    model = GridSearchCV(make_pipeline(prepare, LogisticRegression()), {}).fit(X, y)
    for side in (
        {"fair_metric": ProtectedAttributeMetric(), "sensitive_features": X["sex"]},
        {"fair_metric": CounterfactualMetric(1), "X_counterfactual": ColumnSwap("sex")},
    ):
        result = pickle.loads(
            pickle.dumps(audit(model, X, y, metric_input="last_step", **side))
        )
        assert result.rejected
    table, worst = result.worst_rows(2), result.ratios.argmax()
    assert list(table.columns[3:]) == ["sex_m", "skill", "age"]
    assert table.index[:2].tolist() == [(worst, "original"), (worst, "attacked")]
    assert table["sex_m"].iloc[1] == result.X_attacked[worst, 2]
    assert table["loss_ratio"].iloc[:2].tolist() == [1, result.ratios.max()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["gradient", "search"])
@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.float32,
        sparse.csr_array,
        lambda X: pl.DataFrame(X, schema=list("abc")),
        lambda X: pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X))[::-1]),
    ],
)
def test_every_form_of_rows_gives_one_result(form, method):
    X, y = biased(40)
    X.setflags(write=False)
    settings = {"fair_metric": FIRST_AXIS, "attack_steps": 8, "method": method}
    expected = audit(LogisticRegression().fit(X, y), X, y, **settings)
    labels = np.array(["no", "yes"])[y].tolist()
    got = audit(LogisticRegression().fit(form(X), labels), form(X), labels, **settings)
    assert_allclose(got.ratios, expected.ratios, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0, 1]}, "y has 2 rows, but X has 20"),
        ({"y": np.ones((20, 2))}, "y has 2 columns, but the audit"),
        ({"y": ["no"] * 20}, r"y has the labels \['no'\]"),
        ({"X": np.full((20, 3), np.nan)}, "NaN"),
        ({"X": np.ones((20, 2)), "fair_metric": None}, "2 features"),
        ({"X": np.ones((1, 3)), "y": [1]}, "at least 2"),
        ({"fair_metric": "sex"}, "fair_metric must be"),
        ({"fair_metric": SubspaceMetric().fit([[0, 1]])}, "fitted on 2 features"),
        ({"sensitive_features": np.arange(20) % 2}, "sensitive_features would only"),
        ({"attack_lr": 1.0}, "at most 0.01"),
        ({"confidence": 95}, "confidence must be"),
        ({"estimator": StandardScaler().fit(*biased(20))}, "got StandardScaler"),
    ],
)
def test_bad_arguments_are_named(change, message):
    X, y = biased(20)
    good = {"estimator": logistic([1, 1, 1]), "X": X, "y": y, "fair_metric": FIRST_AXIS}
    with pytest.raises(ValueError, match=message):
        audit(**good | change)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        audit(LogisticRegression(), *biased(20), fair_metric=None)


def test_importing_the_reports_loads_no_heavy_package():
    # Some releases of scikit-learn import pandas themselves.
    code = (
        "import sys, sklearn.svm; before = set(sys.modules);"
        "from sklearn_fairda import audit, model_selection, plotting;"
        "heavy = {'torch', 'matplotlib', 'pandas', 'jinja2', 'fairlearn'};"
        "assert not heavy & (set(sys.modules) - before)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
