"""The rows on which trees are grown, and the edges that tie their scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.rows import take_rows
from .._data.side_data import FitData
from .._data.table import differs
from .._data.variants import Variants


@dataclass(frozen=True, eq=False)
class TrainingGraph:
    """A table's values as ``rows``, labelled ones first, and symmetric ``edges``.

    The last rows are the variants at the positions ``tied``, of the rows ``owners``.
    """

    rows: np.ndarray
    edges: sparse.csr_array
    tied: np.ndarray | None = None
    owners: np.ndarray | None = None

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """These rows, with no edge."""
        return cls(rows, sparse.csr_array((len(rows), len(rows))))

    def raw_others(self, data: FitData) -> list[Any]:
        """The rows after the labelled ones, in the user's own form."""
        if self.tied is None or not len(self.tied) or data.raw.variants is None:
            return list(data.raw.targets)
        return [*data.raw.targets, take_rows(data.raw.variants.values, self.tied)]

    def masses(self, weights: np.ndarray) -> np.ndarray:
        """How many rows each node stands for, from the labelled rows' ``weights``."""
        variants = weights[:0] if self.owners is None else weights[self.owners]
        n_targets = len(self.rows) - len(weights) - len(variants)
        return np.r_[weights, np.ones(n_targets, weights.dtype), variants]

    def with_edges(self, edges: sparse.csr_array, total: float | None) -> Self:
        """With more ``edges``, scaled to sum to ``total`` when each counts once."""
        if total is not None and (present := edges.sum()):
            edges = edges * (2 * total / present)
        return replace(self, edges=self.edges + edges)

    def with_ties(
        self,
        variants: Variants,
        used: np.ndarray,
        weights: np.ndarray,
        total: float | None,
    ) -> Self:
        """With the ``variants`` that differ in a ``used`` column, tied to their rows.

        A row's ties share its weight, before all are scaled to ``total``.
        """
        values, originals = variants.values[:, used], self.rows[:, used][variants.rows]
        tied = np.flatnonzero(differs(values, originals).any(axis=1))
        # Several variants of a row often differ only in columns that no tree sees.
        is_new = np.diff(variants.rows[tied], prepend=-1) > 0
        is_new[1:] |= differs(values[tied[1:]], values[tied[:-1]]).any(axis=1)
        tied = tied[is_new]
        owners = variants.rows[tied]
        shares = weights[owners] / np.bincount(owners)[owners]

        size = len(self.rows) + len(owners)
        ends = (owners, np.arange(len(self.rows), size))
        ties = sparse.csr_array((shares, ends), shape=(size, size))
        edges = self.edges.copy()
        edges.resize(size, size)
        rows = np.vstack([self.rows, variants.values[tied]])
        return type(self)(rows, edges, tied, owners).with_edges(ties + ties.T, total)
