"""The definitions, written densely and slowly, sharing no code with the library."""

import numpy as np
from scipy.spatial.distance import cdist

KINDS = ["unnormalized", "symmetric", "random_walk"]
GRAPHS = [
    {"n_neighbors": None},
    {"n_neighbors": None, "radius": 2.0},
    {"n_neighbors": None, "radius": 0.6},
    {"n_neighbors": 3},
    {"n_neighbors": 3, "radius": 1.0},
]


def weights(X, *, graph_gamma, n_neighbors=None, radius=np.inf, n_source=None):
    """W, with its unit diagonal; ``n_source`` keeps only the cross edges."""
    d = cdist(X, X)
    np.fill_diagonal(d, np.inf)
    if n_source is not None:
        d[:n_source, :n_source] = d[n_source:, n_source:] = np.inf
    kept = np.isfinite(d) & (d <= radius)
    if n_neighbors is not None:
        kept &= d.argsort(axis=1).argsort(axis=1) < n_neighbors
    W = np.exp(-graph_gamma * np.where(kept, d, 0) ** 2) * kept
    return np.maximum(W, W.T) + np.eye(len(X))


def laplacian(W, kind="unnormalized"):
    root = np.diag(W.sum(axis=1) ** -0.5)
    if kind == "symmetric":
        return np.eye(len(W)) - root @ W @ root
    if kind == "random_walk":
        W = root @ W @ root
        P = W / W.sum(axis=1, keepdims=True)
        W = (P + P.T) / 2
    return np.diag(W.sum(axis=1)) - W


def off_diagonal_sum(L):
    return np.trace(L) - L.sum()


def shifted(n_source=20, n_target=12, n_features=3, seed=0):
    """``X``, ``y`` and ``X_target``."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_source, n_features))
    y = 3 + np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=n_source)
    return X, y, rng.normal(0.5, size=(n_target, n_features))
