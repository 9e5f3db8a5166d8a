"""Solvers of ``(I + penalty_weight * L) F = outputs``."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from .laplacian import Laplacian


def smooth_directly(
    laplacian: Laplacian, penalty_weight: float, outputs: np.ndarray
) -> np.ndarray:
    """Solve by a dense Cholesky factorisation."""
    system = laplacian.dense_tail()
    system *= penalty_weight
    system[np.diag_indices_from(system)] += 1
    factor = linalg.cho_factor(system, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, outputs, check_finite=False)


def smooth_iteratively(
    laplacian: Laplacian,
    penalty_weight: float,
    outputs: np.ndarray,
    *,
    tol: float,
    max_iter: int,
    device: str,
) -> tuple[np.ndarray, int]:
    """Solve by preconditioned conjugate gradients; also count the iterations."""
    if device != "cpu" and sparse.issparse(laplacian.weights):
        from .gpu import WeightsOnDevice

        weights = WeightsOnDevice(laplacian.weights, device)
        laplacian = replace(laplacian, weights=weights)
    # The columns form one system, so that each pass over the graph serves them all;
    # at a common size, they reach the same relative accuracy.
    sizes = np.abs(outputs).max(axis=0)
    sizes[sizes == 0] = 1
    diagonal = np.repeat(1 + penalty_weight * laplacian.diagonal, outputs.shape[1])
    shape, steps = (outputs.size, outputs.size), []

    def multiply(flat: np.ndarray) -> np.ndarray:
        return flat + penalty_weight * (laplacian @ flat.reshape(outputs.shape)).ravel()

    solution, unfinished = cg(
        LinearOperator(shape, multiply, dtype=float),
        (outputs / sizes).ravel(),
        M=LinearOperator(shape, lambda flat: flat / diagonal, dtype=float),
        rtol=tol,
        maxiter=max_iter,
        callback=lambda _: steps.append(1),
    )
    if unfinished:
        warnings.warn(
            f"Conjugate gradients did not reach tol={tol} in max_iter={max_iter} "
            "iterations. Raise max_iter, lower penalty_weight, or use solver='direct'.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return solution.reshape(outputs.shape) * sizes, len(steps)
