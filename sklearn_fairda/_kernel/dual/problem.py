"""The convex problem of one output of a machine, and what its solvers return."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import entr

from ..._math.losses import MARGIN_LOSSES
from .spaces import Space


@dataclass(frozen=True, eq=False)
class Limits:
    """``lower <= rows @ scores <= upper``.

    A row with ``softness > 0`` may leave its interval, at the price of the squared
    distance divided by ``softness``.
    """

    rows: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    softness: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, lower: Any, upper: Any, softness: Any = 0.0) -> Self:
        """Limits in which one number may stand for every row."""
        ends = (np.full(len(rows), each, float) for each in (lower, upper, softness))
        return cls(rows, *ends)


@dataclass(frozen=True, eq=False)
class DualPoint:
    """Dual variables: one for each sample, and one for each row of the limits.

    ``f = Σᵢ (weights * signs * duals + rowsᵀ multipliers)ᵢ k(xᵢ, ·) / (2 * alpha)``.
    """

    duals: np.ndarray
    multipliers: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    """A function, and how near it is to the optimum.

    ``risk`` is the weighted loss and ``objective`` adds the norm and any soft limits.
    ``dual_gap`` bounds the excess of the objective; ``violation`` is the largest
    distance from the interval of a hard limit.
    """

    coef: np.ndarray
    scores: np.ndarray
    start: DualPoint
    risk: float
    norm: float
    objective: float
    dual_gap: float
    violation: float
    n_iter: int = 1

    def is_within(self, tol: float) -> bool:
        """Whether the relative gap and the violation are both at most ``tol``."""
        return self.dual_gap <= tol * self.objective and self.violation <= tol


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ``Σᵢ weights[i] * loss(signs[i] * f(xᵢ)) + alpha * ‖f‖²`` in limits."""

    space: Space
    loss: str
    weights: np.ndarray
    alpha: float
    signs: np.ndarray
    limits: Limits

    def assess(
        self, coef: np.ndarray, scores: np.ndarray, start: DualPoint
    ) -> Solution:
        """Measure the function ``coef`` against the dual point that produced it."""
        limits, duals, force = self.limits, start.duals, start.multipliers
        margins, values = self.signs * scores, limits.rows @ scores
        losses = MARGIN_LOSSES[self.loss](margins)
        # Each sample's share of the duality gap is 0 where its dual is optimal.
        sample_gaps = self.weights * (losses - self._gains(duals) + duals * margins)

        outside = np.abs(values - np.clip(values, limits.lower, limits.upper))
        soft = limits.softness > 0
        prices = np.divide(outside**2, limits.softness, out=0 * outside, where=soft)
        edges = np.select([force > 0, force < 0], [limits.lower, limits.upper], values)
        limit_gaps = prices + force * (values - edges) + limits.softness * force**2 / 4
        risk, squared_norm = (
            self.weights @ losses,
            self.space.squared_norm(coef, scores),
        )
        return Solution(
            coef=coef,
            scores=scores,
            start=start,
            risk=float(risk),
            norm=float(np.sqrt(max(squared_norm, 0))),
            objective=float(risk + self.alpha * squared_norm + prices.sum()),
            # A violated limit has a negative share, which must not hide the others.
            dual_gap=float(abs(sample_gaps.sum()) + np.abs(limit_gaps).sum()),
            violation=float(outside[~soft].max(initial=0)),
        )

    def _gains(self, duals: np.ndarray) -> np.ndarray:
        """Each sample's own term in the dual objective."""
        if self.loss == "logistic":
            return entr(duals) + entr(1 - duals)
        return duals if self.loss == "hinge" else duals - duals**2 / 4
