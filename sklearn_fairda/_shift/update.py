"""Updating a model's scores from labelled rows, by a Gaussian process around them.

The true logits, or the true response, get a Gaussian prior whose mean is the model's
score ``f``, and whose covariance is

    c0 + c1 g(x) g(x') + c2 <z, z'> / sum(var(z)) + c3 exp(-|z - z'|^2 / median).

Here ``g`` is the standardised score and ``z`` the measured row. The terms allow a new
level, a new slope, new linear effects and local changes. The posterior modes under
several sizes ``c`` are averaged by their evidence, the chance that each gave to the
labels (Rasmussen and Williams 2006, chapters 3 and 5).

For a response, ``c`` is in units of the noise, whose variance is profiled out. For
classes the evidence is Laplace's approximation. More than two classes share one slope,
and their Hessian's terms between classes are left out of the evidence. Beyond 300
labels, the kernels are Nystrom's approximation, so the cost is linear in the labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.metrics.pairwise import euclidean_distances

from .._data.encoder import RowEncoder
from .._data.rows import Matrix, count_rows, take_rows
from .._utils.memory import row_blocks
from .._utils.models import two_columns
from .._utils.versioned import Versioned

# Each term is absent, or nearly so, or about as large as the noise in one label.
_LEVELS, _SLOPES, _LINEAR, _LOCAL = (0.01, 1.0), (0.001, 0.3), (0, 0.3, 2), (0, 1)
_FAR_OFF = 100.0  # a response's level or slope, unlike a logit's, may dwarf the noise
_MOST_LANDMARKS = 300
_FARTHEST = 4.0  # standard deviations, so that no outlier is extrapolated from
_LEAST_CHANCE = 1e-4  # a forest's probability of 0 is no certainty


@dataclass(frozen=True, eq=False)
class Kernels(Versioned):
    """The linear and the local kernel between any rows and some labelled ones."""

    encoder: RowEncoder
    landmarks: Matrix
    mean: np.ndarray
    variance: float
    width: float

    @classmethod
    def fit(cls, encoder: RowEncoder, X_target: Any, X_few: Any) -> Self:
        """Centre and scale on ``X_target``; ``X_few`` must be in random order."""
        first = np.arange(min(count_rows(X_few), _MOST_LANDMARKS))
        target, landmarks = (
            _measured(encoder, rows) for rows in (X_target, take_rows(X_few, first))
        )
        mean = np.asarray(target.mean(axis=0)).reshape(1, -1)
        variance = euclidean_distances(target, mean, squared=True).mean()
        squares = euclidean_distances(target, landmarks, squared=True)
        apart = squares[squares > 1e-9]
        if not len(apart):  # all rows are alike, and any scale will do
            return cls(encoder, landmarks, mean, 1.0, 1.0)
        return cls(encoder, landmarks, mean, variance or 1.0, np.median(apart))

    def blocks(self, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Both kernels for each block of ``X``, of shape (2, n_rows, n_landmarks)."""
        rows, view = np.arange(count_rows(X)), self.encoder.view
        width = 4 * _MOST_LANDMARKS + (len(view.feature_names) if view else 0)
        centred = np.asarray(self.landmarks - self.mean)
        for block in row_blocks(len(rows), width):
            z = _measured(self.encoder, take_rows(X, rows[block]))
            linear = (z @ centred.T - self.mean @ centred.T) / self.variance
            squares = euclidean_distances(z, self.landmarks, squared=True)
            yield block, np.stack([linear, np.exp(-squares / self.width)])


def _measured(encoder: RowEncoder, X: Any) -> Matrix:
    z = encoder.encode(X)
    cells = z.data if sparse.issparse(z) else z
    cells.clip(-_FARTHEST, _FARTHEST, out=cells)
    return z


def _scores(answers: np.ndarray) -> np.ndarray:
    """A response or two classes' log-odds as one column; else centred logits."""
    if answers.ndim == 1:
        return answers[:, np.newaxis]
    logits = np.log(softmax(answers, axis=1) + _LEAST_CHANCE)
    if logits.shape[1] == 2:
        return np.diff(logits)
    return logits - logits.mean(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Update(Versioned):
    """Scores ``f`` become ``f + slope * f + level + sum(kernels @ coef)``."""

    slope: float
    level: np.ndarray
    coef: np.ndarray
    log_evidence: float

    @classmethod
    def fit(
        cls, kernels: np.ndarray, answers: np.ndarray, y: np.ndarray, others: np.ndarray
    ) -> Self:
        """Learn from the logits or responses ``answers`` for rows labelled ``y``.

        Classes are given by their positions. ``others``, the answers for any rows of
        the target, standardise the score.
        """
        f, others = _scores(answers), _scores(others)
        centre = others.mean(axis=0)
        spread = (others - centre).std() or 1.0
        solve, more = (_regress, [_FAR_OFF]) if answers.ndim == 1 else (_classify, [])
        fits = []
        for sizes in product(_LINEAR, _LOCAL):
            kernel = np.tensordot(sizes, kernels, 1)
            values, vectors = linalg.eigh(kernel[: kernel.shape[1]])
            kept = values > 1e-8 * max(values[-1], 1)
            basis = vectors[:, kept] / np.sqrt(values[kept])
            features = kernel @ basis
            for c0, c1 in product([*_LEVELS, *more], [*_SLOPES, *more]):
                design = np.c_[np.full(len(y), c0**0.5), features]
                unit = c1**0.5 / spread
                weights, step, evidence = solve(design, unit * (f - centre), f, y)
                level = c0**0.5 * weights[0] - unit * step * centre
                coef = np.multiply.outer(sizes, basis @ weights[1:])
                fits.append((unit * step, level, coef, evidence))
        *parts, evidences = zip(*fits, strict=True)
        slope, level, coef = (np.tensordot(softmax(evidences), p, 1) for p in parts)
        return cls(float(slope), level, coef, logsumexp(evidences) - np.log(len(fits)))

    def __call__(self, kernels: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """The updated logits or responses."""
        change = self.level + (kernels @ self.coef).sum(axis=0)
        scores = (1 + self.slope) * _scores(answers) + change
        return scores[:, 0] if answers.ndim == 1 else two_columns(scores)


# Both solvers fit ``f + design @ weights + step * g`` under standard normal priors, and
# return the weights, the step and the log evidence.
Fit = tuple[np.ndarray, float, float]


def _regress(design: np.ndarray, g: np.ndarray, f: np.ndarray, y: np.ndarray) -> Fit:
    design, residuals = np.c_[design, g], y[:, np.newaxis] - f
    root = linalg.cholesky(design.T @ design + np.eye(design.shape[1]))
    theta = linalg.cho_solve((root, False), design.T @ residuals)
    squares = np.square(residuals - design @ theta).sum() + np.square(theta).sum()
    evidence = -len(y) / 2 * np.log(squares + 1e-300) - np.log(root.diagonal()).sum()
    return theta[:-1], theta[-1, 0], evidence


def _classify(design: np.ndarray, g: np.ndarray, f: np.ndarray, y: np.ndarray) -> Fit:
    n_scores = f.shape[1]
    truth = np.eye(max(n_scores, 2))[y]

    def log_chances(theta: np.ndarray) -> np.ndarray:
        logits = two_columns(
            f + design @ theta[:-1].reshape(-1, n_scores) + theta[-1] * g
        )
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_chances(theta)
        error = (np.exp(fitted) - truth)[:, -n_scores:]
        gradient = theta + np.append(design.T @ error, np.vdot(g, error))
        return theta @ theta / 2 - np.vdot(truth, fitted), gradient

    start = np.zeros(design.shape[1] * n_scores + 1)
    mode = minimize(loss, start, jac=True, method="L-BFGS-B")
    evidence, of_step = -mode.fun, 1.0
    for k, chance in enumerate(np.exp(log_chances(mode.x))[:, -n_scores:].T):
        rows = np.c_[design, g[:, k]] * np.sqrt(chance * (1 - chance))[:, np.newaxis]
        pivots = linalg.cholesky(rows.T @ rows + np.eye(rows.shape[1])).diagonal()
        evidence -= np.log(pivots[:-1]).sum()
        of_step += pivots[-1] ** 2 - 1  # each class adds to the shared step's precision
    return mode.x[:-1].reshape(-1, n_scores), mode.x[-1], evidence - np.log(of_step) / 2
