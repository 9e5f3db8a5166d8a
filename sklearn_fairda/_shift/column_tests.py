"""Which of the user's columns have another distribution in the target."""

import numpy as np
from scipy import sparse
from scipy.stats import hypergeom

from .._data.rows import Matrix
from .._data.table import Categories, TableView
from .overlap import compare_samples


def compare_columns(
    view: TableView | None, source: Matrix, target: Matrix
) -> tuple[np.ndarray, np.ndarray]:
    """The size of each column's change, from 0 to 1, and its p-value.

    Numbers get Kolmogorov and Smirnov's gap and test. Categories, and whether a cell is
    missing, get the total variation, and Fisher's exact test of each level. A sparse
    column is compared in how often it is not zero. If the domains are tables, they
    are the values of the columns that ``view`` reads.
    """
    sizes = source.shape[0], target.shape[0]
    if sparse.issparse(source):
        own, other = (np.ravel((x != 0).sum(axis=0)) for x in (source, target))
        return np.abs(own / sizes[0] - other / sizes[1]), _fisher(own, other, *sizes)
    columns = list(view.read.values()) if view else [None] * source.shape[1]
    gaps, pvalues = np.zeros(len(columns)), np.ones(len(columns))
    for j, column in enumerate(columns):
        first, second = source[:, j], target[:, j]
        if isinstance(column, Categories):
            gaps[j], pvalues[j] = _compare_levels(first, second)
            continue
        found = []
        if np.isnan(first).any() or np.isnan(second).any():
            found.append(_compare_levels(np.isnan(first), np.isnan(second)))
            first, second = first[~np.isnan(first)], second[~np.isnan(second)]
        if len(first) and len(second):
            found.append(compare_samples(first, second))
        gaps[j] = max(gap for gap, _ in found)
        pvalues[j] = len(found) * min(pvalue for _, pvalue in found)
    return gaps, pvalues.clip(max=1)


def _compare_levels(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    levels, codes = np.unique(np.r_[first, second], return_inverse=True)
    own, other = (
        np.bincount(part, minlength=len(levels))
        for part in np.split(codes, [len(first)])
    )
    gap = np.abs(own / len(first) - other / len(second)).sum() / 2
    n_tests = len(levels) if len(levels) > 2 else 1
    return gap, n_tests * _fisher(own, other, len(first), len(second)).min()


def _fisher(own: np.ndarray, other: np.ndarray, m: int, n: int) -> np.ndarray:
    """Two-sided p-values, for ``own`` of ``m`` rows against ``other`` of ``n``."""
    law = hypergeom(m + n, own + other, m)
    return np.minimum(2 * np.minimum(law.cdf(own), law.sf(own - 1)), 1)
