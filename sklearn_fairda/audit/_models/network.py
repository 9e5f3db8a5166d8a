"""ReLU networks, and linear models as networks of one layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..._math.relu import relu_pass
from .moves import Moves


@dataclass(frozen=True, eq=False)
class ReluNetwork:
    """``X @ weights[0] + biases[0]``, and a ReLU before each further layer.

    ``roundoff`` is the relative error of one operation in the model's own precision.
    """

    weights: Sequence[np.ndarray]
    biases: Sequence[np.ndarray]
    roundoff: float

    @property
    def width(self) -> int:
        """About how many numbers a row takes in ``forward``."""
        return 4 * sum(sum(weight.shape) for weight in self.weights)

    @property
    def bound_width(self) -> int:
        """About how many numbers a row takes in ``lower_bounds``."""
        sizes = [len(bias) for bias in self.biases]
        return 4 * max(sizes[:-1], default=1) * max(sizes[1:] or sizes)

    def forward(self, X: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The scores, and the map from weights on them to the gradient in ``X``."""
        (first, bias), *layers = zip(self.weights, self.biases, strict=True)
        scores, pull_back = relu_pass(X @ first + bias, layers)
        return scores, lambda slopes: pull_back(slopes) @ first.T

    def rounding(self, X: np.ndarray, error: np.ndarray, moves: Moves) -> np.ndarray:
        """Bound the error of each score that the model computes around each row.

        The input is off by at most ``error``. A sum of ``n`` terms adds ``n``
        roundoffs of their sizes, however small the sum itself is.
        """
        sizes = np.abs(X) + moves.radius
        for weight, bias in zip(self.weights, self.biases, strict=True):
            sizes = sizes @ np.abs(weight) + np.abs(bias)
            error = error @ np.abs(weight) + (len(weight) + 1) * self.roundoff * sizes
        return error

    def lower_bounds(
        self, X: np.ndarray, winners: np.ndarray, moves: Moves
    ) -> np.ndarray:
        """Bound the winner's lead over each class from below, around each row.

        Each ReLU that can switch is enclosed between two lines, and these are
        substituted backwards down to the first layer, where the minimum over the
        moves has a closed form (CROWN). One layer needs no enclosing.
        """
        centre = X @ self.weights[0] + self.biases[0]
        last, last_bias = self.weights[-1].T, self.biases[-1]
        if len(self.weights) == 1:
            leads = centre[np.arange(len(X)), winners, np.newaxis] - centre
            for winner in np.unique(winners):
                leads[winners == winner] -= moves.largest_change(last[winner] - last)
            return leads
        # Only the norms of combinations of the factors' rows matter, and R keeps them.
        factors = [
            linalg.qr(factor.T, mode="economic")[1].T if factor.size else factor
            for factor in moves.factors(self.weights[0].T)
        ]
        enclosures: list[_Enclosure] = []

        def least(slopes: np.ndarray) -> np.ndarray:
            """For linear functions of the last ReLUs that are enclosed so far."""
            constant = np.zeros((len(X), slopes.shape[1]))
            for depth in reversed(range(len(enclosures))):
                slopes, offset = enclosures[depth].below(slopes)
                constant += offset
                if depth:
                    constant += slopes @ self.biases[depth]
                    slopes = _times(slopes, self.weights[depth].T)
            change = sum(_norms(_times(slopes, factor)) for factor in factors)
            return constant + (slopes @ centre[:, :, np.newaxis])[..., 0] - change

        change = sum(map(_norms, factors))
        enclosures.append(_Enclosure(centre - change, centre + change))
        for weight, bias in zip(self.weights[1:-1], self.biases[1:-1], strict=True):
            units = weight.T[np.newaxis]
            enclosures.append(_Enclosure(bias + least(units), bias - least(-units)))
        leads = least(last[winners, np.newaxis] - last)
        return leads + last_bias[winners, np.newaxis] - last_bias


class _Enclosure:
    """Lines below and above each ReLU, for inputs between ``low`` and ``high``."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        low, high = low.clip(max=0), high.clip(min=0)
        chord = high / (high - low).clip(min=1e-300)
        self.upper_slope = chord[:, np.newaxis]
        self.upper_offset = (-chord * low)[:, :, np.newaxis]
        self.lower_slope = (high > -low)[:, np.newaxis]

    def below(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear function of the inputs that stays below ``slopes @ relu``."""
        falling = slopes.clip(max=0)
        lines = (slopes - falling) * self.lower_slope + falling * self.upper_slope
        return lines, (falling @ self.upper_offset)[..., 0]


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``stack @ matrix`` as one matrix product, which is much faster than many."""
    return np.tensordot(stack, matrix, axes=1)


def _norms(stack: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", stack, stack))
