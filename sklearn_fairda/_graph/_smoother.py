"""Smoothing given outputs over the graph, and extending the result to new rows."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import Matrix
from .._data.side_data import FitData
from .._utils.devices import resolve_device
from .._utils.estimator import parameters
from .._utils.memory import require_memory, row_blocks
from .._utils.params import check_choice, check_number, resolve_auto
from .._utils.versioned import Versioned
from ..distances._fitting import fit_fair_metric
from ._auto_weight import auto_weight, ignores_something
from ._estimator import GraphEstimator
from ._rows import NodeRows
from .similarity.graph import Nodes
from .similarity.laplacian import Laplacian, Normalization
from .similarity.smoothing import smooth_directly, smooth_iteratively


@dataclass(frozen=True, eq=False)
class Smoothed(Versioned):
    """The smoothed ``values`` of the nodes, and all that a new row needs."""

    nodes: Nodes
    normalization: Normalization
    penalty_weight: float
    values: np.ndarray
    edges_per_row: int  # as stored, so that blocks of new rows suit the graph's density

    def extend(self, X: Matrix, outputs: np.ndarray, device: str) -> np.ndarray:
        """Solve each new row's own equation, with the nodes' values held fixed."""
        result = np.empty_like(outputs)
        for block in row_blocks(len(outputs), self.edges_per_row + X.shape[1]):
            weights = self.nodes.weights_from(X[block], device)
            weights, diagonal = self.normalization.extend(weights)
            result[block] = outputs[block] + self.penalty_weight * (
                weights @ self.values
            )
            result[block] /= 1 + self.penalty_weight * diagonal[:, np.newaxis]
        return result


@parameters
class Smoother(GraphEstimator):
    """``F`` minimises ``‖F - outputs‖² + penalty_weight * trace(FᵀLF)``."""

    solver: str = "cg"
    tol: float = 1e-8
    max_iter: int = 5000

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("solver", self.solver, ("cg", "direct"))
        check_number("tol", self.tol, above=0, below=1)
        check_number("max_iter", self.max_iter, at_least=1, integer=True)

    def _graph_rows(self, rows: Matrix) -> Matrix:
        """What the graph may see of measured rows."""
        return rows

    def _fit_laplacian(self, data: FitData) -> tuple[NodeRows, Nodes, Laplacian]:
        rows = NodeRows.merge(data, relative=self.normalize_graph)
        n_nodes = rows.X.shape[0]
        if self.solver == "direct":
            require_memory(
                (8 if self.n_neighbors else 16) * n_nodes**2,
                f"solver='direct' on {n_nodes} rows",
                "Use solver='cg'.",
            )
        self.fair_metric_ = fit_fair_metric(self._metric, data)
        nodes, weights = self._fit_graph(replace(rows, X=self._graph_rows(rows.X)))
        total = rows.mass.sum() if self.normalize_graph else None
        laplacian = Laplacian.of(weights, self.laplacian, total, **self._masses(rows))
        self._warn_if_edgeless(laplacian)
        return rows, nodes, laplacian

    def _smooth(
        self, rows: NodeRows, nodes: Nodes, laplacian: Laplacian, outputs: np.ndarray
    ) -> tuple[Smoothed, np.ndarray]:
        """The smoothed values of the nodes, and of the rows that gave ``outputs``."""
        means, mass = rows.means(outputs), rows.mass
        self.penalty_weight_ = resolve_auto(self.penalty_weight, 1.0)
        if self._derives_weight and ignores_something(nodes, rows):
            weight = auto_weight(nodes, rows, laplacian, mass.sum(), means, mass)
            self.penalty_weight_ = max(weight, 1.0)
        weight, normalization = self.penalty_weight_, laplacian.normalization
        values = self._solve(laplacian, means, mass)
        n_edges = laplacian.weights.size // len(values)
        smoothed = Smoothed(nodes, normalization, weight, values, n_edges)
        if weight == 0:
            return smoothed, outputs.copy()
        # Rows of one node have the same edges, so their differences shrink alike.
        shrinkage = 1 + weight * (laplacian.diagonal / mass + normalization.loops)
        own = (outputs - means[rows.node_of]) / shrinkage[rows.node_of, np.newaxis]
        return smoothed, values[rows.node_of] + own

    def _solve(
        self, laplacian: Laplacian, outputs: np.ndarray, mass: np.ndarray
    ) -> np.ndarray:
        self.n_iter_ = 1
        if self.penalty_weight_ == 0:
            return outputs
        if self.solver == "direct":
            return smooth_directly(laplacian, self.penalty_weight_, outputs, mass)
        values, self.n_iter_ = smooth_iteratively(
            laplacian,
            self.penalty_weight_,
            outputs,
            mass,
            tol=self.tol,
            max_iter=self.max_iter,
            device=resolve_device(self.device),
        )
        return values
