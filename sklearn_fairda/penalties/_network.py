"""The model that penalties act on, and its gradient in the input."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

Pullback = Callable[[Tensor], Tensor]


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


def label_loss_slope(logits: Tensor, y: Tensor) -> Tensor:
    """The gradient of each row's loss in its logits."""
    if y.is_floating_point():
        return (logits - y) * (2 / y.shape[1])
    # The true class gets minus the others' sum: p - 1 rounds to 0 on confident rows.
    others = logits.softmax(dim=1).scatter_(1, y[:, None], 0.0)
    return others.scatter_(1, y[:, None], -others.sum(dim=1, keepdim=True))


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


def linearizer(model: nn.Module) -> Callable[[Tensor], tuple[Tensor, Pullback]]:
    """A function from rows to their logits and the map from logit to row gradients.

    Call it without autograd. No gradient of a weight is computed.
    """
    if not is_built_in(model):

        def by_autograd(X: Tensor) -> tuple[Tensor, Pullback]:
            X = X.detach().requires_grad_()
            with torch.enable_grad(), evaluating(model):
                logits = model(X)
            return logits.detach(), lambda g: torch.autograd.grad(logits, X, g)[0]

        return by_autograd

    assert isinstance(model, Network)
    layers = [
        (part.weight, part.bias) if isinstance(part, nn.Linear) else None
        for part in (*model.encoder.children(), model.head)
    ]

    # On small batches autograd's bookkeeping costs more than the arithmetic.
    def directly(X: Tensor) -> tuple[Tensor, Pullback]:
        outputs = []
        for layer in layers:
            X = X.relu_() if layer is None else functional.linear(X, *layer)
            outputs.append(X)

        def pullback(gradient: Tensor) -> Tensor:
            for layer, output in zip(layers[::-1], outputs[::-1], strict=True):
                if layer is None:
                    gradient.mul_(output.sign())
                else:
                    gradient = gradient.mm(layer[0])
            return gradient

        return X, pullback

    return directly


def clean_logits(model: nn.Module, X: Tensor, logits: Tensor) -> Tensor:
    """What an adversary compares with: ``logits``, without their dropout noise."""
    if is_built_in(model):
        return logits.detach()
    with torch.no_grad(), evaluating(model):
        return model(X)


def unit_rows(vectors: Tensor) -> Tensor:
    """Each row at length 1; a zero row stays zero."""
    return vectors / torch.linalg.vector_norm(vectors, dim=1, keepdim=True).add_(1e-20)
