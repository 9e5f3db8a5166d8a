"""A kernel matrix that lives on a torch device, for exact least squares."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from ..._math.kernels import Kernel
from .spaces import GramSpace, Ridge, lost_to_rounding


@contextmanager
def _explained_memory(n_rows: int) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"Exact least squares on {n_rows} rows needs about "
            f"{24 * n_rows**2 / 2**30:.1f} GiB on the GPU. Use device='cpu' and set "
            "n_components for a Nyström approximation."
        ) from error


class DeviceGram(GramSpace):
    """A float64 tensor, for direct solves; only vectors travel, as NumPy arrays."""

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal().cpu().numpy().copy()

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return (self.matrix.new_tensor(coef) @ self.matrix).cpu().numpy()

    def factorize(self, weights: np.ndarray, alpha: float) -> Ridge:
        rows = torch.tensor(np.flatnonzero(weights), device=self.matrix.device)
        roots = self.matrix.new_tensor(weights)[rows].sqrt()
        with _explained_memory(len(weights)):
            system = self.matrix[rows[:, None], rows].mul_(roots).mul_(roots[:, None])
            system.diagonal().add_(alpha)
            factor, failed = torch.linalg.cholesky_ex(system)
        if failed:
            raise lost_to_rounding(alpha)

        def ridge(b: np.ndarray) -> np.ndarray:
            coef = self.matrix.new_tensor(b)
            side = roots * (coef @ self.matrix)[:, rows]
            coef[:, rows] -= roots * torch.cholesky_solve(side.T, factor).T
            return (coef / alpha).cpu().numpy()

        return ridge


def upload(matrix: np.ndarray, device: str) -> DeviceGram:
    """A kernel matrix that was made on the host."""
    with _explained_memory(len(matrix)):
        return DeviceGram(torch.as_tensor(matrix, device=device))


def compute(kernel: Kernel, X: np.ndarray, offset: float, device: str) -> DeviceGram:
    """The matrix of an RBF, Laplacian or polynomial ``kernel + offset``."""
    with _explained_memory(len(X)):
        rows = torch.tensor(np.ascontiguousarray(X), device=device)
        if kernel.is_named("laplacian"):
            matrix = rows.new_empty(len(X), len(X))
            # cdist launches a thread block an entry, and CUDA caps their number.
            for part, out in zip(rows.split(1024), matrix.split(1024), strict=True):
                torch.exp(-kernel.gamma * torch.cdist(part, rows, p=1), out=out)
        elif kernel.is_named("rbf"):
            matrix = rows @ rows.T
            halves = matrix.diagonal() / 2
            matrix.sub_(halves).sub_(halves[:, None]).clamp_(max=0)
            matrix.mul_(2 * kernel.gamma).exp_()
        else:
            matrix = (rows @ rows.T).mul_(kernel.gamma).add_(kernel.coef0)
            matrix.pow_(kernel.degree)
        return DeviceGram(matrix.add_(offset))
