"""The search for a similar row on which the model does worst."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._base.geometry import Geometry
from ._arrays import Array, Operations
from ._gradients import Function, Slope, input_gradient, operations_for


@dataclass(slots=True)
class FairChart:
    """The rows ``x + Au + Bv`` around ``x``, in the coordinates ``z = (u, v)``.

    ``A`` spans the directions that are free, and ``‖u‖ <= 1`` is a move of
    ``reach``. ``B = √eps Σ^-½`` covers the rest, so ``‖v‖ = 1`` is a fair distance
    of ``√eps``. In these coordinates one step size suits any metric.
    """

    xp: Operations
    eps: float
    swept: Array  # A, transposed
    directions: Array
    stretch: Array  # Σ^-½ along the directions, less 1
    cost: Array  # d² / eps of a unit of v along them, less 1
    parts: Array  # two columns that mark u and v in z
    unit: Array  # a z whose u and v have length 1

    def _times_b(self, rows: Array) -> Array:
        along = rows @ self.directions.T * self.stretch
        return self.xp.affine(rows, along, self.directions) * math.sqrt(self.eps)

    def split(self, z: Array) -> tuple[Array, Array]:
        """Views of ``u`` and ``v``."""
        return z[:, : len(self.swept)], z[:, len(self.swept) :]

    def move(self, X: Array, z: Array) -> Array:
        """``X + Au + Bv``."""
        u, v = self.split(z)
        return self.xp.affine(X + self._times_b(v), u, self.swept)

    def fold(self, weight: Array) -> Array:
        """``weight @ [A B]``: a linear layer on the rows, as one on ``z``."""
        return self.xp.hstack([weight @ self.swept.T, self._times_b(weight)])

    def squared_distances(self, z: Array) -> Array:
        """The fair ``d²`` that each ``v`` spends."""
        _, v = self.split(z)
        return self.eps * ((v * v).sum(1) + (v @ self.directions.T) ** 2 @ self.cost)


class Adversary(nn.Module):
    """Ascends an objective in the coordinates of a :class:`FairChart`."""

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
        sizes = [int(np.count_nonzero(sweep)), geometry.n_features]
        # A nearly free direction would otherwise send the row far from all data.
        floor = min(math.sqrt(eps) / farthest, scales.max(initial=0))
        inverse = np.zeros_like(scales)
        np.divide(1, np.maximum(scales, floor), out=inverse, where=scales > 0)
        arrays = {
            "swept": (directions * sweep[:, np.newaxis])[sweep > 0],
            "directions": directions,
            "stretch": inverse - 1,
            "cost": (scales * inverse) ** 2 - 1,
            "parts": np.repeat(np.eye(2), sizes, axis=0),
            "unit": np.repeat(sizes, sizes) ** -0.5,
        }
        self.chart_buffers = tuple(arrays)
        for name, values in arrays.items():
            self.register_buffer(name, torch.tensor(values.copy(), dtype=torch.float32))

    def chart(self, xp: Operations) -> FairChart:
        """The coordinates, on arrays of the kind that ``xp`` works with."""
        arrays = {name: xp.view(getattr(self, name)) for name in self.chart_buffers}
        return FairChart(xp, self.eps, **arrays)

    def forward(self, model: nn.Module, X: Tensor, slope: Slope) -> Tensor:
        """The attacked rows, for an objective with this ``slope`` in the logits."""
        xp = operations_for(model, X)
        chart, rows = self.chart(xp), xp.view(X)
        # A small random start: at x itself SenSeI's gradient is zero.
        noise = X.new_empty(len(X), len(chart.unit)).uniform_(-0.1, 0.1)
        z = xp.view(noise) * chart.unit
        self._ascend(z, input_gradient(model, rows, slope, xp, chart), chart)
        return torch.as_tensor(chart.move(rows, z))

    def _ascend(self, z: Array, gradient: Function, chart: FairChart) -> None:
        raise NotImplementedError

    def _may_have_left_the_ball(self, n_steps: int) -> bool:
        return n_steps * self.lr > 1 + 1e-9


class FixedAdversary(Adversary):
    """Normalised gradient steps of fixed length in both ``u`` and ``v``."""

    def _ascend(self, z: Array, gradient: Function, chart: FairChart) -> None:
        xp, parts, spread = chart.xp, chart.parts, chart.parts.T
        tiny = parts[0] * 0 + 1e-37
        for step in range(1, self.steps + 1):
            ascent = gradient(z)
            if step == 1:
                z *= 0
            scales = xp.affine(tiny, ascent * ascent, parts) ** -0.5
            xp.add_product(z, ascent, scales @ spread, self.lr)
            if self._may_have_left_the_ball(step):
                z *= ((z * z) @ parts).clip(1, None) ** -0.5 @ spread


class DualAdversary(Adversary):
    """Adam ascent on ``objective - η d²``, with ``η`` steering mean ``d²`` to eps."""

    multiplier: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("multiplier", torch.ones((), dtype=torch.float32))

    def _ascend(self, z: Array, gradient: Function, chart: FairChart) -> None:
        xp, (u, _) = chart.xp, chart.split(z)
        pull = chart.parts[:, 1] * xp.view(self.multiplier)
        mean, square = xp.zeros_like(z), xp.zeros_like(z)
        for step in range(1, self.steps + 1):
            ascent = xp.add_product(gradient(z), z, pull, -2 * self.eps)
            xp.blend(mean, ascent, 0.1)
            xp.blend(square, ascent * ascent, 0.001)
            rate = self.lr * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            # Adam moves each coordinate by about its rate, so a step has length lr.
            xp.add_product(z, mean / (xp.sqrt(square) + 1e-12), chart.unit, rate)
            if step == self.steps or self._may_have_left_the_ball(step):
                u /= xp.sqrt((u * u).sum(1).clip(1, None))[:, None]
        if self.training:
            self.update_multiplier(torch.as_tensor(chart.squared_distances(z).mean()))

    def update_multiplier(self, spent: Tensor) -> None:
        """One step on ``η``, given the mean ``d²`` that the attack has ``spent``."""
        ratio = spent.clamp(min=1e-20) / self.eps
        # The papers' rate, the ratio or its inverse, explodes as ``spent`` nears 0.
        rate = torch.maximum(ratio, 1 / ratio).clamp_(max=10)
        self.multiplier.add_(rate * (spent - self.eps)).clamp_(min=1e-5)
