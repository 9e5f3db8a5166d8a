"""A kernel matrix that lives on a torch device, for exact least squares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch

from ..._data.rows import Matrix
from ..._math.kernels import Kernel
from .spaces import Ridge, lost_to_rounding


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


class DeviceGram:
    """As ``GramSpace``, in float64; only vectors travel, as NumPy arrays."""

    def __init__(self, matrix: torch.Tensor) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal().cpu().numpy().copy()

    @staticmethod
    def computes(kernel: Kernel, X: Matrix) -> bool:
        """Whether the matrix can be made on the device; others are uploaded."""
        named = kernel.is_named("rbf", "laplacian", "poly")
        return named and isinstance(X, np.ndarray)

    @classmethod
    def compute(cls, kernel: Kernel, X: np.ndarray, offset: float, device: str) -> Self:
        """The matrix of ``kernel + offset``, made in place."""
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
            return cls(matrix.add_(offset))

    @classmethod
    def upload(cls, matrix: np.ndarray, device: str) -> Self:
        """A matrix that was made on the host."""
        with _explained_memory(len(matrix)):
            return cls(torch.as_tensor(matrix, device=device))

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return (self.matrix.new_tensor(coef) @ self.matrix).cpu().numpy()

    def squared_norm(self, coef: np.ndarray, scores: np.ndarray) -> float:
        return float(coef @ scores)

    def factorize(self, weights: np.ndarray, alpha: float) -> Ridge:
        roots = self.matrix.new_tensor(weights).sqrt()
        with _explained_memory(len(weights)):
            system = (self.matrix * roots).mul_(roots[:, None])
            system.diagonal().add_(alpha)
            factor, failed = torch.linalg.cholesky_ex(system)
        if failed:
            raise lost_to_rounding(alpha)

        def ridge(b: np.ndarray) -> np.ndarray:
            rows = self.matrix.new_tensor(b)
            solved = torch.cholesky_solve((roots * (rows @ self.matrix)).T, factor)
            return ((rows - roots * solved.T) / alpha).cpu().numpy()

        return ridge
