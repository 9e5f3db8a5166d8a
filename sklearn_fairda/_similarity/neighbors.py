"""Squared distances of the pairs that a graph keeps.

A sparse result stores a pair at distance 0 as an explicit zero; a dense one holds
``inf`` for the pairs that are left out.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from .._base.memory import require_memory, row_blocks
from .._base.rows import Matrix
from .space import spaced_rows

_MOST_TREE_FEATURES = 7  # beyond, a tree visits so many nodes that a scan is faster
_FEW_NODES = 500  # too few to repay loading the compiled scan
_BYTES_PER_EDGE = 80  # the peak, while a sparse graph is made symmetric
_DENSE_SHARE = 8 / _BYTES_PER_EDGE


def nearest(
    queries: np.ndarray, nodes: np.ndarray, k: int, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances and positions of the ``k`` nearest nodes, nearest first."""
    if device != "cpu":
        from .gpu import nearest_on_device

        return nearest_on_device(queries, nodes, k, device)
    if nodes.shape[1] > _MOST_TREE_FEATURES and len(nodes) > _FEW_NODES:
        from .scan import nearest_by_scan

        return nearest_by_scan(queries, nodes, k)
    tree = KDTree(nodes)
    found = [
        tree.query(queries[block], range(1, k + 1))
        for block in gen_batches(len(queries), 2048)  # lets Ctrl-C through
    ]
    distances, positions = map(np.concatenate, zip(*found, strict=True))
    return distances**2, positions


def nearest_pairs(
    queries: np.ndarray, nodes: np.ndarray, k: int, radius: float, device: str
) -> sparse.csr_array:
    """Each query's ``k`` nearest nodes within ``radius``; no node pairs with itself."""
    n_queries, is_self = len(queries), queries is nodes
    k = min(k + is_self, len(nodes))
    require_memory(
        _BYTES_PER_EDGE * n_queries * k,
        f"A graph of {n_queries} rows and {k - is_self} neighbours each",
        "Lower n_neighbors.",
    )
    squares, positions = nearest(queries, nodes, k, device)
    kept = squares <= radius**2
    if is_self:
        itself = positions == np.arange(n_queries)[:, np.newaxis]
        # Duplicates can crowd a row out of its own list.
        itself[:, -1] |= ~itself.any(axis=1)
        kept &= ~itself
    starts = np.concatenate([[0], kept.sum(axis=1).cumsum()])
    return sparse.csr_array(
        (squares[kept], positions[kept], starts), shape=(n_queries, len(nodes))
    )


def pairs_within(
    queries: np.ndarray, nodes: np.ndarray, radius: float, *, allow_dense: bool
) -> Matrix:
    """All pairs within ``radius``, stored in the form that takes less memory."""
    is_self, n_pairs = queries is nodes, len(queries) * len(nodes)
    # Distances come from inner products, which are accurate only near the origin.
    centre = np.median(spaced_rows(nodes), axis=0)
    queries, nodes = queries - centre, nodes - centre
    share = 1.0
    if radius < np.inf:
        probe = _squared_distances(spaced_rows(queries, 32), nodes)
        share = float(np.mean(probe <= radius**2))
    is_dense = allow_dense and share > _DENSE_SHARE
    require_memory(
        n_pairs * (9 if is_dense else share * _BYTES_PER_EDGE),
        f"A graph with {share:.1%} of the {len(queries)} x {len(nodes)} pairs",
        "Set n_neighbors, for example to 10, or a smaller radius.",
    )
    if not is_dense:
        pairs = _sparse_pairs(queries, nodes, radius)
        if is_self:
            pairs = pairs.tocoo()
            off = pairs.row != pairs.col
            edges = (pairs.data[off], (pairs.row[off], pairs.col[off]))
            pairs = sparse.csr_array(edges, shape=pairs.shape)
        return pairs
    squares = _squared_distances(queries, nodes)
    if radius < np.inf:
        np.putmask(squares, squares > radius**2, np.inf)
    if is_self:
        np.fill_diagonal(squares, np.inf)
    return squares


def _sparse_pairs(queries: np.ndarray, nodes: np.ndarray, radius: float) -> Matrix:
    algorithm = "brute" if nodes.shape[1] > _MOST_TREE_FEATURES else "kd_tree"
    search = NearestNeighbors(radius=radius, algorithm=algorithm).fit(nodes)
    blocks = [
        search.radius_neighbors_graph(queries[block], mode="distance")
        for block in gen_batches(len(queries), 2048)
    ]
    pairs = sparse.csr_array(sparse.vstack(blocks))
    pairs.data **= 2
    return pairs


def _squared_distances(queries: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """As ``euclidean_distances(squared=True)``, in one product instead of 4 passes."""
    left = np.column_stack([queries, np.square(queries).sum(1), np.ones(len(queries))])
    right = np.column_stack([-2 * nodes, np.ones(len(nodes)), np.square(nodes).sum(1)])
    squares = np.empty((len(queries), len(nodes)))
    for block in row_blocks(*squares.shape):
        np.abs(np.matmul(left[block], right.T, out=squares[block]), out=squares[block])
    return squares
