"""Small problems, and the machines' programme written out for cvxpy."""

import cvxpy as cp
import numpy as np

from sklearn_fairda import (
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
)

MACHINES = {
    "hinge": StableFairSVC,
    "squared": StableFairRidgeClassifier,
    "logistic": StableFairLogisticRegression,
}
LOSSES = {
    "hinge": lambda m: np.maximum(0, 1 - m),
    "squared": lambda m: (1 - m) ** 2,
    "logistic": lambda m: np.log1p(np.exp(-m)),
}


def biased(n=80, seed=0, n_groups=2, n_features=3):
    """Rows, labels of ±1 and groups; the labels and a feature follow the group."""
    rng = np.random.default_rng(seed)
    z = rng.permutation(n) % n_groups
    level = 2 * z / (n_groups - 1) - 1
    X = rng.normal(size=(n, n_features))
    X[:, 0] += level
    y = np.where(0.5 * level + X[:, 1] + rng.normal(0, 0.7, n) > 0, 1, -1)
    return X, y, z


def covariance_rows(columns, y, constraint="demographic_parity"):
    """From the definition: ``(z - mean z) / count`` on each set of compared rows."""
    sets = {
        "demographic_parity": [y != 0],
        "equal_opportunity": [y == 1],
        "equalized_odds": [y == 1, y == -1],
    }[constraint]
    return np.array(
        [rows * (z - z[rows].mean()) / rows.sum() for rows in sets for z in columns]
    )


def root_of(gram):
    """Features whose inner products are ``gram``."""
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values > 1e-12] * np.sqrt(values[values > 1e-12])


def conic_optimum(loss, features, y, alpha, rows, threshold=None, penalty=0):
    """The optimal objective and scores; ``features`` may have rows beyond ``y``."""
    w = cp.Variable(features.shape[1])
    margins = cp.multiply(y, features[: len(y)] @ w)
    losses = {
        "hinge": cp.pos(1 - margins),
        "squared": cp.square(1 - margins),
        "logistic": cp.logistic(-margins),
    }[loss]
    values = (rows @ features) @ w
    objective = cp.sum(losses) / len(y) + alpha * cp.sum_squares(w)
    objective += penalty * cp.sum_squares(values)
    limits = [] if threshold is None else [cp.abs(values) <= threshold]
    optimum = cp.Problem(cp.Minimize(objective), limits).solve(solver="CLARABEL")
    return optimum, features[: len(y)] @ w.value
