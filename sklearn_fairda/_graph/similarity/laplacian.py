"""The three Laplacians, each as ``L = diag(diagonal) - weights``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix, dense
from ..._utils.memory import row_blocks
from ..._utils.versioned import Versioned

LAPLACIANS = ("unnormalized", "symmetric", "random_walk")

NO_WEIGHT = 1e-280  # dividing by less could overflow


@dataclass(frozen=True, eq=False)
class Normalization(Versioned):
    """How a graph's weights were rescaled, so that new rows can be treated alike."""

    kind: str
    # The row sums of W and of D^-½ W D^-½, where the kind needs them.
    degrees: np.ndarray | None = None
    walk_degrees: np.ndarray | None = None
    scale: float = 1.0  # the factor on the whole Laplacian
    copies: np.ndarray | None = None  # how many neighbours a node counts as, if not 1

    def extend(self, weights: Matrix) -> tuple[Matrix, np.ndarray]:
        """The ``weights`` and ``diagonal`` of new rows; the nodes keep their degrees.

        A new row's edge to itself weighs 1 minus its largest weight to a node. That is
        1 for an isolated row, as in the fit. It is 0 for a row that coincides with a
        node, because ``weights`` then already holds that edge.
        """
        loops = 1 - dense(weights.max(axis=1)).ravel()
        if (copies := self.copies) is not None:
            multiply_entries(weights, lambda _, j: copies[j])
        diagonal, *_ = self._normalize(weights, loops)
        weights *= self.scale
        return weights, self.scale * diagonal

    @property
    def loops(self) -> np.ndarray | float:
        """The rescaled weight from a row to itself and its copies."""
        loops = self.scale if self.copies is None else self.scale * self.copies
        for degrees in (self.degrees, self.walk_degrees):
            loops = loops if degrees is None else loops / degrees
        return loops

    def _normalize(
        self, weights: Matrix, loops: Any, mass: Any = 1.0
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Rescale ``weights`` in place; return the diagonal and the rows' degrees."""
        if self.kind == "unnormalized":
            return weights.sum(axis=1), None, None
        sums = weights.sum(axis=1)
        own = loops + sums / mass
        other = own if self.degrees is None else self.degrees
        multiply_entries(weights, lambda i, j: 1 / np.sqrt(own[i] * other[j]))
        if self.kind == "symmetric":
            return sums / own, own, None
        walk = loops / own + weights.sum(axis=1) / mass
        other = walk if self.walk_degrees is None else self.walk_degrees
        multiply_entries(weights, lambda i, j: 0.5 / walk[i] + 0.5 / other[j])
        return weights.sum(axis=1), own, walk


def multiply_entries(
    weights: Matrix, factor: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> None:
    """Multiply entry ``(i, j)`` by ``factor(i, j)``."""
    rows, columns = map(np.arange, weights.shape)
    if sparse.issparse(weights):
        weights.data *= factor(rows.repeat(np.diff(weights.indptr)), weights.indices)
        return
    for block in row_blocks(*weights.shape):
        weights[block] *= factor(rows[block, np.newaxis], columns)


@dataclass(frozen=True, eq=False)
class Laplacian:
    """A positive semi-definite Laplacian, dense or sparse as its graph is."""

    weights: Matrix
    diagonal: np.ndarray
    normalization: Normalization

    @classmethod
    def of(
        cls,
        weights: Matrix,
        kind: str,
        total: float | None = None,
        mass: Any = 1.0,
        copies: np.ndarray | None = None,
    ) -> Self:
        """Build it from ``weights``, which are overwritten and scaled to ``total``.

        ``mass`` is as in ``build_graph``, and ``copies`` as in ``Normalization``.
        """
        loops = 1.0 if copies is None else copies
        diagonal, *degrees = Normalization(kind)._normalize(weights, loops, mass)
        scale = 1.0
        if total is not None and (present := weights.sum()) > NO_WEIGHT:
            scale = float(total / present)
            weights *= scale
        normalization = Normalization(kind, degrees[0], degrees[1], scale, copies)
        return cls(weights, scale * diagonal, normalization)

    @property
    def ignores_constants(self) -> bool:
        """Whether ``L @ 1`` is 0."""
        return self.normalization.kind != "symmetric"

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        """``L @ values``, for ``values`` of shape (n_nodes, n_columns)."""
        return self.diagonal[:, np.newaxis] * values - self.weights @ values

    def dense_tail(self, start: int = 0) -> np.ndarray:
        """``L[start:, start:]`` as a new array, in the order that LAPACK overwrites."""
        matrix = dense(-self.weights[start:, start:])
        np.fill_diagonal(matrix, self.diagonal[start:])
        return matrix.T


def count_pairs(mass: np.ndarray, n_source: int | None) -> tuple[float, float]:
    """How many ordered pairs may be joined, and the divisor of ``fᵀLf`` in ``R``.

    ``n_source`` says that the graph has only edges from its first rows to the rest.
    """
    if n_source is None:
        n = float(mass.sum())
        return n * (n - 1), n * n
    n_pairs = float(2 * mass[:n_source].sum() * mass[n_source:].sum())
    return n_pairs, n_pairs
