"""Building the network, and running it on new rows."""

from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import nn

from .._base.memory import require_memory, row_blocks
from .._base.params import check_number
from .._base.rows import Matrix
from ..penalties._network import MLP, Network, build_mlp, is_built_in
from ._batches import as_tensor

DEFAULT_HIDDEN = (100, 100)
_LINEAR_WIDTH = 32


def build_network(
    module: Any, options: dict[str, Any], hidden: Any, X: Matrix, n_outputs: int
) -> Network:
    """The user's encoder or an MLP, under a linear head."""
    sizes = [hidden] if isinstance(hidden, Integral) else hidden
    if isinstance(sizes, str) or not np.iterable(sizes):
        raise ValueError(
            f"hidden_layer_sizes must be a tuple of widths; got {hidden!r}."
        )
    sizes = tuple(sizes)
    for size in sizes:
        check_number("Each of hidden_layer_sizes", size, at_least=1, integer=True)
    if module is not None and sizes != DEFAULT_HIDDEN:
        raise ValueError("Give either module or hidden_layer_sizes, not both.")
    if module is None and options:
        raise ValueError(f"module__{next(iter(options))} is set, but module is None.")

    if module is not None:
        encoder = _instantiate(module, options).cpu().float()
    elif sizes:
        widths = np.array([X.shape[1], *sizes], dtype=float)
        require_memory(
            4 * 5 * (widths[1:] @ widths[:-1]),  # with gradients and Adam's moments
            f"Training layers of widths {(X.shape[1], *sizes)}",
            "Lower hidden_layer_sizes, or reduce the features first.",
        )
        encoder = build_mlp([X.shape[1], *sizes]).float()
    else:
        # Two linear maps are still a linear model, and alignment has one to act on.
        width = max(n_outputs, min(X.shape[1], _LINEAR_WIDTH))
        encoder = MLP(nn.Linear(X.shape[1], width)).float()
    return Network(encoder, nn.Linear(_output_width(encoder, X), n_outputs).float())


def _instantiate(module: Any, options: dict[str, Any]) -> nn.Module:
    if isinstance(module, nn.Module) and not options:
        return deepcopy(module)
    factory = type(module) if isinstance(module, nn.Module) else module
    if not callable(factory) or not isinstance(made := factory(**options), nn.Module):
        raise ValueError(
            f"module must be a torch.nn.Module, its class, or None; got {module!r}."
        )
    return made


def _output_width(encoder: nn.Module, X: Matrix) -> int:
    rows = as_tensor(X[:2])
    wanted = f"module must map rows of shape (n, {X.shape[1]}) to features (n, k)"
    try:
        with torch.no_grad():
            features = encoder.eval()(rows)
    except RuntimeError as error:
        raise ValueError(f"{wanted}, but it raised: {error}") from error
    if not torch.is_tensor(features) or features.shape[:-1] != rows.shape[:1]:
        got = getattr(features, "shape", type(features))
        raise ValueError(f"{wanted}; for {len(rows)} rows it gave {got}.")
    return features.shape[1]


def widest_layer(model: Network, n_features: int) -> int:
    """The most values that one row takes up anywhere, as far as can be seen."""
    layers = [part for part in model.modules() if isinstance(part, nn.Linear)]
    return max(n_features, model.head.in_features, *(x.out_features for x in layers))


def run_network(model: Network, X: Matrix, device: str, *, encode: bool) -> np.ndarray:
    """The features or the outputs of ``X``, in blocks, as float64."""
    # In float32 a row's answer would depend, by rounding, on the rows beside it.
    dtype = torch.float64 if is_built_in(model) else torch.float32
    if (device, dtype) != ("cpu", torch.float32):
        model = deepcopy(model).to(device, dtype)
    part = model.eval().encoder if encode else model.eval()
    width = model.head.in_features if encode else model.head.out_features
    result = np.empty((X.shape[0], width))
    with torch.no_grad():
        for block in row_blocks(X.shape[0], 4 * widest_layer(model, X.shape[1])):
            result[block] = part(as_tensor(X[block], dtype).to(device)).cpu().numpy()
    if not np.isfinite(result).all():
        raise ValueError(
            "The network overflows on X. Scale these rows as the training rows were."
        )
    return result


def dense_layers(model: Network) -> list[tuple[np.ndarray, np.ndarray]]:
    """The built-in network's weights and biases; a ReLU stands between layers."""
    if not is_built_in(model):
        raise AttributeError("Only the built-in encoder has coefs_ and intercepts_.")
    layers = [
        (part.weight.detach().double().numpy().T, part.bias.detach().double().numpy())
        for part in model.modules()
        if isinstance(part, nn.Linear)
    ]
    if any(isinstance(part, nn.ReLU) for part in model.modules()):
        return layers
    (inner, shift), (outer, bias) = layers
    return [(inner @ outer, shift @ outer + bias)]
