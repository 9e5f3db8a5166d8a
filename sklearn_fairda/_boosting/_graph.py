"""The rows on which trees are grown, and the edges that tie their scores."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data.table import differs
from .._data.variants import Variants


@dataclass(frozen=True, eq=False)
class TrainingGraph:
    """A table's values as ``rows``, labelled ones first, and symmetric ``edges``."""

    rows: np.ndarray
    edges: sparse.csr_array

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """These rows, with no edge."""
        return cls(rows, sparse.csr_array((len(rows), len(rows))))

    def with_edges(self, edges: sparse.csr_array, total: float) -> Self:
        """With more ``edges``, scaled to sum to ``total`` when each counts once."""
        if not (present := edges.sum()):
            return self
        return replace(self, edges=self.edges + edges * (2 * total / present))

    def with_ties(
        self, variants: Variants, used: np.ndarray, weights: np.ndarray
    ) -> Self:
        """With the ``variants`` that differ in a ``used`` column, tied to their rows.

        A row's ties share its weight, and all ties together weigh as much as all the
        labelled rows: the mean degree is 1.
        """
        tied, owners, shares = find_ties(self.rows, variants, used, weights)
        size = len(self.rows) + len(owners)
        ends = (owners, np.arange(len(self.rows), size))
        ties = sparse.csr_array((shares, ends), shape=(size, size))
        edges = self.edges.copy()
        edges.resize(size, size)
        grown = type(self)(np.vstack([self.rows, tied]), edges)
        return grown.with_edges(ties + ties.T, weights.sum())


class Ties(NamedTuple):
    """The variants, the positions of their rows, and their shares of the weight."""

    values: np.ndarray
    owners: np.ndarray
    shares: np.ndarray


def find_ties(
    rows: np.ndarray, variants: Variants, used: np.ndarray, weights: np.ndarray
) -> Ties:
    """The variants that differ in a ``used`` column; those of a row weigh alike."""
    values = variants.values[:, used]
    seen = np.flatnonzero(differs(values, rows[:, used][variants.rows]).any(axis=1))
    # Several variants of a row often differ only in columns that the trees never see.
    is_new = np.diff(variants.rows[seen], prepend=-1) > 0
    is_new[1:] |= differs(values[seen[1:]], values[seen[:-1]]).any(axis=1)
    seen = seen[is_new]
    owners = variants.rows[seen]
    shares = weights[owners] / np.bincount(owners)[owners]
    return Ties(variants.values[seen], owners, shares)
