"""Exact nearest neighbours by a scan of all pairs, for rows with many features.

A float32 product gives a lower bound on each squared distance, and only the few
pairs that the bound cannot rule out are measured, from float64 differences. That is
several times faster than scikit-learn's brute-force search. It also settles ties by
position, where that search leaves them to rounding, which depends on the batch.
"""

from functools import partial

import numpy as np
from sklearn.utils import gen_batches

from ..._utils.compiled import compile_cached
from .space import spaced_rows

# A tile of bounds stays in the processor's cache between the product and the scan.
_TILE_QUERIES, _TILE_NODES = 128, 1024
_RUN = 64


def nearest_by_scan(
    queries: np.ndarray, nodes: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances and positions of the ``k`` nearest nodes, nearest first."""
    queries, nodes = (np.ascontiguousarray(a, np.float64) for a in (queries, nodes))
    centre = np.median(spaced_rows(nodes), axis=0)
    unit = max(
        np.ptp(queries), np.ptp(nodes), np.abs(queries[0] - centre).max(), 1e-100
    )
    # More than float32 can lose in a product of this length.
    shrink = 1 - (nodes.shape[1] + 8) * 2.0**-22

    right = np.empty((len(nodes), nodes.shape[1] + 1), np.float32)
    for tile in gen_batches(len(nodes), _TILE_NODES):
        scaled = (nodes[tile] - centre) / unit
        right[tile, :-1] = -2 * scaled
        right[tile, -1] = shrink * np.square(scaled).sum(axis=1)

    squares = np.full((len(queries), k), np.inf)
    positions = np.zeros((len(queries), k), np.intp)
    for block in gen_batches(len(queries), _TILE_QUERIES):
        scaled = (queries[block] - centre) / unit
        left = np.column_stack([scaled, np.ones(len(scaled))]).astype(np.float32)
        # The constant covers products that underflow.
        offsets = shrink * np.square(scaled).sum(axis=1) - 1e-30
        state = (queries[block], offsets, squares[block], positions[block])
        for start in range(0, len(nodes), _TILE_NODES):
            bounds = left @ right[start : start + _TILE_NODES].T
            _keep_nearer(bounds, float(unit) ** 2, nodes, start, *state)
    return squares, positions


@partial(compile_cached, nogil=True)
def _keep_nearer(
    bounds: np.ndarray,
    squared_unit: float,
    nodes: np.ndarray,
    start: int,
    queries: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Insert one tile's nodes into the sorted lists ``squares`` and ``positions``."""
    for i in range(len(queries)):
        for first in range(0, bounds.shape[1], _RUN):
            if squares[i, -1] == 0:
                break
            limit = np.float32(squares[i, -1] / squared_unit - offsets[i])
            run = bounds[i, first : first + _RUN]
            # Without a branch, this loop is vectorised; most runs end here.
            is_open = False
            for j in range(len(run)):
                is_open |= run[j] <= limit
            if not is_open:
                continue
            for j in range(len(run)):
                if run[j] > limit:
                    continue
                node, square = start + first + j, 0.0
                for feature in range(nodes.shape[1]):
                    square += (queries[i, feature] - nodes[node, feature]) ** 2
                slot = squares.shape[1] - 1
                if square >= squares[i, slot]:
                    continue
                while slot and squares[i, slot - 1] > square:
                    squares[i, slot] = squares[i, slot - 1]
                    positions[i, slot] = positions[i, slot - 1]
                    slot -= 1
                squares[i, slot], positions[i, slot] = square, node
