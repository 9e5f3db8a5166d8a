"""Kernels in every form that the estimators accept, and their Nyström features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from .._data.rows import Matrix, dense
from .._utils.memory import row_blocks
from .._utils.params import check_number
from .._utils.randomness import own_generator
from .._utils.versioned import Versioned

_NAMES = ("linear", "poly", "rbf", "laplacian", "sigmoid", "cosine", "precomputed")


@dataclass(frozen=True, eq=False)
class Kernel(Versioned):
    """A kernel with its parameters resolved to numbers.

    ``function`` is a name, or a callable that maps two sets of rows to their
    kernel matrix, as in ``SVC``; Gaussian-process kernels are such callables.
    """

    function: Any
    gamma: float
    degree: int
    coef0: float

    def is_named(self, *names: str) -> bool:
        """Whether this is one of the named kernels."""
        return isinstance(self.function, str) and self.function in names

    @property
    def is_always_valid(self) -> bool:
        """Whether it is positive semi-definite on any rows at all."""
        return self.is_named("linear", "rbf", "laplacian", "cosine") or (
            self.is_named("poly") and self.coef0 >= 0
        )

    def __call__(self, X: Matrix, Y: Matrix) -> np.ndarray:
        """A new matrix of ``k(x, y)``; a precomputed ``X`` already is that matrix."""
        if self.is_named("precomputed"):
            return np.array(dense(X), dtype=np.float64)
        if callable(self.function):
            gram = np.array(dense(self.function(X, Y)), dtype=np.float64)
        else:
            gram = pairwise_kernels(
                X,
                Y,
                metric=self.function,
                filter_params=True,
                gamma=self.gamma,
                degree=self.degree,
                coef0=self.coef0,
            )
        shape = (X.shape[0], Y.shape[0])
        if gram.shape != shape or not np.isfinite(gram.sum()):
            raise ValueError(
                f"kernel must map {shape[0]} and {shape[1]} rows to a finite matrix "
                f"of shape {shape}; got shape {gram.shape} with sum {gram.sum()}. "
                "Check the callable, or scale the features."
            )
        return gram

    def apply(self, X: Matrix, basis: Matrix, coef: np.ndarray) -> np.ndarray:
        """``k(X, basis) @ coef``, in blocks of rows."""
        result = np.empty((X.shape[0], *coef.shape[1:]))
        for block in row_blocks(X.shape[0], len(coef)):
            result[block] = self(X[block], basis) @ coef
        return result

    def matrix(self, X: Matrix) -> np.ndarray:
        """``k(X, X)``, refused unless it is symmetric and positive semi-definite."""
        matrix = np.empty((X.shape[0], X.shape[0]))
        for block in gen_batches(len(matrix), 256):
            if self.is_always_valid:  # and so symmetric: half the work
                part = matrix[block, block.start :] = self(X[block], X[block.start :])
                matrix[block.start :, block] = part.T
            else:
                matrix[block] = self(X[block], X)
        if not self.is_always_valid:
            _symmetrize_or_refuse(matrix)
        return matrix


def _symmetrize_or_refuse(matrix: np.ndarray) -> None:
    """Make ``matrix`` exactly symmetric, or raise if it is not a kernel matrix.

    It allows for rounding in single precision, and needs memory for one copy.
    """
    fix = (
        "With this kernel the optimisation problem is not convex. Use a valid kernel "
        "such as 'rbf'."
    )
    rounding = 1e-6 * np.abs(matrix.diagonal()).max() * np.sqrt(len(matrix)) + 1e-300
    work = np.subtract(matrix.T, matrix, order="C")
    if work.max() > rounding:
        raise ValueError(f"The kernel matrix is not symmetric. {fix}")
    work /= 2
    matrix += work
    work[:] = matrix
    work[np.diag_indices_from(work)] += rounding
    try:
        linalg.cho_factor(work.T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"The kernel matrix is indefinite: it is not positive semi-definite. {fix}"
        ) from None


def resolve_kernel(
    kernel: Any,
    X: Matrix,
    *,
    gamma: Any,
    degree: int,
    coef0: float,
    sample_weight: np.ndarray | None = None,
    centred: bool = False,
) -> Kernel:
    """Check the parameters; ``"scale"`` and ``"auto"`` mean what they do in ``SVC``.

    With ``centred``, a kernel of distances gets the "scale" of centred columns.
    """
    if not callable(kernel) and not (isinstance(kernel, str) and kernel in _NAMES):
        raise ValueError(
            f"kernel must be a callable or one of {_NAMES}; got {kernel!r}."
        )
    if not callable(kernel) and kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(
            "With kernel='precomputed', X must be square, since it is the kernel "
            f"matrix of the training rows; got shape {X.shape}."
        )
    check_number("gamma", gamma, above=0, also=("scale", "auto"))
    check_number("degree", degree, at_least=0, integer=True)
    check_number("coef0", coef0)
    if isinstance(gamma, str):
        centred = centred and kernel in ("rbf", "laplacian")
        variance = _variance(X, sample_weight, centred) if gamma == "scale" else 1.0
        gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
    return Kernel(kernel, float(gamma), int(degree), float(coef0))


def _variance(X: Matrix, weights: np.ndarray | None, centred: bool) -> float:
    """The variance of all entries of ``X``, with rows weighted."""
    if centred:
        scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
        return scaler.var_.mean()

    def mean(values: Matrix) -> float:
        return np.average(np.ravel(values.mean(axis=1)), weights=weights)

    if sparse.issparse(X):
        return mean(X.multiply(X)) - mean(X) ** 2
    return mean(np.square(X - mean(X)))


@dataclass(frozen=True, eq=False)
class NystroemMap:
    """Features ``k(X, landmarks) @ whitening`` whose inner products approximate k.

    scikit-learn's ``Nystroem`` calls a callable kernel once for each pair of rows,
    and keeps the null directions that duplicate landmarks make.
    """

    kernel: Kernel
    landmarks: Matrix
    whitening: np.ndarray

    @classmethod
    def sample(
        cls, kernel: Kernel, X: Matrix, n_components: int, random_state: Any
    ) -> Self:
        """Take at most ``n_components`` random rows of ``X`` as the landmarks."""
        if kernel.is_named("precomputed"):
            raise ValueError(
                "n_components approximates the kernel from a sample of the rows, "
                "which is not possible with kernel='precomputed'. Set "
                "n_components=None."
            )
        drawn = own_generator(random_state).permutation(X.shape[0])[:n_components]
        landmarks = X[np.sort(drawn)]
        values, vectors = linalg.eigh(kernel.matrix(landmarks))
        kept = values > 1e-12 * values[-1]
        return cls(kernel, landmarks, vectors[:, kept] / np.sqrt(values[kept]))

    def transform(self, X: Matrix) -> np.ndarray:
        """The features of ``X``."""
        return self.kernel.apply(X, self.landmarks, self.whitening)
