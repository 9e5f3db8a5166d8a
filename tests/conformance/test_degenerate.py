"""No fit ends in a model of no use without a warning that names the cause."""

import warnings

import numpy as np
import pandas as pd
import pytest

from sklearn_fairda import LaplacianFairClassifier
from sklearn_fairda.exceptions import DegenerateModelWarning
from tests.conformance.catalogue import (
    CLASSIFIERS,
    MODELS,
    REGRESSORS,
    build,
    data_for,
    each_family,
)


def trained(cls):
    model = build(cls)
    return model.set_params(max_epochs=30) if hasattr(model, "max_epochs") else model


@each_family(CLASSIFIERS)
def test_a_rare_class_that_is_never_predicted_names_class_weight(cls):
    X, _, side = data_for(cls, 600)
    with pytest.warns(DegenerateModelWarning, match="class_weight"):
        trained(cls).fit(X, np.arange(600) % 101 == 0, **side)


@each_family(REGRESSORS)
def test_a_regressor_that_can_only_give_the_mean_says_so(cls):
    X, y, side = data_for(cls)
    with pytest.warns(DegenerateModelWarning, match="vary"):
        trained(cls).fit(X[:, :1] * [0, 0, 0, 0], y, **side)


@each_family(MODELS)
def test_a_sound_model_gets_no_such_warning(cls):
    X, y, side = data_for(cls, 200)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DegenerateModelWarning)
        trained(cls).fit(X, y, **side)


def test_unscaled_columns_are_named_even_if_the_model_is_not_constant(real_data):
    table, y = real_data.adult_raw()
    X = pd.get_dummies(table[:3000]).astype(float)
    with pytest.warns(DegenerateModelWarning, match="capital-gain.*StandardScaler"):
        LaplacianFairClassifier(standardize=False).fit(X, y[:3000])
