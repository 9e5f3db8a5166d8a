"""Penalties on how the answer changes between a row and a similar one."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from .._base.estimator import parameters
from .._base.params import check_choice, check_number, chosen
from ..distances._nested import (
    fit_fair_metric,
    geometry_of,
    side_data_needed_by,
    side_data_used_by,
)
from ._adversary import DualAdversary, FixedAdversary
from ._batch import Batch, weighted_mean
from ._gradients import label_loss_slope, squared_error_slope
from ._network import clean_logits, label_losses
from ._penalty import Penalty, Training
from ._scale import radius_of, typical_deviation

# A share of the data's radius: about 2 on standardised Adult.
_REACH_SHARE = 0.75
# For a soft metric, in standard deviations of the variants.
_SOFT_REACH = 3.0


@parameters
class AttackParameters:
    """What :class:`SenSeIPenalty` documents, shared with SenSR and the presets."""

    fair_metric: Any = None
    attack: str = "fixed"
    eps: float | str = "auto"
    reach: float | str = "auto"
    attack_steps: int | str = "auto"
    attack_lr: float | str = "auto"


@parameters
class AdversarialPenalty(AttackParameters, Penalty):
    """A penalty that looks for the worst row nearby in a fair metric."""

    _budget_share: ClassVar[float] = 0.3  # √eps, in typical deviations

    def _needs(self, given: Collection[str]) -> set[str]:
        return side_data_needed_by(self.fair_metric)

    def _learns_from(self) -> set[str]:
        return side_data_used_by(self.fair_metric)

    def _start(self, training: Training) -> None:
        check_choice("attack", self.attack, ("fixed", "dual"))
        auto = ["auto"]
        check_number("eps", self.eps, above=0, also=auto)
        check_number("reach", self.reach, at_least=0, also=auto)
        check_number(
            "attack_steps", self.attack_steps, above=0, integer=True, also=auto
        )
        check_number("attack_lr", self.attack_lr, above=0, also=auto)

        X, is_dual = training.data.X, self.attack == "dual"
        self.fair_metric_ = fit_fair_metric(self.fair_metric, training.data)
        geometry = geometry_of(self.fair_metric_)
        radius = radius_of(X) or 1.0
        deviation = typical_deviation(X, geometry) or radius
        self.eps_ = chosen(self.eps, (self._budget_share * deviation) ** 2)
        if geometry.spread is None:
            self.reach_ = chosen(self.reach, _REACH_SHARE * radius)
            sweep = np.where(geometry.scales == 0, self.reach_, 0.0)
        else:
            self.reach_ = chosen(self.reach, _SOFT_REACH)
            sweep = self.reach_ * geometry.spread
        self.attack_steps_ = chosen(self.attack_steps, 10 if is_dual else 2)
        # The dual attack must be able to overspend, or its multiplier has no work.
        self.attack_lr_ = chosen(self.attack_lr, (1 + is_dual) / self.attack_steps_)
        self.adversary_ = (DualAdversary if is_dual else FixedAdversary)(
            geometry,
            sweep=sweep,
            eps=self.eps_,
            farthest=2 * radius,
            steps=self.attack_steps_,
            lr=self.attack_lr_,
        )


class SenSeIPenalty(AdversarialPenalty):
    """Mean of ``‖h(x) - h(x')‖²`` on the logits, at the worst similar row ``x'``.

    Parameters
    ----------
    fair_metric : fair metric, default=None
        Says which rows are similar; ``None`` is Euclidean.
    attack : {"fixed", "dual"}, default="fixed"
        ``"fixed"`` takes normalised steps to a fair distance of ``√eps`` from every
        row. ``"dual"`` is the papers' adversary: Adam ascent against a multiplier
        that holds the *mean* of ``d²`` at ``eps``.
    eps : float or "auto", default="auto"
        The budget of ``d²``. ``"auto"`` makes ``√eps`` 0.3 typical deviations:
        ``√(tr C² / tr C)``, for the covariance ``C`` of the rows in the fair metric.
    reach : float or "auto", default="auto"
        The longest move along the free directions; ``"auto"`` is 75% of the rows'
        root mean squared distance from their mean. For a soft
        ``CounterfactualMetric`` it counts standard deviations of the variants, and
        ``"auto"`` is 3.
    attack_steps : int or "auto", default="auto"
        Gradient steps; ``"auto"`` is 2, or 10 for the dual attack.
    attack_lr : float or "auto", default="auto"
        The length of a step, as a share of ``reach`` and of ``√eps``; ``"auto"`` is
        ``1 / attack_steps``, or twice that for the dual attack.

    Attributes
    ----------
    fair_metric_ : fair metric
        The fitted metric.
    eps_, reach_, attack_steps_, attack_lr_ : float
        The values used.

    References
    ----------
    Yurochkin and Sun (2021). SenSeI: sensitive set invariance for enforcing
    individual fairness.
    """

    def forward(
        self, model: nn.Module, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        anchor = clean_logits(model, batch.X, logits)
        worst = self.adversary_(model, batch.X, squared_error_slope(anchor))
        return batch.mean((model(worst) - logits).square().sum(dim=1))


class SenSRPenalty(AdversarialPenalty):
    """The label loss at the worst similar row, less the loss at the row itself.

    At weight 1 the objective is the paper's robust loss; below 1 it is a mixture
    with the plain loss. Parameters and attributes are those of
    :class:`SenSeIPenalty`, but the automatic ``√eps`` is 0.2 deviations.

    References
    ----------
    Yurochkin, Bower and Sun (2020). Training individually fair ML models with
    sensitive subspace robustness.
    """

    _budget_share = 0.2
    _largest_weight = 1.0  # beyond it the plain loss would enter with a minus sign

    def forward(
        self, model: nn.Module, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        y = batch.y
        worst = self.adversary_(model, batch.X, label_loss_slope(logits, y))
        excess = label_losses(model(worst), y) - label_losses(logits, y)
        return weighted_mean(excess, batch.label_weight)


class CLPPenalty(Penalty):
    """Mean of ``‖h(x) - h(x')‖`` on the logits, ``x'`` being a random variant.

    Rows without variants add 0.

    References
    ----------
    Garg, Perot, Limtiaco, Taly, Chi and Beutel (2019). Counterfactual fairness in
    text classification through robustness.
    """

    requires = ("X_counterfactual",)

    def forward(
        self, model: nn.Module, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        gap = (logits - model(batch.X_counterfactual)).norm(dim=1)
        return batch.mean(gap * batch.has_counterfactual)
