"""Smoothing given outputs over the graph, and extending the result to new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils import check_array

from .._data.rows import Matrix, check_length
from .._data.side_data import NUMERIC_ROWS, FitData, check_fit_data
from .._utils.devices import resolve_device
from .._utils.docs import documented
from .._utils.estimator import parameters
from .._utils.memory import require_memory, row_blocks
from .._utils.models import log_probabilities
from .._utils.params import check_choice, check_flag, check_number, resolve_auto
from .._utils.versioned import Versioned
from ..distances._fitting import (
    fit_fair_metric,
    in_units_of,
    side_data_used_by,
    view_for,
)
from ._auto_weight import auto_weight, ignores_something
from ._estimator import DOCS, GraphEstimator
from ._rows import NodeRows
from .similarity.graph import Nodes
from .similarity.laplacian import Laplacian, Normalization
from .similarity.smoothing import smooth_directly, smooth_iteratively

SMOOTHING = """
    {standardize}
    {graph}
    normalize_graph : bool, default=True
        Whether to rescale the edge weights so that those of a row sum to 1 on average.
        ``penalty_weight`` then means about the same for any number of rows and
        neighbours. ``False`` gives the scale of the paper.
    device : str, default="cpu"
        Where the exact ``n_neighbors`` search and the solver's products with that graph
        run: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
    solver : {"cg", "direct"}, default="cg"
        How the linear system is solved. "cg" uses conjugate gradients. "direct" uses a
        dense Cholesky factorisation, whose time is cubic in the number of rows.
    tol : float, default=1e-8
        The relative residual at which conjugate gradients stop.
    max_iter : int, default=5000
        The maximum number of iterations of conjugate gradients.
"""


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
        result, weight = np.empty_like(outputs), self.penalty_weight
        for block in row_blocks(len(outputs), self.edges_per_row + X.shape[1]):
            edges = self.nodes.weights_from(X[block], device)
            edges, diagonal = self.normalization.extend(edges)
            result[block] = outputs[block] + weight * (edges @ self.values)
            result[block] /= 1 + weight * diagonal[:, np.newaxis]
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

    def _smooth(
        self, data: FitData, outputs: np.ndarray
    ) -> tuple[Smoothed, np.ndarray]:
        """The smoothed values of the nodes, and of the rows that gave ``outputs``."""
        rows = NodeRows.merge(data, relative=self.normalize_graph)
        means, mass, n_nodes = rows.means(outputs), rows.mass, rows.X.shape[0]
        if self.solver == "direct":
            require_memory(
                (8 if self.n_neighbors else 16) * n_nodes**2,
                f"solver='direct' on {n_nodes} rows",
                "Use solver='cg'.",
            )
        self.fair_metric_ = fit_fair_metric(self._metric, data)
        rows = replace(rows, X=self._graph_rows(rows.X))
        nodes, laplacian = self._fit_graph(rows, mass.sum())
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
        weight, self.n_iter_ = self.penalty_weight_, 1
        if weight == 0:
            return outputs
        if self.solver == "direct":
            return smooth_directly(laplacian, weight, outputs, mass)
        device = resolve_device(self.device)
        values, self.n_iter_ = smooth_iteratively(
            laplacian, weight, outputs, mass, self.tol, self.max_iter, device
        )
        return values


@documented(**DOCS, smoothing=SMOOTHING)
def glif_smooth(
    outputs: ArrayLike,
    X: ArrayLike,
    *,
    probabilities: bool = False,
    sensitive_features: Any = None,
    penalty_weight: float | str = 1.0,
    fair_metric: Any = None,
    standardize: bool = True,
    n_neighbors: int | None = Smoother.n_neighbors,
    radius: float | None = None,
    graph_gamma: float | str = Smoother.graph_gamma,
    neighbor_search: str = Smoother.neighbor_search,
    laplacian: str = Smoother.laplacian,
    normalize_graph: bool = Smoother.normalize_graph,
    device: str = Smoother.device,
    solver: str = Smoother.solver,
    tol: float = Smoother.tol,
    max_iter: int = Smoother.max_iter,
) -> np.ndarray:
    """Smooth a model's outputs so that similar rows get similar ones.

    The function joins the rows that are near in the fair metric, and returns
    ``F = (I + penalty_weight * L)⁻¹ outputs``, where ``L`` is the Laplacian of that
    graph. The result for a row depends on all the other rows. To predict for new rows
    one at a time, use :class:`GLIFRegressor` or :class:`GLIFClassifier`.

    Parameters
    ----------
    outputs : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The model's predictions, logits or probabilities.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows that the outputs belong to. They may hold strings, categories and
        missing values.
    probabilities : bool, default=False
        Whether ``outputs`` are probabilities, with either a column for each class or a
        single column for the positive class. If so, their logarithms are smoothed, and
        the result is again probabilities.
    sensitive_features : array-like, default=None
        The protected group of each row, for a ``fair_metric`` that learns from it. If
        the metric needs other data, fit it first and wrap it in ``FrozenEstimator``.
    penalty_weight : float or "auto", default=1.0
        The strength of the smoothing. At 0 the outputs stay as they are. "auto" chooses
        it as :class:`GLIFRegressor` does.
    fair_metric : object from sklearn_fairda.distances, default=None
        The distance ``d`` that decides which rows are similar. It is cloned and fitted
        during the fit. ``None`` means the Euclidean distance.
    {smoothing}

    Returns
    -------
    ndarray of the shape of ``outputs``
        The smoothed outputs.
    """
    smoother = Smoother(
        penalty_weight=penalty_weight,
        fair_metric=fair_metric,
        standardize=standardize,
        n_neighbors=n_neighbors,
        radius=radius,
        graph_gamma=graph_gamma,
        neighbor_search=neighbor_search,
        laplacian=laplacian,
        normalize_graph=normalize_graph,
        device=device,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
    )
    smoother._check_parameters()
    check_flag("probabilities", probabilities)
    view = view_for(fair_metric, X, standardize=standardize)
    data = check_fit_data(
        smoother, X, sensitive_features=sensitive_features, view=view, **NUMERIC_ROWS
    )
    if data.given - side_data_used_by(fair_metric):
        raise ValueError(
            "sensitive_features needs a fair_metric that learns from it, such as "
            "ProtectedAttributeMetric()."
        )
    given = check_array(
        outputs, ensure_2d=False, dtype=np.float64, input_name="outputs"
    )
    check_length("outputs", len(given), data.X.shape[0])
    columns = given.reshape(len(given), -1)
    values = log_probabilities(_of_each_class(columns)) if probabilities else columns
    data = in_units_of(fair_metric, data, standardize)
    smoothed = smoother._smooth(data, values)[1]
    if probabilities:
        smoothed = softmax(smoothed, axis=1)[:, -columns.shape[1] :]
    return smoothed.reshape(given.shape)


def _of_each_class(columns: np.ndarray) -> np.ndarray:
    if columns.shape[1] == 1:
        columns = np.hstack([1 - columns, columns])
    if columns.min() < 0 or np.abs(columns.sum(axis=1) - 1).max() > 1e-2:
        raise ValueError(
            "With probabilities=True, outputs must lie in [0, 1], and several columns "
            "must sum to 1. For logits or other scores, set probabilities=False."
        )
    return columns
