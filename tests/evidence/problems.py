"""Small problems and models that the tests of audits and certificates share."""

import warnings

import numpy as np
from sklearn.datasets import make_blobs

from sklearn_fairda.distances import (
    CounterfactualMetric,
    MahalanobisMetric,
    SubspaceMetric,
)


def blobs(n_classes=2, n=80, seed=0):
    X, y = make_blobs(n, 4, centers=n_classes, center_box=(-2, 2), random_state=seed)
    return X, np.array(["a", "b", "c"])[y]


def fit_quietly(model, X, y, **side_data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(X, y, **side_data)


def metric_of_kind(kind, X, seed=0):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(2, X.shape[1]))
    if kind == "soft":
        moves = 0.4 * rng.normal(size=(len(X), 2)) @ directions
        return CounterfactualMetric().fit(X, X_counterfactual=X + moves)
    root = rng.normal(size=(X.shape[1], X.shape[1] - 1))
    return {
        "subspace": SubspaceMetric(directions),
        "matrix": MahalanobisMetric(root @ root.T),
        "euclidean": MahalanobisMetric(),
    }[kind].fit(X)


METRIC_KINDS = ("subspace", "matrix", "soft", "euclidean")
