"""The fair metric that discounts the directions along which variants differ."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from .._data.rows import Matrix, dense, stack_rows
from .._data.side_data import warn_missing
from .._data.variants import Variants
from .._math.geometry import Geometry
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, parameters
from .._utils.params import check_number
from .._utils.warnings import warn
from ._metric import DOCS, LowRankMetric

_MOST_EXACT_FEATURES = 2048
_RANK_WHEN_WIDE = 256


@documented(**DOCS)
@parameters
class CounterfactualMetric(LowRankMetric):
    """Fair metric that is learned from rows and their variants.

    A variant is a copy of a row that differs only in ways that should not matter. This
    metric finds the directions along which rows differ from their variants, and makes
    those directions count less in the distance, or not at all. Use it when you can make
    variants, for example with ``ColumnSwap`` or ``WordSwap``.

    Parameters
    ----------
    n_components : int, default=None
        The number of directions to ignore completely. ``None`` gives the *soft* metric,
        in which a direction counts less the more the variants vary along it.
    shrinkage : float, default=0.01
        The regularisation of the soft metric. A smaller value discounts the variants'
        directions more strongly. It is not used if ``n_components`` is set.
    {standardize}

    Attributes
    ----------
    components_ : ndarray of shape (rank, n_features)
        An orthonormal basis, in your units, of the directions that are ignored or
        discounted. Those are the eigenvectors of ``C`` (see Notes), in order of
        decreasing eigenvalue. The soft metric keeps the ones above ``r / 1000``, and at
        most 256 if the variants change more than 2,048 features.
    explained_variance_ : ndarray of shape (rank,)
        Their eigenvalues, which are variances in the measured units.

    Notes
    -----
    On the measured features, the squared distance is ``(x - x')ᵀ Σ (x - x')``. Let
    ``C`` be the covariance of the rows and their variants, after each row and its
    variants have been centred on their own mean. The soft metric is
    ``Σ = (I + C / r)⁻¹``, where ``r`` is ``shrinkage`` times the largest eigenvalue of
    ``C``. With ``n_components``, the metric ignores the leading eigenvectors of ``C``
    and is Euclidean in all other directions. This is the method FACE of [1]_.

    References
    ----------
    .. [1] Mukherjee, Yurochkin, Banerjee and Sun (2020). Two simple ways to learn
       individual fairness metrics from data.
    """

    n_components: int | None = field(default=None, kw_only=False)
    shrinkage: float = 0.01
    standardize: bool = True

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, *, X_counterfactual: Any = None) -> Self:
        """Learn the directions along which rows differ from their variants.

        Parameters
        ----------
        {X}
        {y}
        {X_counterfactual}
            Without variants, the metric warns and is the Euclidean distance.

        Returns
        -------
        {self}
        """
        rank = self.n_components
        check_number("n_components", rank, at_least=1, integer=True, also=[None])
        check_number("shrinkage", self.shrinkage, above=0)
        data = self._start_fit(X, X_counterfactual=X_counterfactual)
        variances, directions = np.zeros(0), np.zeros((0, data.X.shape[1]))
        if data.variants is not None:
            variances, directions = _principal_axes(
                _centred_sets(data.X, data.variants), rank or _RANK_WHEN_WIDE
            )
        if not len(variances):
            lacking = "X_counterfactual that differs from X"
            warn_missing(self, lacking, "it is the Euclidean distance")
        elif rank and rank > len(variances):
            warn(
                f"n_components={rank}, but the variants span only {len(variances)} "
                "direction(s), so the metric ignores only those. Lower n_components, "
                "or pass more kinds of variant."
            )
        if rank is None and len(variances):
            ratios = variances / (self.shrinkage * variances[0])
            kept = ratios > 1e-3
            scales, spread = (1 + ratios[kept]) ** -0.5, np.sqrt(variances[kept])
            self.geometry_ = Geometry(directions[kept], scales, spread)
        else:
            self.geometry_ = Geometry(directions[:rank], 0 * variances[:rank])
        self.explained_variance_ = variances[: len(self.geometry_.directions)]
        return self


def _centred_sets(X: Matrix, variants: Variants) -> Matrix:
    """Centre each row and its variants on their mean; a sparse ``X`` stays sparse."""
    # Offsets from the original: features that no variant changes stay exactly 0.
    offsets = (variants.values - X[variants.rows]).astype(np.float64)
    _, owner, counts = np.unique(variants.rows, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array(
        (1 / (counts[owner] + 1), (owner, np.arange(len(owner))))
    )
    means = averaging @ offsets
    return stack_rows([offsets - means[owner], -means])


def _principal_axes(rows: Matrix, rank_if_wide: int) -> tuple[np.ndarray, np.ndarray]:
    """The non-zero eigenvalues, largest first, and eigenvectors of ``rowsᵀrows/n``."""
    n_rows, n_features = rows.shape
    moved = np.flatnonzero(np.ravel((rows != 0).sum(axis=0)))
    if not len(moved):
        return np.zeros(0), np.zeros((0, n_features))
    rows = rows[:, moved]
    if len(moved) > _MOST_EXACT_FEATURES:
        _, singular, vectors = randomized_svd(rows, rank_if_wide, random_state=0)
        values = singular**2
    else:
        values, vectors = linalg.eigh(dense(rows.T @ rows))
        values, vectors = values[::-1], vectors.T[::-1]
    rank = np.count_nonzero(values > 1e-10 * values[0])
    directions = np.zeros((rank, n_features))
    directions[:, moved] = vectors[:rank]
    return values[:rank] / n_rows, directions
