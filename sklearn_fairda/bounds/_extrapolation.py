"""The smoothest extension of values on the source rows to the target rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from .._data.rows import dense
from .._data.side_data import target_domains
from .._graph.similarity.laplacian import NO_WEIGHT
from .._utils.memory import require_memory
from ._domains import DomainGraph, domain_graph

WIDER_GRAPH = "Raise n_neighbors or radius, or lower graph_gamma."


class DisconnectedError(ValueError):
    """Some target rows are cut off from the source."""


class Extrapolation:
    """``H = -L_TT⁻¹ L_TS`` as an operator, from a dense factor of ``L_TT``."""

    def __init__(self, graph: DomainGraph) -> None:
        n_source, n_target = graph.n_source, graph.n_target
        weights = graph.laplacian.weights
        require_memory(
            9 * n_target**2,
            f"Factorising the graph of {n_target} target rows",
            "Pass fewer rows as X_target, or use inductive_bound, which needs less.",
        )
        self.cross = weights[n_source:, :n_source]
        _, parts = connected_components(
            weights[n_source:, n_source:] > NO_WEIGHT, directed=False
        )
        reached = np.isin(parts, parts[self.cross.sum(axis=1) > NO_WEIGHT])
        if not reached.all():
            raise DisconnectedError(
                f"{np.sum(~reached)} of the {n_target} target rows have no path to a "
                f"source row. The first is at position {reached.argmin()}. "
                f"{WIDER_GRAPH}"
            )
        too_weak = DisconnectedError(
            "Some target rows are joined to the source only by edge weights so small "
            f"that they are lost in rounding. {WIDER_GRAPH}"
        )
        try:
            block = graph.laplacian.dense_tail(n_source)
            self._factor = linalg.cho_factor(block, overwrite_a=True)
        except linalg.LinAlgError as error:
            raise too_weak from error
        # H maps a constant to itself, so this measures what the solve has lost.
        if not np.allclose(self @ np.ones(n_source), 1, rtol=0, atol=1e-6):
            raise too_weak

    def solve(self, values: np.ndarray) -> np.ndarray:
        """``L_TT⁻¹ @ values``."""
        return linalg.cho_solve(self._factor, values, check_finite=False)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        return self.solve(self.cross @ values)

    def gap(self, values: np.ndarray) -> float:
        """The RMS distance of the target's values from the source's extension."""
        source, target = np.split(values - values[0], [self.cross.shape[1]])
        return float(np.sqrt(np.mean(np.square(target - self @ source))))

    def norm(self) -> float:
        """``‖H‖₂``."""
        square = largest_eigenvalue(
            lambda v: self.cross.T @ self.solve(self @ v), self.cross.shape[1]
        )
        return float(np.sqrt(square))

    def connectivity(self) -> float:
        """The smallest eigenvalue of ``L_TT``, accurate however small it is."""
        size = self.solve(np.ones(self.cross.shape[0])).max()  # keeps ARPACK in range
        scaled = largest_eigenvalue(lambda v: self.solve(v) / size, self.cross.shape[0])
        return float(1 / size / scaled)


def largest_eigenvalue(multiply: Callable[[np.ndarray], np.ndarray], n: int) -> float:
    """The largest eigenvalue of the symmetric matrix that ``multiply`` applies."""
    if n == 1:
        return float(multiply(np.ones(1))[0])
    operator = LinearOperator((n, n), multiply, dtype=float)
    start = 2 + np.sin(np.arange(n) ** 2)
    values = eigsh(operator, 1, which="LA", v0=start, tol=1e-12)[0]
    return float(values[0])


def check_targets(X_target: Any, name: str = "X_target") -> tuple[Any, ...]:
    """The domains of an argument that is required."""
    if X_target is None:
        raise ValueError(f"{name} is None, but it is required. Pass the target rows.")
    return target_domains(X_target)


def extrapolation_map(X: ArrayLike, X_target: Any, **graph: Any) -> np.ndarray:
    """Return the matrix ``H`` that extends source values to the target most smoothly.

    The source and target rows form a graph in which similar rows are joined. Given the
    values ``v`` of a function on the source rows, ``H @ v`` are the values on the
    target rows that vary least along the graph's edges. Each is a weighted mean of
    ``v``: the entries of ``H`` are non-negative, and each of its rows sums to 1.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The source rows.
    X_target : array-like of shape (n_target, n_features), or a tuple of them
        The target rows. A ``ValueError`` is raised if one of them has no path to a
        source row.
    **graph
        Settings of the graph: ``fair_metric``, ``standardize``, ``n_neighbors``,
        ``radius`` and ``graph_gamma``, as in the graph models.

    Returns
    -------
    ndarray of shape (n_target, n_samples)
        ``H = -L_TT⁻¹ L_TS``, where ``L_TT`` and ``L_TS`` are the target-to-target and
        target-to-source blocks of the graph Laplacian.
    """
    domains = domain_graph(None, X, check_targets(X_target), graph, cross=False)
    n_source, n_target = domains.n_source, domains.n_target
    require_memory(
        8 * n_target * (n_target + 2 * n_source),
        f"The extrapolation map of {n_target} x {n_source} rows",
        "Pass fewer rows as X or X_target.",
    )
    extrapolation = Extrapolation(domains)
    return extrapolation.solve(dense(extrapolation.cross))
