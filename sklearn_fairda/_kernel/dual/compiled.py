"""The inner loops of dual coordinate ascent.

Each call does a stated amount of work, so that Python sees Ctrl-C between calls.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ..._utils.compiled import compile_cached

LOSS_CODES = {"hinge": 0, "squared": 1, "logistic": 2}

# Reordered sums let the compiler vectorise; infinite limits must keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}}


class Samples(NamedTuple):
    """Rows of features or of a kernel matrix, in CSR form; dense ones lack indices.

    A unit step in the dual of sample ``i`` adds ``scale * forces[i]`` times its row
    to the state, ``curvature[i]`` to its own margin and ``forces[i] * coupling[i]``
    to the values of the limits. ``forces`` are the weights with the labels' signs.
    """

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    is_gram: bool
    scale: float
    forces: np.ndarray
    curvature: np.ndarray
    coupling: np.ndarray


class LimitState(NamedTuple):
    """A unit step in ``multipliers[j]`` adds ``response[j]`` to the ``values``."""

    response: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    softness: np.ndarray
    multipliers: np.ndarray
    values: np.ndarray


@njit(**_OPTIONS)
def _sweep_limits(limits: LimitState, n_sweeps: int) -> None:
    """Maximise the dual over each multiplier in turn, in place."""
    response, lower, upper, softness, multipliers, values = limits
    for _ in range(n_sweeps):
        for j in range(len(values)):
            curvature = response[j, j] + softness[j] / 2
            if curvature > 0:
                free = values[j] - response[j, j] * multipliers[j]
                best = (min(max(free, lower[j]), upper[j]) - free) / curvature
                for k in range(len(values)):
                    values[k] += (best - multipliers[j]) * response[j, k]
                multipliers[j] = best


@njit(**_OPTIONS)
def _best_dual(loss: int, dual: float, margin: float, curvature: float) -> float:
    if loss == 0:
        return min(max(dual + (1 - margin) / max(curvature, 1e-300), 0.0), 1.0)
    if loss == 1:
        return dual + (1 - margin - dual / 2) / (0.5 + curvature)
    # Solve z + offset + curvature * sigmoid(z) = 0 for the logit z. On the root's
    # side of 0 the left side does not change its bend, so Newton's steps are safe.
    offset = margin - curvature * dual
    low, high = (-np.inf, 0.0) if offset + curvature / 2 > 0 else (0.0, np.inf)
    logit, best = -margin, dual
    for _ in range(100):
        logit = min(max(logit, low), high)
        best = 1 / (1 + np.exp(-logit))
        slope = best * (1 - best)
        step = (logit + offset + curvature * best) / (1 + curvature * slope)
        if abs(step) < 1e-3:
            return best - slope * step
        logit -= step
    return best


def _ascend(
    loss: int,
    samples: Samples,
    limits: LimitState,
    duals: np.ndarray,
    state: np.ndarray,
    order: np.ndarray,
) -> None:
    """Maximise the dual over the samples in ``order``, one at a time, in place.

    ``state`` is the samples' part of the function: its scores for a kernel matrix,
    and its coefficients for features. The multipliers follow every few samples;
    once a pass would not do, because the samples undo nearly all of each step.
    """
    data, indices, indptr, is_gram, scale, forces, curvature, coupling = samples
    multipliers, values = limits.multipliers, limits.values
    is_sparse, n_limits, since_sweep = len(indices) > 0, len(values), 0
    _sweep_limits(limits, 1)
    for i in order:
        row = data[indptr[i] : indptr[i + 1]]
        columns = indices[indptr[i] : indptr[i + 1]]
        score = 0.0
        if is_gram:
            score = state[i]
        elif is_sparse:
            for k in range(len(row)):
                score += row[k] * state[columns[k]]
        else:
            for k in range(len(row)):
                score += row[k] * state[k]
        for j in range(n_limits):
            score += coupling[i, j] * multipliers[j]

        best = _best_dual(loss, duals[i], np.sign(forces[i]) * score, curvature[i])
        if best == duals[i]:
            continue
        force = (best - duals[i]) * forces[i]
        change = scale * force
        duals[i] = best
        if is_sparse:
            for k in range(len(row)):
                state[columns[k]] += change * row[k]
        else:
            for k in range(len(row)):
                state[k] += change * row[k]
        for j in range(n_limits):
            values[j] += force * coupling[i, j]
        since_sweep += 1
        if since_sweep == n_limits:
            _sweep_limits(limits, 1)
            since_sweep = 0
    _sweep_limits(limits, 1)


sweep_limits = compile_cached(_sweep_limits.py_func, **_OPTIONS)
ascend = compile_cached(_ascend, **_OPTIONS)
