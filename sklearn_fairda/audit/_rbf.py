"""Machines with the Gaussian kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import gammainc

from .._base.kernels import Kernel
from ._neighbourhood import Neighbourhood


@dataclass(frozen=True, eq=False)
class RbfMachine:
    """The scores ``exp(-gamma ‖x - basis‖²) @ coef + intercept``."""

    basis: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    gamma: float

    @property
    def width(self) -> int:
        """About how many numbers a row takes."""
        return 3 * sum(self.basis.shape)

    bound_width = width

    @property
    def _kernel(self) -> Kernel:
        return Kernel("rbf", self.gamma, degree=0, coef0=0)

    @cached_property
    def _inner_products(self) -> np.ndarray:
        """Those of the classes' functions in the RKHS."""
        return self.coef.T @ self._kernel.apply(self.basis, self.basis, self.coef)

    def forward(self, X: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The scores, and the map from weights on them to the gradient in ``X``."""
        gram = self._kernel(X, self.basis)

        def gradient(slopes: np.ndarray) -> np.ndarray:
            pulls = gram * (slopes @ self.coef.T)
            return (
                2 * self.gamma * (pulls @ self.basis - pulls.sum(axis=1)[:, None] * X)
            )

        return gram @ self.coef + self.intercept, gradient

    def lower_bounds(
        self, X: np.ndarray, contrasts: np.ndarray, around: Neighbourhood
    ) -> np.ndarray:
        """Bound ``contrasts[i] @ scores`` from below around each row ``X[i]``.

        With ``t = 2·gamma·‖δ‖²``, the feature map splits into orthogonal parts:
        ``φ(x + δ) = exp(-t/2) (φ(x) + Dφ(x) δ) + ρ``, and ``‖ρ‖² = 1 - (1 + t) e⁻ᵗ``.
        The first two give ``f(x)`` and its gradient exactly. Cauchy–Schwarz bounds
        the last with what those two leave of the RKHS norm of ``f``.
        """
        scores, gradient = self.forward(X)
        t = 2 * self.gamma * around.radius() ** 2
        bounds = []
        for contrast in contrasts.transpose(1, 0, 2):
            value = np.sum(contrast * (scores - self.intercept), axis=1)
            slopes = gradient(contrast)
            norm = np.sum(contrast @ self._inner_products * contrast, axis=1)
            explained = value**2 + linalg.norm(slopes, axis=1) ** 2 / (2 * self.gamma)
            # gammainc(2, t) is ‖ρ‖², without the cancellation at small t.
            remainder = np.sqrt((norm - explained).clip(min=0) * gammainc(2, t))
            linear = value - around.largest_change(slopes)
            damped = np.minimum(linear, linear * np.exp(-t / 2))
            bounds.append(damped - remainder + contrast @ self.intercept)
        return np.column_stack(bounds)
