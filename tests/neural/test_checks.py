import pickle
import re

import numpy as np
import pytest
from sklearn.base import is_regressor
from sklearn.utils.estimator_checks import check_estimator

from sklearn_fairda import (
    CORALClassifier,
    CORALRegressor,
    RegularizedRegressor,
    SenSeIClassifier,
)
from tests.checks import assert_passes_checks, supplied
from tests.conformance.catalogue import NETWORKS
from tests.neural.presets import CASES, name_of, problem

# Few steps, yet enough for the checks' floors on accuracy and R².
QUICK = {
    "hidden_layer_sizes": (32,),
    "max_epochs": 4,
    "batch_size": 64,
    "lr": 0.05,
    "anneal": False,
}
CASE_OF = {case[0]: case for case in CASES}


@pytest.mark.parametrize("case", [CASE_OF[cls] for cls in NETWORKS], ids=name_of)
def test_every_network_with_its_side_data(case):
    cls, params, keywords = case
    if "fair_metric" in params:
        # The checks' blobs have two features: ignoring one wholly costs the accuracy.
        params = params | {"reach": 0.2}
    assert_passes_checks(supplied(cls, *keywords)(**QUICK, **params))


@pytest.mark.parametrize("cls", [SenSeIClassifier, RegularizedRegressor])
def test_without_side_data(cls):
    assert_passes_checks(cls(**QUICK))


@pytest.mark.parametrize("cls", NETWORKS)
def test_a_docstring_describes_exactly_the_parameters(cls):
    section = cls.__doc__.split("Parameters\n")[1].split("\n\n")[0]
    assert set(re.findall(r"^(\w+) :", section, re.M)) == cls().get_params().keys()
    assert f"penalty_weight : float, default={cls().penalty_weight}\n" in section


@pytest.mark.parametrize("cls", [CORALClassifier, CORALRegressor])
@pytest.mark.parametrize("keywords", [("X_target",), ("sensitive_features",)])
def test_coral(cls, keywords):
    reason = "A group's moments are trusted by its count of rows; a weight adds none."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    assert_passes_checks(
        supplied(cls, *keywords)(),
        expected if "sensitive_features" in keywords else None,
    )


@pytest.mark.parametrize(
    "case", [case for case in CASES if is_regressor(case[0]())], ids=name_of
)
def test_a_regressor_does_not_depend_on_the_units_of_y(case):
    model, X, y, side = problem(case)
    expected = model.fit(X, y, **side).predict(X)
    for scale, shift in [(1e-9, 0.0), (1e6, -3e9)]:
        found = model.fit(X, scale * y + shift, **side).predict(X)
        assert (found - shift) / scale == pytest.approx(expected, abs=1e-4)


def test_a_constant_y_is_predicted_exactly_until_it_varies():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = RegularizedRegressor(**QUICK).partial_fit(X, np.full(50, 1e-9))
    assert model.predict(X) == pytest.approx(np.full(50, 1e-9), rel=1e-12, abs=0)
    for _ in range(30):
        model.partial_fit(X, 1e-9 * X[:, 0])
    assert model.score(X, 1e-9 * X[:, 0]) > 0.8


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_a_pickle_holds_no_training_row(case):
    model, X, y, side = problem(case, early_stopping=True)
    stored = pickle.dumps(model.fit(X, y, **side))
    for dtype in ("float32", "float64"):
        assert not any(row.tobytes() in stored for row in X.astype(dtype))


@pytest.mark.slow
@pytest.mark.parametrize("cls", NETWORKS)
def test_every_network_at_its_defaults(cls):
    check_estimator(cls())
