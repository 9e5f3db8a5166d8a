"""The search for a similar row on which the model does worst."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import linalg
from torch import Tensor, nn

from .._base.geometry import Geometry
from ._network import linearizer, unit_rows

Slope = Callable[[Tensor], Tensor]  # logits -> gradient of the objective in them


class Adversary(nn.Module):
    """Moves ``x`` to ``x + Au + Bv``, by ascent in ``u`` and ``v``.

    ``A`` spans the directions that are free, and ``‖u‖ <= 1`` is a move of
    ``reach``. ``B = √eps Σ^-½`` covers the rest, so ``‖v‖ = 1`` is a fair distance
    of ``√eps``. In these coordinates one step size suits any metric.
    """

    directions: Tensor
    sweep: Tensor
    stretch: Tensor

    def __init__(
        self,
        geometry: Geometry,
        *,
        sweep: np.ndarray,
        eps: float,
        farthest: float,
        steps: int,
        lr: float,
    ) -> None:
        """``sweep`` holds the lengths of ``A``'s columns; ``farthest`` caps ``B``'s."""
        super().__init__()
        self.eps, self.steps, self.lr = eps, steps, lr
        self.n_swept = max(np.count_nonzero(sweep), 1)
        directions, scales = geometry.directions, geometry.scales
        # With most directions listed, it is cheaper to list all and keep ``v`` in
        # their coordinates: one matrix product a move instead of two.
        self.rotated = 2 * len(scales) > geometry.n_features
        if self.rotated:
            rest = linalg.null_space(directions).T
            directions = np.vstack([directions, rest])
            scales = np.pad(scales, (0, len(rest)), constant_values=1)
            sweep = np.pad(sweep, (0, len(rest)))
        # A nearly free direction would otherwise send the row far from all data.
        floor = min(math.sqrt(eps) / farthest, geometry.scales.max(initial=0))
        inverse = np.zeros_like(scales)
        np.divide(1, np.maximum(scales, floor), out=inverse, where=scales > 0)
        for name, values in {
            "directions": directions,
            "sweep": sweep,
            "stretch": inverse if self.rotated else inverse - 1,
            "cost": (scales * inverse) ** 2 - 1,
        }.items():
            self.register_buffer(name, torch.tensor(values.copy(), dtype=torch.float32))

    def _along(self, v: Tensor) -> Tensor:
        return v if self.rotated else v @ self.directions.T

    def _move(self, X: Tensor, u: Tensor, v: Tensor) -> Tensor:
        root = math.sqrt(self.eps)
        along = (u * self.sweep).addcmul_(self._along(v), self.stretch, value=root)
        start = X if self.rotated else torch.add(X, v, alpha=root)
        return start.addmm(along, self.directions)

    def _split(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient in ``u`` and, but for the factor ``√eps``, in ``v``."""
        along = gradient @ self.directions.T
        in_v = along * self.stretch
        if not self.rotated:
            in_v = gradient.addmm(in_v, self.directions)
        return along * self.sweep, in_v

    def _noise(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """A small random start: at ``x`` itself SenSeI's gradient is zero."""
        u = X.new_empty(len(X), len(self.sweep)).uniform_(-0.1, 0.1)
        v = torch.empty_like(X).uniform_(-0.1, 0.1)
        return u / math.sqrt(self.n_swept), v / math.sqrt(v.shape[1])


def _into_ball(vectors: Tensor) -> Tensor:
    return vectors / torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_(
        min=1
    )


class FixedAdversary(Adversary):
    """Normalised gradient steps of fixed length in both ``u`` and ``v``."""

    @torch.no_grad()
    def forward(self, model: nn.Module, X: Tensor, slope: Slope) -> Tensor:
        """The attacked rows."""
        linearize = linearizer(model)
        u, v = self._noise(X)
        for step in range(self.steps):
            logits, pullback = linearize(self._move(X, u, v))
            ascent_u, ascent_v = self._split(pullback(slope(logits)))
            if step == 0:
                u, v = u.zero_(), v.zero_()
            u.add_(unit_rows(ascent_u), alpha=self.lr)
            v.add_(unit_rows(ascent_v), alpha=self.lr)
            if (step + 1) * self.lr > 1 + 1e-9:
                u, v = _into_ball(u), _into_ball(v)
        return self._move(X, u, v)


class DualAdversary(Adversary):
    """Adam ascent on ``objective - η d²``, with ``η`` steering mean ``d²`` to eps."""

    cost: Tensor
    multiplier: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("multiplier", torch.ones((), dtype=torch.float32))

    @torch.no_grad()
    def forward(self, model: nn.Module, X: Tensor, slope: Slope) -> Tensor:
        """The attacked rows; in training, also one update of ``η``."""
        linearize = linearizer(model)
        point = torch.cat(self._noise(X), dim=1)
        u, v = point.split([len(self.sweep), X.shape[1]], dim=1)
        # Adam moves every coordinate by about its rate, so a step has length lr.
        rates = torch.empty_like(point[0]).fill_(self.lr / math.sqrt(X.shape[1]))
        rates[: u.shape[1]].fill_(self.lr / math.sqrt(self.n_swept))
        pull = self.multiplier * (2 * math.sqrt(self.eps))
        mean, square = torch.zeros_like(point), torch.zeros_like(point)
        for step in range(1, self.steps + 1):
            logits, pullback = linearize(self._move(X, u, v))
            ascent_u, ascent_v = self._split(pullback(slope(logits)))
            ascent = torch.cat([ascent_u, ascent_v.addcmul_(v, pull, value=-1)], dim=1)
            mean.lerp_(ascent, 0.1)
            square.lerp_(ascent.square_(), 0.001)
            debias = math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            point.addcmul_(mean / square.sqrt().add_(1e-12), rates, value=debias)
            u.copy_(_into_ball(u))
        if self.training:
            along = self._along(v).square() @ self.cost
            self.update_multiplier(self.eps * (v.square().sum(dim=1) + along).mean())
        return self._move(X, u, v)

    def update_multiplier(self, spent: Tensor) -> None:
        """One step on ``η``, given the mean ``d²`` that the attack has ``spent``."""
        ratio = spent.clamp(min=1e-20) / self.eps
        # The papers' rate, the ratio or its inverse, explodes as ``spent`` nears 0.
        rate = torch.maximum(ratio, 1 / ratio).clamp_(max=10)
        self.multiplier.add_(rate * (spent - self.eps)).clamp_(min=1e-5)
