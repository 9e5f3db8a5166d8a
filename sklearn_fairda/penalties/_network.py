"""The model that penalties act on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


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


def clean_logits(model: nn.Module, X: Tensor, logits: Tensor) -> Tensor:
    """What an adversary compares with: ``logits``, without their dropout noise."""
    if is_built_in(model):
        return logits.detach()
    with torch.no_grad(), evaluating(model):
        return model(X)
