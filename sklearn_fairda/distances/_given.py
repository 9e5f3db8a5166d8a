"""Fair metrics that the user specifies, and that learn nothing from the data."""

from dataclasses import field
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_array

from .._data.columns import Categories, Numbers
from .._data.rows import check_same_columns, column_names
from .._data.scaling import Scaling
from .._data.side_data import FitData
from .._data.table import TableView
from .._math.geometry import Geometry
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, parameters
from ._metric import DOCS, FairMetric, LowRankMetric


def _check_against(data: FitData, given: Any, name: str) -> np.ndarray:
    """``given`` as a 2-D array with an entry for each of the user's columns."""
    own = column_names(given)
    if nw.dependencies.is_pandas_like_series(given):  # its index may name the columns
        own = given.index if all(isinstance(c, str) for c in given.index) else None
    check_same_columns(name, own, column_names(data.raw.X))
    rows = check_array(given, ensure_2d=False, dtype=np.float64, input_name=name)
    rows = np.atleast_2d(rows)
    if rows.shape[1] != (n_columns := data.raw.X.shape[1]):
        raise ValueError(
            f"{name} has shape {rows.shape}, but X has {n_columns} features. "
            "Give it one column for each feature."
        )
    return rows


def _check_unmixed(column: Categories, mixed: Any, name: str) -> None:
    if mixed:
        raise ValueError(
            f"{name} mixes the category {column.name!r} with other columns, but its "
            f"{len(column.levels)} levels have no order. Give that column a row of "
            f"its own in {name}, or encode it as numbers first."
        )


def _directions_in(view: TableView, directions: np.ndarray) -> np.ndarray:
    """Directions in the user's columns and units, as directions in the view."""
    moved, axes = np.zeros((len(directions), sum(view.widths))), []
    alone = np.count_nonzero(directions, axis=1) == 1
    spans = view.spans
    for j, column in view.read.items():
        steps, span = directions[:, j], spans[j]
        if steps[alone].any():
            axes.append(np.eye(span.stop - span.start, moved.shape[1], span.start))
        if isinstance(column, Numbers):
            moved[:, span.start] = steps / column.scale
        elif len(column.levels) == 2:
            moved[:, span.start : span.start + 2] = np.outer(steps, [-1, 1])
        else:
            _check_unmixed(column, steps[~alone].any(), "directions")
    return np.vstack([*axes, moved])


def _matrix_in(view: TableView, matrix: np.ndarray) -> np.ndarray:
    """A matrix on the user's columns and units, as a matrix on the view."""
    units = np.zeros((len(matrix), sum(view.widths)))
    own = np.zeros(units.shape[1])  # the weights of features that mix with no other
    spans = view.spans
    for j, column in view.read.items():
        span = spans[j]
        if isinstance(column, Numbers):
            units[j, span.start] = column.scale
            own[span.start + 1 : span.stop] = matrix[j, j] * column.scale**2
        elif len(column.levels) == 2:
            units[j, span.start : span.start + 2] = -0.5, 0.5
            own[span.start + 2 : span.stop] = 0.75 * matrix[j, j]
        else:
            _check_unmixed(column, np.delete(matrix[j], j).any(), "matrix")
            own[span] = matrix[j, j] / 2
    return units.T @ matrix @ units + np.diag(own)


def _sizes_of_diagonal(matrix: np.ndarray, data: FitData) -> np.ndarray:
    """What each diagonal entry must be tiny beside, to count as a rounding error.

    It must be tiny both in the user's units and in standard deviations: a weight of
    1e-14 is not on a column of millions, nor is a weight of 1 beside that column.
    """
    if data.view is None:
        spreads = Scaling.fit(data.X).scale
    else:
        columns = TableView.fit(data.raw.X).columns
        spreads = np.array([getattr(column, "scale", 1.0) for column in columns])
    weights = np.abs(matrix.diagonal()) if matrix.diagonal().any() else 1.0
    return np.minimum(np.max(weights), np.max(weights * spreads**2) / spreads**2)


def _geometry_of(matrix: np.ndarray, units: np.ndarray) -> Geometry:
    """The geometry of ``matrix``, whose rank is judged after dividing by ``units``."""
    geometry = Geometry.from_matrix(matrix)
    values, vectors = linalg.eigh(matrix / np.outer(units, units))
    kept = values > 1e-12 * values.max()
    if np.count_nonzero(geometry.scales == 0) == np.count_nonzero(~kept):
        return geometry
    # The eigenvalues lie too far apart for float64, but their square roots do not.
    _, scales, axes = np.linalg.svd((vectors[:, kept] * values[kept] ** 0.5).T * units)
    return Geometry(axes, np.pad(scales, (0, len(axes) - len(scales))))


@documented(**DOCS)
class GivenMetric(FairMetric):
    """A fair metric whose geometry follows from its parameters."""

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check the parameters against the features of ``X``.

        Parameters
        ----------
        {X}
        {y}

        Returns
        -------
        {self}
        """
        self.geometry_ = self._geometry_for(self._start_fit(X))
        return self

    def _geometry_for(self, data: FitData) -> Geometry:
        raise NotImplementedError


@parameters
class MahalanobisMetric(GivenMetric):
    """Fair metric with a matrix that you specify.

    The squared distance between two rows is ``(x - x')ᵀ Σ (x - x')``, where ``Σ`` is
    ``matrix``. For example, a diagonal matrix gives each column a weight, and a weight
    of 0 makes the metric ignore that column.

    Parameters
    ----------
    matrix : array-like of shape (n_features, n_features), default=None
        The matrix ``Σ``, in the units of your own columns. It must be symmetric and
        positive semi-definite. ``None`` means the identity matrix. For a categorical
        column, the diagonal entry is the squared distance between any two levels.
    """

    matrix: ArrayLike | None = field(default=None, kw_only=False)

    def _geometry_for(self, data: FitData) -> Geometry:
        if self.matrix is None:
            return Geometry.euclidean(data.X.shape[1])
        matrix = _check_against(data, self.matrix, "matrix")
        if len(matrix) != matrix.shape[1]:
            raise ValueError(
                f"matrix must be square; got shape {matrix.shape}. For directions to "
                "ignore, use SubspaceMetric."
            )
        sizes = _sizes_of_diagonal(matrix, data)
        even = matrix / np.sqrt(np.outer(sizes, sizes))
        rounding = 1e-6 * linalg.norm(even)  # as of a matrix computed in float32
        if np.abs(even - even.T).max() > rounding:
            raise ValueError("matrix must be symmetric. Average it with its transpose.")
        if linalg.eigvalsh(even)[0] < -rounding:
            raise ValueError(
                "matrix must be positive semi-definite, but it makes some squared "
                "distances negative. Clip its negative eigenvalues to 0."
            )
        if data.view is not None:
            matrix = _matrix_in(data.view, matrix)
            sizes = _matrix_in(data.view, np.diag(sizes)).diagonal()
        return _geometry_of(matrix, np.sqrt(sizes))


@parameters
class SubspaceMetric(GivenMetric, LowRankMetric):
    """Fair metric that ignores directions that you specify.

    Two rows that differ only along these directions are at distance 0. In all other
    directions, the distance is Euclidean.

    Parameters
    ----------
    directions : array-like of shape (n_directions, n_features), default=None
        The directions to ignore, one in each row, in the units of your own columns.
        They do not have to be orthogonal or linearly independent. ``None`` ignores
        nothing.

        If a direction's only non-zero entry is for a categorical column, the metric
        ignores all differences between that column's levels. A direction can combine a
        categorical column with other columns only if it has two levels. An entry of 1
        then means a change from the first level to the second, in sorted order.
    standardize : bool, default=False
        Whether the distance in the other directions counts each number in its column's
        standard deviation. By default it is in your units, as the directions are.

    Attributes
    ----------
    components_ : ndarray of shape (rank, n_features)
        An orthonormal basis ``Qᵀ`` of the ignored directions. Without ``standardize``,
        the squared distance is ``(x - x')ᵀ (I - QQᵀ) (x - x')``.
    """

    directions: ArrayLike | None = field(default=None, kw_only=False)
    standardize: bool = False

    def _geometry_for(self, data: FitData) -> Geometry:
        if self.directions is None:
            return Geometry.euclidean(data.X.shape[1])
        directions = _check_against(data, self.directions, "directions")
        if data.view is not None:
            directions = _directions_in(data.view, directions)
        elif data.scaling is not None:
            directions = directions / data.scaling.scale
        return Geometry.ignoring(directions)
