"""Exact kernel least squares by one LU factorisation.

Several times faster than a square root of the kernel matrix, but it cannot detect
an invalid kernel, and its coefficients grow as ``1 / alpha``.
"""

import numpy as np
from scipy import linalg

from .._data.rows import Matrix
from .._math.kernels import Kernel
from .._utils.memory import row_blocks
from .similarity.laplacian import Laplacian


def suits_kernel_ridge(kernel: Kernel, alpha: float) -> bool:
    """Whether the kernel is surely valid, and ``alpha`` far above its rounding."""
    return kernel.is_named("rbf", "laplacian") and alpha >= 1e-8


def solve_kernel_ridge(
    kernel: Kernel,
    nodes: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    laplacian: Laplacian | None,
    *,
    strength: float,
    alpha: float,
    fit_intercept: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """``coef`` and ``intercept`` of ``f = K @ coef + intercept``.

    With ``S`` the diagonal of the loss's weights and ``Q = S + strength * L``, the
    optimum has ``Qf + alpha * coef = Sy``, and an intercept makes ``coef`` sum to 0.
    """
    n_nodes = nodes.shape[0]
    unlabelled = ((0, n_nodes - len(y)), (0, 0))
    shares = np.pad(weights[:, np.newaxis] / weights.sum(), unlabelled)

    def times_q(values: np.ndarray) -> np.ndarray:
        if laplacian is None:
            return shares * values
        return shares * values + strength * (laplacian @ values)

    system = np.empty((n_nodes, n_nodes), order="F")
    for block in row_blocks(n_nodes, n_nodes):
        system[:, block] = times_q(kernel(nodes, nodes[block]))
    system[np.diag_indices(n_nodes)] += alpha
    sides = np.hstack([shares * np.pad(y, unlabelled), times_q(np.ones_like(shares))])
    solved = linalg.lu_solve(linalg.lu_factor(system, overwrite_a=True), sides)
    coef, per_intercept = solved[:, :-1], solved[:, -1:]
    intercept = fit_intercept * coef.sum(axis=0) / per_intercept.sum()
    return coef - per_intercept * intercept, intercept
