"""The label loss plus the weighted penalties."""

import torch
from torch import Tensor, nn

from .._base.params import check_number
from .._base.side_data import warn_missing, warn_unused
from ..penalties import Batch, Penalty
from ..penalties._batch import weighted_mean
from ..penalties._network import Network, label_losses
from ..penalties._penalty import Training, total


class Objective(nn.Module):
    """The criterion of the skorch net; it holds the penalties that are in force."""

    def __init__(
        self,
        owner: object,
        penalty: Penalty | None,
        weight: float,
        training: Training,
        started: set[str],
    ) -> None:
        """Prepare each part of ``penalty``; ``started`` names those trained before."""
        super().__init__()
        self.penalties = nn.ModuleList()
        self.weights: dict[str, float] = {}
        self.keywords: set[str] = set()
        self.started = set(started)
        given, used = training.data.given, set()
        terms = [] if penalty is None else penalty._terms("penalty", weight)
        for name, share, part in terms:
            check_number(
                f"The penalty_weight of {type(part).__name__}",
                share,
                at_most=part._largest_weight,
            )
            needs = part._needs(given)
            used |= needs | part._learns_from()
            if missing := sorted(needs - given):
                if share:
                    effect = f"it trains without {type(part).__name__}"
                    warn_missing(owner, " and ".join(missing), effect)
                continue
            if name not in self.started:
                part._start(training)
                self.started.add(name)
            if share:
                part._attach(training)
                self.penalties.append(part)
                self.weights[name] = float(share)
                self.keywords |= needs
        warn_unused(owner, training.data, used)

    def forward(
        self, model: Network, batch: Batch, *, penalised: bool = True
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """The loss, its terms by name before weighting, and the logits."""
        features = model.encoder(batch.X)
        logits = model.head(features)
        loss = weighted_mean(label_losses(logits, batch.y), batch.label_weight)
        terms = {"label_loss": loss}
        parts = zip(self.weights.items(), self.penalties, strict=True)
        for (name, weight), part in parts if penalised else ():
            value = part(model, batch, features, logits)
            if isinstance(value, dict):
                terms |= {f"{name}_{key}": term for key, term in value.items()}
            value = total(value)
            if not isinstance(value, Tensor) or value.ndim:
                raise ValueError(
                    f"{type(part).__name__}.forward must return a scalar tensor, such "
                    f"as a mean over the batch; got {value!r:.80}."
                )
            terms[name] = value
            loss = torch.add(loss, value, alpha=weight)
        return loss, terms, logits
