"""Alignment against a network that tries to tell the domains apart."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._data.domains import Cells, reliability
from .._utils.estimator import parameters
from .._utils.params import check_number, resolve_auto
from ._alignment import AlignmentPenalty, AlignParameters
from ._batch import Batch
from ._context import FitContext, PenaltyPlan
from ._gradients import gradient_at
from ._network import Network, build_mlp, clean_logits, without_noise
from ._scale import typical_deviation

_DISCRIMINATOR_WIDTH = 100


def reverse_gradient(values: Tensor, strength: Tensor) -> Tensor:
    """The identity, whose gradient is multiplied by ``-strength``."""
    constant = values.detach()
    return torch.addcmul(constant, constant - values, strength)


@parameters
class DANNPenalty(AlignmentPenalty):
    """Align domains by training the encoder against a domain discriminator.

    The discriminator is a network with one hidden layer, which predicts a row's domain
    from its standardised features. The penalty is the discriminator's cross-entropy.
    The discriminator is trained to lower it, and a gradient reversal layer trains the
    encoder to raise it. The strength of that reversal grows from 0 to 1 as
    ``2 / (1 + exp(-10 * progress)) - 1``, where ``progress`` is the share of the
    training that is done. If ``labeled_target`` has ``m`` rows, the penalty is divided
    by ``1 + m``, so that it does not overrule them.

    Parameters
    ----------
    align : {"auto", "target", "groups"}, default="auto"
        The domains to align. ``"target"`` aligns ``X`` and the domains of ``X_target``.
        ``"groups"`` aligns the groups of ``sensitive_features``. ``"auto"`` uses
        ``X_target`` if it is given. All domains with at least 100 rows have the same
        weight, and a smaller domain has a weight in proportion to its size.
    within_class : bool, default=False
        Whether to align the groups separately within each class. This costs less
        accuracy when the groups have different class shares. It applies only to
        classifiers, and only when groups are aligned.
    target_shares : {"auto", "source"} or dict, default="auto"
        The proportions of the classes in ``X_target``. A classifier's labelled rows are
        reweighted to these shares in the penalty, but not in the label loss.
        ``"source"`` uses the shares in ``y``, and a dict gives the share of each class.
        ``"auto"`` estimates them from the rows. It keeps the source's shares unless the
        estimate explains the target about as well as a shift of the features does. It
        also learns from ``labeled_target`` and, with ``augment``, from the predictions.
        For groups, ``"auto"`` makes DANN, VADA and WDA draw each group's rows with
        class shares within 5% of common ones, and ``"source"`` draws them as they are.

    Attributes
    ----------
    align_ : {"target", "groups"}
        The kind of domains that were aligned.
    domains_ : list
        The labels of those domains.
    target_shares_ : ndarray of shape (n_classes,) or None
        The class shares that the last call to ``fit`` or ``partial_fit`` used. It is
        ``None`` for a regressor, and when groups are aligned.

    References
    ----------
    Ganin et al. (2016). Domain-adversarial training of neural networks.
    """

    _evens_shares = True

    def start_training(self, context: FitContext) -> None:
        """Choose the domains, and create the discriminator."""
        super().start_training(context)
        head = context.model.head
        n_strata = head.out_features if self.within_class else 1
        self.discriminator_ = nn.Sequential(
            build_mlp([head.in_features, _DISCRIMINATOR_WIDTH]),
            nn.Linear(_DISCRIMINATOR_WIDTH, n_strata * len(self.domains_)),
        )

    def plan_training(self, context: FitContext) -> PenaltyPlan:
        """Switch off the discriminator's momentum, and perhaps the weight decay."""
        # With momentum, the discriminator and the encoder oscillate. Weight decay
        # costs DANN several points on real shifts, unless it has target labels.
        group = (list(self.discriminator_.parameters()), {"betas": (0.0, 0.999)})
        plan = super().plan_training(context)
        decays = context.target_labels is not None
        return replace(plan, optimizer_groups=[group], automatic_weight_decay=decays)

    def _lay_out(self, cells: Cells, context: FitContext) -> None:
        # One output for each class and domain; a cell competes only within its class.
        output = cells.stratum * len(self.domains_) + cells.domain
        rivals = cells.stratum[:, np.newaxis] == cells.stratum
        trust = reliability(cells.sizes)
        self._keep("_output", output)
        self._keep("_barred", np.where(rivals, 0.0, -1e4)[:, np.newaxis])
        if self.align_ == "target" and context.target_labels is not None:
            # A guess about the target, which counts as much as one label.
            trust = trust / (1 + len(context.target_labels))
        self._keep("_weight", trust / len(trust))

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> Any:
        """Return the penalty; the arguments are those of :class:`Penalty`."""
        return self._domain_loss(self._encode(model, batch, features), batch)

    def _domain_loss(self, clouds: Tensor, batch: Batch) -> Tensor:
        assert batch.progress is not None
        ramp = torch.tanh(5 * batch.progress)  # equals 2 / (1 + exp(-10 progress)) - 1
        standardised = reverse_gradient(clouds, ramp) * math.sqrt(clouds.shape[2])
        scores = self.discriminator_(standardised).index_select(2, self._output)
        log_shares = (scores + self._barred).log_softmax(dim=2).mean(dim=1)
        return -log_shares.diagonal() @ self._weight


def virtual_adversarial_loss(
    model: Network, X: Tensor, logits: Tensor, radius: float
) -> Tensor:
    """For each row, ``KL(p(x) ‖ p(x + r))`` at the worst ``r`` of length ``radius``."""
    anchor = clean_logits(model, X, logits).softmax(dim=1)
    with torch.no_grad(), without_noise(model):
        # The authors' probe of 1e-6 is lost to rounding in float32.
        probe = functional.normalize(torch.randn_like(model.attack_points(X)))
        gradient = gradient_at(
            0.1 * radius * probe, partial(model, X), lambda p: p.softmax(dim=1) - anchor
        )
    worst = radius * functional.normalize(gradient, eps=1e-20)
    moved = model(X, worst).log_softmax(dim=1)
    return functional.kl_div(moved, anchor, reduction="none").sum(dim=1)


@parameters
class VADAParameters(AlignParameters):
    """What :class:`VADAPenalty` documents, shared with its preset."""

    domain_weight: float = 1.0
    source_weight: float = 1.0
    target_weight: float = 0.01
    vat_radius: float | str = "auto"


@parameters
class VADAPenalty(VADAParameters, DANNPenalty):
    """Align domains as DANN does, and keep the decision boundary away from the rows.

    The penalty is ``domain_weight * domain + source_weight * VAT(X) + target_weight *
    (VAT(X_target) + entropy(X_target))``. Here ``domain`` is the term of
    :class:`DANNPenalty`, and ``entropy`` is the mean entropy of the predicted class
    probabilities. ``VAT`` is the loss of virtual adversarial training. It is the mean
    Kullback-Leibler divergence between the class probabilities at a row and at the
    worst row a distance of ``vat_radius`` away.

    When groups are aligned, rows that are drawn equally from all groups take the place
    of ``X_target``. This penalty works only with classifiers.

    Parameters
    ----------
    align, within_class, target_shares
        These choose the domains and their weights, as in :class:`DANNPenalty`.
    domain_weight : float, default=1.0
        The weight of the discriminator's term. The paper uses 0.01 for images, but that
        weight hardly aligns tabular data.
    source_weight : float, default=1.0
        The weight of the VAT term on the labelled rows.
    target_weight : float, default=0.01
        The weight of the VAT term and of the entropy on the target rows.
    vat_radius : float or "auto", default="auto"
        The length of the move in the VAT term. ``"auto"`` is ``0.15 √(tr C² / tr C)``,
        where ``C`` is the covariance of the rows.

    Attributes
    ----------
    vat_radius_ : float
        The radius that was used.

    References
    ----------
    Shu, Bui, Narui and Ermon (2018). A DIRT-T approach to unsupervised domain
    adaptation.
    """

    def start_training(self, context: FitContext) -> None:
        """Make the discriminator, and choose the radius."""
        if context.classes is None:
            raise ValueError(
                "VADAPenalty acts on class probabilities, so it needs a classifier. "
                "For a regressor, use DANNPenalty."
            )
        for name in ("domain_weight", "source_weight", "target_weight"):
            check_number(name, getattr(self, name), at_least=0)
        check_number("vat_radius", self.vat_radius, above=0, also=["auto"])
        super().start_training(context)
        automatic = 0.15 * typical_deviation(context.at_attack_points().X)
        self.vat_radius_ = resolve_auto(self.vat_radius, automatic)

    def forward(
        self, model: Network, batch: Batch, features: Tensor, logits: Tensor
    ) -> dict[str, Tensor]:
        """Return the four terms; the arguments are those of :class:`Penalty`."""
        others = self._other_rows(batch)
        encoded = self._other_features(model, batch)
        target_logits = model.head(encoded)
        log_p = target_logits.log_softmax(dim=1)
        domain = self._domain_loss(self._clouds(batch, features, encoded), batch)
        source = virtual_adversarial_loss(model, batch.X, logits, self.vat_radius_)
        target = virtual_adversarial_loss(
            model, others, target_logits, self.vat_radius_
        )
        return {
            "domain": self.domain_weight * domain,
            "source_vat": self.source_weight * batch.mean(source),
            "target_vat": self.target_weight * target.mean(),
            "entropy": -self.target_weight * (log_p.exp() * log_p).sum(dim=1).mean(),
        }
