"""Every public estimator, found by inspection, with small data that suits it."""

from inspect import isclass, signature

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, Ridge

import sklearn_fairda
from sklearn_fairda import distances
from sklearn_fairda.penalties import CLPPenalty


def _classes(module):
    return [c for c in (getattr(module, name) for name in module.__all__) if isclass(c)]


def build(cls):
    """An instance that fits in a moment, and whose side data matters."""
    is_regression = cls.__name__.endswith("Regressor")
    wanted = {
        "estimator": Ridge() if is_regression else LogisticRegression(),
        "fair_metric": distances.ProtectedAttributeMetric(),
        "penalty": CLPPenalty(),
        "correction": "align",  # "auto" needs labels, and would leave X_target unused
        "hidden_layer_sizes": (8,),
        "max_epochs": 2,
        "max_points": 8,
        "lr": 0.05,
        "n_estimators": 20,
        "learning_rate": 0.3,
        "random_state": 0,
        "matrix": np.diag([1.0, 0.0, 2.0, 1.0]),
        "directions": [[0, 1, 0, 0]],
        "max_iter": 5000,
        "tol": 1e-3 if cls is distances.ExploreMetric else 1e-8,
    }
    return cls(**{k: v for k, v in wanted.items() if k in signature(cls).parameters})


# It takes strings, not tables, and has its own checks in tests/text.
_OF_TEXTS = sklearn_fairda.FineTunedTextClassifier
MODELS = [cls for cls in _classes(sklearn_fairda) if cls is not _OF_TEXTS]
ESTIMATORS = MODELS + _classes(distances)
CLASSIFIERS = [cls for cls in MODELS if is_classifier(build(cls))]
REGRESSORS = [cls for cls in MODELS if is_regressor(build(cls))]
NETWORKS = [cls for cls in MODELS if "hidden_layer_sizes" in signature(cls).parameters]
# The networks share one fit. These have both tasks, and every kind of side data.
_TYPICAL_NETWORKS = [
    sklearn_fairda.RegularizedRegressor,
    sklearn_fairda.SenSeIClassifier,
    sklearn_fairda.DANNClassifier,
    sklearn_fairda.DeepCORALClassifier,
]


def each(classes):
    return pytest.mark.parametrize("cls", classes, ids=lambda cls: cls.__name__)


def each_family(classes):
    """As ``each``, for a test of code that all networks share: a few stand for all."""
    return each([c for c in classes if c not in NETWORKS or c in _TYPICAL_NETWORKS])


def takes(cls, keyword):
    return keyword in signature(cls.fit).parameters


def keywords_of(cls):
    """The side data that ``build(cls)`` makes use of."""
    parameters = signature(cls).parameters
    if "penalty" in parameters:
        return ["X_counterfactual"]
    if "align" in parameters:
        return [
            "X_target"
            if cls in REGRESSORS[::2] + CLASSIFIERS[::2]
            else "sensitive_features"
        ]
    if "attack" in parameters:
        return ["sensitive_features"]
    return [
        k
        for k in ("X_target", "sensitive_features", "X_counterfactual")
        if takes(cls, k)
    ]


def data_for(cls, n_rows=90):
    """``X``, ``y`` and side data, in values that float32 holds exactly."""
    rng = np.random.default_rng(0)
    group = np.arange(n_rows) % 2
    X, target = (
        rng.normal(size=(n, 4)).astype("float32").astype(float) for n in (n_rows, 40)
    )
    X[:, 1] = group
    flipped = X.copy()
    flipped[:, 1] = 1 - group
    score = X[:, 0] + group + 0.3 * rng.normal(size=n_rows)
    side = {
        "X_target": (target,),
        "sensitive_features": group,
        "X_counterfactual": flipped,
    }
    y = score if cls in REGRESSORS else (score > 0.5).astype(int)
    return X, y, {keyword: side[keyword] for keyword in keywords_of(cls)}


def convert_rows(side, convert):
    """``side`` with its tables of rows passed through ``convert``."""
    converted = dict(side)
    if "X_target" in side:
        converted["X_target"] = tuple(map(convert, side["X_target"]))
    if "X_counterfactual" in side:
        converted["X_counterfactual"] = convert(side["X_counterfactual"])
    return converted


def outputs(model, X):
    """The finest numbers that ``model`` gives."""
    for method in ("predict_proba", "decision_function", "predict", "transform"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(X))
    raise AssertionError(f"{model} gives nothing")


def fit_clean(cls):
    """A model on clean data, and its outputs."""
    X, y, side = data_for(cls)
    model = build(cls).fit(X, y, **side)
    return model, outputs(model, X)
