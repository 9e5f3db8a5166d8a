"""Penalties on how the answer changes between a row and a similar one."""

import math
from collections.abc import Collection
from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional

from .._math.neighbourhood import Neighbourhood
from .._utils.estimator import parameters
from .._utils.params import check_choice, check_number, resolve_auto
from ..distances._fitting import geometry_of, side_data_needed_by, side_data_used_by
from ._adversary import DualAdversary, FixedAdversary
from ._batch import Batch
from ._context import FitContext
from ._gradients import label_loss_slope, squared_error_slope
from ._network import Network, clean_logits, codes_of, mean_label_loss
from ._penalty import Penalty
from ._scale import radius_of, typical_deviation

# A share of the data's radius: about 2 on standardised Adult.
_REACH_SHARE = 0.75
# For a soft metric, in standard deviations of the variants.
_SOFT_REACH = 3.0
# The budget eps shrinks a regressor's slopes in all directions, and weak ones to zero.
_REGRESSION_FACTOR = 0.2
_MOST_METRIC_FITS = 10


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

    def keywords_used(self, given: Collection[str]) -> set[str]:
        """Return the keywords of ``fit`` that the fair metric learns from."""
        optional = side_data_used_by(self.fair_metric).intersection(given)
        needed = side_data_needed_by(self.fair_metric)
        return super().keywords_used(given) | needed | optional

    def start_training(self, context: FitContext) -> None:
        """Fit the fair metric, and choose the automatic settings."""
        check_choice("attack", self.attack, ("fixed", "dual"))
        auto = ["auto"]
        check_number("eps", self.eps, above=0, also=auto)
        check_number("reach", self.reach, at_least=0, also=auto)
        check_number(
            "attack_steps", self.attack_steps, above=0, integer=True, also=auto
        )
        check_number("attack_lr", self.attack_lr, above=0, also=auto)
        layer = context.model.attack_after
        if layer is not None and getattr(self.fair_metric, "columns", None) is not None:
            raise ValueError(
                "fair_metric names columns of X, but the attack moves the output of "
                f"the layer {layer!r}. Pass sensitive_features instead of columns."
            )
        self._build_adversary(context.at_attack_points())

    def end_epoch(self, context: FitContext, epoch: int) -> None:
        """Refit the fair metric at intervals, if it measures a layer's output."""
        interval = math.ceil(context.n_epochs / _MOST_METRIC_FITS)
        is_due = epoch % interval == 0 and epoch < context.n_epochs
        if context.model.attack_after is not None and is_due:
            before = self.adversary_
            self._build_adversary(context.at_attack_points())
            self.adversary_.to(before.axes.device)
            if self.attack == "dual":
                self.adversary_.multiplier = before.multiplier

    def _build_adversary(self, context: FitContext) -> None:
        self.fair_metric_ = context.fit_metric(self.fair_metric)
        geometry, is_dual = geometry_of(self.fair_metric_), self.attack == "dual"
        radius = radius_of(context.X) or 1.0
        deviation = typical_deviation(context.X, geometry) or radius
        codes = codes_of(context.model)
        if codes is not None and len(codes.slopes) and len(geometry.directions):
            # Fairness comes from those directions; a longer move would blur the codes.
            deviation = min(deviation, 1 / codes.slopes.median().item())
        deviation *= _REGRESSION_FACTOR if context.classes is None else 1
        self.eps_ = resolve_auto(self.eps, (self._budget_share * deviation) ** 2)
        reach = _REACH_SHARE * radius if geometry.spread is None else _SOFT_REACH
        self.reach_ = resolve_auto(self.reach, reach)
        self.max_move_ = 2 * radius
        self.attack_steps_ = resolve_auto(self.attack_steps, 10 if is_dual else 2)
        # The dual attack must be able to exceed eps, or its multiplier has no effect.
        self.attack_lr_ = resolve_auto(
            self.attack_lr, (1 + is_dual) / self.attack_steps_
        )
        self.adversary_ = (DualAdversary if is_dual else FixedAdversary)(
            Neighbourhood(geometry, self.eps_, self.reach_, self.max_move_),
            steps=self.attack_steps_,
            lr=self.attack_lr_,
        )


class SenSeIPenalty(AdversarialPenalty):
    """Penalise the change in the logits between a row and its worst similar row.

    For each row ``x``, an *attack* searches for the similar row ``x'`` that changes the
    logits ``h`` most. The penalty is the mean of ``‖h(x) - h(x')‖²``. For a regressor,
    ``h`` is the standardised prediction.

    Parameters
    ----------
    fair_metric : fair metric, default=None
        The distance ``d`` that says which rows are similar, from
        ``sklearn_fairda.distances``. ``None`` is the Euclidean distance, unless the
        network has ``sensitive_columns``.
    attack : {"fixed", "dual"}, default="fixed"
        How the attack searches. ``"fixed"`` takes gradient steps of a fixed length, to
        a fair distance of up to ``√eps`` from every row. ``"dual"`` is the attack of
        the papers. It takes steps of Adam, and a Lagrange multiplier holds the *mean*
        of ``d²`` at ``eps``.
    eps : float or "auto", default="auto"
        The attack's budget for the squared fair distance ``d²``. With ``"auto"``,
        ``√eps`` is 0.3 typical standard deviations of the rows in SenSeI and 0.2 in
        SenSR, or one fifth of that for a regressor. The typical standard deviation is
        ``√(tr C² / tr C)``, where ``C`` is the covariance of the rows in the fair
        metric. If the network codes a table's numbers and the metric discounts some
        direction, it is at most the median distance between two knots.
    reach : float or "auto", default="auto"
        The longest move along the free directions, which are the directions that the
        fair metric ignores. ``"auto"`` is 75% of the root mean squared distance of the
        rows from their mean. For a soft ``CounterfactualMetric``, the reach is in
        standard deviations of the variants, and ``"auto"`` is 3.
    attack_steps : int or "auto", default="auto"
        The number of gradient steps. ``"auto"`` is 2, or 10 for the dual attack.
    attack_lr : float or "auto", default="auto"
        The length of each step, as a share of ``reach`` and of ``√eps``. ``"auto"`` is
        ``1 / attack_steps``, or twice that for the dual attack.

    Attributes
    ----------
    fair_metric_ : fair metric
        The fitted fair metric.
    eps_, reach_, attack_steps_, attack_lr_ : float
        The values that were used, with ``"auto"`` resolved.
    max_move_ : float
        The longest move that ``eps`` allows along a direction that is nearly free. It
        is twice the root mean squared distance of the rows from their mean.

    References
    ----------
    Yurochkin and Sun (2021). SenSeI: sensitive set invariance for enforcing
    individual fairness.
    """

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        anchor = clean_logits(model, batch.X, logits)
        move = self.adversary_(model, batch.X, squared_error_slope(anchor))
        moved = model(batch.X, move)
        if batch.sample_weight is None:  # the same, in fewer steps of autograd
            return functional.mse_loss(moved, logits, reduction="sum") / len(logits)
        return batch.mean((moved - logits).square().sum(dim=1))


class SenSRPenalty(AdversarialPenalty):
    """Penalise the increase in loss between a row and its worst similar row.

    For each row, an attack searches for the similar row with the highest label loss.
    The penalty is the loss there minus the loss at the row itself. With
    ``penalty_weight=1``, the network minimises the paper's robust loss. A lower weight
    mixes that with the plain loss, and a higher weight is refused.

    The attack and its parameters are those of
    :class:`~sklearn_fairda.penalties.SenSeIPenalty`.

    References
    ----------
    Yurochkin, Bower and Sun (2020). Training individually fair ML models with
    sensitive subspace robustness.
    """

    _budget_share = 0.2
    max_penalty_weight = 1.0  # beyond it the plain loss would enter with a minus sign

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        y, weights = batch.y, batch.label_weight
        move = self.adversary_(model, batch.X, label_loss_slope(logits, y))
        worst = mean_label_loss(model(batch.X, move), y, weights)
        return worst - mean_label_loss(logits, y, weights)


class CLPPenalty(Penalty):
    """Penalise the change in the logits between a row and a variant of it.

    This is counterfactual logit pairing. Each step draws a random variant ``x'`` of
    each row ``x`` from ``X_counterfactual``. The penalty is the mean of
    ``‖h(x) - h(x')‖``, where ``h`` is the logits or a regressor's standardised
    prediction. A row without variants contributes 0.

    References
    ----------
    Garg, Perot, Limtiaco, Taly, Chi and Beutel (2019). Counterfactual fairness in
    text classification through robustness.
    """

    requires = ("X_counterfactual",)

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        gap = (logits - model(batch.X_counterfactual)).norm(dim=1)
        return batch.mean(gap * batch.has_counterfactual)
