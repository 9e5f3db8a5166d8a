"""Copies of the labelled rows, each with the mean and covariance of one domain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from .._data.domains import Cells, reliability
from .._data.scaling import Scaling
from .._utils.memory import require_memory


@dataclass(frozen=True)
class Moments:
    """A domain's mean, and the root and inverse root of ``covariance + r I``."""

    mean: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, weights: np.ndarray | None, ridge: float) -> Self:
        """Estimate them; a weight counts as that many copies of its row."""
        mean = np.average(X, axis=0, weights=weights)
        covariance = np.cov(X, rowvar=False, aweights=weights, bias=True)
        values, vectors = linalg.eigh(np.atleast_2d(covariance))
        values = values + ridge
        kept = values > 1e-12 * values[-1]
        roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
        return cls(mean, (vectors * roots) @ vectors.T, (vectors / roots) @ vectors.T)

    def steps(self, X: np.ndarray, to: Self) -> np.ndarray:
        """The change that whitens rows of this domain, and gives them other moments."""
        return (X - self.mean) @ (self.inverse_root @ to.root) + to.mean - X


@dataclass(frozen=True)
class Alignment:
    """CORAL's parameters, and the ``cells`` of rows that are to be made alike."""

    cells: Cells
    weights: np.ndarray
    ridge: float
    penalty_weight: float
    standardize: bool

    def __call__(self, X: np.ndarray, *targets: np.ndarray) -> list[np.ndarray]:
        """The position in ``X`` and the numbers of each row of all copies."""
        n_copies = len(np.unique(self.cells.domain)) - bool(targets)
        n_matrices = 2 * len(self.cells.rows) + 4
        require_memory(
            8 * X.shape[1] * (2 * n_copies * len(X) + n_matrices * X.shape[1]),
            f"CORAL on {n_copies} copies of {len(X)} x {X.shape[1]} values",
            "Merge some groups, use fewer features, or use a DeepCORAL network.",
        )
        scale = Scaling.fit(X, self.weights).scale if self.standardize else 1
        parts = self._steps(X / scale, [target / scale for target in targets])
        rows, steps = map(np.concatenate, zip(*parts, strict=True))
        # Among groups, each row also stays as it is, and again for each group that
        # lacks its class, so that every row counts equally often.
        rest = np.arange(len(X)).repeat(n_copies - np.bincount(rows, minlength=len(X)))
        return [np.r_[rows, rest], np.vstack([X[rows] + steps * scale, X[rest]])]

    def _steps(
        self, X: np.ndarray, targets: list[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows, and their steps to another domain, for each such pair of cells."""
        cells, weights = self.cells, self.weights
        squares = np.square(X - np.average(X, axis=0, weights=weights))
        ridge = self.ridge * (np.average(squares.mean(axis=1), weights=weights) or 1)
        trust = self.penalty_weight * reliability(cells.sizes)
        if targets:
            source = Moments.of(X, weights, ridge)
            for target, share in zip(targets, trust[1:], strict=True):
                steps = source.steps(X, Moments.of(target, None, ridge))
                yield cells.rows[0], share * steps
            return
        moments = [Moments.of(X[rows], weights[rows], ridge) for rows in cells.rows]
        for own, other in [*cells.pairs, *cells.pairs[:, ::-1]]:
            steps = moments[own].steps(X[cells.rows[own]], moments[other])
            yield cells.rows[own], min(trust[own], trust[other]) * steps
