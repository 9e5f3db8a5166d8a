"""A user's own torch module, differentiated by autograd."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from ..._utils.devices import evaluating


class TorchModule:
    """A private copy of ``module`` in evaluation mode, on arrays.

    Its output is multiplied by ``scale``, and ``mean`` is added, as a regressor does.
    """

    width = 8192  # unknown; this makes blocks of about a thousand rows

    def __init__(self, module: torch.nn.Module, scale: Any = 1, mean: Any = 0) -> None:
        self.scale, self.mean = scale, mean
        self.module = deepcopy(module).requires_grad_(False)
        self.device = next(self.module.parameters()).device

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def forward(self, X: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The scores, and the map from weights on them to the gradient in ``X``."""
        rows = self._tensor(X).requires_grad_()
        with torch.enable_grad(), evaluating(self.module):
            scores = self.module(rows)

        def gradient(slopes: np.ndarray) -> np.ndarray:
            (result,) = torch.autograd.grad(
                scores, rows, self._tensor(slopes * self.scale)
            )
            return result.cpu().double().numpy()

        return scores.detach().cpu().double().numpy() * self.scale + self.mean, gradient
