"""Moving rows from one mean and covariance to another."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg


@dataclass(frozen=True)
class Moments:
    """A domain's mean, and the root and inverse root of ``covariance + r I``."""

    mean: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, weights: np.ndarray | None, ridge: float) -> Self:
        """Estimate them; a weight counts as that many copies of its row."""
        mean = np.average(X, axis=0, weights=weights)
        covariance = np.cov(X, rowvar=False, aweights=weights, bias=True)
        values, vectors = linalg.eigh(np.atleast_2d(covariance))
        values = values + ridge
        kept = values > 1e-12 * values[-1]
        roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
        return cls(mean, (vectors * roots) @ vectors.T, (vectors / roots) @ vectors.T)

    def move(self, X: np.ndarray, to: Self) -> np.ndarray:
        """Whiten rows of this domain, and give them the moments of ``to``."""
        return (X - self.mean) @ (self.inverse_root @ to.root) + to.mean
