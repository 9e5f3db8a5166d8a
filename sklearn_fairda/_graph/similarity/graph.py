"""The weights ``W = exp(-gamma * d²)`` between rows that are near in a fair metric."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix
from ..._math.geometry import Geometry
from ..._utils.params import check_number
from ..._utils.versioned import Versioned
from .index import NeighborIndex
from .laplacian import multiply_entries
from .neighbors import list_length, nearest, nearest_pairs, pairs_within
from .pairs import DensePairs, SparsePairs
from .recall import NEW_ROW_EFFORT, fit_index
from .space import FairSpace


@dataclass(frozen=True)
class EdgeRule(Versioned):
    """Which pairs are joined, and how fast their weight falls with distance."""

    n_neighbors: int | None = 10
    radius: float | None = None
    graph_gamma: Any = "scale"

    def __post_init__(self) -> None:
        k = self.n_neighbors
        check_number("n_neighbors", k, at_least=1, integer=True, also=[None])
        check_number("radius", self.radius, at_least=0, also=[None])
        check_number("graph_gamma", self.graph_gamma, at_least=0, also=["scale"])


@dataclass(frozen=True, eq=False)
class Nodes(Versioned):
    """The rows of a graph in fair coordinates, and the rule that joins rows to them.

    ``index`` finds the neighbours of new rows, and ``recall`` is the share of the true
    neighbours that the graph holds. Both are ``None`` if the search is exact.
    ``sorts_ties`` is false only in the stored models of earlier releases.
    """

    space: FairSpace
    coordinates: np.ndarray
    rule: EdgeRule
    index: NeighborIndex | None = None
    recall: float | None = None
    sorts_ties: bool = True

    @property
    def search_report(self) -> tuple[str, float]:
        """The search that built the graph, and its recall."""
        return ("exact", 1.0) if self.recall is None else ("approximate", self.recall)

    def weights_from(self, X: Matrix, device: str) -> Matrix:
        """The weight from each new row to each node."""
        pairs = self._pairs(self.space.coordinates(X), self.coordinates, device)
        return pairs.weigh(self.rule.graph_gamma)

    def _pairs(
        self, queries: np.ndarray, nodes: np.ndarray, device: str, dense_ok: bool = True
    ) -> DensePairs | SparsePairs:
        k, radius = self.rule.n_neighbors, self.rule.radius
        # Rounding must not decide about a pair that is exactly `radius` apart.
        radius = np.inf if radius is None else radius + self.space.resolution
        if k is None:
            return pairs_within(queries, nodes, radius, dense_ok=dense_ok)
        exact = partial(nearest, device=device, sorts_ties=self.sorts_ties)
        search = exact if self.index is None else self.index.nearest
        return nearest_pairs(queries, nodes, k, radius, search)

    def _indexed(
        self, queries: np.ndarray, nodes: np.ndarray, search: str, device: str
    ) -> "Nodes":
        """A copy with an index of ``nodes``, if ``search`` calls for one."""
        if self.rule.n_neighbors is None:
            return self
        k = list_length(queries, nodes, self.rule.n_neighbors)
        index, recall = fit_index(queries, nodes, k, search, device)
        return replace(self, index=index, recall=recall)


def build_graph(
    X: Matrix,
    geometry: Geometry,
    rule: EdgeRule,
    *,
    n_source: int | None = None,
    mass: np.ndarray | None = None,
    ties: sparse.csr_array | None = None,
    search: str = "exact",
    device: str = "cpu",
) -> tuple[Nodes, Matrix]:
    """The nodes, with ``graph_gamma`` resolved, and ``W`` without its diagonal.

    With ``n_source``, edges run only between the first ``n_source`` rows and the rest.
    A row counts as ``mass`` copies of itself. ``ties`` holds a minimum weight for each
    pair of a row and its variant. ``search`` is the estimators' ``neighbor_search``.
    """
    space = FairSpace.around(X, geometry)
    nodes = Nodes(space, space.coordinates(X), rule)
    points = nodes.coordinates
    if n_source is None:
        nodes = nodes._indexed(points, points, search, device)
        pairs = nodes._pairs(points, points, device)
    else:
        nodes, pairs = _cross_pairs(nodes, n_source, search, device)

    gamma = rule.graph_gamma
    if gamma == "scale":
        # The floor keeps weights near 1 when all edges join twins.
        floor: float = max((100 * space.resolution) ** 2, 1e-300)
        gamma = 1 / max(pairs.mean_square(), floor)
    weights: Matrix = pairs.weigh(gamma)
    if mass is not None and (mass != 1).any():
        # Each copy has all copies within the radius as neighbours, but just one copy
        # of each of its nearest rows, or two heavy nodes would outweigh all others.
        n_pairs = np.multiply if rule.n_neighbors is None else np.minimum
        multiply_entries(weights, lambda i, j: n_pairs(mass[i], mass[j]))
    if ties is not None:
        weights = _tie(weights, ties + ties.T)
    if sparse.issparse(weights):
        weights.sort_indices()  # so that `maximum` merges rows instead of scattering
        weights = weights.maximum(weights.T)
    if (index := nodes.index) is not None:
        index = replace(index, effort=NEW_ROW_EFFORT * index.effort)
    rule = replace(rule, graph_gamma=float(gamma))
    return replace(nodes, rule=rule, index=index), weights


def _cross_pairs(
    nodes: Nodes, n_source: int, search: str, device: str
) -> tuple[Nodes, SparsePairs]:
    """The nodes with the lower recall of the two directions, and the pairs of both."""
    source, target = nodes.coordinates[:n_source], nodes.coordinates[n_source:]
    squares, recalls = [], []
    for ends in ((source, target), (target, source)):
        indexed = nodes._indexed(*ends, search, device)
        squares.append(indexed._pairs(*ends, device, dense_ok=False).squares)
        recalls += [] if indexed.recall is None else [indexed.recall]
    both = sparse.block_array([[None, squares[0]], [squares[1], None]], format="csr")
    return replace(nodes, recall=min(recalls, default=None)), SparsePairs(both)


def _tie(weights: Matrix, ties: sparse.csr_array) -> Matrix:
    if sparse.issparse(weights):
        return weights.maximum(ties)
    pairs = ties.tocoo()
    np.maximum.at(weights, (pairs.row, pairs.col), pairs.data)
    return weights
