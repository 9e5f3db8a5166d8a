"""Choosing the space in which a model is solved, and reading the model out of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._base.kernels import Kernel, NystroemMap
from .._base.memory import require_memory, row_blocks
from .._base.rows import Matrix
from .._dual.spaces import Features, Gram, cholesky_solver
from ._training import Training


def is_always_valid(kernel: Kernel) -> bool:
    """Whether the kernel is positive semi-definite on any rows at all."""
    return kernel.is_named("linear", "rbf", "laplacian", "cosine") or (
        kernel.is_named("poly") and kernel.coef0 >= 0
    )


@dataclass(frozen=True, eq=False)
class Basis:
    """The space of ``kernel + constant**2``, whose constant part is the intercept."""

    space: Any
    kernel: Kernel
    constant: float
    rows: Matrix
    nystroem: NystroemMap | None = None

    def attributes(self, coefs: np.ndarray) -> dict[str, Any]:
        """The fitted attributes of the functions ``coefs``, one a row."""
        if not isinstance(self.space, Features):
            intercept = self.constant**2 * coefs.sum(axis=1)
            if self.kernel.is_named("precomputed"):
                return {"dual_coef_": coefs, "intercept_": intercept}
            rows = self.rows.copy()
            return {"X_fit_": rows, "dual_coef_": coefs, "intercept_": intercept}
        coefs, intercept = coefs[:, :-1].copy(), self.constant * coefs[:, -1]
        if self.nystroem is not None:
            coefs, rows = coefs @ self.nystroem.whitening.T, self.nystroem.landmarks
            if not self.kernel.is_named("linear"):
                return {"X_fit_": rows, "dual_coef_": coefs, "intercept_": intercept}
            coefs = coefs @ rows
        return {"coef_": coefs, "intercept_": intercept}


def build_basis(
    model: Any, kernel: Kernel, training: Training, device: str, n_matrices: float
) -> Basis:
    """Features where the kernel has few; ``n_matrices`` is the solver's appetite."""
    X = training.X
    constant = float(model.intercept_scaling) if model.fit_intercept else 0.0
    if model.n_components is not None:
        candidates = X[np.flatnonzero(training.shares)]
        width = min(model.n_components, candidates.shape[0])
        require_memory(
            8 * width * (X.shape[0] + 4 * width),
            f"A Nyström approximation of rank {width} on {X.shape[0]} rows",
            "Lower n_components.",
        )
        nystroem = NystroemMap.sample(kernel, candidates, width, model.random_state)
        features = np.full((X.shape[0], nystroem.whitening.shape[1] + 1), constant)
        for block in row_blocks(X.shape[0], width):
            features[block, :-1] = nystroem.transform(X[block])
        return Basis(Features(features), kernel, constant, X, nystroem)
    if kernel.is_named("linear"):
        return Basis(Features(_with_column(X, constant)), kernel, constant, X)
    if device == "cpu":
        gram = Gram(_kernel_matrix(kernel, X, constant**2, n_matrices))
        return Basis(gram, kernel, constant, X)
    return Basis(gram_on_device(kernel, X, constant**2, device), kernel, constant, X)


def gram_on_device(kernel: Kernel, X: Matrix, offset: float, device: str) -> Any:
    """The matrix of ``kernel + offset`` on a torch device."""
    from .._dual.device import DeviceGram

    if is_always_valid(kernel) and DeviceGram.computes(kernel, X):
        return DeviceGram.compute(kernel, X, offset, device)
    return DeviceGram.upload(_kernel_matrix(kernel, X, offset, 1), device)


def _with_column(X: Matrix, value: float) -> Matrix:
    column = np.full((X.shape[0], 1), value)
    if not sparse.issparse(X):
        return np.hstack([X, column])
    joined = sparse.hstack([sparse.csr_array(X), column], format="csr")
    joined.sum_duplicates()
    return joined


def _kernel_matrix(
    kernel: Kernel, X: Matrix, offset: float, n_matrices: float
) -> np.ndarray:
    n_rows, trusted = X.shape[0], is_always_valid(kernel)
    if kernel.is_named("precomputed") and X.shape[1] != n_rows:
        raise ValueError(
            f"With kernel='precomputed', X must be a square matrix; got {X.shape}."
        )
    require_memory(
        8 * n_rows**2 * (n_matrices if trusted else max(n_matrices, 2)),
        f"An exact kernel on {n_rows} rows",
        "Set n_components for a Nyström approximation, or use kernel='linear'.",
    )
    matrix = np.empty((n_rows, n_rows))
    for block in gen_batches(n_rows, 256):
        if trusted:  # and so symmetric: half the work
            part = kernel(X[block], X[block.start :])
            matrix[block, block.start :], matrix[block.start :, block] = part, part.T
        else:
            matrix[block] = kernel(X[block], X)
    if not trusted:
        _repair_or_refuse(matrix)
    matrix += offset
    return matrix


def _repair_or_refuse(matrix: np.ndarray) -> None:
    """Refuse a matrix that is not a kernel's, up to rounding in single precision."""
    fix = "Use a valid kernel such as 'rbf'; with this one the problem is not convex."
    rounding = 1e-6 * np.abs(matrix.diagonal()).max() * np.sqrt(len(matrix)) + 1e-300
    work = matrix.T - matrix
    if work.max() > rounding:
        raise ValueError(f"The kernel matrix is not symmetric. {fix}")
    work /= 2
    matrix += work
    work[:] = matrix
    try:
        cholesky_solver(work, rounding)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"The kernel matrix is indefinite: it is not positive semi-definite. {fix}"
        ) from None
