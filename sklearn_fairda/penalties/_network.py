"""The model that penalties act on, and its gradient in the input."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

Slope = Callable[[Tensor], Tensor]  # from logits to an objective's gradient in them

_relu_backward = torch.ops.aten.threshold_backward.default


class Chart(Protocol):
    """Linear coordinates ``z`` for the surroundings of some rows."""

    def move(self, X: Tensor, z: Tensor) -> Tensor:
        """The rows at ``z``."""

    def fold(self, weight: Tensor) -> Tensor:
        """The weights of a linear layer on the rows, as weights on ``z``."""


class MLP(nn.Sequential):
    """The built-in encoder: linear layers, each followed by a ReLU, or one bare."""


def build_mlp(sizes: Sequence[int]) -> MLP:
    """Linear layers of these widths, input first, each followed by a ReLU."""
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in pairwise(sizes)]
    return MLP(*(part for layer in layers for part in layer))


class Network(nn.Module):
    """An ``encoder`` from rows to features, and a linear ``head`` to the logits."""

    def __init__(self, encoder: nn.Module, head: nn.Linear) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, X: Tensor) -> Tensor:
        """The logits, or the standardised responses."""
        return self.head(self.encoder(X))


def label_losses(logits: Tensor, y: Tensor) -> Tensor:
    """For each row: cross-entropy for class codes, squared error for responses."""
    if y.is_floating_point():
        return (logits - y).square().mean(dim=1)
    return functional.cross_entropy(logits, y, reduction="none")


def label_loss_slope(logits: Tensor, y: Tensor) -> Slope:
    """The gradient of each row's loss, at logits shaped like these."""
    if y.is_floating_point():
        return squared_error_slope(y, 1 / y.shape[1])
    is_true = torch.zeros_like(logits).scatter_(1, y[:, None], 1.0)
    is_false = 1 - is_true

    # The true class gets minus the others' sum: p - 1 rounds to 0 on confident rows.
    def slope(moved: Tensor) -> Tensor:
        others = moved.softmax(dim=1).mul_(is_false)
        return others.addcmul_(is_true, others.sum(dim=1, keepdim=True), value=-1)

    return slope


def squared_error_slope(goal: Tensor, factor: float = 1.0) -> Slope:
    """The gradient of ``factor * ‖logits - goal‖²``."""
    offset = goal * (-2 * factor)
    return lambda moved: offset.add(moved, alpha=2 * factor)


def is_built_in(model: nn.Module) -> bool:
    """Whether ``model`` is only linear layers and ReLUs, in a known order."""
    return isinstance(model, Network) and isinstance(model.encoder, MLP)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch dropout and batch-norm updates off for a while."""
    active = [part for part in model.modules() if part.training]
    for part in active:
        part.training = False
    try:
        yield
    finally:
        for part in active:
            part.training = True


def input_gradient(
    model: nn.Module, X: Tensor, slope: Slope, chart: Chart | None = None
) -> Callable[[Tensor], Tensor]:
    """The objective's gradient as a function of the offset from ``X``.

    The offset is in the coordinates of ``chart``, or else in those of the rows. Use
    it without autograd. No gradient of a weight is computed.
    """
    if not is_built_in(model):

        def by_autograd(z: Tensor) -> Tensor:
            z = z.detach().requires_grad_()
            with torch.enable_grad(), evaluating(model):
                logits = model(X + z if chart is None else chart.move(X, z))
            return torch.autograd.grad(logits, z, slope(logits.detach()))[0]

        return by_autograd

    # On small batches the number of calls sets the cost, not the arithmetic. So
    # autograd is left out, and the rows and the chart go into the first layer.
    assert isinstance(model, Network)
    parts = (*model.encoder.children(), model.head)
    first, *later = (part for part in parts if isinstance(part, nn.Linear))
    has_relus = any(isinstance(part, nn.ReLU) for part in parts)
    entry = first.weight if chart is None else chart.fold(first.weight)
    weights = [entry, *(layer.weight for layer in later)]
    biases = [first(X), *(layer.bias for layer in later)]
    *hidden, (last_bias, last) = zip(biases, (w.T for w in weights), strict=True)

    def directly(z: Tensor) -> Tensor:
        outputs = []
        for bias, transposed in hidden:
            z = torch.addmm(bias, z, transposed)
            outputs.append(z.relu_() if has_relus else z)
        gradient = slope(torch.addmm(last_bias, z, last))
        for weight in weights[:0:-1]:
            gradient, output = gradient.mm(weight), outputs.pop()
            if has_relus:
                gradient = _relu_backward(gradient, output, 0)
        return gradient.mm(entry)

    return directly


def clean_logits(model: nn.Module, X: Tensor, logits: Tensor) -> Tensor:
    """What an adversary compares with: ``logits``, without their dropout noise."""
    if is_built_in(model):
        return logits.detach()
    with torch.no_grad(), evaluating(model):
        return model(X)
