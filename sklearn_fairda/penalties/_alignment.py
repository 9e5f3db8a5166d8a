"""What the penalties that make domains alike have in common."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._data.domains import (
    Cells,
    alignment_keyword,
    group_cells,
    refuse_within_class,
    reliability,
    target_cells,
)
from .._utils.estimator import parameters
from ._batch import Batch
from ._context import FitContext, PenaltyPlan
from ._network import Network
from ._penalty import Penalty
from ._shares import class_shares, shares_of_target, with_similar_shares


@parameters
class AlignParameters:
    """What :class:`DANNPenalty` documents, shared with the others and the presets."""

    align: str = "auto"
    within_class: bool = False
    target_shares: str | Mapping[Any, float] = "auto"


class AlignmentPenalty(AlignParameters, Penalty):
    """A penalty on equally many rows from each domain, or each class of each."""

    _evens_shares = False  # whether groups are drawn with similar class shares
    _weight: Tensor
    _ratios: Tensor | None
    target_shares_: np.ndarray | None

    def keywords_used(self, given: Collection[str]) -> set[str]:
        """Return the keyword of ``fit`` that provides the domains."""
        keyword = alignment_keyword(self.align, self.within_class, given)
        shares = self.target_shares
        is_named = isinstance(shares, str) and shares in ("auto", "source")
        if not (is_named or isinstance(shares, Mapping)):
            raise ValueError(
                "target_shares must be 'auto', 'source' or a dict from each class to "
                f"its share; got {shares!r}."
            )
        return super().keywords_used(given) | {keyword}

    def start_training(self, context: FitContext) -> None:
        """Choose the domains to align."""
        if context.classes is None:
            refuse_within_class(self.within_class)
        self.align_ = self._kind_of_domains(context)
        self.domains_ = self._domains_in(context)

    def _kind_of_domains(self, context: FitContext) -> str:
        keyword = alignment_keyword(self.align, self.within_class, context.given)
        return "target" if keyword == "X_target" else "groups"

    def _domains_in(self, context: FitContext) -> list:
        if self.align_ == "groups" and context.groups is not None:
            return context.groups.labels
        return ["source", *(f"target {n}" for n in range(len(context.targets)))]

    def plan_training(self, context: FitContext) -> PenaltyPlan:
        """Ask for equally many rows from each group, if groups are aligned."""
        if self._kind_of_domains(context) != self.align_:
            raise ValueError(
                f"Training began with align={self.align_!r}, but this call has the "
                "other kind of domains. Pass the same one of X_target and "
                "sensitive_features as before, or call fit with warm_start=False."
            )
        domains = self._domains_in(context)
        if new := [domain for domain in domains if domain not in self.domains_]:
            raise ValueError(
                f"sensitive_features or X_target brings the domains {new}, which the "
                f"first call did not have. It had {self.domains_}. Include every "
                "domain in the first call."
            )
        data: Any = context  # it has the fields that these two read
        if self.align_ == "target":
            cells = target_cells(data)
        else:
            cells = group_cells(data, context.y if self.within_class else None)
        self._n_cells = len(cells.rows)
        known = np.array([self.domains_.index(domain) for domain in domains])
        self._lay_out(Cells(cells.rows, known[cells.domain], cells.stratum), context)
        self._settle_shares(context)
        if self.align_ == "target":
            return PenaltyPlan()
        rows, is_auto = cells.rows, self._evens_shares and self.target_shares == "auto"
        if is_auto and context.classes is not None and not self.within_class:
            rows = with_similar_shares(rows, context)
        return PenaltyPlan(draws=[rows])

    def _settle_shares(self, context: FitContext) -> None:
        """Make the factor for each class's rows, or None where all would be 1."""
        self.register_buffer("_ratios", None, persistent=False)
        self.target_shares_ = None
        if context.classes is not None and self.align_ == "target":
            source = class_shares(context)
            self.target_shares_ = shares = shares_of_target(self.target_shares, context)
            if not np.allclose(shares, source):
                # The floor lets a batch be drawn from that has only absent classes.
                self._keep("_ratios", 1e-6 + shares / np.where(source > 0, source, 1))
        elif isinstance(self.target_shares, Mapping):
            raise ValueError(
                "A dict as target_shares needs a classifier and X_target. Leave it at "
                "'auto'. For groups whose class shares differ, set within_class=True."
            )

    def _lay_out(self, cells: Cells, context: FitContext) -> None:
        """Make the buffers that say at what weight the cells are compared."""
        pairs = cells.pairs
        self._keep("_weight", reliability(cells.sizes)[pairs].min(axis=1) / len(pairs))

    def _keep(self, name: str, values: np.ndarray) -> None:
        dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)

    def _other_rows(self, batch: Batch) -> Tensor:
        """The rows that this penalty encodes beside the labelled batch."""
        rows = batch.X_target if self.align_ == "target" else batch.draws_for(self)[0]
        assert rows is not None
        return rows

    def _other_features(self, model: Network, batch: Batch) -> Tensor:
        if self.align_ == "target" and batch.target_features is not None:
            return batch.target_features
        return model.encoder(self._other_rows(batch))

    def _source_rows(self, batch: Batch) -> Tensor | slice:
        """The rows of the batch that stand for the source, some of them repeatedly."""
        weights, ratios = batch.sample_weight, self._ratios
        if batch.class_ratios is not None and self.target_shares == "auto":
            ratios = batch.class_ratios if self.align_ == "target" else None
        if ratios is not None:
            ratios = ratios[batch.y]
            weights = ratios if weights is None else weights * ratios
        return slice(None) if weights is None else _resample(weights)

    def _clouds(self, batch: Batch, features: Tensor, others: Tensor) -> Tensor:
        """Standardised features, of shape (n_cells, n_rows, n_hidden)."""
        if self.align_ == "target":
            others = torch.cat([features[self._source_rows(batch)], others])
        return standardised(others).view(self._n_cells, -1, others.shape[1])

    def _encode(self, model: Network, batch: Batch, features: Tensor) -> Tensor:
        return self._clouds(batch, features, self._other_features(model, batch))


def standardised(features: Tensor) -> Tensor:
    """The rows centred, and scaled to total variance 1.

    The gradient passes through the scaling. Otherwise the network could lower any
    penalty on a distance just by shrinking its features.
    """
    centred = features - features.mean(dim=0)
    return centred * (centred.square().sum() / len(centred) + 1e-12).rsqrt()


def _resample(weights: Tensor) -> Tensor:
    """As many positions as weights, drawn in proportion to them."""
    cumulative = weights.cumsum(dim=0)
    drawn = torch.searchsorted(cumulative, torch.rand_like(weights) * cumulative[-1])
    return drawn.clamp_(max=len(weights) - 1)
