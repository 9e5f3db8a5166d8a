"""A column that the model drops has no effect on any wrapper or diagnosis."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_fairda import (
    AdaptiveClassifier,
    AdaptiveRegressor,
    CORALClassifier,
    CORALRegressor,
    GLIFClassifier,
    GLIFRegressor,
)
from sklearn_fairda.audit import diagnose_shift
from sklearn_fairda.distances import MahalanobisMetric, ProtectedAttributeMetric


def domain(year, move):
    rng = np.random.default_rng(year)
    a, b, c = rng.normal(size=(3, 120)) * [[1], [3], [1]] + move
    return {
        "id": [f"{year}-{row}@mail.org" for row in range(120)],
        "a": a,
        "year": np.full(120, year),
        "b": b,
        "c": c,
        "job": rng.choice(["x", "y"], 120).tolist(),
    }


SOURCE, TARGET = domain(2024, 0), domain(2025, 0.6)
Y = (SOURCE["a"] + SOURCE["b"] / 3 > SOURCE["c"]).astype(int)


def as_array(columns):
    return np.column_stack(list(columns.values()))


@pytest.fixture(
    params=[
        (pd.DataFrame, ["a", "b", "c"], ["id", "year"]),
        (pl.DataFrame, ["a", "b", "c", "job"], ["id", "year"]),
        (as_array, ["a", "b", "c"], ["year"]),
    ],
    ids=["numbers", "categories", "array"],
)
def tables(request):
    """The model's first step, X and X_target: without the dropped columns, and with."""
    container, used, dropped = request.param

    def table(names):
        numbers = [names.index(name) for name in "abc"]
        levels = [names.index(name) for name in names if name == "job"]
        read = make_column_transformer(
            ("passthrough", numbers), (OneHotEncoder(), levels)
        )
        return read, *(container({n: d[n] for n in names}) for d in (SOURCE, TARGET))

    return table(used), table([name for name in SOURCE if name in used + dropped])


@pytest.mark.parametrize(
    ("wrapper", "settings"),
    [
        (AdaptiveClassifier, {"correction": "align", "random_state": 0}),
        (AdaptiveClassifier, {"correction": "reweight", "random_state": 0}),
        (AdaptiveRegressor, {"correction": "align", "random_state": 0}),
        (AdaptiveClassifier, {"random_state": 0}),
        (AdaptiveRegressor, {"correction": "update", "random_state": 0}),
        (CORALClassifier, {}),
        (CORALRegressor, {}),
        (GLIFClassifier, {}),
        (GLIFRegressor, {"fair_metric": ProtectedAttributeMetric([-1])}),
    ],
)
def test_a_wrapper_neither_reads_nor_stores_it(tables, wrapper, settings):
    answers = []
    for read, X, target in tables:
        model = wrapper(Ridge(), **settings)
        inner = LogisticRegression() if is_classifier(model) else Ridge()
        model.set_params(estimator=make_pipeline(read, inner))
        has_labels = "random_state" in settings
        side = {"labeled_target": (target[:20], Y[:20])} if has_labels else {}
        model.fit(X, Y, X_target=target, **side)
        answers.append(getattr(model, "predict_proba", model.predict)(target))
        assert b"mail.org" not in pickle.dumps(model)
    assert_allclose(*answers, atol=1e-6)


def test_a_diagnosis_does_not_read_it(tables):
    without, found = (
        diagnose_shift(make_pipeline(read, LogisticRegression()), X, Y, X_target=target)
        for read, X, target in tables
    )
    assert found.overlap == without.overlap > 0.3
    assert found.pvalue == without.pvalue
    assert [*found.feature_changes.values()] == [*without.feature_changes.values()]


def test_a_year_that_the_model_reads_is_a_shift_although_it_is_constant_in_the_source():
    X, target = (pd.DataFrame(d)[["a", "b", "year"]] for d in (SOURCE, TARGET))
    found = diagnose_shift(LogisticRegression(), X, Y, X_target=target)
    assert found.moved_features[0] == "year"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_order_of_the_targets_columns_has_no_effect(frame):
    X, target = (frame({n: d[n] for n in "abc"}) for d in (SOURCE, TARGET))
    answers = []
    for rows in (target, target[["c", "a", "b"]]):
        adaptive = AdaptiveRegressor(Ridge(), random_state=0)
        adaptive.fit(X, Y, X_target=(rows,), labeled_target=(rows[:20], Y[:20]))
        coral = CORALRegressor().fit(X, Y, X_target=rows)
        answers.append([adaptive.predict(target), coral.predict(target)])
    assert_allclose(*answers)


def test_glif_reads_what_its_metric_names():
    X = pd.DataFrame(SOURCE)[["a", "b", "c", "job"]]
    model = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), Ridge())
    for metric, expected in [
        (None, ["a", "b"]),
        (ProtectedAttributeMetric(["job"]), ["a", "b", "job_x", "job_y"]),
        (MahalanobisMetric(np.eye(4)), ["a", "b", "c", "job_x", "job_y"]),
    ]:
        fitted = GLIFRegressor(model, fair_metric=metric).fit(X, Y).fair_metric_
        assert fitted.get_feature_names_out().tolist() == expected
