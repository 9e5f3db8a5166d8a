"""Linear, exact kernel and Nyström models, all as ``f = features @ theta``.

In each form ``‖theta‖`` is the RKHS norm of ``f``, so one solver serves them all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .._data.rows import Matrix, dense
from .._math.kernels import Kernel, NystroemMap
from .._utils.memory import require_memory


class NodeFeatures(NamedTuple):
    """The features of the nodes, and how to predict from weights on them."""

    values: np.ndarray  # a new array, which the solver may overwrite
    basis: Matrix | None  # as in Expansion
    to_coef: Callable[[np.ndarray], np.ndarray]  # from theta to that of Expansion


def _is_primal(kernel: Kernel, nodes: Matrix, n_components: int | None) -> bool:
    is_tall = nodes.shape[1] <= nodes.shape[0]
    return kernel.is_named("linear") and n_components is None and is_tall


def require_room(
    kernel: Kernel, nodes: Matrix, n_components: int | None, n_squares: float = 3
) -> None:
    """Refuse unless the features and ``n_squares`` matrices of their rank will fit."""
    n_nodes = nodes.shape[0]
    if _is_primal(kernel, nodes, n_components):
        rank, fix = nodes.shape[1], "Set n_components, or reduce the features."
    elif n_components is None:
        rank, fix = n_nodes, "Set n_components, for example to 500, to approximate it."
    else:
        rank, fix = min(n_components, n_nodes), "Lower n_components."
    require_memory(
        8 * rank * (n_nodes + n_squares * rank),
        f"A model of rank {rank} on {n_nodes} rows",
        fix,
    )


def make_features(
    kernel: Kernel, nodes: Matrix, n_components: int | None, random_state: Any
) -> NodeFeatures:
    """Choose the form that the parameters ask for."""
    if _is_primal(kernel, nodes, n_components):
        return NodeFeatures(np.array(dense(nodes)), None, lambda theta: theta)
    if n_components is None:
        return _exact_features(kernel, nodes)
    nystroem = NystroemMap.sample(kernel, nodes, n_components, random_state)
    return NodeFeatures(
        nystroem.transform(nodes), nystroem.landmarks, nystroem.whitening.__matmul__
    )


def pivoted_cholesky(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``factor`` of shape (n, rank) and ``order``: ``matrix[order][:, order] = FFᵀ``.

    Overwrites the symmetric ``matrix``. Rows that depend on others come last.
    """
    factor, order, rank, _ = linalg.lapack.dpstrf(matrix.T, lower=1, overwrite_a=1)
    for column in range(1, rank):
        factor[:column, column] = 0
    return factor[:, :rank], order - 1


def _exact_features(kernel: Kernel, nodes: Matrix) -> NodeFeatures:
    """A square root of the kernel matrix, which duplicate rows only make narrower."""
    n_nodes = nodes.shape[0]
    factor, order = pivoted_cholesky(kernel.matrix(nodes))
    leading = order[: factor.shape[1]]

    def to_coef(theta: np.ndarray) -> np.ndarray:
        coef = np.zeros((n_nodes, theta.shape[1]))
        coef[leading] = linalg.solve_triangular(factor[: len(leading)].T, theta)
        return coef

    return NodeFeatures(factor[np.argsort(order)], nodes, to_coef)
