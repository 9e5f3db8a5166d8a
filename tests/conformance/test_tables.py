"""A raw table gives a right result in every container, or an error names its column."""

import pickle
from functools import cache
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from tests.conformance.catalogue import (
    ESTIMATORS,
    REGRESSORS,
    build,
    convert_rows,
    data_for,
    each,
    each_family,
    keywords_of,
    outputs,
)
from tests.tables import make_table

COLUMNS = ["sex", "role", "pay", "city"]
(X, SCORE, SWAPPED), TARGET = make_table(240), make_table(120, seed=1)[0]
X, SWAPPED, TARGET = X[COLUMNS], SWAPPED[COLUMNS], TARGET[COLUMNS]


class InsistsOnTheFrame:
    """Boosting that takes strings, and fails unless it gets the user's own dtypes."""

    def _read(self, rows):
        if isinstance(rows, pl.DataFrame):
            assert rows["role"].dtype == pl.String and rows["pay"].dtype == pl.Float64
            rows = pd.DataFrame(rows.to_dict(as_series=False))
        else:
            assert rows["city"].dtype == "category"
        codes = {"f": 0, "m": 1, "wife": 0, "husband": 1, "single": 2, "x": 0, "y": 1}
        read = {
            c: rows[c].astype(object).map(codes.get).fillna(-1)
            for c in COLUMNS
            if c != "pay"
        }
        return rows.assign(**read).to_numpy(float)

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._read(X), y, sample_weight)

    def _raw_predict(self, X, n_threads=None):
        return super()._raw_predict(self._read(X), n_threads)


class Classifier(InsistsOnTheFrame, HistGradientBoostingClassifier):
    pass


class Regressor(InsistsOnTheFrame, HistGradientBoostingRegressor):
    pass


def for_tables(cls):
    model = build(cls)
    if "estimator" in signature(cls).parameters:
        model.estimator = (Regressor if cls in REGRESSORS else Classifier)(max_iter=8)
    return model


def as_polars(frame):
    cells = frame.astype(object).where(frame.notna(), None)
    return pl.DataFrame({name: cells[name].tolist() for name in frame})


def fit(cls, convert=lambda frame: frame):
    side = {
        "X_target": (TARGET,),
        "sensitive_features": X["sex"],
        "X_counterfactual": SWAPPED,
    }
    side = convert_rows(
        {keyword: side[keyword] for keyword in keywords_of(cls)}, convert
    )
    y = SCORE if cls in REGRESSORS else SCORE > 0
    return for_tables(cls).fit(convert(X), y, **side)


fitted = cache(fit)
TAKE_TABLES = [c for c in ESTIMATORS if get_tags(for_tables(c)).input_tags.allow_nan]


def test_all_but_the_networks_and_kernel_models_take_tables():
    names = " ".join(cls.__name__ for cls in TAKE_TABLES)
    assert names.count("Metric") == 5
    for family in ("FairBoosting", "GLIF", "CORAL"):
        assert f"{family}Classifier" in names and f"{family}Regressor" in names


@each(TAKE_TABLES)
def test_pandas_and_polars_give_one_model_and_are_left_unchanged(cls):
    before = pickle.dumps((X, SWAPPED, TARGET))
    expected = outputs(fitted(cls), TARGET)
    assert np.isfinite(expected).all() and np.ptp(expected, axis=0).any()
    assert_allclose(
        outputs(fit(cls, as_polars), as_polars(TARGET)), expected, atol=1e-6
    )
    assert_allclose(outputs(pickle.loads(pickle.dumps(fitted(cls))), TARGET), expected)
    assert pickle.dumps((X, SWAPPED, TARGET)) == before


@each(TAKE_TABLES)
def test_new_levels_and_empty_columns_are_taken_and_unknown_columns_named(cls):
    model = fitted(cls)
    for change in ({"role": "child"}, {"pay": np.nan}):
        assert np.isfinite(outputs(model, TARGET.assign(**change))).all()
    empty = fit(cls, lambda frame: frame.assign(role=None))
    assert np.isfinite(outputs(empty, TARGET)).all()
    with pytest.raises(ValueError, match="bonus"):
        outputs(model, TARGET.assign(bonus=1))


@each([cls for cls in ESTIMATORS if cls not in TAKE_TABLES])
def test_the_others_name_the_columns_to_encode(cls):
    with pytest.raises(
        ValueError, match=r"\['sex', 'role', 'pay', 'city'\].*FairPipeline"
    ):
        fit(cls)


def as_floats(rows):
    """What a careless pipeline does, which takes dates and numbers alike."""
    return np.tanh(rows.apply(pd.to_numeric).to_numpy(float))


def fit_numbers(cls, change):
    """A model of four named columns of numbers, and the rows before the ``change``."""
    rows, y, side = data_for(cls)

    def table(rows):
        return change(pd.DataFrame(rows, columns=["skill", "sex", "hired", "hours"]))

    model = build(cls)
    if "estimator" in signature(cls).parameters:
        model.estimator = make_pipeline(FunctionTransformer(as_floats), model.estimator)
    return model.fit(table(rows), y, **convert_rows(side, table)), table(rows)


@each_family(ESTIMATORS)
def test_dates_and_epoch_numbers_are_never_taken_for_each_other(cls):
    def as_dates(rows):
        return rows.assign(hired=pd.to_datetime(rows["hired"].round(), unit="D"))

    model, rows = fit_numbers(cls, lambda rows: rows)
    with pytest.raises(ValueError, match="hired"):
        outputs(model, as_dates(rows))
    with pytest.raises(ValueError, match="hired"):
        outputs(fit_numbers(cls, as_dates)[0], rows.assign(hired=1.7e12))


@each_family(ESTIMATORS)
def test_a_huge_value_gives_finite_outputs_or_names_its_column(cls):
    def huge(rows):
        return rows.assign(hours=rows["hours"].mask(rows.index == 3, 1e39))

    for in_fit in (huge, lambda rows: rows):
        try:
            model, rows = fit_numbers(cls, in_fit)
            assert np.isfinite(outputs(model, huge(rows))).all()
        except ValueError as error:
            assert "hours" in str(error)
