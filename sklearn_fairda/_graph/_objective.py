"""Minimising ``mean loss + strength * fᵀLf + alpha * ‖theta‖²`` over ``theta``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax

from .._data.rows import Matrix
from .._math.kernels import Kernel
from .._utils.memory import row_blocks
from .._utils.models import two_columns
from ._features import pivoted_cholesky
from .similarity.laplacian import Laplacian


class Penalties(NamedTuple):
    """All of the objective but its loss. ``laplacian`` is ``None`` without a graph."""

    laplacian: Laplacian | None
    strength: float
    alpha: float
    fit_intercept: bool


@dataclass(frozen=True, eq=False)
class GraphProblem:
    """The objective in terms of ``theta``, whose last row is the intercept."""

    features: np.ndarray  # of the labelled rows, less offset
    offset: np.ndarray
    unit: float  # the constant feature: 1 with an intercept and 0 without
    weights: np.ndarray  # of the loss; they sum to 1
    penalty: np.ndarray  # both penalties, as a quadratic form in theta

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """``f`` on the labelled rows."""
        return self.features @ theta[:-1] + self.unit * theta[-1]

    def pull_back(self, values: np.ndarray) -> np.ndarray:
        """The gradient in ``theta`` of the weighted mean of ``values * f``."""
        return _transposed(self.features, self.unit, self.weights[:, None] * values)

    def split(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and the intercept for the features without ``offset``."""
        return theta[:-1], self.unit * theta[-1] - self.offset @ theta[:-1]


def _transposed(features: np.ndarray, unit: float, values: np.ndarray) -> np.ndarray:
    """``[features, unit]ᵀ @ values``."""
    return np.vstack([features.T @ values, unit * values.sum(axis=0)])


def build_problem(
    features: np.ndarray, weights: np.ndarray, penalties: Penalties
) -> GraphProblem:
    """Set up the problem; overwrites ``features``, whose first rows are labelled."""
    laplacian, strength, alpha, fit_intercept = penalties
    (n_nodes, rank), unit = features.shape, float(fit_intercept)
    # Features far from 0 would be nearly collinear with the intercept. Subtracting a
    # row, not the mean, turns a constant feature into exact zeros.
    offset = unit * features[weights.argmax()]
    features -= offset
    penalty = np.zeros((rank + 1, rank + 1))
    if laplacian is not None:
        for block in row_blocks(rank, n_nodes) if rank else ():
            pulls = laplacian @ features[:, block]
            penalty[:, block] = _transposed(features, unit, pulls)
        if not laplacian.ignores_constants:
            constant = laplacian @ np.full((n_nodes, 1), unit)
            penalty[:, -1:] = _transposed(features, unit, constant)
        else:
            penalty[-1] = 0
        penalty *= strength
    penalty[np.arange(rank), np.arange(rank)] += alpha
    shares = weights / weights.sum()
    return GraphProblem(features[: len(weights)], offset, unit, shares, penalty)


class _Whitening:
    """Coordinates ``u`` in which ``curvature * mean(f²) + penalties`` is ``‖u‖²``.

    Features on which that form does not depend, or only through others, get weight 0.
    """

    def __init__(self, problem: GraphProblem, curvature: float) -> None:
        form = problem.penalty.copy()
        for block in row_blocks(*problem.features.shape):
            rows = problem.features[block]
            rows = np.column_stack([rows, np.full(len(rows), problem.unit)])
            rows *= np.sqrt(curvature * problem.weights[block, np.newaxis])
            form += rows.T @ rows
        if not np.isfinite(form.trace()):
            raise ValueError(
                "The objective overflows. Scale the features, or lower penalty_weight."
            )
        # A unit diagonal, so that the rank does not depend on the features' units.
        self.sizes = np.sqrt(np.abs(form.diagonal()))[:, np.newaxis]
        self.sizes[self.sizes == 0] = 1
        form /= self.sizes
        form /= self.sizes.T
        factor, order = pivoted_cholesky(form)
        self.kept = order[: factor.shape[1]]
        self.factor = np.asfortranarray(factor[: len(self.kept)])

    def _solve(self, values: np.ndarray, trans: str) -> np.ndarray:
        return linalg.solve_triangular(
            self.factor, values, trans=trans, lower=True, check_finite=False
        )

    def theta(self, u: np.ndarray) -> np.ndarray:
        theta = np.zeros((len(self.sizes), u.shape[1]))
        theta[self.kept] = self._solve(u, "T")
        return theta / self.sizes

    def gradient(self, in_theta: np.ndarray) -> np.ndarray:
        return self._solve((in_theta / self.sizes)[self.kept], "N")


def solve_squared(problem: GraphProblem, y: np.ndarray) -> np.ndarray:
    """``theta`` for the squared loss, one column for each column of ``y``."""
    whitening = _Whitening(problem, 1.0)
    return whitening.theta(whitening.gradient(problem.pull_back(y)))


def solve_kernel_ridge(
    kernel: Kernel,
    nodes: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    penalties: Penalties,
) -> tuple[np.ndarray, np.ndarray]:
    """``coef`` and ``intercept`` of ``f = K @ coef + intercept``, for the squared loss.

    One LU factorisation is several times faster than a square root of ``K``, but it
    cannot detect an invalid kernel, and its coefficients grow as ``1 / alpha``.

    With ``S`` the diagonal of the loss's weights and ``Q = S + strength * L``, the
    optimum has ``Qf + alpha * coef = Sy``, and an intercept makes ``coef`` sum to 0.
    """
    laplacian, strength, alpha, fit_intercept = penalties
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


def cross_entropy(
    problem: GraphProblem, truth: np.ndarray, theta: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean loss, and each labelled node's gradient in its logits."""
    log_proba = log_softmax(two_columns(problem.scores(theta)), axis=1)
    errors = (np.exp(log_proba) - truth)[:, -theta.shape[1] :]
    return -problem.weights @ (truth * log_proba).sum(axis=1), errors


def solve_logistic(
    problem: GraphProblem, truth: np.ndarray, *, tol: float, max_iter: int
) -> tuple[np.ndarray, int, float]:
    """``theta`` for the cross-entropy, L-BFGS's iterations, and the final gradient.

    ``truth`` holds the share of each class at each labelled node.
    """
    n_columns = 1 if truth.shape[1] == 2 else truth.shape[1]
    # Whitened at the loss's curvature at 0, neither the features' units nor a large
    # penalty_weight slow L-BFGS down.
    whitening = _Whitening(problem, 1 / 8)

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        theta = whitening.theta(u.reshape(-1, n_columns))
        loss, errors = cross_entropy(problem, truth, theta)
        pull = problem.penalty @ theta
        gradient = whitening.gradient(problem.pull_back(errors) + 2 * pull)
        return loss + np.vdot(theta, pull), gradient.ravel()

    result = minimize(
        objective,
        np.zeros(len(whitening.kept) * n_columns),
        jac=True,
        method="L-BFGS-B",
        options={"gtol": tol, "ftol": 0, "maxiter": max_iter, "maxfun": 50 * max_iter},
    )
    u, left = result.x, np.abs(result.jac).max(initial=0)
    if 0 < left <= tol:
        u = _newton_step(lambda u: objective(u)[1], u, result.jac, 2 * result.nit + 10)
    return whitening.theta(u.reshape(-1, n_columns)), result.nit, left


def _newton_step(
    gradient_at: Callable, u: np.ndarray, gradient: np.ndarray, max_iter: int
) -> np.ndarray:
    """A point nearer to the optimum than ``u``, which must be near it.

    L-BFGS magnifies rounding, so where it stops within ``tol`` depends on the order of
    the rows. It cannot go much further, since it compares values of the objective.
    """

    def times_hessian(direction: np.ndarray) -> np.ndarray:
        size = 1e-6 / max(linalg.norm(direction), 1e-300)
        return (gradient_at(u + size * direction) - gradient) / size

    hessian = LinearOperator((len(u), len(u)), times_hessian, dtype=float)
    nearer = u - cg(hessian, gradient, rtol=1e-4, maxiter=max_iter)[0]
    return nearer if linalg.norm(gradient_at(nearer)) < linalg.norm(gradient) else u
