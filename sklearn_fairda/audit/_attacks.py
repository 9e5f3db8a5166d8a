"""Finding, for each row, a fairly similar one on which the loss is high."""

import numpy as np
from scipy.special import log_softmax, softmax

from .._base.geometry import Geometry
from .._base.memory import row_blocks
from ._subject import Subject

# A direction is cheap if a step along it costs at most this share of the dearest.
_CHEAP = 0.5


def log_loss(logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's cross-entropy."""
    return -log_softmax(logits, axis=1)[np.arange(len(codes)), codes]


def dearest_scale(geometry: Geometry) -> float:
    """The largest fair length of a unit step."""
    has_rest = len(geometry.scales) < geometry.n_features
    return float(geometry.scales.max(initial=has_rest))


def follow_gradient(
    subject: Subject, codes: np.ndarray, weight: float, n_steps: int, step: float
) -> np.ndarray:
    """Take plain gradient steps on ``loss - weight · d²`` from each row."""
    geometry = subject.geometry
    sigma = Geometry(geometry.directions, geometry.scales**2)
    attacked = subject.rows.copy()
    for block in row_blocks(len(codes), subject.formula.width):
        start, rows = subject.rows[block], attacked[block]
        for _ in range(n_steps):
            scores, gradient = subject.forward(rows)
            residuals = softmax(scores, axis=1)
            residuals[np.arange(len(rows)), codes[block]] -= 1
            pull = sigma.transform(rows - start)
            rows += step * (gradient(residuals) - 2 * weight * pull)
    return attacked


def search(
    subject: Subject,
    codes: np.ndarray,
    weight: float,
    n_steps: int,
    step: float,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Maximise ``loss - weight · d² - ‖move‖² / (2 · n_steps · step)`` at random.

    That is one implicit step as long as all of ``follow_gradient``'s together, so
    the two agree while the loss is nearly linear. Each step tries one random move
    a row and keeps it if it gains; three in four stay in the cheap directions.
    """
    geometry, n_features = subject.geometry, subject.geometry.n_features
    ridge = 1 / (2 * n_steps * step)
    # In the coordinates u, with move = unit * stretch.transform(u), the cost is ‖u‖².
    unit = (weight + ridge) ** -0.5
    stretches = (weight * geometry.scales**2 + ridge) ** -0.5 / unit
    stretch = Geometry(geometry.directions, stretches)
    cheap = geometry.directions[geometry.scales <= _CHEAP * dearest_scale(geometry)]
    attacked = subject.rows.copy()
    for block in row_blocks(len(codes), 4 * n_features):
        start, labels = subject.rows[block], codes[block]
        u, best = np.zeros_like(start), log_loss(subject.logits(start), labels)
        for turn in range(n_steps):
            narrow = len(cheap) > 0 and turn % 4 < 3
            moves = rng.standard_normal((len(u), len(cheap) if narrow else n_features))
            # Long moves find a tree's thresholds, and short ones refine.
            moves *= 10 ** rng.uniform(-1.7, 0, (len(u), 1)) / np.sqrt(moves.shape[1])
            trial = u + (moves @ cheap if narrow else moves)
            rows = start + unit * stretch.transform(trial)
            gain = log_loss(subject.logits(rows), labels) - np.square(trial).sum(axis=1)
            better = gain > best
            u[better], best[better] = trial[better], gain[better]
        attacked[block] += unit * stretch.transform(u)
    return attacked
