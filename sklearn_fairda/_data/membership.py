"""Means by group, where the groups are known only as probabilities ``b``, or in part.

With probabilities alone there are two estimates of a gap. The *weighted* one counts a
row towards each group by its probability. It misses by ``-E[Cov(Y, B | b)] / Var(B)``,
for outcomes ``Y`` and true groups ``B``. The *linear* one regresses ``Y`` on ``b``, and
misses by ``E[Cov(Y, b | B)] / Var(b)``. If the two covariances share a sign, the truth
lies between them (Chen et al. 2019; Elzayn et al. 2023).

If the group is known for a random subset, the *corrected* estimate uses ``b`` on all
rows, and subtracts the error that ``b`` makes on the subset. It needs nothing of ``b``.

Throughout, ``codes`` are -1 for an unknown group, and ``proba`` has a column for each
group and zeros in a row without probabilities.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.means import Brackets


def _memberships(codes: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """The probabilities, corrected by the known groups if there are any."""
    b, known = proba, np.flatnonzero(codes >= 0)
    if not len(known):
        return b
    truth = codes[known, np.newaxis] == np.arange(b.shape[1])
    # The slope of the truth on b is 1 if b is calibrated, and 0 if it is of no use.
    centred = b[known] - b[known].mean(axis=0)
    spread = np.square(centred).sum(axis=0)
    b = b * np.clip((centred * truth).sum(axis=0) / np.maximum(spread, 1e-12), 0, 1)
    b[known] += (truth - b[known]) * len(codes) / len(known)
    return b


def _inverse(gram: np.ndarray) -> np.ndarray:
    """The inverse, with NaN columns for groups that ``b`` cannot tell from others."""
    inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
    return np.where(np.abs(np.diag(inverse @ gram) - 1) < 1e-4, inverse, np.nan)


def _against_rest(gram: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The map of each group's linear estimate against the rest, a bracket's far end.

    The rest are the groups that it can be mistaken for. In a crossing, they share its
    recorded attributes.
    """
    _, parts = connected_components(gram > 0, directed=False)
    together = parts[:, np.newaxis] == parts
    total = together @ sizes
    mean = sizes / total
    slope = np.where(mean < 1, (1 - mean) / (np.diag(gram) / total - mean**2), 0)
    return np.diag(slope) + together * (1 - slope * mean)


def row_weights(codes: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """Each row's weight in each group's mean, up to scale; some may be negative.

    They give the corrected estimate if any group is known, or else the linear one.
    """
    b = _memberships(codes, proba)
    return b if (codes >= 0).any() else b @ _inverse(b.T @ b)


@np.errstate(divide="ignore", invalid="ignore")
def group_brackets(
    values: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    proba: np.ndarray,
    units: np.ndarray | None = None,
) -> Brackets:
    """Estimates between which each group's mean lies; ``row_weights`` give the first.

    ``weights`` are 0 for rows outside the mean, and ``units`` are the codes of clusters
    of rows that are not independent.
    """
    b, n_groups = _memberships(codes, proba), proba.shape[1]
    centre = np.average(values, weights=weights) if weights.any() else 0.0
    terms = np.empty((len(b), 2 * n_groups))
    weighted = np.multiply(b, weights[:, np.newaxis], out=terms[:, n_groups:])
    np.multiply(weighted, (values - centre)[:, np.newaxis], out=terms[:, :n_groups])
    totals, sizes = values @ weighted, weights @ b
    # Each estimate weights the rows by ``b @ column``, for a column of a small matrix.
    maps = [np.eye(n_groups)]
    if (codes < 0).all():
        gram = weighted.T @ b
        # Before the weighted estimate come the linear one from all rows, which is right
        # if the clue tells nothing but the group, and the linear one from these rows.
        maps = [_inverse(b.T @ b), _inverse(gram), *maps, _against_rest(gram, sizes)]
    columns = np.hstack(maps)
    columns = columns / np.where(sizes @ columns > 0, sizes @ columns, np.nan)
    estimates = totals @ columns

    n_units = np.count_nonzero(weights)
    if units is not None:
        n_units = np.count_nonzero(np.bincount(units, weights))
        rows = np.arange(len(units))
        terms = sparse.csr_array((np.ones(len(rows)), (units, rows))) @ terms
    moments = terms.T @ terms
    influence = np.vstack([columns, -columns * (estimates - centre)])
    # The change that one unit can make to a share is the sum of the squared weights.
    steps = np.einsum("ij,ik,kj->j", columns, moments[n_groups:, n_groups:], columns)
    shape = len(maps), n_groups
    return Brackets(
        estimates.reshape(shape),
        (influence.T @ moments @ influence).reshape(*shape, *shape),
        steps.reshape(shape) * (values.dtype == bool),
        expected_counts(codes, proba, weights),
        int(n_units),
        are_shares=values.dtype == bool,
    )


def expected_counts(
    codes: np.ndarray, proba: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The weight of each group's known rows, plus its probability in the others."""
    known = codes >= 0
    counts = np.bincount(codes[known], weights[known], proba.shape[1])
    return counts + (weights * ~known) @ proba
