"""Probabilities and raw ages are refused wherever groups are compared."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import sklearn_fairda as fairda
from sklearn_fairda import metrics
from sklearn_fairda.audit import compare_models

rng = np.random.default_rng(0)
X, y = rng.normal(size=(200, 3)), rng.integers(2, size=200)
AGES = rng.integers(18, 70, 200)
QUANTITIES = {
    "probabilities": rng.random(200),
    "a few probabilities": rng.choice([0.1, 0.45, 0.8], 200),
    "ages": AGES,
    "sex and age": pd.DataFrame({"sex": y, "age": AGES}),
}
TAKERS = {
    "group_ratio": (metrics.group_ratio, y, y),
    "group_gap": (metrics.group_gap, y, y),
    "compare_models": (compare_models, {"plain": LogisticRegression()}, X, y),
    "classifier": (fairda.GroupFairClassifier(LogisticRegression()).fit, X, y),
    "regressor": (fairda.GroupFairRegressor(Ridge()).fit, X, y),
    "machine": (fairda.StableFairSVC().fit, X, y),
    "alignment": (fairda.DANNClassifier(max_epochs=1).fit, X, y),
}


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("quantity", QUANTITIES)
def test_a_quantity_is_refused(taker, quantity):
    function, *arguments = TAKERS[taker]
    with pytest.raises(ValueError, match="quantity, such as an age or a probability"):
        function(*arguments, sensitive_features=QUANTITIES[quantity])


@pytest.mark.parametrize(
    "groups",
    [np.arange(200) % 50, AGES // 10 * 10, AGES % 3 / 2, pd.Categorical(AGES)],
    ids=["codes", "bands", "scaled codes", "categorical"],
)
def test_numbers_may_name_groups(groups):
    assert metrics.group_gap(y, np.ones(200, int), sensitive_features=groups) == 0
