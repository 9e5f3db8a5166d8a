"""Choosing the space in which a model is solved, and reading the model out of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Matrix
from .._math.kernels import Kernel, NystroemMap
from .._utils.devices import resolve_device
from .._utils.memory import require_memory, row_blocks
from ._training import TrainingRows
from .dual.spaces import FeatureSpace, GramSpace, Space


@dataclass(frozen=True, eq=False)
class Basis:
    """The space of ``kernel + constant**2``, whose constant part is the intercept."""

    space: Space
    kernel: Kernel
    constant: float
    rows: Matrix
    nystroem: NystroemMap | None = None

    def expand(self, coefs: np.ndarray) -> tuple[Matrix | None, np.ndarray, np.ndarray]:
        """The parts of the ``Expansion`` for each column of ``coefs``."""
        if not isinstance(self.space, FeatureSpace):
            return self.rows, coefs, self.constant**2 * coefs.sum(axis=0)
        coefs, intercept = coefs[:-1], self.constant * coefs[-1]
        if self.nystroem is None:
            return None, coefs, intercept
        return self.nystroem.landmarks, self.nystroem.whitening @ coefs, intercept


def build_basis(model: Any, kernel: Kernel, training: TrainingRows) -> Basis:
    """Explicit features for a linear or Nyström model, or else a kernel matrix."""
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
        return Basis(FeatureSpace(features), kernel, constant, X, nystroem)
    if kernel.is_named("linear"):
        return Basis(FeatureSpace(_with_column(X, constant)), kernel, constant, X)
    return Basis(_gram_space(model, kernel, X, constant**2), kernel, constant, X)


def _gram_space(model: Any, kernel: Kernel, X: Matrix, offset: float) -> GramSpace:
    device = resolve_device(getattr(model, "device", "cpu"))
    if device == "cpu":
        # Least squares also holds a factor, and a smaller one while it fits a fold.
        has_folds = model.margin and (model.max_gap or model.min_ratio)
        n_matrices = (2.5 if has_folds else 2.1) if model._loss == "squared" else 1.1
        return GramSpace(_kernel_matrix(kernel, X, offset, n_matrices))
    from .dual.device import compute, upload

    is_simple = kernel.is_always_valid and kernel.is_named("rbf", "laplacian", "poly")
    if is_simple and not sparse.issparse(X):
        return compute(kernel, X, offset, device)
    return upload(_kernel_matrix(kernel, X, offset, 1), device)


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
    n_matrices = n_matrices if kernel.is_always_valid else max(n_matrices, 2)
    require_memory(
        8 * X.shape[0] ** 2 * n_matrices,
        f"An exact kernel on {X.shape[0]} rows",
        "Set n_components for a Nyström approximation, or use kernel='linear'.",
    )
    matrix = kernel.matrix(X)
    matrix += offset
    return matrix
