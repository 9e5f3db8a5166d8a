"""Rows that are not a table of numbers: images, and the ids of tokens.

Rows with several axes are flattened for validation and for fair metrics, and the
network gives them their shape again.
"""

from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._data.rows import Matrix, is_frame
from .._data.side_data import target_domains
from .._data.variants import read_variants
from .._utils.memory import row_blocks
from ..penalties._network import Network

_EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)


def row_shape_of(X: Any) -> tuple[int, ...]:
    """The shape of one row if it has several axes, and otherwise ``()``."""
    if is_frame(X) or sparse.issparse(X):
        return ()
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    return tuple(shape[1:]) if len(shape) > 2 else ()


def flattened(rows: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Rows of this ``shape`` as a table."""
    rows = np.asarray(rows)
    if rows.shape[1:] != shape:
        raise ValueError(
            f"{name} must hold rows of shape {shape}, as the network was given; got "
            f"an array of shape {rows.shape}."
        )
    table = rows.reshape(len(rows), np.prod(shape))
    return table.astype(np.float32) if table.dtype.kind in "bu" else table


def flattened_side_data(side: dict[str, Any], X: Any) -> dict[str, Any]:
    """``side`` with its rows flattened; a generator gets ``X`` in its own shape."""
    side, shape = dict(side), row_shape_of(X)
    domains = target_domains(side.get("X_target"))
    side["X_target"] = tuple(flattened(d, shape, "X_target") for d in domains) or None
    if (given := side.get("X_counterfactual")) is not None:
        flatten = partial(flattened, shape=shape, name="X_counterfactual")
        variants = read_variants(given, np.asarray(X)).sample()
        side["X_counterfactual"] = variants.through(flatten)
    return side


@torch.no_grad()
def find_id_layer(encoder: nn.Module, rows: Tensor) -> tuple[bool, str | None]:
    """Whether ``encoder`` takes ids, and the embedding layer that gets them all."""
    declared = getattr(encoder, "takes_ids", None)
    names = {
        part: name for name, part in encoder.named_modules() if not [*part.children()]
    }
    if declared is False or not any(isinstance(part, _EMBEDDINGS) for part in names):
        return bool(declared), None
    calls: list[tuple[nn.Module, tuple]] = []
    with ExitStack() as hooks, suppress(Exception):
        for part in names:
            hooks.enter_context(
                part.register_forward_pre_hook(lambda *c: calls.append(c))
            )
        encoder(rows.long())
    if not calls or not isinstance(calls[0][0], _EMBEDDINGS):
        return bool(declared), None
    first, inputs = calls[0]
    if inputs and sorted(inputs[0].flatten().tolist()) == sorted(
        rows.flatten().tolist()
    ):
        return True, names[first]
    # It embeds a part of the row, and may be a model of a table that casts that part.
    with suppress(RuntimeError):
        encoder(rows.float())
        return bool(declared), None
    return True, None


def check_ids(model: Network, rows: Matrix, name: str) -> None:
    """Require whole numbers that the embedding knows, if ``model`` takes ids."""
    if not model.takes_ids:
        return
    low, high = -np.inf, np.inf
    if model.id_layer is not None:
        embedding: Any = model.encoder.get_submodule(model.id_layer)
        low, high = 0, len(embedding.weight)
    for block in row_blocks(*rows.shape):
        ids = rows[block].data if sparse.issparse(rows) else rows[block]
        if len(wrong := ids[(ids % 1 != 0) | (ids < low) | (ids >= high)]):
            span = "" if model.id_layer is None else f" from 0 to {high - 1}"
            raise ValueError(
                f"module takes ids, so {name} must hold whole numbers{span}; it has "
                f"{wrong[0]:g}. To give it floats, set takes_ids = False on the module."
            )
