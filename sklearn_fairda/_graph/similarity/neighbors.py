"""Finding the pairs that a graph keeps: the nearest, or all within a radius."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from ..._utils.memory import require_memory
from .pairs import DensePairs, SparsePairs
from .space import spaced_rows

Found = tuple[np.ndarray, np.ndarray]  # squared distances and positions, nearest first

MOST_TREE_FEATURES = 6  # beyond, a tree visits so many nodes that a scan is faster
_FEW_NODES = 500  # too few to repay loading the compiled scan
_MOST_TIED = 256  # among more nodes at one distance, the tree chooses
_QUERIES_AT_ONCE = 2048  # Ctrl-C acts between the calls
_BYTES_PER_EDGE = 80  # the peak, while a sparse graph is made symmetric
_DENSE_SHARE = 8 / _BYTES_PER_EDGE


def scan(queries: np.ndarray, nodes: np.ndarray, k: int) -> Found:
    """``nearest_by_scan``, imported on first use because numba is slow to import."""
    from .scan import nearest_by_scan

    return nearest_by_scan(queries, nodes, k)


def nearest(
    queries: np.ndarray, nodes: np.ndarray, k: int, device: str, sorts_ties: bool = True
) -> Found:
    """The ``k`` nearest nodes. Without ``sorts_ties``, a k-d tree settles ties."""
    if device != "cpu":
        from .gpu import nearest_on_device

        return nearest_on_device(queries, nodes, k, device)
    if nodes.shape[1] > MOST_TREE_FEATURES and len(nodes) > _FEW_NODES:
        return scan(queries, nodes, k)
    tree = KDTree(nodes)
    found = [
        _by_tree(tree, queries[block], k, k + 1)
        if sorts_ties
        else tree.query(queries[block], range(1, k + 1))
        for block in gen_batches(len(queries), _QUERIES_AT_ONCE)
    ]
    distances, positions = map(np.concatenate, zip(*found, strict=True))
    return distances**2, positions


def _by_tree(
    tree: KDTree, queries: np.ndarray, k: int, n_found: int
) -> tuple[np.ndarray, np.ndarray]:
    """Settle ties by position, as the scan does, and not by the order of the features.

    It looks further for a query whose tie for the last place may go on.
    """
    distances, positions = tree.query(queries, range(1, n_found + 1))
    order = np.lexsort((positions, distances))[:, :k]
    is_open = distances[:, k - 1] == distances[:, -1]
    distances, positions = distances[:, :k], np.take_along_axis(positions, order, 1)
    if is_open.any() and n_found - k < _MOST_TIED:
        further = _by_tree(tree, queries[is_open], k, k + 4 * (n_found - k))
        positions[is_open] = further[1]
    return distances, positions


def list_length(queries: np.ndarray, nodes: np.ndarray, n_neighbors: int) -> int:
    """How many nodes to find for each query; refuses if the graph will not fit."""
    n_queries, is_self = len(queries), queries is nodes
    k = min(n_neighbors + is_self, len(nodes))
    require_memory(
        _BYTES_PER_EDGE * n_queries * k,
        f"A graph of {n_queries} rows and {k - is_self} neighbours each",
        "Lower n_neighbors.",
    )
    return k


def nearest_pairs(
    queries: np.ndarray, nodes: np.ndarray, k: int, radius: float, search: Callable
) -> SparsePairs:
    """Each query's ``k`` nearest nodes within ``radius``; no node pairs with itself."""
    n_queries, is_self = len(queries), queries is nodes
    squares, positions = search(queries, nodes, list_length(queries, nodes, k))
    kept = squares <= radius**2
    if is_self:
        itself = positions == np.arange(n_queries)[:, np.newaxis]
        # Duplicates can crowd a row out of its own list.
        itself[:, -1] |= ~itself.any(axis=1)
        kept &= ~itself
    starts = np.concatenate([[0], kept.sum(axis=1).cumsum()])
    index = np.int32 if max(kept.size, len(nodes)) < 2**31 else np.int64
    edges = (squares[kept], positions[kept].astype(index), starts.astype(index))
    return SparsePairs(sparse.csr_array(edges, shape=(n_queries, len(nodes))))


def pairs_within(
    queries: np.ndarray, nodes: np.ndarray, radius: float, *, dense_ok: bool
) -> DensePairs | SparsePairs:
    """All pairs within ``radius``, stored in the form that takes less memory."""
    is_self, n_pairs = queries is nodes, len(queries) * len(nodes)
    # Distances come from inner products, which are accurate only near the origin.
    centre = np.median(spaced_rows(nodes), axis=0)
    queries, nodes = queries - centre, nodes - centre
    share = 1.0
    if radius < np.inf:
        probe = DensePairs(spaced_rows(queries, 32), nodes, radius, False)
        share = float(probe.weigh(0).mean())
    is_dense = dense_ok and share > _DENSE_SHARE
    require_memory(
        n_pairs * (8 if is_dense else share * _BYTES_PER_EDGE),
        f"A graph with {share:.1%} of the {len(queries)} x {len(nodes)} pairs",
        "Set n_neighbors, for example to 10, or a smaller radius.",
    )
    if is_dense:
        return DensePairs(queries, nodes, radius, is_self)

    algorithm = "brute" if nodes.shape[1] > MOST_TREE_FEATURES else "kd_tree"
    search = NearestNeighbors(radius=radius, algorithm=algorithm).fit(nodes)
    blocks = [
        search.radius_neighbors_graph(queries[block], mode="distance")
        for block in gen_batches(len(queries), _QUERIES_AT_ONCE)
    ]
    found = sparse.vstack(blocks, format="coo")
    kept = found.row != found.col if is_self else slice(None)
    edges = (found.data[kept] ** 2, (found.row[kept], found.col[kept]))
    return SparsePairs(sparse.csr_array(edges, shape=found.shape))
