"""A kernel's function space on the training rows, as a kernel matrix or as features.

A function is a vector of coefficients: one for each row of a kernel matrix, or one
for each feature. Several functions are the rows of a matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import row_norms

from ..._data.rows import Matrix, dense
from ..._utils.memory import row_blocks

# Maps b to the coefficients that minimise Σ weights * f² - 2 b·f + alpha * ‖f‖².
Ridge: TypeAlias = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class GramSpace:
    """A symmetric positive semi-definite kernel matrix."""

    matrix: Any

    @property
    def diagonal(self) -> np.ndarray:
        """``k(x, x)`` at each row."""
        return self.matrix.diagonal()

    def combine(self, expansion: np.ndarray) -> np.ndarray:
        """The coefficients of ``Σᵢ expansion[i] * k(xᵢ, ·)``."""
        return expansion

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The kernel matrix of some rows."""
        return self.matrix[np.ix_(rows, rows)]

    def scores_of_few(self, rows: np.ndarray, expansion: np.ndarray) -> np.ndarray:
        """The scores of an expansion over some rows only."""
        row = sparse.csr_array((expansion, rows, [0, len(rows)]), (1, len(self.matrix)))
        return (row @ self.matrix)[0]

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return coef @ self.matrix

    def squared_norm(self, coef: np.ndarray, scores: np.ndarray) -> float:
        return float(coef @ scores)

    def factorize(self, weights: np.ndarray, alpha: float) -> Ridge:
        """Prepare to solve weighted ridge problems; rows of weight 0 cost nothing."""
        rows = np.flatnonzero(weights)
        roots, system = np.sqrt(weights[rows]), self.among(rows)
        system *= roots
        system *= roots[:, np.newaxis]
        solve = _ridge_solver(system, alpha)

        def ridge(b: np.ndarray) -> np.ndarray:
            coef = b.copy()
            coef[:, rows] -= roots * solve(roots * self.scores(b)[:, rows])
            return coef / alpha

        return ridge


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """As ``GramSpace``, for rows, dense or CSR, whose products are the kernel."""

    matrix: Matrix

    @cached_property
    def diagonal(self) -> np.ndarray:
        return row_norms(self.matrix, squared=True)

    def combine(self, expansion: np.ndarray) -> np.ndarray:
        return expansion @ self.matrix

    def among(self, rows: np.ndarray) -> np.ndarray:
        return dense(self.matrix[rows] @ self.matrix[rows].T)

    def scores_of_few(self, rows: np.ndarray, expansion: np.ndarray) -> np.ndarray:
        return self.scores(expansion @ self.matrix[rows])

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return (self.matrix @ coef.T).T

    def squared_norm(self, coef: np.ndarray, scores: np.ndarray) -> float:
        return float(coef @ coef)

    def factorize(self, weights: np.ndarray, alpha: float) -> Ridge:
        system = np.zeros((self.matrix.shape[1],) * 2)
        for block in row_blocks(*self.matrix.shape):
            rows = sparse.diags_array(np.sqrt(weights[block])) @ self.matrix[block]
            system += dense(rows.T @ rows)
        solve = _ridge_solver(system, alpha)
        return lambda b: solve(self.combine(b))


Space: TypeAlias = GramSpace | FeatureSpace


def lost_to_rounding(alpha: float) -> ValueError:
    """The error for a ridge problem whose factorisation fails."""
    return ValueError(
        f"alpha={alpha} is so small, compared with the values of the kernel, that it "
        "is lost to rounding. Standardise the features, or raise alpha."
    )


def _ridge_solver(system: np.ndarray, alpha: float) -> Ridge:
    """Factorise the symmetric ``system + alpha * I`` in place, to solve for rows."""
    system[np.diag_indices_from(system)] += alpha
    try:
        factor = linalg.cho_factor(system.T, overwrite_a=True)
    except np.linalg.LinAlgError as error:
        raise lost_to_rounding(alpha) from error
    return lambda b: linalg.cho_solve(factor, b.T, check_finite=False).T
