"""Class shares: calibrating scores, estimating the target's shares, imposing them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import chi2


@dataclass(frozen=True)
class Calibration:
    """``softmax(slope * logits + bias)`` are probabilities under the ``shares``."""

    slope: float
    bias: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, logits: np.ndarray, codes: np.ndarray) -> Self:
        """Bias-corrected temperature scaling, on held-out ``logits``."""
        n_rows, n_classes = logits.shape
        logits = logits - logits.mean(axis=1, keepdims=True)
        unit = float(logits.std()) or 1.0
        # Label smoothing by half a row keeps the slope finite on separable rows.
        truth = (np.eye(n_classes)[codes] * n_rows + 0.5 / n_classes) / (n_rows + 0.5)

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            fitted = log_softmax(theta[0] / unit * logits + theta[1:], axis=1)
            error = (np.exp(fitted) - truth) / n_rows
            gradient = np.r_[np.vdot(error, logits) / unit, error.sum(axis=0)]
            return -np.vdot(truth, fitted) / n_rows, gradient

        bounds = [(1e-3, None), *[(None, None)] * n_classes]
        theta = minimize(loss, np.r_[1, np.zeros(n_classes)], jac=True, bounds=bounds).x
        return cls(theta[0] / unit, theta[1:], truth.mean(axis=0))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """The calibrated probabilities."""
        return softmax(self.slope * logits + self.bias, axis=1)


def is_chance(found: np.ndarray, shares: np.ndarray, *sizes: int) -> bool:
    """Whether sampling error explains ``found - shares``, at the 1% level."""
    statistic = np.sum(np.square(found - shares) / shares) / sum(1 / n for n in sizes)
    return bool(chi2.sf(statistic, len(shares) - 1) >= 0.01)


def estimate_shares(
    probabilities: np.ndarray, shares: np.ndarray, counts: np.ndarray | int = 0
) -> np.ndarray:
    """The likeliest class shares of rows whose ``probabilities`` assume ``shares``.

    This is the EM of Saerens, Latinne and Decaestecker (2002). ``counts`` are known
    labels of further rows. One row for each class is added, spread as ``shares``, so
    that no share is zero and a few rows do not move them far.
    """
    known = counts + len(shares) * shares
    ratios, found = probabilities / shares, shares
    for _ in range(1000):
        expected = found * (ratios.T @ (1 / (ratios @ found))) + known
        found, before = expected / expected.sum(), found
        if np.abs(found - before).max() < 1e-7:
            break
    return found


def balancing_factors(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The factor for each class with which the probabilities average ``shares``."""
    factors = np.ones(len(shares))
    for _ in range(100):
        means = factors * (probabilities.T @ (1 / (probabilities @ factors)))
        step = shares * len(probabilities) / means
        factors = factors * step / np.max(factors * step)
        if np.abs(step - 1).max() < 1e-3:
            break
    return factors


def balance(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The nearest probabilities that average ``shares``, by Sinkhorn's scaling."""
    probabilities = probabilities + 1e-12
    scaled = probabilities * balancing_factors(probabilities, shares)
    return scaled / scaled.sum(axis=1, keepdims=True)
