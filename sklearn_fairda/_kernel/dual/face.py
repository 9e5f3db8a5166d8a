"""A Newton step within box constraints, for when coordinate ascent is slow."""

import numpy as np
from scipy import linalg


def step_in_box(
    hessian: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """A step ``low <= x <= high`` that raises ``gradient @ x - x @ hessian @ x / 2``.

    It heads for the maximum, and fixes each coordinate that meets a bound on the way.
    The Hessian may be singular. If rounding spoils the step, the result is zero.
    """
    step = np.zeros_like(gradient)
    ridge = np.diag(1e-10 * hessian.diagonal() + 1e-100)
    try:
        inverse = linalg.cho_solve(
            linalg.cho_factor(hessian + ridge), np.eye(len(step)), check_finite=False
        )
    except np.linalg.LinAlgError:
        return step
    direction, free = inverse @ gradient, np.ones(len(step), bool)
    # Fixing a coordinate takes a rank-one term from the inverse; these are their roots.
    roots = np.empty_like(inverse)
    for n_fixed in range(len(step)):
        room = np.divide(
            np.where(direction > 0, high, low) - step,
            direction,
            out=np.full(len(step), np.inf),
            where=direction != 0,
        )
        first = room.argmin()
        step += min(room[first], 1) * direction
        column = inverse[first] - roots[:n_fixed, first] @ roots[:n_fixed]
        if room[first] >= 1 or column[first] <= 0:
            break
        free[first], roots[n_fixed] = False, column / np.sqrt(column[first])
        direction -= column * (direction[first] / column[first])
        direction *= free * (1 - room[first])
    step = np.clip(step, low, high)
    return step * (gradient @ step > step @ hessian @ step / 2)
