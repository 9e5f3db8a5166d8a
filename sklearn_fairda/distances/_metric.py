"""What every fair metric offers once it is fitted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.rows import dense
from .._data.scaling import Scaling, measured
from .._data.side_data import NUMERIC_ROWS, FitData, check_fit_data, check_new_rows
from .._data.table import TableView, needs_view
from .._math.geometry import Geometry
from .._utils.docs import entries
from .._utils.estimator import FairEstimator, forget_fit
from .._utils.memory import require_memory
from .._utils.params import check_flag

DOCS = entries("""
    standardize : bool, default=True
        Whether to measure each number in its column's standard deviation. ``False``
        keeps your units, as for pixels.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The training rows. They may hold strings, categories and missing values.
    y : None
        Ignored. It is accepted so that the metric can be a pipeline step.
""")


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A ``table`` for a metric's ``fit``, with the way in which to measure it.

    An estimator that holds a metric passes this as ``X``, so that both measure alike.
    """

    table: Any
    view: TableView | None
    scaling: Scaling | None


class FairMetric(OneToOneFeatureMixin, TransformerMixin, FairEstimator):
    """A distance ``d(x, x')² = (x - x')ᵀ Σ (x - x')``; ``fit`` sets the geometry.

    Attributes
    ----------
    geometry_ : Geometry
        ``Σ`` on the measured features, as the identity plus a term of low rank.
    view_ : TableView or None
        What turns a raw table into the features that are measured. It is ``None`` if
        the columns are complete numbers.
    scaling_ : Scaling or None
        What such numbers are divided by, if they are standardised.
    max_abs_ : ndarray of shape (n_features,)
        A power of two above each feature's absolute values in ``fit``, which sets how
        finely ``transform`` rounds.
    """

    geometry_: Geometry
    view_: TableView | None
    scaling_: Scaling | None
    max_abs_: np.ndarray

    def _start_fit(self, X: Any, **side_data: Any) -> FitData:
        forget_fit(self)
        check_flag("standardize", standardize := getattr(self, "standardize", False))
        view = scaling = None
        if isinstance(X, EncodedTable):
            X, view, scaling, standardize = X.table, X.view, X.scaling, False
        elif needs_view(X):
            view = TableView.fit(X) if standardize else TableView.fit(X).in_own_units()
        data = check_fit_data(self, X, view=view, **side_data, **NUMERIC_ROWS)
        if standardize and view is None:
            scaling = Scaling.fit(data.X)
        self.view_, self.scaling_, data = view, scaling, data.scaled(scaling)
        extremes = [dense(each(axis=0)).ravel() for each in (data.X.min, data.X.max)]
        # The extreme itself may be one person's own value, which is not stored.
        fractions, powers = np.frexp(np.abs(extremes, dtype=np.float64).max(axis=0))
        self.max_abs_ = np.ldexp(np.ceil(fractions), powers)
        return data

    def _coordinates(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = check_new_rows(self, X, self.view_, **NUMERIC_ROWS)
        require_memory(
            2 * rows.dtype.itemsize * rows.shape[0] * rows.shape[1],
            f"Transforming X to a dense array of shape {rows.shape}",
            "Transform fewer rows at a time, or reduce the features first.",
        )
        return self.geometry_.coordinates(measured(rows, self.scaling_), self.max_abs_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the features that the metric measures.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns, if the metric was fitted without names.

        Returns
        -------
        ndarray of str
            For a table of numbers without missing values, these are the input names.
            Otherwise there is one name for each level of a categorical column, such as
            ``"sex_female"``. A column with missing values adds a name such as
            ``"age_missing"``.
        """
        names = super().get_feature_names_out(input_features)
        if self.view_ is None:
            return names
        renamed = zip(self.view_.columns, names, strict=True)
        columns = tuple(replace(column, name=name) for column, name in renamed)
        return np.array(replace(self.view_, columns=columns).feature_names, object)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map rows to coordinates in which the fair distance is the Euclidean one.

        This removes the directions that the metric ignores. Standardised numbers stay
        in their standard deviations.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The coordinates, with a column for each name of
            :meth:`get_feature_names_out`. The result is dense even if ``X`` is sparse.
        """
        return self._coordinates(X)

    def pairwise(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the fair distance between each row of ``X`` and each row of ``Y``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The first set of rows.
        Y : {array-like, sparse matrix} of shape (n_others, n_features), default=None
            The second set of rows. If it is ``None``, ``X`` is compared with itself.

        Returns
        -------
        ndarray of shape (n_samples, n_others)
            The distances, not their squares.
        """
        first = self._coordinates(X)
        second = first if Y is None else self._coordinates(Y)
        require_memory(
            8 * len(first) * len(second),
            f"A matrix of {len(first)} x {len(second)} distances",
            "Pass fewer rows as X, or search transform(X) with NearestNeighbors.",
        )
        # cdist subtracts the rows, so equal coordinates give a distance of exactly 0.
        return cdist(first, second)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return the matrix ``Σ`` of the squared distance ``(x - x')ᵀ Σ (x - x')``.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            A symmetric, positive semi-definite matrix. For complete numbers it is in
            the units of your columns. For a table with strings, categories or missing
            values, it acts on the measured features of :meth:`get_feature_names_out`.
        """
        check_is_fitted(self)
        require_memory(
            3 * 8 * self.geometry_.n_features**2,
            f"The matrix of {self.geometry_.n_features} features",
            "Use transform or components_, which do not need the full matrix.",
        )
        scale = 1.0 if self.scaling_ is None else self.scaling_.scale
        return self.geometry_.matrix() / np.outer(scale, scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LowRankMetric(FairMetric):
    """A fair metric that is Euclidean outside the span of a few directions."""

    @property
    def components_(self) -> np.ndarray:
        """An orthonormal basis of the directions that are ignored or discounted."""
        check_is_fitted(self)
        if self.scaling_ is None:
            return self.geometry_.directions
        # In the user's units, as the matrix is.
        stretched = self.geometry_.directions * self.scaling_.scale
        basis, triangle = np.linalg.qr(stretched.T)
        return (basis * np.sign(triangle.diagonal())).T
