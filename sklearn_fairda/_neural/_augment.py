"""The ``augment`` parameter: a random change of the rows in every training step.

It runs before the step, and never inside it. So a function that draws its numbers on
the host draws anew for each batch, also where the step is replayed as a CUDA graph.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from .._data.scaling import Scaling
from ..penalties import Batch
from ._session import seed_torch


class Augmenter:
    """Applies the user's function to all the rows of a batch, in the user's units."""

    def __init__(
        self, function: Callable[[Tensor], Tensor], scaling: Scaling | None, device: str
    ) -> None:
        if isinstance(function, nn.Module):  # it may hold tensors, and change them
            function = deepcopy(function).to(device)
        self.function, self.device, self.units = function, device, None
        if scaling is not None:
            centre = 0 * scaling.scale if scaling.centre is None else scaling.centre
            self.units = [
                torch.tensor(each, dtype=torch.float32).to(device)
                for each in (scaling.scale, centre)
            ]

    def __call__(self, batch: Batch, seed: int) -> Batch:
        """The batch with augmented rows, and the target's plain rows beside them."""
        names = ("X", "X_counterfactual", "X_target", "X_labeled")
        rows = {n: each for n in names if (each := getattr(batch, n)) is not None}
        # A call for each kind of rows, all with the same random numbers. A row and its
        # variant then differ as they did, and no domain shows by how it was changed.
        changed = {name: self._apply(each, seed) for name, each in rows.items()}
        draws = tuple(self._apply(each, seed) for each in batch.draws)
        return replace(batch, **changed, draws=draws, X_target_plain=batch.X_target)  # type: ignore[arg-type]

    @torch.no_grad()
    def _apply(self, rows: Tensor, seed: int) -> Tensor:
        units = self.units
        given = rows.clone() if units is None else rows * units[0] + units[1]
        seed_torch(seed, self.device)
        result = self.function(given)
        if not isinstance(result, Tensor) or result.shape != rows.shape:
            got = tuple(result.shape) if isinstance(result, Tensor) else type(result)
            raise ValueError(
                "augment must return a tensor of the shape that it gets, "
                f"{tuple(rows.shape)}; got {got}. Resize or crop the rows before fit, "
                "and leave only changes that keep their shape in augment."
            )
        result = result.as_subclass(Tensor).to(rows.device, rows.dtype)
        return result if units is None else (result - units[1]) / units[0]
