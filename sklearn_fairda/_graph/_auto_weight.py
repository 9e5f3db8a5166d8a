"""Choosing the weight for ``penalty_weight="auto"``.

Neighbours are never identical, so the graph also penalises legitimate differences. How
much depends on the number of rows, features and classes. It is measured on a pilot: a
linear model of the fair coordinates, which is fair and should keep most of its fit.
"""

import numpy as np

from .._math.kernels import Kernel
from ._features import make_features
from ._objective import (
    Penalties,
    build_problem,
    cross_entropy,
    solve_logistic,
    solve_squared,
)
from ._rows import NodeRows
from .similarity.graph import Nodes
from .similarity.laplacian import Laplacian

_MOST_PILOT_FEATURES = 500
_PILOT_RIDGE = 1e-3  # beside the mean variance of a feature
_PILOT_TIES = 100.0  # enough that the pilot gives a row and its variants one output


def ignores_something(nodes: Nodes, rows: NodeRows) -> bool:
    """Whether a metric or variants say that some differences must not matter."""
    return bool(len(nodes.space.geometry.directions) or len(rows.originals))


def auto_weight(
    nodes: Nodes,
    rows: NodeRows,
    laplacian: Laplacian,
    divisor: float,
    y: np.ndarray,
    weights: np.ndarray,
    logistic: bool = False,
) -> float:
    """The weight of ``fᵀLf / divisor``, from the penalty and the loss of the pilot.

    At this weight, the pilot's penalty is a fixed share of the loss that it saves over
    a constant. ``y`` and ``weights`` belong to the first nodes. With ``logistic``,
    ``y`` holds the share of each class at each node.
    """
    # Under the squared loss, a share s shrinks the pilot by 1 + s, and a weight w
    # shrinks a gap between twins by about 1 + w. At 20, a twentieth of that is left.
    share, most = (0.5, 20.0) if ignores_something(nodes, rows) else (0.2, 1.0)
    if logistic:  # shrinkage favours common classes, and matters more with many
        share /= np.sqrt(y.shape[1] - 1)
    gain, values = _fit_pilot(nodes.coordinates, rows, y, weights, logistic)
    values -= np.average(values, axis=0, weights=rows.mass)
    roughness = np.vdot(values, laplacian @ values)
    weight = share * gain * divisor / roughness if min(gain, roughness) > 0 else most
    # Rounded, so that the order of the rows and the pilot's tolerance do not matter.
    return float(f"{min(weight, most):.2g}")


def _fit_pilot(
    X: np.ndarray, rows: NodeRows, y: np.ndarray, weights: np.ndarray, logistic: bool
) -> tuple[float, np.ndarray]:
    """How much less loss the pilot has than a constant, and its values at the nodes."""
    centred = X - np.average(X, axis=0, weights=rows.mass)
    variance = np.vdot(centred, centred) / centred.size
    rank = _MOST_PILOT_FEATURES if min(centred.shape) > _MOST_PILOT_FEATURES else None
    features = make_features(Kernel("linear", 1, 1, 0), centred, rank, 0).values
    ties = rows.ties
    tied = None if ties is None else Laplacian.of(ties + ties.T, "unnormalized", 1.0)
    penalties = Penalties(tied, _PILOT_TIES, _PILOT_RIDGE * variance, True)
    problem = build_problem(features, weights, penalties)
    mean = problem.weights @ y
    if logistic:
        theta = solve_logistic(problem, y, tol=1e-4, max_iter=200)[0]
        gain = -mean @ np.log(mean, where=mean > 0, out=0 * mean)
        gain -= cross_entropy(problem, y, theta)[0]
    else:
        theta = solve_squared(problem, y - mean)
        gain = np.sum(problem.weights @ np.square(problem.scores(theta)))
    return gain, features @ theta[:-1]
