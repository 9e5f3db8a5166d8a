"""GLIF for a model of which only the outputs are available."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils import check_array

from .._data.groups import check_length
from .._data.side_data import NUMERIC_ROWS, check_fit_data
from .._utils.models import log_probabilities
from .._utils.params import check_flag
from ..distances._fitting import in_units_of, side_data_used_by, view_for
from ._smoother import Smoother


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
    standardize : bool, default=True
        Whether to measure each number in its column's standard deviation. ``False``
        keeps your units, as for pixels.
    n_neighbors : int or None, default=10
        The number of nearest rows that each row is joined to. ``None`` joins all pairs
        of rows within ``radius``.
    radius : float, default=None
        The largest distance ``d`` (not squared) between two joined rows. ``None`` sets
        no limit.
    graph_gamma : float or "scale", default="scale"
        How fast an edge's weight ``exp(-graph_gamma * d²)`` falls with its length.
        "scale" uses one over the mean ``d²`` of the edges.
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        How the ``n_neighbors`` nearest rows are found. "auto" uses an approximate index
        on the CPU if the graph has more than 100,000 rows and more than 6 features. If
        that index finds less than 90% of the true neighbours, "auto" warns and uses the
        exact search. "approximate" uses the index at any size. The index has a fixed
        seed, so the same rows in the same order always give the same graph.
    laplacian : {"unnormalized", "symmetric", "random_walk"}, default="unnormalized"
        The kind of graph Laplacian ``L``. The two normalised kinds even out dense and
        sparse regions of the data. Only "symmetric" also penalises a constant output.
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
    smoothed = smoother._smooth(*smoother._fit_laplacian(data), values)[1]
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
