"""Finding equal rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix
from ..._utils.versioned import Versioned
from .neighbors import Found


def number_distinct(X: Matrix) -> np.ndarray:
    """Give equal rows one number, in the order in which they first occur."""
    if _surely_distinct(X):
        return np.arange(len(X))
    digests = (blake2b(row, digest_size=16).digest() for row in _row_bytes(X))
    keys = np.fromiter(digests, "S16", X.shape[0])
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[numbers]


def _surely_distinct(X: Matrix) -> bool:
    """Whether a checksum of a few columns, which is quick, rules out equal rows."""
    if not isinstance(X, np.ndarray):
        return False
    sums = np.zeros(len(X))
    with np.errstate(over="ignore", invalid="ignore"):
        for j in range(0, X.shape[1], 1 + X.shape[1] // 8):
            sums += np.sqrt(2 + j) * X[:, j].astype(np.float64)
    sums.sort()
    return bool((sums[:-1] < sums[1:]).all())


def _row_bytes(X: Matrix) -> Iterator[bytes]:
    """Bytes that are equal for equal rows; adding 0 makes -0.0 into 0.0."""
    if not sparse.issparse(X):
        return ((row + 0).tobytes() for row in X)
    X = X.copy()
    X.sum_duplicates()
    X.eliminate_zeros()
    spans = map(slice, X.indptr[:-1], X.indptr[1:])
    return (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)


@dataclass(frozen=True, eq=False)
class Duplicates(Versioned):
    """The nodes, grouped into distinct points, since copies trap an HNSW search.

    The nodes at point ``p`` are ``members[starts[p]:starts[p + 1]]``.
    """

    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def among(cls, nodes: np.ndarray) -> Self:
        """Group the equal rows of ``nodes``."""
        point_of = number_distinct(nodes)
        sizes = np.bincount(point_of)
        return cls(point_of.argsort(kind="stable"), np.r_[0, sizes.cumsum()])

    @property
    def n_points(self) -> int:
        """The number of distinct points."""
        return len(self.starts) - 1

    def points(self, nodes: np.ndarray) -> np.ndarray:
        """The distinct rows of ``nodes``."""
        if self.n_points == len(nodes):
            return nodes
        return nodes[self.members[self.starts[:-1]]]

    def expand(self, squares: np.ndarray, points: np.ndarray, k: int) -> Found:
        """The first ``k`` nodes at each query's nearest ``points``."""
        if self.n_points == len(self.members):
            return squares, points
        starts = self.starts[points]
        sizes = self.starts[points + 1] - starts
        before = sizes.cumsum(axis=1) - sizes
        taken = np.clip(k - before, 0, sizes).ravel()
        slots = np.repeat(starts - before, taken).reshape(-1, k) + np.arange(k)
        return np.repeat(squares, taken).reshape(-1, k), self.members[slots]
