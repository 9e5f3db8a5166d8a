"""Which features reveal a protected attribute, by more than chance would.

A regression always has coefficients, even if the attribute is independent of every
feature. So two statistics are compared with what shuffling the attribute gives: the
strongest single feature, and the strongest combination (Roy's largest root). Shuffling
keeps the error rate for any number of features, of groups and of rows.
"""

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import StandardScaler

from .._data.rows import Matrix, dense

# Each statistic exceeds all of 99 shuffles by chance in 1% of tables, so an attribute
# gets a false proxy in at most 2%. Several attributes share that rate.
_SHUFFLES = 99
_MOST_WHITENED = 2048  # features, whose correlation matrix is decomposed
_ROUNDING = 1e-8


def find_evidence(
    X: Matrix, attribute: np.ndarray, n_attributes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Test an ``attribute`` of codes or floats, one of ``n_attributes`` in all.

    The results are the positions of the features that reveal it, if any do, and a row
    for each weighted sum of its groups that they tell apart.
    """
    terms = _terms(attribute)
    scaler = StandardScaler(with_mean=not sparse.issparse(X)).fit(X)
    X, n_rows = scaler.transform(X), X.shape[0]
    X = X if sparse.issparse(X) else np.ascontiguousarray(X)  # or each @ copies it
    means = np.ravel(X.mean(axis=0))
    offset = np.outer(terms.sum(axis=1), means)
    axes, whitening = _whitened_axes(X, means)

    def scores(terms: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each term's z-score with each feature, and with the whitened ones."""
        single = dense(terms @ X) - offset
        return single, single if whitening is None else single @ whitening

    rng, chance = np.random.default_rng(0), np.zeros(2)
    for _ in range((_SHUFFLES + 1) * n_attributes - 1):
        single, joint = scores(terms[:, rng.permutation(n_rows)])
        found = np.square(single).sum(axis=0).max(), _roots(joint)[0][-1]
        chance = np.maximum(chance, found)
    chance += _ROUNDING * n_rows  # a tie with a shuffle is no evidence

    single, joint = scores(terms)
    chosen = np.square(single).sum(axis=0) > chance[0]
    if axes is None:
        rest = single * ~chosen
    else:
        chosen, rest = _with_partners(chosen, joint, axes, chance[0])
    if _roots(rest)[0][-1] > chance[1]:  # too many weak features to name them
        chosen, rest = np.ones_like(chosen), 0 * rest
    roots, vectors = _roots(joint - rest)
    rank = max(int(np.count_nonzero(roots > chance[1])), 1)
    contrasts = vectors[:, -rank:].T
    if attribute.dtype.kind != "f":
        contrasts = contrasts * terms.sum(axis=1)
    return np.flatnonzero(chosen), contrasts


def _terms(attribute: np.ndarray) -> Matrix:
    """Orthonormal rows: a centred quantity, or the indicator of each group."""
    if attribute.dtype.kind == "f":
        centred = attribute - attribute.mean()
        return centred[np.newaxis] / linalg.norm(centred)
    _, codes, sizes = np.unique(attribute, return_inverse=True, return_counts=True)
    return sparse.csc_array((sizes[codes] ** -0.5, (codes, np.arange(len(codes)))))


def _roots(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values, in rising order, and their vectors of terms."""
    return np.linalg.eigh(scores @ scores.T)


def _whitened_axes(
    X: Matrix, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """The features as columns in uncorrelated coordinates, and the map to those.

    With few rows for each feature, the correlations are too noisy to be of use.
    """
    if X.shape[1] > min(X.shape[0] / 2, _MOST_WHITENED):
        return None, None
    values, vectors = linalg.eigh(dense(X.T @ X) / X.shape[0] - np.outer(means, means))
    sizes, vectors = np.sqrt(values[values > _ROUNDING]), vectors[:, values > _ROUNDING]
    return (vectors * sizes).T, vectors / sizes


def _with_partners(
    chosen: np.ndarray, scores: np.ndarray, axes: np.ndarray, chance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Add the features that tell only beside the ``chosen``, as grade does with pay.

    The second result is the part of ``scores`` that they all leave unexplained.
    """
    while chosen.any():
        basis = linalg.orth(axes[:, chosen], rcond=_ROUNDING)
        rest = axes - basis @ (basis.T @ axes)
        lengths = np.square(rest).sum(axis=0)
        more = np.square(scores @ rest).sum(axis=0) > chance * lengths + _ROUNDING
        if not (more & ~chosen).any():
            return chosen, scores - scores @ basis @ basis.T
        chosen = chosen | more
    return chosen, scores
