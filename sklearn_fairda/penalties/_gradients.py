"""The gradient of an objective in a model's input."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ._arrays import Array, NumPyOperations, Operations, TorchOperations
from ._network import evaluating, is_built_in

Function = Callable[[Array], Array]
# Given the operations, the function from logits to the objective's gradient in them.
Slope = Callable[[Operations], Function]

# Multiplications in a layer, below which calls cost more than torch's threads gain.
_SMALL_PRODUCT = 2**22


class Chart(Protocol):
    """Linear coordinates ``z`` for the surroundings of some rows."""

    def move(self, X: Array, z: Array) -> Array:
        """The rows at ``z``."""

    def fold(self, weight: Array) -> Array:
        """The weights of a linear layer on the rows, as weights on ``z``."""


def squared_error_slope(goal: Tensor, factor: float = 1.0) -> Slope:
    """The slope of ``factor * ‖logits - goal‖²``."""

    def in_terms_of(xp: Operations) -> Function:
        target = xp.view(goal)
        return lambda moved: (moved - target) * (2 * factor)

    return in_terms_of


def label_loss_slope(logits: Tensor, y: Tensor) -> Slope:
    """The slope of each row's label loss, at logits shaped like these."""
    if y.is_floating_point():
        return squared_error_slope(y, 1 / y.shape[1])

    def in_terms_of(xp: Operations) -> Function:
        is_true = xp.view(torch.zeros_like(logits).scatter_(1, y[:, None], 1.0))
        is_false = 1 - is_true

        # The true class gets minus the others' sum: p - 1 is 0 on confident rows.
        def slope(moved: Array) -> Array:
            others = xp.softmax(moved) * is_false
            return xp.add_product(others, is_true, others.sum(1)[:, None], -1)

        return slope

    return in_terms_of


def divergence_slope(anchor: Tensor) -> Slope:
    """The slope of ``KL(anchor ‖ softmax(logits))``."""
    return lambda xp: lambda moved: xp.softmax(moved) - xp.view(anchor)


def _linear_layers(model: Any) -> list[nn.Linear]:
    parts = (*model.encoder.children(), model.head)
    return [part for part in parts if isinstance(part, nn.Linear)]


def operations_for(model: nn.Module, X: Tensor) -> Operations:
    """The faster kind of arrays for searching around ``X``."""
    if X.is_cpu and is_built_in(model) and not torch.compiler.is_compiling():
        largest = max(x.in_features * x.out_features for x in _linear_layers(model))
        if len(X) * largest <= _SMALL_PRODUCT:
            return NumPyOperations
    return TorchOperations


def input_gradient(
    model: Any, X: Array, slope: Slope, xp: Operations, chart: Chart | None = None
) -> Function:
    """The objective's gradient as a function of the offset from ``X``.

    The offset is in the coordinates of ``chart``, or else in those of the rows. No
    gradient of a weight is computed.
    """
    slope_at = slope(xp)
    if not is_built_in(model):

        def by_autograd(z: Tensor) -> Tensor:
            z = z.detach().requires_grad_()
            with torch.enable_grad(), evaluating(model):
                logits = model(X + z if chart is None else chart.move(X, z))
            return torch.autograd.grad(logits, z, slope_at(logits.detach()))[0]

        return by_autograd

    # Autograd is left out, and the rows and the chart go into the first layer.
    layers = _linear_layers(model)
    has_relus = len(model.encoder) > 1
    weights = [xp.view(layer.weight) for layer in layers]
    biases = [xp.view(layer.bias) for layer in layers]
    biases[0] = xp.affine(biases[0], X, weights[0].T)
    if chart is not None:
        weights[0] = chart.fold(weights[0])
    *hidden, (last_bias, last) = zip(biases, (w.T for w in weights), strict=True)

    def directly(z: Array) -> Array:
        outputs = []
        for bias, transposed in hidden:
            z = xp.affine(bias, z, transposed)
            outputs.append(xp.relu(z) if has_relus else z)
        gradient = slope_at(xp.affine(last_bias, z, last))
        for weight in weights[:0:-1]:
            gradient, output = gradient @ weight, outputs.pop()
            if has_relus:
                gradient = xp.relu_backward(gradient, output)
        return gradient @ weights[0]

    return directly
