"""Alignment by a distance between clouds of features."""

import numpy as np
import torch
from torch import Tensor

from .._data.domains import Cells
from .._utils.estimator import parameters
from .._utils.memory import require_memory
from .._utils.params import check_number
from ._alignment import AlignmentPenalty, AlignParameters
from ._batch import Batch
from ._context import FitContext
from ._network import Network


def sinkhorn_divergence(
    x: Tensor, y: Tensor, *, blur: float, diameter: float, scaling: float = 0.5
) -> Tensor:
    """The debiased divergence for the cost ``½‖u - v‖²`` and ``ε = blur²``.

    ``x`` and ``y`` have shape (n_pairs, n_points, n_dimensions). A given
    ``diameter`` spares geomloss a read from the device, and its crash when all
    points coincide.
    """
    from geomloss import SamplesLoss

    loss = SamplesLoss(
        blur=blur, diameter=max(diameter, blur), scaling=scaling, backend="tensorized"
    )
    a, b = (torch.full_like(z[:, :, 0], 1 / z.shape[1]) for z in (x, y))
    # geomloss leaves autograd switched on; this puts back the caller's mode.
    with torch.set_grad_enabled(torch.is_grad_enabled()):
        return loss(a, x, b, y)


@parameters
class SinkhornParameters(AlignParameters):
    """What :class:`WDAPenalty` documents, shared with its presets."""

    blur: float = 0.05
    max_points: int = 128


@parameters
class WDAPenalty(SinkhornParameters, AlignmentPenalty):
    """Align domains by the optimal transport distance between their features.

    The penalty is the Sinkhorn divergence, a smoothed optimal transport distance,
    averaged over all pairs of domains. The features are first scaled to a total
    variance of 1. Moving the features ``u`` to ``v`` costs ``½‖u - v‖²``.

    Parameters
    ----------
    align, within_class, target_shares
        These choose the domains and their weights, as in :class:`DANNPenalty`.
    blur : float, default=0.05
        Differences that are smaller than this are smoothed away. It is a share of the
        features' spread. The weight of the entropic regularisation is ``blur²``.
    max_points : int, default=128
        The largest number of rows from each domain that a step compares. The cost of a
        step is quadratic in this number.

    References
    ----------
    Shen, Qu, Zhang and Yu (2018). Wasserstein distance guided representation
    learning for domain adaptation.
    """

    _evens_shares = True

    def _lay_out(self, cells: Cells, context: FitContext) -> None:
        check_number("blur", self.blur, above=0)
        check_number("max_points", self.max_points, at_least=2, integer=True)
        drawn = context.rows_per_draw(2 if self.align_ == "target" else self._n_cells)
        n_points = min(self.max_points, drawn)
        width = 12 * n_points + 6 * context.model.head.in_features
        require_memory(
            4 * len(cells.pairs) * n_points * width,
            f"Comparing {len(cells.pairs)} pair(s) of domains of {n_points} rows",
            "Lower max_points or batch_size, or merge groups.",
        )
        super()._lay_out(cells, context)
        self._keep("_first", cells.pairs[:, 0])
        self._keep("_second", cells.pairs[:, 1])

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        clouds = self._encode(model, batch, features)[:, : self.max_points]
        first, second = (clouds[self.get_buffer(n)] for n in ("_first", "_second"))
        divergences = sinkhorn_divergence(first, second, blur=self.blur, diameter=4.0)
        return divergences @ self._weight


@parameters
class DeepCORALPenalty(AlignmentPenalty):
    """Align domains by the means and covariances of their features.

    For two domains, the penalty is ``‖C₁ - C₂‖² / (4k²) + ‖m₁ - m₂‖² / k``. Here ``k``
    is the number of features, ``C`` is a domain's covariance matrix, and ``m`` is its
    mean. The features are first scaled to an average variance of 1. The paper has no
    term for the means, so its penalty misses a shift of all rows by the same vector.

    Parameters
    ----------
    align, within_class, target_shares
        These choose the domains and their weights, as in :class:`DANNPenalty`.

    References
    ----------
    Sun and Saenko (2016). Deep CORAL: correlation alignment for deep domain
    adaptation.
    """

    def _lay_out(self, cells: Cells, context: FitContext) -> None:
        width = context.model.head.in_features
        require_memory(
            4 * 6 * len(cells.pairs) * width**2,
            f"Comparing {len(cells.pairs)} pair(s) of covariances of {width} features",
            "Make the last of hidden_layer_sizes smaller, or merge groups.",
        )
        super()._lay_out(cells, context)
        # Differences by a product: the gradient of indexing is several times slower.
        first, second = np.eye(len(cells.rows))[cells.pairs.T]
        self._keep("_contrast", first - second)

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        clouds = self._encode(model, batch, features)  # total variance 1, not k
        contrast = self.get_buffer("_contrast")
        gaps = (contrast @ clouds.mean(dim=1)).square().sum(dim=1)
        centred = clouds - clouds.mean(dim=1, keepdim=True)
        covariances = centred.mT @ centred / max(clouds.shape[1] - 1, 1)
        differences = contrast @ covariances.flatten(1)
        shapes = (differences * differences).sum(dim=1) / (4 * differences.shape[1])
        return torch.add(gaps, shapes, alpha=clouds.shape[2] ** 2) @ self._weight
