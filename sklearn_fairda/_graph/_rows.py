"""The rows of a fit as the nodes of a graph, in which identical rows are one node.

A node's mass is the total weight of its rows. So a weight of 2 acts as a repeated row,
and repeats do not fill each other's lists of neighbours.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.rows import Matrix, join_rows
from .._data.side_data import FitData, RawRows
from .similarity.duplicates import number_distinct


def parts_of(data: FitData | RawRows) -> list[Any]:
    """``X``, each target domain, then the variants."""
    variants = [] if data.variants is None else [data.variants.values]
    return [data.X, *data.targets, *variants]


def row_weights(data: FitData) -> np.ndarray:
    """A weight for each row of ``parts_of(data)``; a variant has its original's."""
    variants = [] if data.variants is None else data.weights[data.variants.rows]
    return np.r_[data.weights, np.ones(sum(X.shape[0] for X in data.targets)), variants]


@dataclass(frozen=True, eq=False)
class NodeRows:
    """Distinct rows, in the order in which they first occur in ``parts_of``."""

    X: Matrix
    members: sparse.csr_array  # the weight of each row, in the row of its node
    node_of: np.ndarray  # for each row
    n_labelled: int  # this many first nodes hold the labelled rows
    originals: np.ndarray  # the rows of which the last rows are variants

    @classmethod
    def merge(cls, data: FitData, *, relative: bool, cross: bool = False) -> Self:
        """With ``cross``, labelled rows share no node with the others.

        With ``relative``, the nodes of ``X``, and those of ``X_target``, get a mean
        mass of 1, so that the unit of ``sample_weight`` does not matter.
        """
        rows, n_samples = join_rows(*parts_of(data)), data.X.shape[0]
        node_of = number_distinct(rows)
        if cross:
            node_of[n_samples:] += len(node_of)
            node_of = number_distinct(node_of[:, np.newaxis])
        originals = np.zeros(0, int) if data.variants is None else data.variants.rows
        weights = row_weights(data)[: len(node_of) - len(originals)]
        for part in (slice(n_samples), slice(n_samples, len(weights))):
            if relative and (total := weights[part].sum()):
                weights[part] *= len(np.unique(node_of[part])) / total
        weights = np.r_[weights, weights[originals]]
        if node_of.max() + 1 < len(node_of):
            rows = rows[np.unique(node_of, return_index=True)[1]]
        members = sparse.csr_array((weights, (node_of, np.arange(len(node_of)))))
        return cls(rows, members, node_of, node_of[:n_samples].max() + 1, originals)

    @classmethod
    def unmerged(cls, X: Matrix) -> Self:
        """Each row of ``X`` as a labelled node of mass 1."""
        n = X.shape[0]
        identity = sparse.eye_array(n, format="csr")
        return cls(X, identity, np.arange(n), n, np.zeros(0, int))

    @property
    def mass(self) -> np.ndarray:
        """The total weight of each node's rows."""
        return self.members.sum(axis=1)

    @property
    def ties(self) -> sparse.csr_array | None:
        """The weight of the variants that tie one node to another."""
        if not len(self.originals):
            return None
        variants = self.members[:, -len(self.originals) :].tocoo()
        ends = self.node_of[self.originals[variants.col]], variants.row
        weights = variants.data * (ends[0] != ends[1])
        return sparse.csr_array((weights, ends), shape=(self.X.shape[0],) * 2)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each node's weighted mean of ``values``, which have a row for each row."""
        return sparse.diags_array(1 / self.mass) @ self.members @ values

    def pool(self, y: Matrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of ``y`` at each labelled node, and the node's total weight."""
        nodes = self.node_of[: len(weights)]
        totals = np.bincount(nodes, weights)
        shares = weights / np.where(totals > 0, totals, 1)[nodes]
        return sparse.csr_array((shares, (nodes, np.arange(len(nodes))))) @ y, totals
