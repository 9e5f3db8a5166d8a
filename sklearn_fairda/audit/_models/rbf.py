"""Machines with the Gaussian kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import gammainc

from ..._math.kernels import Kernel
from .moves import Moves

_ROUNDOFF = np.finfo(np.float64).eps  # half for the model, and half for the proof


@dataclass(frozen=True, eq=False)
class RbfMachine:
    """The scores ``exp(-gamma ‖x / scale - basis‖²) @ coef + intercept``."""

    basis: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    gamma: float
    scale: np.ndarray | None = None

    @property
    def width(self) -> int:
        """About how many numbers a row takes."""
        return 3 * sum(self.basis.shape)

    @property
    def bound_width(self) -> int:
        """About how many more it takes in ``lower_bounds``."""
        return self.width + 4 * self.coef.shape[1]

    @property
    def _kernel(self) -> Kernel:
        return Kernel("rbf", self.gamma, degree=0, coef0=0)

    @cached_property
    def _at_basis(self) -> np.ndarray:
        """Each class's function, less its intercept, at the rows of the basis."""
        return self._kernel.apply(self.basis, self.basis, self.coef)

    def _kernel_error(self, lengths: np.ndarray) -> np.ndarray:
        """Bound the rounding of one term, for rows at most this far from the origin."""
        # The squared distance is computed as ‖x‖² + ‖b‖² - 2 x·b, always in float64.
        terms = (lengths + linalg.norm(self.basis, axis=1).max()) ** 2
        exponent = self.gamma * (self.basis.shape[1] + 4) * _ROUNDOFF * terms
        return np.expm1(exponent.clip(max=1)) + (len(self.basis) + 4) * _ROUNDOFF

    def _scaled(self, X: np.ndarray, moves: Any) -> tuple[np.ndarray, Moves]:
        """The rows and their moves, in the units of the basis."""
        if self.scale is None:
            return X, moves
        return X / self.scale, replace(moves, map=moves.map.divided_by(self.scale))

    def _pull(self, X: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The gradient in each row of the sum of its weighted kernel ``terms``."""
        return 2 * self.gamma * (terms @ self.basis - terms.sum(axis=1)[:, None] * X)

    def forward(self, X: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The scores, and the map from weights on them to the gradient in ``X``."""
        scale = 1.0 if self.scale is None else self.scale
        X = X / scale
        gram = self._kernel(X, self.basis)

        def gradient(slopes: np.ndarray) -> np.ndarray:
            return self._pull(X, gram * (slopes @ self.coef.T)) / scale

        return gram @ self.coef + self.intercept, gradient

    def rounding(self, X: np.ndarray, error: np.ndarray, moves: Moves) -> np.ndarray:
        """Bound the error of each score that the model computes around each row.

        The input is off by at most ``error``, and no function in the RKHS is steeper
        than ``√(2·gamma)`` times its norm.
        """
        X, moves = self._scaled(X, moves)
        if self.scale is not None:  # the division rounds too
            error = error / self.scale + _ROUNDOFF * (np.abs(X) + moves.radius)
        norms = np.sqrt(np.sum(self.coef * self._at_basis, axis=0).clip(min=0))
        carried = np.outer(linalg.norm(error, axis=1), np.sqrt(2 * self.gamma) * norms)
        each = self._kernel_error(linalg.norm(X, axis=1) + moves.radius)
        return carried + np.outer(each, np.abs(self.coef).sum(axis=0))

    def lower_bounds(
        self, X: np.ndarray, winners: np.ndarray, moves: Moves
    ) -> np.ndarray:
        """Bound the winner's lead ``f`` over each class from below, around each row.

        With ``t = 2·gamma·‖δ‖²``, the feature map splits into orthogonal parts:
        ``φ(x + δ) = exp(-t/2) (φ(x) + Dφ(x) δ) + ρ``, and ``‖ρ‖² = 1 - (1 + t) e⁻ᵗ``.
        The first two give ``f(x)`` and its gradient exactly. Cauchy–Schwarz bounds
        the last with what those two leave of the RKHS norm of ``f``.
        """
        X, moves = self._scaled(X, moves)
        gram, t = self._kernel(X, self.basis), 2 * self.gamma * moves.radius**2
        n_classes = self.coef.shape[1]
        each = self._kernel_error(linalg.norm(self.basis, axis=1).max(keepdims=True))
        bounds = np.zeros((len(X), n_classes))
        for winner in np.unique(winners):
            won = winners == winner
            for rival in np.delete(np.arange(n_classes), winner):
                coef = self.coef[:, winner] - self.coef[:, rival]
                norm = coef @ (self._at_basis[:, winner] - self._at_basis[:, rival])
                norm += each * np.abs(coef).sum() ** 2
                terms = gram[won] * coef
                value, slopes = terms.sum(axis=1), self._pull(X[won], terms)
                explained = value**2 + np.square(slopes).sum(axis=1) / (2 * self.gamma)
                # gammainc(2, t) is ‖ρ‖², without the cancellation at small t.
                remainder = np.sqrt((norm - explained).clip(min=0) * gammainc(2, t))
                linear = value - moves.largest_change(slopes)
                damped = np.minimum(linear, linear * np.exp(-t / 2))
                bounds[won, rival] = damped - remainder
        return bounds + self.intercept[winners, np.newaxis] - self.intercept
