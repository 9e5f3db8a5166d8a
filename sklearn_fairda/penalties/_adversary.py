"""The search for a similar row on which the model does worst."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._math.neighbourhood import Neighbourhood
from .._utils.versioned import Versioned
from ._gradients import Function, Slope, folded_gradient, gradient_at
from ._network import Network, codes_of, is_built_in, without_noise


class Adversary(Versioned, nn.Module):
    """Ascends an objective over the moves ``u @ A + v @ B`` of a neighbourhood.

    It works in the coordinates ``z = (u, v)``. There ``‖u‖ = 1`` is a move of
    ``reach`` and ``‖v‖ = 1`` a fair distance of ``√eps``, so one step size suits any
    metric.
    """

    directions: Tensor
    cost: Tensor  # d² / eps of a unit of v along each direction, less 1
    parts: Tensor  # two columns that mark u and v in z
    unit: Tensor  # a z whose u and v have length 1
    to_axes: Tensor  # the move is z @ to_axes @ axes + √eps v
    axes: Tensor

    def __init__(self, neighbourhood: Neighbourhood, *, steps: int, lr: float) -> None:
        super().__init__()
        # Cap eps to fit float32, so that huge inputs give the divergence error.
        self.eps, self.steps, self.lr = min(neighbourhood.eps, 1e36), steps, lr
        geometry, inverse = neighbourhood.geometry, neighbourhood.inverse_root.scales
        sizes = [len(neighbourhood.free_axes), geometry.n_features]
        arrays = {
            "directions": geometry.directions,
            "cost": (geometry.scales * inverse) ** 2 - 1,
            "parts": np.repeat(np.eye(2), sizes, axis=0),
            "unit": np.repeat(sizes, sizes) ** -0.5,
        }
        for name, values in arrays.items():
            self.register_buffer(name, _tensor(values))
        free_axes, stretch = _tensor(neighbourhood.free_axes), _tensor(inverse - 1)
        self.n_free = len(free_axes)
        budget = self.directions.t() * stretch * math.sqrt(self.eps)
        identity = torch.eye(self.n_free).to(budget)
        self.register_buffer("to_axes", torch.block_diag(identity, budget))
        self.register_buffer("axes", torch.cat([free_axes, self.directions]))

    def move(self, z: Tensor) -> Tensor:
        """``u @ A + v @ B``."""
        v = z[:, self.n_free :]
        return torch.addmm(v, z @ self.to_axes, self.axes, beta=math.sqrt(self.eps))

    def _fold(self, weight: Tensor) -> Tensor:
        """The weights of a linear layer on the move, as weights on ``z``."""
        folded = weight @ self.axes.t() @ self.to_axes.t()
        folded[:, self.n_free :].add_(weight, alpha=math.sqrt(self.eps))
        return folded

    @torch.no_grad()
    def forward(self, model: Network, X: Tensor, slope: Slope) -> Tensor:
        """The worst move of each row, for an objective with this ``slope``."""
        gradient = (
            folded_gradient(model, X, self._fold, slope)
            if is_built_in(model) and codes_of(model) is None
            else lambda z: gradient_at(z, lambda z: model(X, self.move(z)), slope)
        )
        # A small random start: at x itself SenSeI's gradient is zero.
        z = self.unit.new_empty(len(X), len(self.unit)).uniform_(-0.1, 0.1)
        z *= self.unit
        with without_noise(model):
            self._ascend(z, gradient)
        return self.move(z)

    def _ascend(self, z: Tensor, gradient: Function) -> None:
        raise NotImplementedError

    def _may_have_left_the_ball(self, n_steps: int) -> bool:
        return n_steps * self.lr > 1 + 1e-9


class FixedAdversary(Adversary):
    """Normalised gradient steps of fixed length in both ``u`` and ``v``."""

    def _ascend(self, z: Tensor, gradient: Function) -> None:
        parts, spread = self.parts, self.parts.t()
        for step in range(1, self.steps + 1):
            ascent = gradient(z)
            if step == 1:
                z.zero_()
            scales = (ascent * ascent @ parts).clamp_(min=1e-37).rsqrt_()
            z.addcmul_(ascent, scales @ spread, value=self.lr)
            if self._may_have_left_the_ball(step):
                z *= (z * z @ parts).clamp_(min=1).rsqrt_() @ spread


class DualAdversary(Adversary):
    """Adam ascent on ``objective - η d²``, with ``η`` steering mean ``d²`` to eps."""

    multiplier: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("multiplier", _tensor(1.0))

    def _ascend(self, z: Tensor, gradient: Function) -> None:
        u, v = z[:, : self.n_free], z[:, self.n_free :]
        pull = self.parts[:, 1] * self.multiplier
        mean, square = torch.zeros_like(z), torch.zeros_like(z)
        for step in range(1, self.steps + 1):
            ascent = gradient(z).addcmul_(z, pull, value=-2 * self.eps)
            mean.lerp_(ascent, 0.1)
            square.lerp_(ascent * ascent, 0.001)
            rate = self.lr * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            # Adam moves each coordinate by about its rate, so a step has length lr.
            z.addcmul_(mean / square.sqrt().add_(1e-12), self.unit, value=rate)
            if step == self.steps or self._may_have_left_the_ball(step):
                u /= u.norm(dim=1, keepdim=True).clamp_(min=1)
        if self.training:
            spent = (v * v).sum(dim=1) + (v @ self.directions.t()) ** 2 @ self.cost
            self.update_multiplier(self.eps * spent.mean())

    def update_multiplier(self, spent: Tensor) -> None:
        """One step on ``η``, given the mean ``d²`` that the attack has ``spent``."""
        ratio = spent.clamp(min=1e-20) / self.eps
        # The papers' rate, the ratio or its inverse, explodes as ``spent`` nears 0.
        rate = torch.maximum(ratio, 1 / ratio).clamp_(max=10)
        self.multiplier.add_(rate * (spent - self.eps)).clamp_(min=1e-5)


def _tensor(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))
