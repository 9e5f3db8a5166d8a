"""Self-training on the target, which ``augment`` brings with it."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from ._alignment import AlignParameters
from ._batch import Batch
from ._context import FitContext, PenaltyPlan
from ._network import Network, without_noise
from ._penalty import Penalty, all_parts
from ._shares import class_shares, shares_of_target

_CONFIDENT = 0.95  # as in the paper
WARM_UP = 0.25  # the share of the training in which only the labelled rows teach
_MEMORY = 0.99  # of the running mean, at each step


class ConfidentLabels(Penalty):
    """The loss of augmented target rows, on the model's labels for the plain rows.

    Only confident labels count (FixMatch; Sohn et al., 2020). The probabilities are
    first multiplied by the expected class shares, and divided by their running mean on
    the target. Otherwise a class that the model favours would take over the others.
    """

    requires = ("X_target",)
    _shares: Tensor
    _mean: Tensor
    _source: Tensor

    def __init__(self, target_shares: Any = "auto") -> None:
        super().__init__()
        self.target_shares = target_shares

    @classmethod
    def beside(cls, penalty: Penalty | None) -> Self:
        """One that expects the class shares which ``penalty`` or a part of it does."""
        parts = all_parts(penalty)
        stated = [p.target_shares for p in parts if isinstance(p, AlignParameters)]
        return cls(target_shares=stated[0] if stated else "auto")

    def plan_training(self, context: FitContext) -> PenaltyPlan:
        """Settle the expected shares, at which the running mean starts."""
        shares = torch.tensor(shares_of_target(self.target_shares, context)).float()
        self.register_buffer("_shares", shares, persistent=False)
        self.register_buffer("_mean", shares.clone(), persistent=False)
        source = torch.tensor(class_shares(context)).float().clamp(min=1e-6)
        self.register_buffer("_source", source, persistent=False)
        return PenaltyPlan()

    def class_ratios(self) -> Tensor:
        """Each class's share of the target's predictions, over that of the labels."""
        return self._mean / self._source + 1e-6

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        assert batch.progress is not None
        with torch.no_grad(), without_noise(model):
            probabilities = model(batch.X_target_plain).softmax(dim=1)
            self._mean.lerp_(probabilities.mean(dim=0), 1 - _MEMORY)
            adjusted = probabilities * self._shares / self._mean.clamp(min=1e-6)
            confidence, labels = functional.normalize(adjusted, p=1).max(dim=1)
            counts = (confidence > _CONFIDENT) & (batch.progress >= WARM_UP)
        outputs = model.head(batch.target_features)
        losses = functional.cross_entropy(outputs, labels, reduction="none")
        return (losses * counts).mean()
