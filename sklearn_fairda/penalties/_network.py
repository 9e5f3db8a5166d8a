"""The model that penalties act on."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._data.rows import Matrix, dense
from .._utils.devices import evaluating
from .._utils.versioned import Versioned
from ._batch import weighted_mean


class MLP(Versioned, nn.Sequential):
    """The built-in encoder: linear layers, each followed by a ReLU, or one bare.

    For a table, ``Codes`` come first.
    """


class Codes(Versioned, nn.Module):
    """A table's ``kept`` features, and then piecewise-linear codes of its numbers.

    A code rises from -1/2 to 1/2 as its column passes from one knot to the next
    (Gorishniy, Rubachev and Babenko, 2022).
    """

    kept: Tensor
    columns: Tensor
    slopes: Tensor
    shifts: Tensor

    def __init__(self, kept: np.ndarray, knots: dict[int, np.ndarray]) -> None:
        super().__init__()
        pieces = [(j, *ends) for j, each in knots.items() for ends in pairwise(each)]
        columns, low, high = np.reshape(pieces, (-1, 3)).T
        self.n_features, self.width = len(kept), int(kept.sum()) + len(pieces)
        for name, values in {
            "kept": np.flatnonzero(kept),
            "columns": columns.astype(np.int64),
            "slopes": 1 / (high - low),
            "shifts": (low + high) / (low - high) / 2,
        }.items():
            self.register_buffer(name, torch.from_numpy(values))

    def forward(self, X: Tensor) -> Tensor:
        """The kept features and the codes, side by side."""
        lines = self.shifts.addcmul(X.index_select(1, self.columns), self.slopes)
        codes = functional.hardtanh(lines, -0.5, 0.5)
        return torch.cat([X.index_select(1, self.kept), codes], dim=1)


class LinearOfCodes(Versioned, nn.Linear):
    """A linear layer whose last ``n_codes`` inputs are codes.

    The weight of a code acts on all rows beyond its knot, so a value that stands out
    from those on both sides is learned very slowly. The difference of two neighbouring
    codes is a peak at one knot, and gets a weight of its own. The layer can express no
    more than before.
    """

    def __init__(self, n_inputs: int, n_outputs: int, n_codes: int) -> None:
        super().__init__(n_inputs, n_outputs)
        self.peaks = nn.Parameter(torch.zeros(n_outputs, n_codes - 1))

    def total_weight(self) -> Tensor:
        """The weight of each input, with that of the peaks."""
        before = self.in_features - self.peaks.shape[1]
        return self.weight + functional.pad(self.peaks, (before, 1)).diff(dim=1)

    def forward(self, X: Tensor) -> Tensor:
        """The outputs."""
        return functional.linear(X, self.total_weight(), self.bias)


def build_mlp(sizes: Sequence[int], n_codes: int = 0) -> MLP:
    """Linear layers of these widths, input first, each followed by a ReLU."""
    first, *others = pairwise(sizes)
    layers = [LinearOfCodes(*first, n_codes) if n_codes else nn.Linear(*first)]
    layers += [nn.Linear(*pair) for pair in others]
    return MLP(*(part for layer in layers for part in (layer, nn.ReLU(inplace=True))))


class Network(Versioned, nn.Module):
    """An ``encoder`` from rows to features, and a linear ``head`` to the logits.

    Attributes
    ----------
    row_shape : tuple of int
        The shape of a row that has several axes, such as an image; otherwise empty.
    takes_ids : bool
        Whether the encoder gets int64 instead of floats.
    id_layer, attack_after : str or None
        The names, in the encoder, of the embedding layer that receives all the ids,
        and of the layer whose output an attack moves instead of the rows.
    withheld : Tensor or None
        A mask of the sensitive features, if the encoder itself would read them.
    """

    withheld: Tensor | None

    def __init__(self, encoder: nn.Module, head: nn.Linear) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.row_shape: tuple[int, ...] = ()
        self.takes_ids = False
        self.id_layer: str | None = None
        self.attack_after: str | None = None
        self.register_buffer("withheld", None)

    def inputs(self, rows: Matrix) -> Tensor:
        """A few rows of an array, as the encoder takes them and on its device."""
        weight = self.head.weight
        dtype = torch.int64 if self.takes_ids else weight.dtype
        values = torch.from_numpy(np.array(dense(rows), order="C"))
        return self.shaped(values.to(weight.device, dtype))

    def shaped(self, X: Tensor) -> Tensor:
        """Flattened rows in their own shape."""
        return X.reshape(-1, *self.row_shape) if self.row_shape else X

    def forward(self, X: Tensor, move: Tensor | None = None) -> Tensor:
        """The logits or standardised responses; ``move`` shifts the attack points."""
        X = self.shaped(X if self.withheld is None else X.masked_fill(self.withheld, 0))
        if move is None or self.attack_after is None:
            return self.head(self.encoder(X if move is None else X + self.shaped(move)))

        def shift(layer: nn.Module, inputs: object, out: Tensor) -> Tensor:
            return out + (move[:, None] if out.ndim == 3 else move.view(out.shape))

        with self.encoder.get_submodule(self.attack_after).register_forward_hook(shift):
            return self.head(self.encoder(X))

    def attack_points(self, X: Tensor) -> Tensor:
        """The vector that an attack moves, for each row.

        That is the flattened row, or the flattened output of ``attack_after``. An
        output of shape (n_rows, n_tokens, width) counts by its mean over the tokens,
        and a move shifts all of them alike.
        """
        if self.attack_after is None:
            return X.flatten(1)
        seen: list[Tensor] = []
        layer = self.encoder.get_submodule(self.attack_after)
        hook = layer.register_forward_hook(lambda *call: seen.append(call[-1].clone()))
        with hook, torch.no_grad(), evaluating(self):
            self(X)
        return seen[0].mean(dim=1) if seen[0].ndim == 3 else seen[0].flatten(1)


def mean_label_loss(logits: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean cross-entropy for class codes, or squared error for responses."""
    loss = functional.mse_loss if y.is_floating_point() else functional.cross_entropy
    if weights is None:
        return loss(logits, y)
    return weighted_mean(
        loss(logits, y, reduction="none").view(len(y), -1), weights[:, None]
    )


def is_built_in(model: Network) -> bool:
    """Whether ``model`` is only linear layers and ReLUs, in a known order."""
    return isinstance(model.encoder, MLP)


def codes_of(model: Network) -> Codes | None:
    """The first layer of the built-in network for a table."""
    first = next(model.encoder.children(), None)
    return first if isinstance(first, Codes) else None


def without_noise(model: Network) -> AbstractContextManager[None]:
    """No dropout and no batch-norm updates; the built-in network has neither."""
    return nullcontext() if is_built_in(model) else evaluating(model)


def clean_logits(model: Network, X: Tensor, logits: Tensor) -> Tensor:
    """What an adversary compares with: ``logits``, without their dropout noise."""
    if is_built_in(model):
        return logits.detach()
    with torch.no_grad(), evaluating(model):
        return model(X)
