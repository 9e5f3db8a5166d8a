"""The fair metric that ignores protected attributes and what predicts them."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from joblib import parallel_config
from numpy.typing import ArrayLike
from sklearn.linear_model import Ridge

from .._data.attributes import attribute_columns, read_attributes
from .._data.groups import encode_labels
from .._data.rows import Matrix, columns_at, dense, positions_in
from .._data.side_data import FitData, warn_missing
from .._math.geometry import Geometry
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, parameters
from .._utils.logistic import logistic_regression
from .._utils.memory import row_blocks
from .._utils.params import check_number
from .._utils.warnings import warn
from ._evidence import find_evidence
from ._metric import DOCS, LowRankMetric

_MOST_GROUPS = 100
_MOST_ROWS = 100_000


@documented(**DOCS)
@parameters
class ProtectedAttributeMetric(LowRankMetric):
    """Fair metric that ignores protected attributes and their linear proxies.

    A proxy is a combination of other features that reveals a protected attribute, such
    as sex or age. To find the proxies, each attribute is regressed on the unprotected
    features that reveal it. The metric then ignores the directions of the regression
    coefficients, as well as the attributes' own columns [1]_. In all other directions,
    the distance is Euclidean.

    Parameters
    ----------
    columns : list of str or int, default=None
        The names or positions of the protected columns, in the input that this metric
        gets. If a ``ColumnTransformer`` comes before the metric, leave this out and use
        ``FairPipeline(sensitive_columns=...)``.
    sensitive_type : {"auto", "groups", "continuous"} or dict, default="auto"
        How the attributes are treated. Groups are predicted by a logistic regression,
        and continuous attributes by a ridge regression. ``"auto"`` decides for each
        attribute: it is continuous if it is numeric with more than 10 distinct values,
        and a set of groups otherwise. A dict such as ``{"region": "groups"}`` sets the
        type of some attributes, by name or position.
    C : float, default=1.0
        The inverse of the regularisation strength of the regressions.
    {standardize}

    Attributes
    ----------
    components_ : ndarray of shape (rank, n_features)
        An orthonormal basis of the directions that the metric ignores.
    protected_features_ : ndarray of int
        The positions, in :meth:`get_feature_names_out`, of the features that encode the
        protected attributes themselves. These are the features of ``columns``, and any
        feature whose value is determined by ``sensitive_features``.

    Notes
    -----
    A permutation test decides which features reveal an attribute, and in how many
    directions. If the features are independent of the attributes, a proxy is found in
    at most 2% of tables.

    Each regression uses at most 100,000 evenly spaced rows, plus the first row of every
    group. An attribute can have at most 100 groups.

    References
    ----------
    .. [1] Yurochkin, Bower and Sun (2020). Training individually fair ML models
       with sensitive subspace robustness.
    """

    columns: Any = field(default=None, kw_only=False)
    sensitive_type: Any = "auto"
    C: float = 1.0
    standardize: bool = True

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Learn the directions that the metric ignores.

        Parameters
        ----------
        {X}
        {y}
        sensitive_features : array-like, default=None
            Protected attributes in addition to ``columns``, with one entry for each
            row. They do not have to be columns of ``X``.

        Returns
        -------
        {self}
        """
        check_number("C", self.C, above=0)
        data = self._start_fit(X, sensitive_features=sensitive_features)
        protected, attributes = self._find_attributes(data)
        if not attributes:
            lacking = "sensitive_features or columns"
            warn_missing(self, lacking, "it is the Euclidean distance")

        self.protected_features_ = np.flatnonzero(protected)
        axes = np.zeros((protected.sum(), len(protected)))
        axes[:, protected] = np.eye(len(axes))
        proxies = [
            _proxies(data.X, ~protected, z, self.C, len(attributes)) for z in attributes
        ]
        self.geometry_ = Geometry.ignoring(np.vstack([axes, *proxies]))
        if len(self.geometry_.directions) == len(protected):
            warn(
                "ProtectedAttributeMetric found that every direction is protected or "
                "a proxy, so all rows are at distance 0. Use more features or fewer "
                "groups, or set sensitive_type='continuous'."
            )
        return self

    def _find_attributes(self, data: FitData) -> tuple[np.ndarray, list[np.ndarray]]:
        """A mask of the protected features, and the attributes: codes or floats."""
        X, given = data.X, []
        protected = np.zeros(X.shape[1], dtype=bool)
        if positions := positions_in(data.raw.X, self.columns, "columns"):
            for position in positions:
                protected[data.view.spans[position] if data.view else position] = True
            given = attribute_columns(columns_at(data.raw.X, positions), positions)
        n_own = len(given)
        if data.groups is not None:
            given += attribute_columns(data.sensitive_features)
        attributes = read_attributes(given, self.sensitive_type)
        if groups := [z for z in attributes[n_own:] if z.dtype.kind != "f"]:
            crossed = encode_labels(np.column_stack(groups), X.shape[0])
            # Any feature is constant within groups of one row.
            if 2 * len(crossed.labels) <= X.shape[0]:
                protected |= _determined_by_group(X, crossed.codes)
        for quantity in (z for z in attributes[n_own:] if z.dtype.kind == "f"):
            protected |= _rescalings_of(X, quantity)
            distinct, codes = np.unique(quantity, return_inverse=True)
            if 10 * len(distinct) <= len(codes):  # it may have been binned or one-hot
                protected |= _determined_by_group(X, codes)
        return protected, attributes


def _determined_by_group(X: Matrix, codes: np.ndarray) -> np.ndarray:
    """Mask of the features that differ between groups but never within one."""
    first = dense(X[np.unique(codes, return_index=True)[1]])
    determined = np.ptp(first, axis=0) > 0
    for block in row_blocks(*X.shape):
        determined &= (dense(X[block]) == first[codes[block]]).all(axis=0)
    return determined


def _rescalings_of(X: Matrix, attribute: np.ndarray) -> np.ndarray:
    """Mask of the features that are an affine function of ``attribute``."""
    low, high = dense(X[[attribute.argmin(), attribute.argmax()]])
    position = (attribute - attribute.min()) / (np.ptp(attribute) or 1)
    affine = low != high
    for block in row_blocks(*X.shape):
        error = dense(X[block]) - low - np.outer(position[block], high - low)
        affine &= (np.abs(error) <= 1e-5 * np.abs(high - low)).all(axis=0)
    return affine


def _proxies(
    X: Matrix, usable: np.ndarray, attribute: np.ndarray, C: float, n_attributes: int
) -> np.ndarray:
    """The directions, among the ``usable`` features, that predict ``attribute``."""
    if attribute.dtype.kind != "f" and attribute.max() >= _MOST_GROUPS:
        raise ValueError(
            f"A protected attribute has {attribute.max() + 1} groups; the limit is "
            f"{_MOST_GROUPS}. Merge groups, or set sensitive_type='continuous'."
        )
    rows = np.flatnonzero(~np.isnan(attribute))
    if not usable.any() or np.ptp(attribute[rows]) == 0:
        return np.zeros((0, len(usable)))
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    if attribute.dtype.kind == "f":
        model = Ridge(alpha=1 / C)
    else:
        first = np.unique(attribute, return_index=True)[1]
        rows = np.union1d(rows, first)
        small = usable.sum() * len(first) <= 500
        solver = "newton-cholesky" if small else "lbfgs"
        model = logistic_regression(C, solver=solver, max_iter=1000)
    positions = np.flatnonzero(usable)
    features = X[rows][:, positions].astype(np.float64)
    revealing, contrasts = find_evidence(features, attribute[rows], n_attributes)
    if not len(revealing):
        return np.zeros((0, len(usable)))
    # In a Dask worker, scikit-learn 1.6 would submit this fit and wait for itself.
    with parallel_config(backend="sequential"):
        model.fit(features[:, revealing], attribute[rows])
    coef = np.atleast_2d(model.coef_)
    if len(coef) > 1:
        coef = contrasts @ coef
    directions = np.zeros((len(coef), len(usable)))
    directions[:, positions[revealing]] = coef
    return directions
