"""Building the network, and running it on new rows."""

from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor, nn

from .._data.rows import Matrix, dense
from .._data.scaling import Scaling, measured
from .._utils.devices import cpu_by_default, has_float64
from .._utils.memory import require_memory, row_blocks
from .._utils.params import check_number
from ..penalties import FitContext
from ..penalties._network import (
    MLP,
    Codes,
    LinearOfCodes,
    Network,
    build_mlp,
    codes_of,
    is_built_in,
)
from ..penalties._scale import radius_of
from ._inputs import check_ids, find_id_layer
from ._tables import TableReader

DEFAULT_HIDDEN = (100, 100)
_LINEAR_WIDTH = 32
# A piece needs rows to learn from, and very many numbers are an embedding, not a table.
_ROWS_PER_PIECE, _MOST_PIECES, _MOST_CODES = 500, 48, 512
_FAR = 8.0  # standard deviations; a bound is loosest where a ReLU switches
_DECAY = 30.0
_LEAST_DECAY = 1e-3  # below this, there are enough rows to need no decay
_MOST_DECAY = 0.03  # much more pulls a network of few rows down to a constant


def check_layers(module: Any, options: dict[str, Any], hidden: Any) -> None:
    """Check ``module``, its ``options`` and ``hidden_layer_sizes``."""
    sizes = [hidden] if isinstance(hidden, Integral) else hidden
    if isinstance(sizes, str) or not np.iterable(sizes):
        raise ValueError(
            f"hidden_layer_sizes must be a tuple of widths; got {hidden!r}."
        )
    for size in sizes:
        check_number("Each of hidden_layer_sizes", size, at_least=1, integer=True)
    if module is not None and tuple(sizes) != DEFAULT_HIDDEN:
        raise ValueError("Give either module or hidden_layer_sizes, not both.")
    if module is None and options:
        raise ValueError(
            f"module__{next(iter(options))} is set, but module is None. Pass the "
            "module that takes this argument."
        )


def build_mlp_network(
    sizes: list[int], X: Matrix, table: TableReader, n_outputs: int
) -> Network:
    """The built-in encoder with hidden layers of these widths, under a linear head."""
    codes = _codes_for(X, table, is_linear=not sizes)
    n_inputs = X.shape[1] if codes is None else codes.width
    if sizes:
        widths = np.array([n_inputs, *sizes], dtype=float)
        require_memory(
            4 * 5 * (widths[1:] @ widths[:-1]),  # with gradients and Adam's moments
            f"Training layers of widths {(X.shape[1], *sizes)}",
            "Lower hidden_layer_sizes, or reduce the features first.",
        )
        n_codes = 0 if codes is None else len(codes.columns)
        encoder, width = build_mlp([n_inputs, *sizes], n_codes), sizes[-1]
    else:
        # Two linear maps are still a linear model, and alignment has one to act on.
        width = max(n_outputs, min(n_inputs, _LINEAR_WIDTH))
        encoder = MLP(nn.Linear(n_inputs, width))
    encoder = encoder if codes is None else MLP(codes, *encoder)
    return Network(encoder, nn.Linear(width, n_outputs)).float()


def _codes_for(X: Matrix, table: TableReader, *, is_linear: bool) -> Codes | None:
    """The first layer for a raw table, or for one with sensitive columns."""
    if table.view is None and not table.sensitive:
        return None
    kept = ~np.isin(np.arange(X.shape[1]), table.withheld)
    knots: dict[int, np.ndarray] = {}
    n_pieces = min(X.shape[0] // _ROWS_PER_PIECE, _MOST_PIECES)
    if n_pieces > 1 and not is_linear and not sparse.issparse(X):
        low, high, blocks = X.min(axis=0), X.max(axis=0), row_blocks(*X.shape)
        inner = np.any([((low < X[b]) & (X[b] < high)).any(0) for b in blocks], axis=0)
        n_pieces = min(n_pieces, _MOST_CODES // max(inner.sum(), 1))
        for j in np.flatnonzero(inner).tolist() if n_pieces > 1 else ():
            values = np.unique(X[:, j].astype(np.float32)).astype(np.float64)
            shares = np.linspace(0, 1, min(n_pieces + 1, len(values)))
            knots[j] = np.quantile(values, shares)
            # An extreme may be one person's own value, which is not stored.
            knots[j][[0, -1]] = (knots[j][[0, -1]] + knots[j][[1, -2]] / 8) * 8 / 9
    return Codes(kept, knots) if knots or not kept.all() else None


def around_module(
    module: Any,
    options: dict[str, Any],
    X: Matrix,
    row_shape: tuple[int, ...],
    n_outputs: int,
) -> Network:
    """A network around a copy of the user's encoder, which is tried on two rows."""
    factory = type(module) if isinstance(module, nn.Module) else module
    if isinstance(module, nn.Module) and not options:
        encoder: Any = deepcopy(module)
    else:
        encoder = factory(**options) if callable(factory) else None
    if not isinstance(encoder, nn.Module):
        raise ValueError(
            f"module must be a torch.nn.Module, its class, or None; got {module!r}."
        )
    encoder = encoder.cpu().float()
    rows = torch.from_numpy(np.array(dense(X[:2]), order="C"))
    rows = rows.reshape(-1, *row_shape) if row_shape else rows
    takes_ids, id_layer = find_id_layer(encoder.eval(), rows)
    width = _output_width(encoder, rows.long() if takes_ids else rows.float())
    model = Network(encoder, nn.Linear(width, n_outputs).float())
    model.row_shape, model.takes_ids, model.id_layer = row_shape, takes_ids, id_layer
    model.attack_after = getattr(encoder, "attack_after", id_layer)
    if model.attack_after not in (None, *(names := dict(encoder.named_modules()))):
        raise ValueError(
            f"The module's attack_after must name one of its layers, "
            f"{list(names)[1:]!s:.200}; got {model.attack_after!r}."
        )
    return model


@torch.no_grad()
def _output_width(encoder: nn.Module, rows: Tensor) -> int:
    shape = ", ".join(map(str, rows.shape[1:]))
    wanted = f"module must map rows of shape (n, {shape}) to features (n, k)"
    try:
        features = encoder(rows)
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"{wanted}, but it raised: {error}") from error
    if not torch.is_tensor(features) or features.shape[:-1] != rows.shape[:1]:
        got = getattr(features, "shape", type(features))
        raise ValueError(f"{wanted}; for {len(rows)} rows it gave {got}.")
    return features.shape[1]


def weight_decay_for(
    model: Network, X: Matrix, y: np.ndarray, weights: np.ndarray | None
) -> float:
    """The weight decay of the built-in ReLU network, and 0 for any other network.

    It is proportional to ``1/n``, like any prior that is added to a mean loss. It is
    also proportional to ``n^(-2/d)``, the squared distance between neighbouring rows,
    because a network has little room to overfit between rows that lie close together.
    """
    n_hidden = sum(isinstance(part, nn.ReLU) for part in model.encoder.children())
    if not is_built_in(model) or not n_hidden:
        return 0.0
    n_rows, n_features = X.shape
    decay = min(_DECAY * n_rows ** (-1 - 2 / n_features), _MOST_DECAY)
    if decay < _LEAST_DECAY:
        return 0.0
    # Small columns need large weights, and the layers share the enlargement.
    decay *= min(radius_of(X) ** 2 / n_features, 1) ** (1 / (n_hidden + 1))
    # Decay must not outweigh the loss's gradient, which is weaker in a deep network
    # and, for each class's weights, with rare or many classes.
    decay /= 6 ** max(n_hidden - 2, 0)
    if y.ndim == 1:
        totals = np.bincount(y, weights, model.head.out_features)
        shares = totals / totals.sum()
        decay *= 2 * (1 - shares @ shares) / (len(shares) - 1)
    return float(decay)


def widest_layer(model: Network, n_features: int) -> int:
    """The most values that one row takes up anywhere, as far as can be seen."""
    layers = [part for part in model.modules() if isinstance(part, nn.Linear)]
    return max(n_features, model.head.in_features, *(x.out_features for x in layers))


def check_trainable(context: FitContext, device: str) -> None:
    """Refuse ids that the model cannot take, and a batch that memory cannot."""
    model, size = context.model, context.batch_size
    check_ids(model, context.X, "X")
    for domain in context.targets:
        check_ids(model, domain, "X_target")
    if context.variants is not None:
        check_ids(model, context.variants[0], "X_counterfactual")
    if device == "cpu":
        width = widest_layer(model, context.X.shape[1])
        require_memory(
            4 * 12 * size * width * (1 + len(context.targets)),
            f"A step on {size} rows of up to {width} values",
            "Lower batch_size.",
        )


def run_network(
    model: Network,
    X: Matrix,
    device: str,
    batch_size: int,
    *,
    encode: bool,
    scaling: Scaling | None = None,
) -> np.ndarray:
    """The features or the outputs of ``X``, in blocks, as float64."""
    check_ids(model, X, "X")
    blocks = row_blocks(X.shape[0], 4 * widest_layer(model, X.shape[1]))
    if model.row_shape or model.takes_ids:  # their layers' widths cannot be seen
        blocks = gen_batches(X.shape[0], batch_size)
    # In float32 a row's answer would depend, by rounding, on the rows beside it.
    dtype = torch.float64 if is_built_in(model) else torch.float32
    if dtype == torch.float64 and not has_float64(device):
        device = "cpu"
    if (device, dtype) != ("cpu", torch.float32):
        model = deepcopy(model).to(device, dtype)
    part = model.eval().encoder if encode else model.eval()
    width = model.head.in_features if encode else model.head.out_features
    result = np.empty((X.shape[0], width))
    with torch.no_grad(), cpu_by_default():
        for block in blocks:
            rows = X[block] if scaling is None else X[block].astype(np.float64)
            result[block] = part(model.inputs(measured(rows, scaling))).cpu().numpy()
    if not np.isfinite(result).all():
        raise ValueError(
            "The network overflows on X, so its outputs are not finite. Scale X in the "
            "same way as the training rows."
        )
    return result


def dense_layers(
    model: Network, scaling: Scaling | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The built-in network's weights and biases; a ReLU stands between layers."""
    if not is_built_in(model):
        raise AttributeError("Only the built-in encoder has coefs_ and intercepts_.")
    layers = []
    for part in deepcopy(model).double().requires_grad_(False).modules():
        if isinstance(part, LinearOfCodes):
            layers.append((part.total_weight().numpy().T, part.bias.numpy()))
        elif isinstance(part, nn.Linear):
            layers.append((part.weight.numpy().T, part.bias.numpy()))
    if not any(isinstance(part, nn.ReLU) for part in model.modules()):
        (inner, shift), (outer, bias) = layers
        layers = [(inner @ outer, shift @ outer + bias)]
    if (codes := codes_of(model)) is not None:
        layers[:1] = _with_codes(codes, *layers[0])
    if scaling is not None:
        weights, bias = layers[0][0] / scaling.scale[:, np.newaxis], layers[0][1]
        offset = 0 if scaling.centre is None else scaling.centre @ weights
        layers[0] = weights, bias - offset
    return layers


def _with_codes(
    codes: Codes, weights: np.ndarray, bias: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The codes and the linear layer after them, as dense layers.

    A kept feature ``x`` is ``relu(x + far) - relu(-x - far) - far``, and the code of a
    line ``t`` is ``relu(t + 1/2) - relu(t - 1/2) - 1/2``.
    """
    kept, columns = codes.kept.numpy(), codes.columns.numpy()
    if not len(columns):
        spread = np.zeros((codes.n_features, len(bias)))
        spread[kept] = weights
        return [(spread, bias)]
    lines, shifts = np.zeros((codes.n_features, codes.width)), codes.shifts.double()
    lines[kept, np.arange(len(kept))] = 1
    lines[columns, np.arange(len(kept), codes.width)] = codes.slopes.numpy()
    signs, half = np.repeat([[-1, 1], [_FAR, 0.5]], [len(kept), len(columns)], axis=1)
    centres = np.append(np.zeros(len(kept)), shifts.numpy())
    return [
        (np.hstack([lines, signs * lines]), np.append(centres + half, centres - half)),
        (np.vstack([weights, -weights]), bias - half @ weights),
    ]
