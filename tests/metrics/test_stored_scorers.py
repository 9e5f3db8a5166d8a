"""Release 0.2.0 had a class for each kind of scorer, and searches stored them."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import metrics
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric

GROUPS = {"sensitive_columns": [0]}
RATES = {**GROUPS, "constraint": "equal_opportunity", "pos_label": 0}
SWAP = {"counterfactuals": ColumnSwap([0])}


def stored(name, state):
    """The pickle of an object of the old class ``name``, with this ``state``."""
    making = f"csklearn_fairda.metrics._scorers\n{name}\n)".encode() + pickle.NEWOBJ
    return making + pickle.dumps(state, 2)[:-1] + pickle.BUILD + pickle.STOP


@pytest.mark.parametrize(
    ("name", "factory", "arguments"),
    [
        ("ConsistencyScorer", "consistency", {**SWAP, "tolerance": None}),
        (
            "CounterfactualGapScorer",
            "counterfactual_gap",
            {**SWAP, "response_method": "decision_function"},
        ),
        ("DisparityScorer", "group_gap", RATES),
        ("DisparityScorer", "group_ratio", RATES),
        ("WorstGroupScorer", "worst_group_accuracy", GROUPS),
        (
            "TrueNegativeScorer",
            "group_true_negative_rate",
            {**GROUPS, "words": None, "pos_label": 0},
        ),
        (
            "LipschitzScorer",
            "lipschitz_ratio",
            {"fair_metric": ProtectedAttributeMetric([0]), "quantile": 0.5},
        ),
        ("LeakageScorer", "subspace_leakage", GROUPS),
    ],
)
def test_a_stored_scorer_scores_as_its_factorys(name, factory, arguments):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(100) % 2, rng.normal(size=(100, 2))])
    y = 1 * (X.sum(axis=1) + rng.normal(size=100) > 0.5)
    steps = [StandardScaler()] if name == "LeakageScorer" else [LogisticRegression()]
    model, state = make_pipeline(*steps).fit(X, y), dict(arguments)
    if name == "DisparityScorer":
        state["as_ratio"] = factory == "group_ratio"
    scorer = pickle.loads(stored(name, state))
    if name == "LipschitzScorer":  # which measured numbers in their own units
        arguments = arguments | {"standardize": False}
    expected = getattr(metrics, f"make_{factory}_scorer")(**arguments)(model, X, y)
    assert scorer(model, X, y) == expected
    assert pickle.loads(pickle.dumps(scorer))(model, X, y) == expected
