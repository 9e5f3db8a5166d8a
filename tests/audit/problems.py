"""Small problems and models that the tests of audits and certificates share."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
        return CounterfactualMetric(standardize=False).fit(
            X, X_counterfactual=X + moves
        )
    root = rng.normal(size=(X.shape[1], X.shape[1] - 1))
    return {
        "subspace": SubspaceMetric(directions),
        "matrix": MahalanobisMetric(root @ root.T),
        "euclidean": MahalanobisMetric(),
    }[kind].fit(X)


METRIC_KINDS = ("subspace", "matrix", "soft", "euclidean")


def loans(n=300, seed=0):
    """A raw frame, in which sex sways the label and the amount is in dollars."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], n),
            "region": pd.Categorical(rng.choice(["north", "south", "west"], n)),
            "age": rng.integers(18, 70, n),
            "income": rng.normal(50_000, 15_000, n),
        },
        index=rng.permutation(n) + 1000,
    )
    score = 2.5 * (X["sex"] == "m") + (X["age"] - 44) / 20 + X["income"] / 10_000 - 6.2
    return X, np.where(score + rng.logistic(size=n) / 2 > 0, "approve", "deny")


def encoder():
    """Moves the numbers first, scales and fills them, and encodes the rest."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer(
        (numbers, ["income", "age"]), (OneHotEncoder(), ["region", "sex"])
    )
