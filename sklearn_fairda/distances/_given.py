"""Fair metrics that the user states outright."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_array

from .._base.estimator import all_or_nothing
from .._base.geometry import Geometry
from .._base.rows import check_same_columns, column_names
from .._base.side_data import FitData
from ._metric import FairMetric, LowRankMetric


def _check_against(data: FitData, given: Any, name: str) -> np.ndarray:
    """``given`` as a 2-D array with a column for each feature."""
    check_same_columns(name, column_names(given), column_names(data.X_named))
    rows = np.atleast_2d(
        check_array(given, ensure_2d=False, dtype=np.float64, input_name=name)
    )
    if rows.shape[1] != data.X.shape[1]:
        raise ValueError(
            f"{name} has shape {rows.shape}, but X has {data.X.shape[1]} features. "
            "Give it one column for each feature."
        )
    return rows


class MahalanobisMetric(FairMetric):
    """The fair metric of a given matrix: ``d² = (x - x')ᵀ Σ (x - x')``.

    Parameters
    ----------
    matrix : array-like of shape (n_features, n_features), default=None
        ``Σ``, symmetric and positive semi-definite. ``None`` is the identity.
    """

    def __init__(self, matrix: ArrayLike | None = None) -> None:
        self.matrix = matrix

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check the matrix against the features of ``X``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows; only their columns matter.
        y : None
            Accepted so that the metric can be a pipeline step.

        Returns
        -------
        self : object
            Fitted metric.
        """
        data = self._start_fit(X)
        if self.matrix is None:
            self._geometry = Geometry.euclidean(self.n_features_in_)
            return self
        matrix = _check_against(data, self.matrix, "matrix")
        # Loose enough for a matrix that was computed in float32.
        rounding = 1e-6 * linalg.norm(matrix)
        if len(matrix) != matrix.shape[1] or np.abs(matrix - matrix.T).max() > rounding:
            raise ValueError(
                f"matrix must be square and symmetric; got shape {matrix.shape}. "
                "For directions to ignore, use SubspaceMetric."
            )
        if (least := linalg.eigvalsh(matrix)[0]) < -rounding:
            raise ValueError(
                f"matrix must be positive semi-definite, but has the eigenvalue "
                f"{least:.3g}. Clip its negative eigenvalues to 0."
            )
        self._geometry = Geometry.from_matrix(matrix)
        return self


class SubspaceMetric(LowRankMetric):
    """Euclidean distance that ignores given directions: ``Σ = I - QQᵀ``.

    Parameters
    ----------
    directions : array-like of shape (n_directions, n_features), default=None
        One direction a row; they need be neither orthogonal nor independent.
        ``None`` ignores nothing.

    Attributes
    ----------
    components_ : ndarray of shape (rank, n_features)
        An orthonormal basis of their span, ``Qᵀ``.
    """

    def __init__(self, directions: ArrayLike | None = None) -> None:
        self.directions = directions

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check the directions against the features of ``X``, and orthonormalise.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows; only their columns matter.
        y : None
            Accepted so that the metric can be a pipeline step.

        Returns
        -------
        self : object
            Fitted metric.
        """
        data = self._start_fit(X)
        self._geometry = (
            Geometry.euclidean(self.n_features_in_)
            if self.directions is None
            else Geometry.ignoring(_check_against(data, self.directions, "directions"))
        )
        return self
