"""Conformance, odd input and failure."""

import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from sklearn_fairda import (
    LaplacianFairClassifier,
    StableFairLogisticRegression,
    StableFairSVC,
)
from sklearn_fairda.exceptions import DegenerateModelWarning, MissingSideDataWarning

from ..checks import assert_passes_checks, supplied
from .problems import biased


def test_estimator_checks_with_groups(machine):
    assert_passes_checks(supplied(machine, "sensitive_features")())


def test_without_groups_it_is_the_plain_model_and_warns(machine):
    X, y, _ = biased()
    with pytest.warns(MissingSideDataWarning, match="sensitive_features") as caught:
        model = machine().fit(X, y)
    assert caught[0].filename == __file__
    assert np.isnan(model.gap_)
    assert_allclose(model.dual_coef_, machine(constraint=None).fit(X, y).dual_coef_)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_containers_and_labels(machine, kernel):
    X, y, z = biased()
    X = X.astype(np.float32)
    X.setflags(write=False)
    model = machine(kernel=kernel, alpha=0.01)
    expected = model.fit(X.astype(float), y, sensitive_features=z).decision_function(X)
    words, names = np.where(y > 0, "yes", "no"), np.array(["f", "m"])[z]
    index = np.arange(80)[::-1]
    for rows, labels, groups in [
        (X, y > 0, z == 1),
        (np.asfortranarray(X), y, z[:, np.newaxis]),
        (X.tolist(), words.tolist(), names.tolist()),
        (
            pd.DataFrame(X, index, ["a", "b", "c"]),
            pd.Series(words, dtype="category"),
            pd.Series(names, index),
        ),
        (pl.DataFrame(X), pl.Series(words), pl.Series(names)),
    ]:
        model.fit(rows, labels, sensitive_features=groups)
        assert_allclose(model.decision_function(rows), expected, atol=1e-9)
        assert set(model.predict(rows)) == set(labels)


def test_the_model_keeps_its_own_rows_and_pickles(machine):
    X, y, z = biased()
    model = machine().fit(X, y, sensitive_features=z)
    probes, scores = X.copy(), model.decision_function(X)
    X[:] = 0
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.decision_function(probes), scores)
    assert loaded.stability_ == model.stability_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities(n_classes):
    X, y, z = biased()
    labels = (y > 0) * (1 + (X[:, 2] > 0) * (n_classes - 2))
    model = StableFairLogisticRegression(kernel="linear")
    model.fit(X, labels, sensitive_features=z)
    for rows in (X, 1e6 * X):
        proba = model.predict_proba(rows)
        assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


def test_empty_cells_and_one_group(machine):
    X, y, z = biased()
    groups = np.where((z == 0) & (y < 0), "b", "a")
    with pytest.raises(ValueError, match="Group 'b' has no rows with y == 1"):
        machine(constraint="equal_opportunity").fit(X, y, sensitive_features=groups)
    with pytest.raises(ValueError, match="Only one group, 'a'"):
        machine().fit(X, y, sensitive_features=["a"] * 80)
    with pytest.raises(ValueError, match="is constant"):
        machine(sensitive_type="continuous").fit(X, y, sensitive_features=np.ones(80))
    plain = machine(constraint=None).fit(X, y, sensitive_features=["a"] * 80)
    assert np.isnan(plain.gap_)


def test_a_quantity_passed_as_groups_is_recognised():
    X, y, _ = biased(300)
    with pytest.raises(ValueError, match="300 different.*sensitive_type='continuous'"):
        StableFairSVC().fit(X, y, sensitive_features=X[:, 0])


@pytest.mark.parametrize("threshold", [0, 0.002])
def test_duplicate_rows_and_a_repeated_constraint(machine, threshold):
    X, y, z = biased(40)
    model = machine(alpha=0.01, sensitive_type="continuous", tol=1e-10)
    model.set_params(covariance_threshold=threshold)
    expected = model.fit(X, y, sensitive_features=z).decision_function(X)
    rows = np.tile(np.arange(40), 3)
    model.fit(X[rows], y[rows], sensitive_features=np.column_stack([z, z, -z])[rows])
    assert_allclose(model.decision_function(X), expected, atol=1e-4)
    assert_allclose(np.abs(model.constraint_values_), threshold, atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_constant_features_give_a_constant_model(machine, kernel):
    y, z = np.arange(30) % 3 > 0, np.arange(30) % 4
    model = machine(kernel=kernel, covariance_threshold=0)
    assert model.fit(np.zeros((30, 2)), y, sensitive_features=z).predict([[0, 0]])


def test_a_useless_model_comes_with_its_cause(machine):
    X, y, z = biased(400)
    with pytest.warns(DegenerateModelWarning, match="class_weight"):
        machine(kernel="linear").fit(X, np.arange(400) < 4, sensitive_features=z)
    with pytest.warns(DegenerateModelWarning, match="Lower alpha"):
        machine(alpha=100).fit(X, (y > 0) & (X[:, 2] > 0), sensitive_features=z)


def test_a_kernel_that_only_memorises_a_timestamp_is_named(machine):
    X, y, z = biased(400)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "time": 1.7e9 + 1e7 * X[:, 2]})
    with pytest.warns(DegenerateModelWarning, match=r"\['time'\].*Scaler.*lower gamma"):
        model = machine().fit(frame, y, sensitive_features=z)
    assert len(set(model.predict(frame + 1e3))) == 1


def test_tolerance_zero_ends_and_says_so():
    X, y, z = biased()
    with pytest.warns(ConvergenceWarning, match="tol=0"):
        model = StableFairSVC(tol=0, max_iter=30).fit(X, y, sensitive_features=z)
    assert abs(model.constraint_values_) <= 0.01 + 1e-9


def test_invalid_kernels_are_refused(machine):
    X, y, z = biased()
    K = rbf_kernel(X)
    for kernel, rows, message in [
        ("precomputed", K - 0.01 * np.eye(80), "not positive semi-definite"),
        ("sigmoid", X, "not positive semi-definite"),
        (lambda A, B: -A @ B.T, X, "not positive semi-definite"),
        ("precomputed", np.triu(K), "not symmetric"),
        ("precomputed", X, "square"),
    ]:
        with pytest.raises(ValueError, match=message):
            machine(kernel=kernel).fit(rows, y, sensitive_features=z)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [(StableFairSVC, {"constraint": None}), (LaplacianFairClassifier, {})],
)
def test_the_expansion_is_unambiguous_when_dual_coef_is_square(cls, settings):
    X, _, _ = biased()
    model = cls(kernel="rbf", n_components=3, random_state=0, **settings)
    model.fit(X, X.argmax(axis=1))
    f = model.expansion_
    gram = rbf_kernel(
        X if f.scale is None else X / f.scale, f.basis, gamma=f.kernel.gamma
    )
    assert_allclose(gram @ f.coef + f.intercept, model.decision_function(X))
    assert_array_equal(model.dual_coef_, f.coef.T if cls is StableFairSVC else f.coef)


def test_a_search_slices_a_precomputed_kernel():
    X, y, z = biased()
    scores = [
        GridSearchCV(StableFairSVC(kernel=kernel), {"alpha": [0.01, 0.1]}, cv=2)
        .fit(rows, y, sensitive_features=z)
        .cv_results_["mean_test_score"]
        for kernel, rows in [("rbf", X), ("precomputed", rbf_kernel(X))]
    ]
    assert_allclose(*scores)


def test_a_kernel_too_big_for_memory_is_refused(machine):
    X, y, z = biased(600_000, n_features=2)
    with pytest.raises(MemoryError, match=r"needs about \d+\.\d GiB.*n_components"):
        machine().fit(X, y, sensitive_features=z)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alpha": 0}, "alpha must be"),
        ({"constraint": "parity"}, "constraint must be one of"),
        ({"covariance_threshold": -1}, "covariance_threshold must be"),
        ({"max_gap": 2}, "max_gap must be"),
        ({"max_gap": 0}, "max_gap must be above 0"),
        ({"min_ratio": 1}, "min_ratio below 1"),
        ({"min_ratio": 80}, "min_ratio must be"),
        ({"min_ratio": 0.8, "constraint": None}, "min_ratio cannot be used"),
        ({"min_ratio": 0.8, "constraint": "false_negative_rate"}, "min_ratio cannot"),
        ({"pos_label": "yes"}, r"pos_label .* among the classes \[-1, 1\]"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"class_weight": {1: -1}}, r"class_weight\[1\] must be"),
        ({"max_norm": 5}, "max_norm is for"),
        ({"sensitive_range": (0, 1)}, "sensitive_range cannot be used"),
        ({"sensitive_range": 1}, "sensitive_range must be"),
        ({"max_gap": 0.1, "constraint": "error_rate"}, "max_gap cannot be used"),
        ({"max_gap": 0.1, "covariance_penalty": 1}, "max_gap cannot be used"),
        ({"max_gap": 0.1, "sensitive_type": "continuous"}, "max_gap cannot be used"),
        ({"covariance_penalty": 1, "constraint": None}, "covariance_penalty cannot"),
        ({"reference": np.ones((2, 3))}, "reference must be"),
        ({"reference": (np.ones((2, 5)), [0, 1])}, r"reference\[0\] has 5 features"),
        ({"reference": (np.ones((2, 3)), [0])}, r"reference\[1\] has 1 rows"),
        ({"reference": (np.ones((2, 3)), [0, 1], [7, 1])}, "do not occur in y"),
        (
            {"reference": (np.ones((2, 3)), [0, 1]), "constraint": "equalized_odds"},
            "reference needs labels",
        ),
    ],
)
def test_bad_settings_are_named_and_leave_the_last_fit(params, message):
    X, y, z = biased()
    model = StableFairSVC(alpha=0.1).fit(X, y, sensitive_features=z)
    scores = model.decision_function(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, y, sensitive_features=z)
    assert_array_equal(model.decision_function(X), scores)


def test_a_refit_with_another_kernel_drops_the_old_attributes():
    X, y, _ = biased()
    model = StableFairSVC(kernel="linear", constraint=None).fit(X, y)
    assert not hasattr(model.set_params(kernel="rbf").fit(X, y), "coef_")


def test_ctrl_c_stops_a_fit_that_would_not_end():
    X, y, _ = biased(500)
    StableFairSVC(constraint=None).fit(X, y)  # compiles
    model = StableFairSVC(constraint=None, alpha=1e-12, tol=0, max_iter=10**9)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, _thread.interrupt_main).start()
        model.fit(X, y)
    assert not hasattr(model, "classes_")


def test_an_unscaled_column_is_named_beside_sensitive_columns():
    X, y, z = biased(200)
    frame = pd.DataFrame({"sex": z, "a": X[:, 0], "big": 1e6 * X[:, 2], "b": X[:, 1]})
    with pytest.warns(DegenerateModelWarning, match=r"\['big'\]"):
        StableFairSVC(sensitive_columns=["sex"]).fit(frame, y)


@pytest.mark.parametrize("sex", [["f", None] * 40, np.linspace(0, 1, 80), "f"])
def test_bad_groups_in_sensitive_columns_are_named_as_such(sex):
    X, y, _ = biased()
    frame = pd.DataFrame({"a": X[:, 0], "sex": sex})
    with pytest.raises(ValueError, match="sensitive_columns"):
        StableFairSVC(sensitive_columns=["sex"]).fit(frame, y)
