"""The label loss plus the weighted penalties, and the running of their hooks."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from .._data.side_data import warn_missing
from .._utils.params import check_number
from .._utils.versioned import Versioned
from ..penalties import Batch, FitContext, Penalty, PenaltyPlan
from ..penalties._alignment import AlignmentPenalty
from ..penalties._confident import WARM_UP, ConfidentLabels
from ..penalties._network import Network, mean_label_loss
from ..penalties._penalty import named_parts, sum_of

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class Objective(Versioned, nn.Module):
    """The criterion of the skorch net.

    Attributes
    ----------
    penalties : ModuleList
        The penalties in force, with all that they hold.
    terms : list of (str, float, Penalty)
        Those whose values are added to the loss, with their names and weights.
    started : set of str
        The names of the penalties that have been started, in this call or before.
    keywords, used : set of str
        The side data of the penalties in force, and of all, whatever their weight.
    """

    def __init__(self, started: Collection[str]) -> None:
        super().__init__()
        self.penalties: Any = nn.ModuleList()
        self.terms: list[tuple[str, float, Penalty]] = []
        self.started = set(started)
        self.keywords: set[str] = set()
        self.used: set[str] = set()

    def add(
        self,
        name: str,
        weight: float,
        penalty: Penalty,
        context: FitContext,
        owner: Any,
    ) -> None:
        """Start ``penalty``, and put it in force if it has its data and a weight."""
        kind, most = type(penalty).__name__, penalty.max_penalty_weight
        check_number(f"The penalty_weight of {kind}", weight, at_most=most)
        parts, shares = penalty.held_penalties(), penalty.part_weights()
        for own, share in (shares or {}).items():
            self.add(f"{name}_{own}", weight * share, parts[own], context, owner)
        given = context.given
        while True:  # again after each start, which may have made further penalties
            members = {name: penalty} if shares else dict(named_parts(name, penalty))
            needs = set().union(*(p.keywords_used(given) for p in members.values()))
            self.used |= needs
            if missing := " and ".join(sorted(needs - given)):
                if weight:
                    warn_missing(owner, missing, f"it trains without {kind}")
                return
            waiting = [each for each in members if each not in self.started]
            if not waiting:
                break
            members[waiting[0]].start_training(context)
            members[waiting[0]].setup(context.model, context.X)
            self.started.add(waiting[0])
        if weight:
            self.penalties.extend(dict.fromkeys(members.values()))
            self.keywords |= needs
            if not shares:
                self.terms.append((name, float(weight), penalty))

    def plan_training(self, context: FitContext) -> dict[Penalty, PenaltyPlan]:
        """What each penalty in force asks of this call."""
        for each in self.penalties:
            if "sensitive_values" in each.requires and context.sensitive_values is None:
                raise ValueError(
                    f"{type(each).__name__} requires sensitive_values, but no column "
                    "of sensitive_features holds numbers. Pass the attribute's "
                    "numeric values, such as ages, in sensitive_features."
                )
        return {p: p.plan_training(context) or PenaltyPlan() for p in self.penalties}

    def end_epoch(self, context: FitContext, epoch: int) -> None:
        """Run the penalties' hooks of that name."""
        context.model.eval()
        for each in self.penalties:
            each.end_epoch(context, epoch)

    def forward(
        self, model: Network, batch: Batch, *, penalised: bool = True
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """The loss, its terms by name before weighting, and the logits."""
        features, labeled, batch = _encode(model, batch)
        logits = model.head(features)
        for each in self.penalties if penalised else ():
            if isinstance(each, ConfidentLabels):
                batch = replace(batch, class_ratios=each.class_ratios())
            factors = each.weight_labels(model, batch, features, logits)
            batch = batch if factors is None else _reweighted(batch, factors, each)
        loss = mean_label_loss(logits, batch.y, batch.label_weight)
        if labeled is not None and batch.y_labeled is not None:
            outputs = model.head(labeled)
            loss = loss + mean_label_loss(
                outputs, batch.y_labeled, batch.labeled_weight
            )
        terms = {"label_loss": loss}
        for name, weight, penalty in self.terms if penalised else ():
            value = penalty(model, batch, features, logits)
            if isinstance(value, dict):
                terms |= {f"{name}_{key}": term for key, term in value.items()}
            value = sum_of(value)
            if not isinstance(value, Tensor) or value.ndim:
                raise ValueError(
                    f"{type(penalty).__name__}.forward must return a scalar tensor, "
                    f"such as a mean over the batch; got {value!r:.80}."
                )
            terms[name] = value
            if batch.class_ratios is not None and isinstance(penalty, AlignmentPenalty):
                # An alignment confirms the class shares that it assumes. So it waits
                # until the augmented source alone has told them.
                assert batch.progress is not None
                value = value * (batch.progress >= WARM_UP)
            loss = torch.add(loss, value, alpha=weight)
        return loss, terms, logits


def _encode(model: Network, batch: Batch) -> tuple[Tensor, Tensor | None, Batch]:
    """The features of ``X`` and of ``X_labeled``, and the batch with the target's.

    Batch normalisation must see all domains in one pass. In passes of their own, each
    would be centred on itself, which the one running mean of ``predict`` cannot repeat.
    """
    is_shared = batch.X_target_plain is not None or any(
        isinstance(part, _BATCH_NORMS) for part in model.encoder.modules()
    )
    target = batch.X_target if is_shared else None
    if target is not None and target.shape[1:] != batch.X.shape[1:]:
        target = None  # texts that are padded to another length
    parts = [rows for rows in (batch.X, batch.X_labeled, target) if rows is not None]
    if len(parts) == 1:
        return model.encoder(batch.X), None, batch
    encoded = model.encoder(torch.cat(parts)).split([len(rows) for rows in parts])
    if target is not None:
        batch = replace(batch, target_features=encoded[-1])
    return encoded[0], None if batch.X_labeled is None else encoded[1], batch


def _reweighted(batch: Batch, factors: Tensor, penalty: Penalty) -> Batch:
    if factors.shape != batch.X.shape[:1]:
        raise ValueError(
            f"{type(penalty).__name__}.weight_labels must return one factor for each "
            f"of the {len(batch.X)} rows; got shape {tuple(factors.shape)}."
        )
    before = batch.label_weight
    return replace(batch, label_weight=factors if before is None else before * factors)
