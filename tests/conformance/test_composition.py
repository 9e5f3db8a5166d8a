"""Every estimator inside scikit-learn's meta-estimators, with its side data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import metrics
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.pipeline import FairPipeline
from tests.conformance.catalogue import (
    CLASSIFIERS,
    ESTIMATORS,
    MODELS,
    REGRESSORS,
    build,
    convert_rows,
    data_for,
    each,
    each_family,
    keywords_of,
    outputs,
)

# Side data that got lost on the way must fail the test, not fit a plain model.
pytestmark = pytest.mark.filterwarnings(
    "error::sklearn_fairda.exceptions.MissingSideDataWarning"
)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def scaled(cls, **makes):
    """The estimator behind a scaler; a fair metric is followed by a plain model."""
    steps = [("scale", StandardScaler()), ("model", build(cls))]
    if cls not in MODELS:
        steps.append(("plain", LogisticRegression()))
    return FairPipeline(steps, **makes)


@each(ESTIMATORS)
def test_pipelines_equal_scaling_by_hand(cls, routing):
    X, y, side = data_for(cls)
    X, side = 1000 * X, convert_rows(side, lambda rows: 1000 * rows)
    scale = StandardScaler().fit(X).transform
    by_hand = convert_rows(side, scale)
    expected = outputs(build(cls).fit(scale(X), y, **by_hand), scale(X))

    steps = [("scale", StandardScaler()), ("model", build(cls))]
    assert_allclose(outputs(FairPipeline(steps).fit(X, y, **side), X), expected)
    if routing:
        stock = Pipeline(steps, transform_input=["X_target", "X_counterfactual"])
        stock.fit(X, y, **side)
    else:
        stock = Pipeline(steps).fit(
            X, y, **{f"model__{k}": v for k, v in by_hand.items()}
        )
    assert_allclose(outputs(stock, X), expected)


@each_family(ESTIMATORS)
def test_searches_and_cross_validation(cls, routing):
    X, y, side = data_for(cls)
    model, grid = scaled(cls), {"scale__with_mean": [True]}
    folds = [(np.arange(60), np.arange(60, 90))]
    own = {k: v if k == "X_target" else v[:60] for k, v in side.items()}
    expected = clone(model).fit(X[:60], y[:60], **own).score(X[60:], y[60:])

    options = {"cv": folds, "error_score": "raise"}
    search = GridSearchCV(model, grid, refit=False, **options).fit(X, y, **side)
    assert search.best_score_ == pytest.approx(expected)
    scores = cross_validate(model, X, y, params=side, **options)
    assert scores["test_score"] == pytest.approx([expected])
    halving = HalvingGridSearchCV(
        model, grid, min_resources=75, random_state=0, refit=False, **options
    )
    assert np.isfinite(halving.fit(X, y, **side).best_score_)


@each_family(CLASSIFIERS)
def test_calibration(cls, routing):
    X, y, side = data_for(cls)
    model = CalibratedClassifierCV(scaled(cls), cv=2).fit(X, y, **side)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_family([cls for cls in CLASSIFIERS if not hasattr(build(cls), "correction")])
def test_stacking(cls, routing):
    """Stacking cannot pass side data on, so the pipeline makes what it can."""
    X, y, _ = data_for(cls)
    inner = scaled(cls, sensitive_columns=[1])
    if keywords_of(cls) == ["X_counterfactual"]:
        inner = scaled(cls, counterfactuals=ColumnSwap([1]))
    model = StackingClassifier([("fair", inner)], cv=2).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_family(CLASSIFIERS)
def test_bagging_as_the_last_step(cls, routing):
    X, y, side = data_for(cls)
    bag = BaggingClassifier(build(cls), n_estimators=2, random_state=0)
    model = FairPipeline([("scale", StandardScaler()), ("bag", bag)]).fit(X, y, **side)
    assert not np.allclose(*(outputs(member, X) for member in bag.estimators_))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_family(REGRESSORS)
def test_transformed_target(cls, routing):
    X, y, side = data_for(cls)
    model = TransformedTargetRegressor(scaled(cls), func=np.log, inverse_func=np.exp)
    expected = scaled(cls).fit(X, y, **side).predict(X)
    assert_allclose(
        np.log(model.fit(X, np.exp(y), **side).predict(X)), expected, atol=1e-4
    )


SCORERS = {
    "consistency": metrics.make_consistency_scorer(ColumnSwap({"b": [0, 1]})),
    "lipschitz": metrics.make_lipschitz_ratio_scorer(),
    "leakage": metrics.make_subspace_leakage_scorer(sensitive_columns=["b"]),
    "worst group": metrics.make_worst_group_accuracy_scorer(sensitive_columns=["b"]),
    "negatives": metrics.make_group_true_negative_rate_scorer(sensitive_columns=["b"]),
}


@each_family(MODELS)
@pytest.mark.filterwarnings("ignore:The encoder is not linear")
def test_every_scorer_gives_a_number_or_says_why_not(cls):
    X, y, side = data_for(cls)
    X = pd.DataFrame(X, columns=list("abcd"))
    for model in (build(cls).fit(X, y, **side), scaled(cls).fit(X, y, **side)):
        for name, scorer in SCORERS.items():
            if name == "leakage" and not hasattr(model, "transform"):
                with pytest.raises(AttributeError, match="method transform"):
                    scorer(model, X, y)
            elif name in ("worst group", "negatives") and cls in REGRESSORS:
                with pytest.raises(ValueError, match="continuous"):
                    scorer(model, X, y)
            else:
                assert np.isfinite(scorer(model, X, y))
