"""Choosing between the exact search and an index, by the recall of the index.

The recall is the share of the true neighbours that a search finds. It is measured
against the exact search, on one sample of the queries to set the effort, and on another
to report it. The samples have a fixed seed, so the same rows give the same graph.
"""

from dataclasses import replace

import numpy as np

from ..._utils.warnings import warn
from .duplicates import Duplicates
from .hnsw import Hnsw
from .index import NeighborIndex
from .neighbors import MOST_TREE_FEATURES, Found, scan

SEARCHES = ("auto", "exact", "approximate")
MOST_EXACT_ROWS = 100_000
# A node's own links lead to its neighbours. A new row has no links, so it needs this
# many times the effort for the same recall.
NEW_ROW_EFFORT = 3

_SAMPLE_ROWS = 1000
_WANTED_RECALL, _LEAST_RECALL = 0.93, 0.9
_NODES_PER_EFFORT = 1000  # a unit of effort costs about as much as scanning so many
_MOST_UNSURE = 0.5


def fit_index(
    queries: np.ndarray, nodes: np.ndarray, k: int, search: str, device: str
) -> tuple[NeighborIndex, float] | tuple[None, None]:
    """An index for the ``k`` nearest nodes, and its recall; or ``None`` to be exact.

    If ``queries`` are the ``nodes``, ``k`` counts the query itself.
    """
    is_slow = (
        device == "cpu"
        and nodes.shape[1] > MOST_TREE_FEATURES
        and min(len(queries), len(nodes)) > MOST_EXACT_ROWS
    )
    if search == "exact" or (search == "auto" and not is_slow) or len(nodes) < 2:
        return None, None
    index, recall, unsure = _tune(queries, nodes, k)
    found = f"finds only {recall:.0%} of the true neighbours of these rows"
    if search == "auto" and (recall < _LEAST_RECALL or unsure > _MOST_UNSURE):
        fault = found if recall < _LEAST_RECALL else "cannot tell these rows apart"
        warn(
            f"The approximate neighbour index {fault}, so the graph uses the exact "
            "search, whose time is quadratic in the number of rows. Scale or reduce "
            "the features, set neighbor_search='approximate' to keep the index, or set "
            "neighbor_search='exact' to skip this trial."
        )
        return None, None
    if recall < _LEAST_RECALL:
        warn(
            f"The approximate neighbour index {found}, so some similar rows are not "
            "joined. Reduce the features, or set neighbor_search='exact'."
        )
    return index, recall


def _tune(
    queries: np.ndarray, nodes: np.ndarray, k: int
) -> tuple[NeighborIndex, float, float]:
    """The index, its recall, and the share of queries that need the exact search."""
    duplicates = Duplicates.among(nodes)
    points, n_points = duplicates.points(nodes), min(k, duplicates.n_points)
    drawn = np.random.default_rng(0).permutation(len(queries))
    tuning, testing = queries[drawn[:_SAMPLE_ROWS]], queries[drawn[-_SAMPLE_ROWS:]]

    def judge(index: NeighborIndex, sample: np.ndarray, truth: Found) -> list[float]:
        squares, found, unsure = index.nearest_points(sample, nodes, n_points)
        squares[unsure], found[unsure] = truth[0][unsure], truth[1][unsure]
        ours = duplicates.expand(squares, found, k)[0]
        exact = duplicates.expand(*truth, k)[0]
        return [_recall(ours, exact, queries is nodes), float(unsure.mean())]

    truth = scan(tuning, points, n_points)
    last = truth[0][:, -1]
    limits = float(np.quantile(last, 0.97)), float(2 * last.max())
    index = NeighborIndex(Hnsw(points), duplicates, k + 2, *limits)
    most = max(len(nodes) // _NODES_PER_EFFORT, 64, 4 * k)
    while index.effort < most and judge(index, tuning, truth)[0] < _WANTED_RECALL:
        index = replace(index, effort=min(index.effort + 1 + index.effort // 4, most))
    recall, unsure = judge(index, testing, scan(testing, points, n_points))
    return index, recall, unsure


def _recall(squares: np.ndarray, exact: np.ndarray, is_self: bool) -> float:
    """The share of neighbours that are as near as the last true one, so ties count."""
    hits = (squares <= exact[:, -1:] * (1 + 1e-12)).sum(axis=1)
    k = exact.shape[1] - is_self
    if is_self:  # a row is not its own neighbour
        hits = np.minimum(hits - (squares[:, 0] == 0), k)
    return float(hits.mean() / k)
