"""The objective ``Σ weight · loss(y, f) + (λ/2) fᵀLf``, as XGBoost asks for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from ._xgboost import xgboost_version

Derivatives = tuple[np.ndarray, np.ndarray]

# By XGBoost's names, since its objective also makes the booster's own predictions.
SQUARED, LOGISTIC, SOFTMAX = "reg:squarederror", "binary:logistic", "multi:softprob"

# A tree's Newton step sees only the Hessian's diagonal. The penalty's largest curvature
# is 2·λ·degree, so a step of size `rate` is stable while the diagonal exceeds
# rate·λ·degree; any more than this margin over it only slows the learning.
_STABILITY_MARGIN = 1.5


def _squared(scores: np.ndarray, y: np.ndarray) -> Derivatives:
    return scores - y[:, np.newaxis], np.ones_like(scores)


def _logistic(scores: np.ndarray, y: np.ndarray) -> Derivatives:
    # NumPy's exp uses vector instructions, and is several times as fast as expit.
    probabilities = np.negative(scores)
    with np.errstate(over="ignore"):
        np.exp(probabilities, out=probabilities)
    probabilities += 1
    np.reciprocal(probabilities, out=probabilities)
    curvature = 1 - probabilities
    curvature *= probabilities
    probabilities -= y[:, np.newaxis]
    return probabilities, curvature


def _softmax(scores: np.ndarray, y: np.ndarray) -> Derivatives:
    slope = softmax(scores, axis=1)
    curvature = 2 * slope * (1 - slope)  # doubled, since all classes step at once
    slope[np.arange(len(y)), y.astype(np.intp)] -= 1
    # XGBoost 3.5 takes the gradient's size for the Hessian. We follow it, so that a
    # penalty that tends to 0 gives XGBoost's own trees.
    return slope, np.abs(slope) if xgboost_version() >= (3, 5) else curvature


LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], Derivatives]] = {
    SQUARED: _squared,
    LOGISTIC: _logistic,
    SOFTMAX: _softmax,
}


def weighted_derivatives(
    loss: str, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> Derivatives:
    """The loss's in float32, such that a weight of up to 16 is exactly as many rows.

    Rounding would otherwise choose among splits of equal gain.
    """
    derivatives = LOSSES[loss](scores, y)
    for each in derivatives:
        each.view(np.int32)[:] &= ~15
        if weights is not None:
            each *= weights[:, np.newaxis]
    return derivatives


def loss_values(loss: str, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's loss, for ``scores`` that have one column or one for each class."""
    if loss == SQUARED:
        return (scores[:, 0] - y) ** 2 / 2
    if loss == LOGISTIC:
        return np.logaddexp(0, scores[:, 0]) - y * scores[:, 0]
    return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y.astype(np.intp)]


@dataclass(frozen=True, eq=False)
class TiePenalty:
    """``(λ/2) fᵀLf``, where ``laplacian`` is ``λL`` and the labelled rows come first.

    No node's Hessian is below its ``floor``, which keeps the penalty's steps stable.
    """

    laplacian: sparse.csr_array
    floor: np.ndarray

    @classmethod
    def of(cls, edges: sparse.csr_array, learning_rate: float) -> Self:
        """From the symmetric ``edges``, already multiplied by ``λ``."""
        degrees, factor = edges.sum(axis=1), _STABILITY_MARGIN * learning_rate
        return cls(
            (sparse.diags_array(degrees) - edges).tocsr().astype(np.float32),
            (factor * degrees).astype(np.float32)[:, np.newaxis],
        )

    def added_to(self, labelled: Derivatives, scores: np.ndarray) -> Derivatives:
        """The derivatives in the ``scores`` of all nodes, from those of the loss."""
        slope, curvature = labelled
        gradient = self.laplacian @ scores
        gradient[: len(slope)] += slope
        hessian = self.floor.repeat(scores.shape[1], axis=1)
        own = hessian[: len(slope)]
        np.maximum(own, curvature, out=own)
        return gradient, hessian
