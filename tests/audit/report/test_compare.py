import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, cross_val_predict

from sklearn_fairda.audit import compare_models
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.metrics import worst_group_accuracy
from sklearn_fairda.pipeline import FairPipeline

FOLDS = KFold(3, shuffle=True, random_state=0)
PLAIN = {"plain": LogisticRegression()}


def people(n=150, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=n), rng.normal(size=(n, 3))])
    return X, 1 * (X @ [2, 1.5, 0, 0] + rng.normal(size=n) > 1)


def compare(models, X, y, **keywords):
    """Without the default scorers, which take most of the time, unless asked for."""
    defaults = {"cv": FOLDS, "scoring": [], "verbose": False}
    return compare_models(models, X, y, **defaults | keywords)


def figures(report):
    return report.to_frame(intervals=True).drop(columns="fit_seconds")


def everything(X):
    X_target, y_target = people(60, seed=1)
    return {
        "sensitive_features": X[:, 0],
        "X_counterfactual": ColumnSwap([0]),
        "X_target": X_target,
        "y_target": y_target,
    }


@pytest.mark.filterwarnings("error")
def test_every_figure_is_that_of_a_loop_over_the_folds():
    X, y = people()
    side = everything(X)
    fair = FairPipeline(
        [("metric", ProtectedAttributeMetric([0])), ("clf", LogisticRegression())]
    )
    report = compare(PLAIN | {"fair": fair}, X, y, max_flips=5, **side)
    got = report.to_frame(intervals=True).loc["plain"]

    labels = cross_val_predict(LogisticRegression(), X, y, cv=FOLDS)
    swapped, same, target = X * [-1, 1, 1, 1] + [1, 0, 0, 0], np.zeros(150, bool), []
    for train, test in FOLDS.split(X):
        model = LogisticRegression().fit(X[train], y[train])
        same[test] = model.predict(swapped[test]) == labels[test]
        target.append(model.score(side["X_target"], side["y_target"]))
    expected = {
        "accuracy": np.mean(labels == y),
        "balanced_accuracy": balanced_accuracy_score(y, labels),
        "consistency": same.mean(),
        "worst_group_accuracy": worst_group_accuracy(
            y, labels, sensitive_features=X[:, 0]
        ),
        "target_accuracy": np.mean(target),
    }
    assert_allclose(got[list(expected)], list(expected.values()))
    wilson = stats.binomtest(same.sum(), 150).proportion_ci(method="wilson")
    assert_allclose(got[["consistency_low", "consistency_high"]], wilson, atol=0.003)

    assert_array_equal(report.flipped_rows["plain"], np.flatnonzero(~same))
    flips = report.flips
    assert flips["row"].tolist() == np.flatnonzero(~same)[:5].tolist()
    assert (flips["answer"] == labels[flips["row"]]).all()
    assert (flips["answer_after"] != flips["answer"]).all()
    assert flips["change"].tolist() == [
        f"x0: {value:g} → {1 - value:g}" for value in X[flips["row"], 0]
    ]
    perfect = report.to_frame(intervals=True).loc["fair"]
    assert perfect["consistency_low"] < perfect["consistency"] == 1

    rates = report.group_rates.set_index(["model", "metric", "group"]).sort_index()
    for metric in (selection_rate, false_positive_rate):
        frame = MetricFrame(
            metrics=metric, y_true=y, y_pred=labels, sensitive_features=X[:, 0]
        )
        assert_allclose(rates.loc["plain", metric.__name__]["value"], frame.by_group)
    assert rates.loc["plain", "false_positive_rate"]["n_rows"].sum() == np.sum(y == 0)


def test_repeating_the_folds_does_not_narrow_the_intervals():
    X, y = people()
    once, twice = (
        compare(PLAIN, X, y, cv=list(FOLDS.split(X)) * n, scoring=None, **everything(X))
        for n in (1, 2)
    )
    assert_allclose(figures(once), figures(twice), atol=2e-3)
    assert_array_equal(once.flips, twice.flips)


class Spy(ClassifierMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, X, y, X_target=None, sensitive_features=None):
        self.seen.append((X, X_target, sensitive_features))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), dtype=int)


@pytest.mark.parametrize("routing", [False, True])
def test_only_params_and_groups_reach_fit_and_they_follow_the_folds(routing):
    X, y = people()
    Spy.seen.clear()
    params = {"told": {"X_target": (X + 1,), "sensitive_features": X[:, 1]}}
    with config_context(enable_metadata_routing=routing):
        spy = Spy()
        if routing:
            spy.set_fit_request(X_target=True, sensitive_features=True)
        compare({"bare": spy, "told": spy}, X, y, params=params, **everything(X))
    assert len(Spy.seen) == 6
    for rows, target, groups in Spy.seen[:3]:
        assert target is None
        assert_array_equal(groups, rows[:, 0])
    for rows, (target,), groups in Spy.seen[3:]:
        assert len(target) == 150
        assert_array_equal(groups, rows[:, 1])
    assert not hasattr(spy, "classes_")


def test_failures_and_warnings_are_listed_and_the_rest_is_kept():
    X, y = people()
    models = PLAIN | {
        "broken": LogisticRegression(C=-1),
        "regressor": LinearRegression(),
        "hasty": LogisticRegression(max_iter=1),
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        report = pickle.loads(pickle.dumps(compare(models, X, y)))
    assert [w.category for w in caught] == [FitFailedWarning] * 2 + [UserWarning]
    assert list(report.to_frame().index) == ["plain", "hasty"]
    assert "'C' parameter" in report.errors["broken"]
    assert "compares classifiers" in report.errors["regressor"]
    assert report.warnings["hasty"][0].startswith("ConvergenceWarning")
    notebook = report._repr_html_()
    for text in (repr(report), report.to_html(), notebook):
        assert "compares classifiers" in text
    assert "<html" not in notebook

    with pytest.warns(FitFailedWarning):
        report = compare({"broken": models["broken"]}, X, y)
    assert report.to_frame().empty
    assert "failed" in report.to_html()


class Interrupted(LogisticRegression):
    def fit(self, X, y):
        raise KeyboardInterrupt


def test_ctrl_c_stops_the_comparison():
    with pytest.raises(KeyboardInterrupt):
        compare({"stopped": Interrupted()} | PLAIN, *people())


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_every_backend_gives_the_serial_result(backend, capsys):
    X, y = people()
    side = everything(X) | {"scoring": ["brier_score"]}
    serial = compare(PLAIN, X, y, **side)
    with joblib.parallel_config(backend=backend):
        parallel = compare(PLAIN, X, y, n_jobs=2, verbose=True, **side)
    assert_allclose(figures(parallel), figures(serial))
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        sparse.csr_array,
        lambda X: pl.DataFrame(X, schema=list("abcd")),
        lambda X: pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) % 7),
    ],
)
def test_every_form_of_rows_gives_one_result(form):
    X, y = people()
    swapped = X * [-1, 1, 1, 1] + [1, 0, 0, 0]
    side = {"scoring": "brier_score", "max_flips": 5}
    expected = compare(PLAIN, X, y, X_counterfactual=swapped, **side)
    labels = pd.Series(np.array(["no", "yes"])[y], index=np.arange(150)[::-1])
    got = compare(PLAIN, form(X), labels, X_counterfactual=form(swapped), **side)
    assert_allclose(figures(got), figures(expected))
    assert got.flips["change"].str[-5:].equals(expected.flips["change"].str[-5:])


def test_rows_without_variants_are_left_out_and_the_flipping_variant_is_shown():
    X, y = people()
    variants = [[] for _ in X]
    variants[7] = [X[7], X[7] * [1, -100, 1, 1], X[7] * [1, 100, 1, 1]]
    variants[9] = [X[9]]
    report = compare(PLAIN, X, y, X_counterfactual=variants, max_flips=5)
    assert report.to_frame()["consistency"].item() == 0.5
    assert report.flips["change"].item().startswith("x1: ")
    assert "1 of 2 rows" in report.to_html()
    assert "Only 2 of the 150 tested rows have a variant" in repr(report)
    late = np.arange(150) > 8
    once = compare(PLAIN, X, y, X_counterfactual=variants, cv=[(late, ~late)])
    assert "1 of 1 rows" in once.to_html()
    quiet = compare(PLAIN, X, y, X_counterfactual=variants)
    assert "x1" not in quiet.to_html().split("base64")[-1].split(">", 1)[1]


def test_an_undefined_rate_is_never_zero_and_three_classes_work():
    X, y = people()
    groups = np.column_stack(
        [np.where(y, "a", np.where(X[:, 2] > 0, "a", "b")), X[:, 0]]
    )
    report = compare(PLAIN, X, y, sensitive_features=groups)
    rates = report.group_rates.query("metric == 'true_positive_rate'")
    assert rates["value"].isna().tolist() == [False, False, True, True]
    assert "undefined" in report.to_html()
    y = y + (X[:, 1] > 1)
    report = compare(
        {"same": DummyClassifier()}, X, y, sensitive_features=X[:, 0], cv=2
    )
    assert set(report.group_rates["metric"]) == {"accuracy"}
    assert_allclose(report.to_frame()["balanced_accuracy"], 1 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": [LogisticRegression()]}, "estimators must be a dict"),
        ({"y": [0, 1]}, "y has 2 rows, but X has 150"),
        ({"sensitive_features": [np.nan] * 150}, "has only missing"),
        ({"sensitive_proba": np.full((150, 2), 0.7)}, "must sum to 1"),
        ({"min_group_size": 5}, "Pass sensitive_features"),
        ({"reference_group": "a"}, "Pass sensitive_features"),
        (
            {"sensitive_features": np.arange(150).astype(str)},
            "150 groups; the limit is 100",
        ),
        ({"sensitive_features": [0, 1] * 75, "sensitive_columns": [0]}, "not both"),
        ({"sensitive_columns": ["sex"]}, "sensitive_columns names the column 'sex'"),
        ({"X_target": np.ones((2, 4))}, "go together"),
        (
            {"X_target": np.ones((2, 4)), "y_target": ["a", "b"]},
            "y_target has the label",
        ),
        ({"params": {"X_target": np.ones((2, 4))}}, "params must map names"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "also be among its training rows"),
        ({"cv": 1}, "cv must be an integer >= 2"),
        ({"X_counterfactual": [[]] * 150}, "holds no variant"),
    ],
)
def test_bad_arguments_are_named_before_any_fit(change, message):
    X, y = people()
    with pytest.raises(ValueError, match=message):
        compare(**{"models": {"stopped": Interrupted()}, "X": X, "y": y} | change)


def test_cv_none_gives_the_default_folds():
    X, y = people()
    default, none = (compare(PLAIN, X, y, cv=cv).record for cv in (5, None))
    assert none["fingerprints"] == default["fingerprints"]
