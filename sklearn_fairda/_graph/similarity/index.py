"""Approximate nearest neighbours, with exact distances.

The HNSW index only proposes candidates, and their distances are computed in float64.
Each query is treated on its own, so its result does not depend on its batch.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from ..._utils.versioned import Versioned
from .duplicates import Duplicates
from .hnsw import ROWS_AT_ONCE, Hnsw, local_order, search_threads
from .neighbors import Found, scan

_SPARE_CANDIDATES = 2  # for those that float32 puts in the wrong order
_MORE_EFFORT = 4
_BLOCK_VALUES = 2**22
# Neighbours that are nearer than this, relative to the query's length, differ in only
# the last few bits of a float32. So do the distances from a query of the other length.
_FINEST, _LONGEST = 2.0**-18, 2.0**14


@dataclass(frozen=True, eq=False)
class NeighborIndex(Versioned):
    """An index of the nodes of a graph, and how hard to search it.

    ``effort`` is the number of points that a search keeps in view. If the last
    neighbour found is beyond the squared distance ``far``, the query is an outlier or
    the search went astray, and it is repeated with more effort. If that neighbour is
    still beyond ``too_far``, the query gets the exact search.
    """

    hnsw: Hnsw  # of the distinct points
    duplicates: Duplicates
    effort: int
    far: float
    too_far: float

    def nearest(self, queries: np.ndarray, nodes: np.ndarray, k: int) -> Found:
        """The squared distances and positions of ``k`` near nodes, nearest first."""
        duplicates, is_self = self.duplicates, queries is nodes
        self.hnsw.open(lambda: duplicates.points(nodes))
        queries = duplicates.points(nodes) if is_self else queries
        n_points = min(k, duplicates.n_points)
        squares, points, unsure = self.nearest_points(queries, nodes, n_points)
        if unsure.any():
            squares[unsure], points[unsure] = scan(
                queries[unsure], duplicates.points(nodes), n_points
            )
        squares, positions = duplicates.expand(squares, points, k)
        if is_self and len(queries) < len(nodes):
            point_of = np.empty(len(nodes), np.intp)
            sizes = np.diff(duplicates.starts)
            point_of[duplicates.members] = np.arange(len(queries)).repeat(sizes)
            return squares[point_of], positions[point_of]
        return squares, positions

    def nearest_points(
        self, queries: np.ndarray, nodes: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``k`` near distinct points, and which queries need the exact search."""
        n_queries, n_features = queries.shape
        squares, points = np.empty((n_queries, k)), np.empty((n_queries, k), np.intp)
        unsure = np.empty(n_queries, bool)
        is_large = n_queries > ROWS_AT_ONCE
        order = local_order(queries) if is_large else np.arange(n_queries)
        n_threads = search_threads() if is_large else 1
        n_rows = _BLOCK_VALUES // ((k + _SPARE_CANDIDATES) * n_features)
        for block in gen_batches(n_queries, int(np.clip(n_rows, 1, ROWS_AT_ONCE))):
            rows = order[block]
            asked = queries[rows].astype(np.float64)
            near, found = self._search(asked, nodes, k, self.effort, n_threads)
            if (again := near[:, -1] > self.far).any():
                near[again], found[again] = self._search(
                    asked[again], nodes, k, _MORE_EFFORT * self.effort, n_threads
                )
            lengths = np.square(asked - self.hnsw.centre).sum(axis=1)
            squares[rows], points[rows] = near, found
            unsure[rows] = (
                (near[:, -1] > self.too_far)
                | (near[:, -1] < _FINEST**2 * lengths)
                | (np.sqrt(lengths) > _LONGEST * self.hnsw.unit)
            )
        return squares, points, unsure

    def _search(
        self, queries: np.ndarray, nodes: np.ndarray, k: int, effort: int, threads: int
    ) -> Found:
        """The nearest ``k`` candidates; ties go to the point that occurs first."""
        duplicates = self.duplicates
        n_candidates = min(k + _SPARE_CANDIDATES, duplicates.n_points)
        points = np.sort(self.hnsw.candidates(queries, n_candidates, effort, threads))
        rows = nodes[duplicates.members[duplicates.starts[points.clip(0)]]]
        differences = rows - queries[:, np.newaxis]
        squares = np.square(differences, out=differences).sum(axis=2)
        squares[points < 0] = np.inf
        best = np.argsort(squares, kind="stable")[:, :k]
        return np.take_along_axis(squares, best, 1), np.take_along_axis(points, best, 1)
