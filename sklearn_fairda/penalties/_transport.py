"""Alignment by optimal transport of the features together with the labels."""

import torch
from torch import Tensor

from .._data.domains import Cells, reliability
from .._utils.estimator import parameters
from .._utils.memory import require_memory
from .._utils.params import check_number
from ._alignment import AlignmentPenalty, AlignParameters, standardised
from ._batch import Batch
from ._context import FitContext
from ._network import Network

_SINKHORN_STEPS = 20
_SMOOTHING = 0.1  # of a squared distance, between features of total variance 1


def squared_distances(u: Tensor, v: Tensor) -> Tensor:
    """Between the rows of (n_clouds, n, k) and (n_clouds, m, k) points."""
    norms = u.square().sum(dim=2)[:, :, None] + v.square().sum(dim=2)[:, None]
    return torch.baddbmm(norms, u, v.mT, alpha=-2)


@torch.no_grad()
def transport_plans(
    costs: Tensor, smoothing: float, n_steps: int = _SINKHORN_STEPS
) -> Tensor:
    """The entropic plan, of total mass 1, for each of a stack of square ``costs``.

    A fixed number of Sinkhorn's steps needs no read from the device, as an exact
    solver would. They end on the columns, so every column gets exactly its mass.
    """
    # With a zero in every row and column, no sum below can underflow.
    costs = costs - costs.amin(dim=2, keepdim=True)
    costs = costs - costs.amin(dim=1, keepdim=True)
    kernel = costs.div_(-smoothing).clamp_(min=-30).exp_()
    columns = torch.ones_like(kernel[:, :1])
    for _ in range(n_steps):
        rows = torch.bmm(columns, kernel.mT).reciprocal_()
        columns = torch.bmm(rows, kernel).reciprocal_()
    return kernel.mul_(rows.mT).mul_(columns / kernel.shape[2])


@parameters
class JDOTParameters(AlignParameters):
    """What :class:`DeepJDOTPenalty` documents, shared with its presets."""

    feature_weight: float = 0.3
    label_weight: float = 1.0
    max_points: int = 128


@parameters
class DeepJDOTPenalty(JDOTParameters, AlignmentPenalty):
    """Align domains by matching labelled rows with target rows in optimal transport.

    Matching the labelled row ``i`` with the target row ``j`` costs ``feature_weight *
    ‖φ(xᵢ) - φ(xⱼ)‖² + label_weight * loss(yᵢ, f(xⱼ))``. Here ``f`` is the network's
    output, and ``φ`` is its features, scaled to a total variance of 1.

    Each step finds a smoothed optimal matching, and the penalty is its cost. The
    matching is held fixed in the gradient, so each target row is trained on the labels
    of its matches. With several targets, the penalty is the mean over them.

    Parameters
    ----------
    align, within_class, target_shares
        These choose the domains and their weights, as in :class:`DANNPenalty`. When
        groups are aligned, each group is a target for the labelled rows of all groups.
        ``within_class=True`` is refused, because the cost already uses the labels.
    feature_weight : float, default=0.3
        The weight of the squared distance between the features.
    label_weight : float, default=1.0
        The weight of the cross-entropy or, for a regressor, of the squared error in the
        standardised ``y``.
    max_points : int, default=128
        The largest number of rows from each domain that a step compares. The cost of a
        step is quadratic in this number.

    References
    ----------
    Damodaran, Kellenberger, Flamary, Tuia and Courty (2018). DeepJDOT: deep joint
    distribution optimal transport for unsupervised domain adaptation.
    """

    def start_training(self, context: FitContext) -> None:
        """Check the parameters, and choose the domains to align."""
        check_number("feature_weight", self.feature_weight, above=0)
        check_number("label_weight", self.label_weight, at_least=0)
        check_number("max_points", self.max_points, at_least=2, integer=True)
        if self.within_class:
            raise ValueError(
                "DeepJDOT has no class-by-class form, because its transport cost "
                "already uses the labels. Set within_class=False, or use WDA."
            )
        super().start_training(context)

    def _lay_out(self, cells: Cells, context: FitContext) -> None:
        trust, n_points = reliability(cells.sizes), context.batch_size
        if self.align_ == "target":
            trust = trust[1:].clip(max=trust[0])
        else:
            n_points = min(n_points, context.rows_per_draw(len(trust)))
        self._n_points = n_points = min(n_points, self.max_points)
        require_memory(
            4 * 8 * len(trust) * n_points**2,
            f"Transporting {n_points} points to {len(trust)} domain(s)",
            "Lower max_points or batch_size.",
        )
        self._keep("_weight", trust / len(trust))

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        n_targets, n_points = len(self._weight), self._n_points
        others = self._other_features(model, batch)
        rows = self._source_rows(batch)
        source, y = features[rows][:n_points], batch.y[rows][:n_points]
        others = others.unflatten(0, (n_targets, -1))[:, :n_points]
        clouds = standardised(torch.cat([source[None], others]).flatten(0, 1))
        first, rest = clouds.unflatten(0, (-1, n_points)).split([1, n_targets])
        distances = squared_distances(first.expand_as(rest), rest)
        losses = _pairwise_losses(y, model.head(others))
        costs = self.feature_weight * distances + self.label_weight * losses
        plans = transport_plans(costs, _SMOOTHING * self.feature_weight)
        return (plans * costs).sum(dim=(1, 2)) @ self._weight


def _pairwise_losses(y: Tensor, outputs: Tensor) -> Tensor:
    """The loss of each label at each of the (n_domains, n_rows, n_outputs) outputs."""
    if y.is_floating_point():
        return squared_distances(y.expand_as(outputs), outputs) / y.shape[1]
    return -outputs.log_softmax(dim=2).mT.index_select(1, y)
