"""The affine map of the scores that makes their predictions right overall."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._math.control import Reduce
from ._objective import LOSSES, SQUARED

_MOST_STEPS = 50
_TOLERANCE = 1e-5
# Scores that hardly predict have a slope near 0, or below it by chance. It must stay
# positive to keep their order, on which monotone constraints and limits rest.
_LEAST_SLOPE = 0.05


@dataclass(frozen=True, eq=False)
class Calibration:
    """``slope * scores + intercept``, with an intercept for each output."""

    slope: float
    intercept: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.float32(self.slope) * scores + self.intercept.astype(np.float32)

    def refitted(
        self,
        loss: str,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        reduce: Reduce,
        *,
        steepest: float | None = None,
        n_steps: int = _MOST_STEPS,
    ) -> Self:
        """After Newton steps on the scores, labels and weights that are the ``rows``.

        The slope changes only if its ``steepest`` is given, and never in a regression,
        where that would change the gaps between means.
        """
        scores, labels, weights = rows
        weights, fitted = weights[:, np.newaxis], self
        with_slope = steepest is not None and loss != SQUARED
        for _ in range(n_steps):
            derivatives = LOSSES[loss](fitted(scores), labels)
            slope, curvature = (weights * each for each in derivatives)
            terms = [slope, curvature]
            if with_slope:
                terms += [curvature * scores, slope * scores, curvature * scores**2]
            g, h, *more = reduce(np.array([t.sum(0) for t in terms], np.float64))
            h, turn, centre = np.maximum(h, 1e-12), 0.0, 0.0
            if with_slope:
                centre = more[0] / h
                spread = np.sum(more[2] - h * centre**2)
                turn = -np.sum(more[1] - g * centre) / max(spread, 1e-9 * h.sum())
                # Far from the minimum, Newton's method overshoots on the log loss.
                turn = np.clip(turn, -fitted.slope / 3, fitted.slope / 2)
                turn = np.clip(fitted.slope + turn, _LEAST_SLOPE, steepest)
                turn -= fitted.slope
            shift = -g / h if loss == SQUARED else np.clip(-g / h, -1, 1)
            intercept = fitted.intercept + shift - turn * centre
            fitted = type(self)(float(fitted.slope + turn), intercept)
            if max(np.abs(shift).max(), abs(turn)) < _TOLERANCE:
                break
        return fitted
