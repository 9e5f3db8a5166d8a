"""Solvers of ``(M + penalty_weight * L) F = M @ outputs``, with the masses in ``M``."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from ..._utils.warnings import warn
from .laplacian import Laplacian


def _centre(
    laplacian: Laplacian, penalty_weight: float, outputs: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns' means, and the right side of the system for ``F`` less those."""
    centre = np.average(outputs, axis=0, weights=mass)
    side = mass[:, np.newaxis] * (outputs - centre)
    if not laplacian.ignores_constants:
        side -= penalty_weight * (laplacian @ np.ones((len(mass), 1))) * centre
    return centre, side


def smooth_directly(
    laplacian: Laplacian, penalty_weight: float, outputs: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Solve by a dense Cholesky factorisation."""
    system = laplacian.dense_tail()
    system *= penalty_weight
    system[np.diag_indices_from(system)] += mass
    factor = linalg.cho_factor(system, overwrite_a=True, check_finite=False)
    centre, side = _centre(laplacian, penalty_weight, outputs, mass)
    return centre + linalg.cho_solve(factor, side, check_finite=False)


def smooth_iteratively(
    laplacian: Laplacian,
    penalty_weight: float,
    outputs: np.ndarray,
    mass: np.ndarray,
    tol: float,
    max_iter: int,
    device: str,
) -> tuple[np.ndarray, int]:
    """Solve by preconditioned conjugate gradients; also count the iterations."""
    if device != "cpu" and sparse.issparse(laplacian.weights):
        from .gpu import WeightsOnDevice

        weights = WeightsOnDevice(laplacian.weights, device)
        laplacian = replace(laplacian, weights=weights)
    centre, side = _centre(laplacian, penalty_weight, outputs, mass)
    # The columns form one system, so that each pass over the graph serves them all.
    # Each is scaled by its spread, or by the rounding at its mean if that is larger.
    sizes = np.maximum(np.abs(outputs - centre).mean(axis=0), 1e-7 * np.abs(centre))
    sizes[sizes == 0] = 1
    diagonal = np.repeat(mass + penalty_weight * laplacian.diagonal, outputs.shape[1])
    shape, steps = (outputs.size, outputs.size), []

    def multiply(flat: np.ndarray) -> np.ndarray:
        values = flat.reshape(outputs.shape)
        pull = penalty_weight * (laplacian @ values)
        return (mass[:, np.newaxis] * values + pull).ravel()

    solution, unfinished = cg(
        LinearOperator(shape, multiply, dtype=float),
        (side / sizes).ravel(),
        M=LinearOperator(shape, lambda flat: flat / diagonal, dtype=float),
        rtol=0,
        atol=tol * linalg.norm(mass),
        maxiter=max_iter,
        callback=lambda _: steps.append(1),
    )
    if unfinished:
        warn(
            f"Conjugate gradients did not reach tol={tol} in max_iter={max_iter} "
            "iterations. Raise max_iter, lower penalty_weight, or use solver='direct'.",
            ConvergenceWarning,
        )
    return centre + solution.reshape(outputs.shape) * sizes, max(len(steps), 1)
