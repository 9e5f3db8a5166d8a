"""The stability constant of a fitted machine, and what follows from it."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from .._base.losses import MARGIN_LOSSES
from .._base.params import check_number


@dataclass(frozen=True)
class RiskBound:
    """A bound in units of the loss, or the lack of one.

    Attributes
    ----------
    value : float or None
        The bound; ``None`` where the theory gives none.
    vacuous : bool
        Whether it says nothing: it is missing, or not below the loss of ``f = 0``.
    reason : str
        Why it is missing or vacuous; empty otherwise.
    """

    value: float | None
    vacuous: bool
    reason: str = ""

    def __str__(self) -> str:
        if self.value is None:
            return f"none ({self.reason})"
        return f"{self.value:.3g}" + f" (vacuous: {self.reason})" * self.vacuous


@dataclass(frozen=True)
class StabilityBounds:
    """What is proved about a fitted kernel machine: its ``stability_``.

    With more than two classes, each statement is about each one-vs-rest score.

    Attributes
    ----------
    beta : float or None
        Replacing one training row changes the loss at any point by at most this.
    case : {"S1", "S2", "S3"} or None
        A feasible set that does not depend on the training rows; a constraint
        computed from them; a penalty computed from them; or no bound.
    reason : str
        Why that case applies, or why none does.
    conditions : tuple of str
        What the bounds assume of rows that were not seen. Empty if nothing.
    gradient_beta : float or None
        ``G² / (alpha * n_samples)``, with ``G`` a bound on the gradient of the loss
        in the coefficients. Only for the linear kernel in case S1.
    sigma : float
        Lipschitz constant of the loss, times the largest class weight if above 1.
    kappa : float
        Bound on ``√k(x, x)``, the intercept's part included.
    norm_bound : float
        Bound on the norm of the solution for any sample.
    norm : float
        The norm of the fitted function; the largest, if there are several.
    solver_error : float
        ``beta`` is about exact optima. The loss of this fit is within this distance
        of the exact optimum's, at any point; a lower ``tol`` shrinks it.
    loss : {"hinge", "squared", "logistic"}
        The loss that all bounds speak of.
    alpha : float
        The weight of the squared norm.
    n_samples : float
        The number of rows; with sample weights, their sum over the largest.
    training_risk : float
        The mean weighted loss on the training rows; the largest, if several.
    max_loss : float
        Bound on the weighted loss at any point.
    uniform : bool
        Whether ``beta`` holds for every sample of this size, as the bounds on the
        risk require. It does not if it uses sample weights or the size of a class.
    """

    beta: float | None
    case: str | None
    reason: str
    conditions: tuple[str, ...]
    gradient_beta: float | None
    sigma: float
    kappa: float
    norm_bound: float
    norm: float
    solver_error: float
    loss: str
    alpha: float
    n_samples: float
    training_risk: float
    max_loss: float
    uniform: bool

    @property
    def vacuous(self) -> bool:
        """Whether ``beta`` is missing, or not below the loss of ``f = 0``."""
        return self._judge(self.beta).vacuous

    def generalization_bound(self, confidence: float = 0.95) -> RiskBound:
        """Bound the expected loss on new rows from the same distribution.

        The bound is ``training_risk + β + (2Nβ + max_loss) √(ln(1/p) / (2N))``.

        Parameters
        ----------
        confidence : float, default=0.95
            The probability ``1 - p``, over training samples, that it holds.

        Returns
        -------
        RiskBound
            The value, and whether it is vacuous.
        """
        check_number("confidence", confidence, above=0, below=1)
        if self.beta is None or not self.uniform:
            return self._no_risk_bound()
        spread = 2 * self.n_samples * self.beta + self.max_loss
        deviation = spread * sqrt(-log(1 - confidence) / (2 * self.n_samples))
        return self._judge(self.training_risk + self.beta + deviation)

    def excess_risk_bound(self, norm: float | None = None) -> RiskBound:
        """Bound the mean risk above that of any feasible function of a given norm.

        The bound is ``β + alpha * norm²``, in case S1. Under a penalty, the feasible
        functions are those whose covariances are 0.

        Parameters
        ----------
        norm : float, default=None
            The largest norm among those functions; ``None`` is the fitted function's.

        Returns
        -------
        RiskBound
            The value, and whether it is vacuous.
        """
        size = self._compared_norm(norm)
        if self.beta is None or not self.uniform:
            return self._no_risk_bound()
        if self.case != "S1":
            return RiskBound(None, True, "it holds only in case S1; pass a reference")
        return self._judge(self.beta + self.alpha * size**2)

    def suggest_alpha(self, norm: float | None = None) -> float:
        """Return ``σκ / (norm √N)``, which minimises the excess-risk bound.

        Parameters
        ----------
        norm : float, default=None
            The norm that a good function needs; ``None`` is the fitted function's.

        Returns
        -------
        float
            A cautious value, as it guards against the worst case.
        """
        size = self._compared_norm(norm)
        if not size:
            raise ValueError("The fitted function is zero, so pass a norm.")
        return self.sigma * self.kappa / (size * sqrt(self.n_samples))

    def __str__(self) -> str:
        lines = [
            f"case: {self.case} ({self.reason})",
            f"beta: {self._judge(self.beta)}",
            f"risk, at 95% confidence: {self.generalization_bound()}",
            f"excess risk: {self.excess_risk_bound()}",
            *(f"provided that {condition}" for condition in self.conditions),
        ]
        return f"no bound: {self.reason}" if self.beta is None else "\n".join(lines)

    def _compared_norm(self, norm: float | None) -> float:
        check_number("norm", norm, above=0, also=[None])
        return self.norm if norm is None else norm

    def _no_risk_bound(self) -> RiskBound:
        depends = "beta depends on the weights or the class sizes of this sample"
        return RiskBound(None, True, self.reason if self.beta is None else depends)

    def _judge(self, value: float | None) -> RiskBound:
        trivial = loss_at(self.loss, 0)
        if value is None:
            return RiskBound(None, True, self.reason)
        if value >= trivial:
            return RiskBound(value, True, f"f = 0 has a loss of {trivial:.3g}")
        return RiskBound(value, False)


def loss_at(loss: str, margin: float) -> float:
    """The loss at one margin."""
    return float(MARGIN_LOSSES[loss](np.array(margin)))
