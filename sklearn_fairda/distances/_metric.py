"""What every fair metric offers once it is fitted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.estimator import FairEstimator, forget_fit
from .._base.geometry import Geometry
from .._base.memory import require_memory
from .._base.side_data import FitData, check_fit_data

_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class FairMetric(OneToOneFeatureMixin, TransformerMixin, FairEstimator):
    """A distance ``d(x, x')² = (x - x')ᵀ Σ (x - x')``; ``fit`` sets the geometry."""

    _geometry: Geometry

    def _start_fit(self, X: Any, **side_data: Any) -> FitData:
        forget_fit(self)
        return check_fit_data(self, X, **side_data, **_INPUT)

    def _coordinates(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, **_INPUT)
        require_memory(
            2 * rows.dtype.itemsize * rows.shape[0] * rows.shape[1],
            f"Transforming {rows.shape[0]} x {rows.shape[1]} values, which is dense,",
            "Transform fewer rows at a time, or reduce the features first.",
        )
        return self._geometry.transform(rows)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return ``X @ Σ^½``, in which the fair distance is the Euclidean one.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Dense coordinates.
        """
        return self._coordinates(X)

    def pairwise(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the fair distances ``d``, not squared, between two sets of rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            First set.
        Y : {array-like, sparse matrix} of shape (n_others, n_features), default=None
            Second set; ``None`` is ``X``.

        Returns
        -------
        ndarray of shape (n_samples, n_others)
            Distances.
        """
        first = self._coordinates(X)
        second = first if Y is None else self._coordinates(Y)
        require_memory(
            8 * len(first) * len(second),
            f"A matrix of {len(first)} x {len(second)} distances",
            "Pass fewer rows as X, or search transform(X) with NearestNeighbors.",
        )
        # Differences, not inner products: twins must come out at distance 0.
        return cdist(first, second)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return ``Σ``.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            Symmetric and positive semi-definite.
        """
        check_is_fitted(self)
        require_memory(
            3 * 8 * self.n_features_in_**2,
            f"The matrix of {self.n_features_in_} features",
            "Use transform or components_, which never form it.",
        )
        return self._geometry.matrix()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LowRankMetric(FairMetric):
    """A fair metric that is Euclidean outside the span of a few directions."""

    @property
    def components_(self) -> np.ndarray:
        """Orthonormal rows that span the directions that are free or cheap."""
        check_is_fitted(self)
        return self._geometry.directions
