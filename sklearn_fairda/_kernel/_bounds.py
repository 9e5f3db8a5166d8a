"""The stability constant of a fitted machine, and what follows from it."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from .._math.losses import MARGIN_LOSSES
from .._utils.params import check_number
from .._utils.versioned import Versioned


@dataclass(frozen=True)
class RiskBound(Versioned):
    """An upper bound in the units of the loss, or the reason why there is none.

    Attributes
    ----------
    value : float or None
        The bound, or ``None`` if no theorem applies.
    vacuous : bool
        Whether the bound is useless. That is so if it is missing, or if it is not below
        the loss of the function ``f = 0``.
    reason : str
        Why the bound is missing or vacuous. It is empty otherwise.
    """

    value: float | None
    vacuous: bool
    reason: str = ""

    def __str__(self) -> str:
        if self.value is None:
            return f"none ({self.reason})"
        return f"{self.value:.3g}" + f" (vacuous: {self.reason})" * self.vacuous


@dataclass(frozen=True)
class StabilityBounds(Versioned):
    """The stability bounds of a fitted kernel machine, stored as its ``stability_``.

    They limit how much one training row can influence the model's loss. They say
    nothing about the gap between groups on new rows. With more than two classes, each
    statement holds for each one-vs-rest score separately.

    Attributes
    ----------
    beta : float or None
        Replacing one training row changes the loss, at any input and for either label,
        by at most this much. It is ``None`` if no theorem applies.
    case : {"S1", "S2", "S3"} or None
        The theorem that gives ``beta``. In case S1, there is no constraint, or it does
        not depend on the training rows. In case S2, a constraint is computed from the
        training rows. In case S3, a penalty is computed from them.
    reason : str
        Why that case applies, or why none does.
    conditions : tuple of str
        What the bounds assume about unseen rows. It is empty if they assume nothing.
    gradient_beta : float or None
        The bound in the form ``G² / (alpha * n_samples)``, where ``G`` bounds the norm
        of the loss's gradient with respect to the coefficients. It is given only for
        the linear kernel in case S1.
    sigma : float
        The Lipschitz constant of the loss. It is multiplied by the largest class
        weight, if that is above 1.
    kappa : float
        An upper bound on ``√k(x, x)``, where the kernel includes the intercept's part.
    norm_bound : float
        An upper bound on the norm of the fitted function, for any training sample.
        Without a ``beta``, it and ``max_loss`` are sure to hold only for this fit.
    norm : float
        The norm of this fitted function, or the largest norm if there are several.
    solver_error : float
        ``beta`` is about exact solutions. At any input, the loss of this fit is within
        ``solver_error`` of the exact solution's loss. A lower ``tol`` reduces it.
    loss : {"hinge", "squared", "logistic"}
        The loss to which all of the bounds refer.
    alpha : float
        The strength of the regularisation.
    n_samples : float
        The number of training rows. With sample weights, it is their sum divided by
        the largest one.
    training_risk : float
        The weighted mean loss on the training rows, or the largest such loss if there
        are several outputs.
    max_loss : float
        An upper bound on the weighted loss at any input.
    uniform : bool
        Whether ``beta`` holds for every sample of this size, as the bounds on the risk
        require. It does not if it depends on sample weights or on the size of a class.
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

        The bound is ``training_risk + β + (2Nβ + max_loss) √(ln(1/p) / (2N))``, where
        ``N`` is ``n_samples`` and ``p`` is ``1 - confidence``.

        Parameters
        ----------
        confidence : float, default=0.95
            The probability, over random training samples, that the bound holds.

        Returns
        -------
        RiskBound
            The bound's value, and whether it is vacuous.
        """
        check_number("confidence", confidence, above=0, below=1)
        if self.beta is None or not self.uniform:
            return self._no_risk_bound()
        spread = 2 * self.n_samples * self.beta + self.max_loss
        deviation = spread * sqrt(-log(1 - confidence) / (2 * self.n_samples))
        return self._judge(self.training_risk + self.beta + deviation)

    def excess_risk_bound(self, norm: float | None = None) -> RiskBound:
        """Bound how much worse the model is than the best function of a given norm.

        The risk is the expected loss on new rows. Averaged over training samples, the
        model's risk is at most ``β + alpha * norm²`` above that of any function that
        meets the constraint and has at most that norm. This holds only in case S1. With
        ``covariance_penalty``, it compares with the functions whose covariances are 0.

        Parameters
        ----------
        norm : float, default=None
            The largest norm of the functions to compare with. ``None`` uses the norm of
            the fitted function.

        Returns
        -------
        RiskBound
            The bound's value, and whether it is vacuous.
        """
        size = self._compared_norm(norm)
        if self.beta is None or not self.uniform:
            return self._no_risk_bound()
        if self.case != "S1":
            reason = "this bound holds only in case S1, so set the parameter reference"
            return RiskBound(None, True, reason)
        return self._judge(self.beta + self.alpha * size**2)

    def suggest_alpha(self, norm: float | None = None) -> float:
        """Return the ``alpha`` that minimises the bound on the excess risk.

        It is ``sigma * kappa / (norm * √n_samples)``, with ``sigma`` treated as fixed.

        Parameters
        ----------
        norm : float, default=None
            The norm that you expect a good function to need. ``None`` uses the norm of
            the fitted function.

        Returns
        -------
        float
            The suggested ``alpha``. It is cautious, since it assumes the worst case.
        """
        size = self._compared_norm(norm)
        if not size:
            raise ValueError(
                "The fitted function has a norm of 0, from which no alpha follows. "
                "Pass a positive value as norm."
            )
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
        depends = "beta depends on this sample's weights or on its class sizes"
        return RiskBound(None, True, self.reason if self.beta is None else depends)

    def _judge(self, value: float | None) -> RiskBound:
        trivial = loss_at(self.loss, 0)
        if value is None:
            return RiskBound(None, True, self.reason)
        if value >= trivial:
            reason = f"a model that always scores 0 has a loss of only {trivial:.3g}"
            return RiskBound(value, True, reason)
        return RiskBound(value, False)


def loss_at(loss: str, margin: float) -> float:
    """The loss at one margin."""
    return float(MARGIN_LOSSES[loss](np.array(margin)))
