"""Each network, with the side data that makes its penalty run."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

import sklearn_fairda as fairda
from sklearn_fairda._data.side_data import check_fit_data
from sklearn_fairda.distances import CounterfactualMetric, ProtectedAttributeMetric
from sklearn_fairda.penalties import CLPPenalty, DANNPenalty, FitContext, PenaltySum

SMALL = {"hidden_layer_sizes": (16,), "max_epochs": 3, "random_state": 0}
SUM = PenaltySum([("pairs", CLPPenalty()), ("domains", DANNPenalty())])
BY_GROUPS = ProtectedAttributeMetric()

CASES = [
    (fairda.RegularizedClassifier, {"penalty": SUM}, ("X_counterfactual", "X_target")),
    (fairda.RegularizedRegressor, {"penalty": CLPPenalty()}, ("X_counterfactual",)),
    (fairda.SenSeIClassifier, {"fair_metric": BY_GROUPS}, ("sensitive_features",)),
    (
        fairda.SenSeIRegressor,
        {"fair_metric": CounterfactualMetric(), "attack": "dual", "attack_steps": 2},
        ("X_counterfactual",),
    ),
    (
        fairda.SenSRClassifier,
        {"fair_metric": CounterfactualMetric(1), "attack": "dual", "attack_steps": 2},
        ("X_counterfactual",),
    ),
    (
        fairda.SenSRRegressor,
        {"fair_metric": CounterfactualMetric()},
        ("X_counterfactual",),
    ),
    (fairda.CLPClassifier, {}, ("X_counterfactual",)),
    (fairda.CLPRegressor, {}, ("X_counterfactual",)),
    (fairda.DANNClassifier, {}, ("X_target",)),
    (fairda.DANNClassifier, {}, ("sensitive_features",)),
    (fairda.DANNRegressor, {}, ("X_target",)),
    (fairda.VADAClassifier, {}, ("X_target",)),
    (fairda.WDAClassifier, {"max_points": 32}, ("sensitive_features",)),
    (fairda.WDARegressor, {"max_points": 32}, ("X_target",)),
    (fairda.DeepCORALClassifier, {}, ("X_target",)),
    (fairda.DeepCORALRegressor, {}, ("sensitive_features",)),
    (fairda.DeepJDOTClassifier, {}, ("X_target",)),
    (fairda.DeepJDOTRegressor, {}, ("sensitive_features",)),
]
# For tests of code that all networks share: both tasks, and every kind of side data.
TYPICAL = [CASES[i] for i in (0, 3, 9, 13)]


def name_of(case):
    return f"{case[0].__name__}-{'-'.join(case[2])}"


def problem(case, n_rows=200, n_features=5, **params):
    """An unfitted estimator, ``X``, ``y`` and its side data."""
    cls, own, keywords = case
    model = cls(**SMALL | own | params)
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 0] = group
    score = X[:, 0] + X[:, 1]
    flipped = X.copy()
    flipped[:, 0] = 1 - group
    side = {
        "X_target": X[:150] + 1,
        "sensitive_features": group,
        "X_counterfactual": flipped,
    }
    y = np.digitize(score, [0, 1]) if is_classifier(model) else score
    return model, X, y, {keyword: side[keyword] for keyword in keywords}


def started(penalty, model, X, **side):
    """``penalty``, ready for batches that hold all of ``X``."""
    data = check_fit_data(BaseEstimator(), X, **side)
    context = FitContext(data, np.zeros(len(X), int), model, np.arange(2), len(X), 1)
    penalty.start_training(context)
    penalty.plan_training(context)
    return penalty


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)
