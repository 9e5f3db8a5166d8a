"""The search for a similar row on which the model does worst."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._base.geometry import Geometry
from ._network import Slope, input_gradient


class Adversary(nn.Module):
    """Moves ``x`` to ``x + Au + Bv``, by ascent in the point ``z = (u, v)``.

    ``A`` spans the directions that are free, and ``‖u‖ <= 1`` is a move of
    ``reach``. ``B = √eps Σ^-½`` covers the rest, so ``‖v‖ = 1`` is a fair distance
    of ``√eps``. In these coordinates one step size suits any metric.
    """

    directions: Tensor
    swept: Tensor
    stretch: Tensor
    cost: Tensor
    parts: Tensor
    unit: Tensor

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
        directions, scales = geometry.directions, geometry.scales
        self.sizes = [int(np.count_nonzero(sweep)), geometry.n_features]
        # A nearly free direction would otherwise send the row far from all data.
        floor = min(math.sqrt(eps) / farthest, scales.max(initial=0))
        inverse = np.zeros_like(scales)
        np.divide(1, np.maximum(scales, floor), out=inverse, where=scales > 0)
        for name, values in {
            "directions": directions,
            "swept": (directions * sweep[:, np.newaxis])[sweep > 0],
            "stretch": inverse - 1,
            "cost": (scales * inverse) ** 2 - 1,
            "parts": np.repeat(np.eye(2), self.sizes, axis=0),  # marks u and v in z
            "unit": np.repeat(self.sizes, self.sizes) ** -0.5,  # of length 1 in each
        }.items():
            self.register_buffer(name, torch.tensor(values.copy(), dtype=torch.float32))

    def _times_b(self, rows: Tensor) -> Tensor:
        root, along = math.sqrt(self.eps), rows @ self.directions.T * self.stretch
        return rows.addmm(along, self.directions, beta=root, alpha=root)

    def move(self, X: Tensor, z: Tensor) -> Tensor:
        """``X + Au + Bv``."""
        u, v = z.split(self.sizes, dim=1)
        return torch.addmm(X + self._times_b(v), u, self.swept)

    def fold(self, weight: Tensor) -> Tensor:
        """``weight @ [A B]``: a linear layer on the rows, as one on ``z``."""
        return torch.cat([weight @ self.swept.T, self._times_b(weight)], dim=1)

    @torch.no_grad()
    def forward(self, model: nn.Module, X: Tensor, slope: Slope) -> Tensor:
        """The attacked rows, for an objective with this ``slope`` in the logits."""
        # A small random start: at x itself SenSeI's gradient is zero.
        z = X.new_empty(len(X), len(self.unit)).uniform_(-0.1, 0.1).mul_(self.unit)
        self._ascend(z, input_gradient(model, X, slope, chart=self))
        return self.move(X, z)

    def _ascend(self, z: Tensor, gradient: Callable[[Tensor], Tensor]) -> None:
        raise NotImplementedError

    def _may_have_left_the_ball(self, n_steps: int) -> bool:
        return n_steps * self.lr > 1 + 1e-9


class FixedAdversary(Adversary):
    """Normalised gradient steps of fixed length in both ``u`` and ``v``."""

    def _ascend(self, z: Tensor, gradient: Callable[[Tensor], Tensor]) -> None:
        parts, spread = self.parts, self.parts.T
        tiny = z.new_full((2,), 1e-37)
        for step in range(1, self.steps + 1):
            ascent = gradient(z)
            if step == 1:
                z.zero_()
            scales = torch.addmm(tiny, ascent * ascent, parts).rsqrt_()
            z.addcmul_(ascent, scales.mm(spread), value=self.lr)
            if self._may_have_left_the_ball(step):
                z.mul_((z * z).mm(parts).clamp_(min=1).rsqrt_().mm(spread))


class DualAdversary(Adversary):
    """Adam ascent on ``objective - η d²``, with ``η`` steering mean ``d²`` to eps."""

    multiplier: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("multiplier", torch.ones((), dtype=torch.float32))

    def _ascend(self, z: Tensor, gradient: Callable[[Tensor], Tensor]) -> None:
        u, v = z.split(self.sizes, dim=1)
        pull = self.parts[:, 1] * (self.multiplier * (-2 * self.eps))
        # Adam moves every coordinate by about its rate, so a step has length lr.
        slowness, tiny = 1 / self.unit, z.new_full((), 1e-12)
        mean, square = torch.zeros_like(z), torch.zeros_like(z)
        for step in range(1, self.steps + 1):
            ascent = gradient(z).addcmul_(z, pull)
            mean.lerp_(ascent, 0.1)
            square.lerp_(ascent.mul_(ascent), 0.001)
            rate = self.lr * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            z.addcdiv_(mean, torch.addcmul(tiny, square.sqrt(), slowness), value=rate)
            if step == self.steps or self._may_have_left_the_ball(step):
                u.div_(torch.linalg.vector_norm(u, dim=1, keepdim=True).clamp_(min=1))
        if self.training:
            along = (v @ self.directions.T).square_() @ self.cost
            self.update_multiplier(self.eps * (v.square().sum(dim=1) + along).mean())

    def update_multiplier(self, spent: Tensor) -> None:
        """One step on ``η``, given the mean ``d²`` that the attack has ``spent``."""
        ratio = spent.clamp(min=1e-20) / self.eps
        # The papers' rate, the ratio or its inverse, explodes as ``spent`` nears 0.
        rate = torch.maximum(ratio, 1 / ratio).clamp_(max=10)
        self.multiplier.add_(rate * (spent - self.eps)).clamp_(min=1e-5)
