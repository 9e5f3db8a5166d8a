"""The gradient of an attack's objective in its move."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .._math.relu import relu_pass
from ._network import Network

Function = Callable[[Tensor], Tensor]
Slope = Function  # from logits to the gradient of an objective in them


def squared_error_slope(goal: Tensor, factor: float = 1.0) -> Slope:
    """The slope of ``factor * ‖logits - goal‖²``."""
    return lambda logits: (logits - goal).mul_(2 * factor)


def label_loss_slope(logits: Tensor, y: Tensor) -> Slope:
    """The slope of each row's label loss, at logits shaped like these."""
    if y.is_floating_point():
        return squared_error_slope(y, 1 / y.shape[1])
    is_false = torch.ones_like(logits).scatter_(1, y[:, None], 0.0)

    # The true class gets minus the others' sum: p - 1 rounds to 0 on confident rows.
    def slope(moved: Tensor) -> Tensor:
        others = moved.softmax(dim=1).mul_(is_false)
        return others.scatter_(1, y[:, None], -others.sum(dim=1, keepdim=True))

    return slope


def gradient_at(z: Tensor, logits_at: Function, slope: Slope) -> Tensor:
    """The objective's gradient in ``z``; no gradient of a weight is computed."""
    if torch.compiler.is_compiling():  # it cannot trace torch.autograd.grad
        logits, pull_back = torch.func.vjp(logits_at, z)[:2]
        return pull_back(slope(logits))[0]
    with torch.enable_grad():
        logits = logits_at(z := z.detach().requires_grad_())
    return torch.autograd.grad(logits, z, slope(logits.detach()))[0]


def folded_gradient(
    model: Network, X: Tensor, fold: Function, slope: Slope
) -> Function:
    """As ``gradient_at``, for the built-in network at ``X + z @ M``.

    ``fold(W)`` is ``W @ M.T``. ``X`` and ``M`` go into the first layer once, and not
    at each step of an attack. Call it, and its result, with autograd off.
    """
    parts = (*model.encoder.children(), model.head)
    first, *others = (part for part in parts if isinstance(part, nn.Linear))
    layers = [(layer.weight.t(), layer.bias) for layer in others]
    start, folded = first(X), fold(first.weight)
    if len(parts) == 2:  # no ReLU stands between the two layers
        start, folded, layers = model.head(start), model.head.weight @ folded, []

    def gradient(z: Tensor) -> Tensor:
        logits, pull_back = relu_pass(torch.addmm(start, z, folded.t()), layers)
        return pull_back(slope(logits)) @ folded

    return gradient
