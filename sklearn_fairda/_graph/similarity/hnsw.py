"""Candidate neighbours from Voyager's HNSW index, in a form that can be pickled.

Voyager uses no OpenMP, so it cannot clash with torch or XGBoost, and it keeps no
threads between calls, so a process can fork. Its files state their format's version.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_info

from ..._utils.memory import require_memory
from ..._utils.versioned import Versioned
from ..._utils.warnings import warn
from .space import spaced_rows

_LINKS = 16
_BUILD_EFFORT = 40
_BYTES_PER_POINT = 8 * _LINKS + 130  # beside the vector itself
ROWS_AT_ONCE = 2048  # Ctrl-C acts between the calls
_SCATTERED = 16  # one point in so many is inserted first, in a random order
_SORTING_COLUMNS = 16
_LARGEST = 2.0**40  # float32 can sum the squares of such values


def local_order(points: np.ndarray) -> np.ndarray:
    """An order in which consecutive points tend to be near each other.

    Searches in this order visit the same parts of the index one after another, so that
    those parts stay in the processor's cache.
    """
    spread = spaced_rows(points).std(axis=0)
    columns = np.argsort(-spread, kind="stable")[:_SORTING_COLUMNS]
    return KDTree(points[:, columns], leafsize=32).indices


class Hnsw(Versioned):
    """An index of distinct points, which it holds in float32, centred and scaled."""

    def __init__(self, points: np.ndarray) -> None:
        n_points, n_features = points.shape
        require_memory(
            n_points * (4 * n_features + _BYTES_PER_POINT),
            f"The neighbour index of {n_points} x {n_features} values",
            "Reduce the features first, or set neighbor_search='exact'.",
        )
        sample = spaced_rows(points)
        self.centre = np.median(sample, axis=0)
        spread = np.median(np.abs(sample - self.centre).max(axis=1)) or 1.0
        self.unit = float(2 ** np.ceil(np.log2(spread)))  # divides without rounding
        # A Voyager index, or after unpickling the bytes of its file.
        self._index: Any = self._build(points)

    def _vectors(self, points: np.ndarray) -> np.ndarray:
        """``points`` as the index holds them, padded to a width that is fast."""
        n_points, n_features = points.shape
        vectors = np.zeros((n_points, n_features + -n_features % 4), np.float32)
        limit = _LARGEST * self.unit
        moved = np.clip(points - self.centre, -limit, limit)
        vectors[:, :n_features] = moved / self.unit
        return vectors

    def _build(self, points: np.ndarray) -> Any:
        from voyager import Index, Space

        index = Index(
            Space.Euclidean,
            self._vectors(points[:1]).shape[1],
            M=_LINKS,
            ef_construction=_BUILD_EFFORT,
            random_seed=1,
            max_elements=len(points),
        )
        # The scattered points give the index its long links.
        order = local_order(points)
        first = np.random.default_rng(0).permutation(order[::_SCATTERED])
        order = np.r_[first, np.delete(order, np.s_[::_SCATTERED])]
        for block in gen_batches(len(order), ROWS_AT_ONCE):
            # With more threads, the links would depend on their timing.
            ids = order[block]
            index.add_items(self._vectors(points[ids]), ids.tolist(), num_threads=1)
        return index

    def open(self, points: Callable[[], np.ndarray]) -> None:
        """Read the stored index once after unpickling, or rebuild it of ``points``."""
        from voyager import Index

        if not isinstance(stored := self._index, np.ndarray):
            return
        try:
            self._index = Index.load(io.BytesIO(stored.tobytes()))
        except (RuntimeError, ValueError) as error:
            warn(
                f"The installed voyager cannot read this model's neighbour index "
                f"({error}), so the index is built again. Save the model again to "
                "keep the new index."
            )
            self._index = self._build(points())

    def candidates(
        self, queries: np.ndarray, k: int, effort: int, n_threads: int
    ) -> np.ndarray:
        """The positions of ``k`` near points; -1 for a query that reaches fewer.

        ``effort`` is the number of points that the search keeps in view, HNSW's "ef".
        """
        from voyager import RecallError

        vectors = self._vectors(queries)
        try:
            found = self._index.query(vectors, k, n_threads, max(effort, k))[0]
        except RecallError:
            if len(vectors) == 1:
                return np.full((1, k), -1)
            rows = queries[:, np.newaxis]
            found = np.vstack([self.candidates(row, k, effort, 1) for row in rows])
        return found.astype(np.intp)

    def __getstate__(self) -> dict[str, Any]:
        stored = self._index
        if not isinstance(stored, np.ndarray):
            stored = np.frombuffer(stored.as_bytes(), np.uint8)
        return super().__getstate__() | {"_index": stored}


def search_threads() -> int:
    """As many threads as BLAS may use, which joblib and threadpoolctl limit."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return min((pool["num_threads"] for pool in pools), default=1)
