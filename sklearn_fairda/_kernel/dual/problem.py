"""The problem that the solvers share, and what they return.

    minimise  Σᵢ weights[i] * loss(signs[i] * f(xᵢ)) + alpha * ‖f‖²

over a kernel's function space, under limits on linear functions of the scores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy.special import entr

from ..._math.losses import MARGIN_LOSSES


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
    def of(
        cls,
        rows: np.ndarray,
        lower: float | np.ndarray,
        upper: float | np.ndarray,
        softness: float | np.ndarray = 0.0,
    ) -> Self:
        """Limits in which one number may stand for every row."""
        return cls(
            rows, *(np.full(len(rows), v, float) for v in (lower, upper, softness))
        )

    @classmethod
    def none(cls, n_samples: int) -> Self:
        """No limit at all."""
        return cls.of(np.zeros((0, n_samples)), 0, 0)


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


# Takes the labels' signs, the limits, and where to start from.
Solver: TypeAlias = Callable[[np.ndarray, Limits, DualPoint | None], Solution]


@dataclass(frozen=True, eq=False)
class MarginObjective:
    """The loss, the weight of each sample, and that of the squared norm."""

    loss: str
    weights: np.ndarray
    alpha: float

    def risk(self, margins: np.ndarray) -> float:
        """The weighted loss."""
        return float(self.weights @ MARGIN_LOSSES[self.loss](margins))

    def sample_gaps(self, margins: np.ndarray, duals: np.ndarray) -> np.ndarray:
        """Each sample's share of the duality gap; 0 where its dual is optimal."""
        if self.loss == "hinge":
            gain = duals
        elif self.loss == "squared":
            gain = duals - duals**2 / 4
        else:
            gain = entr(duals) + entr(1 - duals)
        losses = MARGIN_LOSSES[self.loss](margins)
        return self.weights * (losses - gain + duals * margins)

    def assess(
        self,
        signs: np.ndarray,
        limits: Limits,
        coef: np.ndarray,
        scores: np.ndarray,
        squared_norm: float,
        start: DualPoint,
    ) -> Solution:
        """Measure the function ``coef`` against the dual point that produced it."""
        margins, values = signs * scores, limits.rows @ scores
        outside = np.abs(values - np.clip(values, limits.lower, limits.upper))
        soft = limits.softness > 0
        prices = np.divide(outside**2, limits.softness, out=0 * outside, where=soft)
        force = start.multipliers
        edges = np.select([force > 0, force < 0], [limits.lower, limits.upper], values)
        limit_gaps = prices + force * (values - edges) + limits.softness * force**2 / 4
        risk = self.risk(margins)
        return Solution(
            coef=coef,
            scores=scores,
            start=start,
            risk=risk,
            norm=float(np.sqrt(max(squared_norm, 0))),
            objective=float(risk + self.alpha * squared_norm + prices.sum()),
            # A violated limit has a negative share, which must not hide the others.
            dual_gap=float(
                abs(self.sample_gaps(margins, start.duals).sum())
                + np.abs(limit_gaps).sum()
            ),
            violation=float(outside[~soft].max(initial=0)),
        )
