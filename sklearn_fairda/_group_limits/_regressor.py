"""The least change to any regressor that limits the gap in mean predictions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.base import RegressorMixin

from .._data.degenerate import warn_if_degenerate
from .._data.groups import Groups
from .._data.limit import GroupLimit
from .._data.margin import Forecast
from .._data.side_data import FitData
from .._utils.estimator import parameters
from .._utils.models import scores_of
from ._estimator import GroupFair, weights_of
from ._offsets import whitening
from ._warnings import warn_of_overfit

_DEFAULT_GAP = 0.02  # standard deviations of y
# The limit must hold out of fold. It is also met with the final model of the groups,
# if that adds at most this share of the predictions' variance to the squared change.
_PRICE_OF_BOTH = 0.02
_PRICE_OF_MONOTONY = 0.01  # likewise, unless the model declares it


@parameters
class GroupFairRegressor(RegressorMixin, GroupFair):
    """Change a regressor's predictions so that groups' means meet a limit.

    This estimator wraps any regressor. It brings the groups' mean predictions within
    ``max_gap`` of each other, with the smallest mean squared change to the predictions.
    By default, the change is a linear function of the prediction and of the row's
    probability of belonging to each group, which is estimated from the columns that
    the regressor uses. With ``by_group=True``, it is one constant for each group. In
    both cases, ``predict`` needs only ``X``.

    The change leaves a margin for sampling noise, so that new rows break the limit in
    at most 15% of fits. If the rows are too few for that, ``fit`` gives a
    ``TooFewRowsWarning``. The change keeps the regressor's monotone constraints. Only
    the means are limited, and not the rest of the distribution.

    Parameters
    ----------
    estimator : regressor
        Any regressor or pipeline with one output. It is cloned, and fitted on ``X``
        exactly as you passed it. To use a fitted model, wrap it in ``FrozenEstimator``
        and call ``fit`` with rows that it was not trained on.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups, as in :class:`GroupFairClassifier`.
    by_group : bool, default=False
        Whether to read each row's group from ``sensitive_columns``, and change each
        group's predictions by its own constant. ``predict`` then refuses a row whose
        group is missing or was not seen in ``fit``.
    max_gap : float, default=None
        The largest difference allowed between two groups' mean predictions, in the
        units of ``y``. By default it is 0.02 standard deviations of ``y``, or of the
        predictions if there is no ``y``.
    margin : bool, default=True
        Whether to leave the margin for noise. With ``False``, the change uses all of
        the limit on the rows of ``fit``.
    group_estimator : classifier, default=None
        A classifier that estimates the groups from ``X``, as in
        :class:`GroupFairClassifier`.
    cv : int, splitter or iterable, default=5
        The folds that give the out-of-fold predictions and group probabilities. Each
        row must be in exactly one test fold.
    random_state : int or RandomState, default=None
        The seed for the folds. ``None`` is the same as 0, so that the same rows give
        the same model.

    Attributes
    ----------
    estimator_ : regressor
        The fitted regressor, without the change.
    groups_ : list
        The groups. They are tuples if they come from several columns.
    by_group_ : bool
        Whether the change reads each row's group. That is so with ``by_group``, and if
        ``estimator`` uses a column that holds the groups and is not among
        ``sensitive_columns``.
    rule_columns_ : list or None
        The names, or else the positions, of the columns that the change reads beside
        the regressor's predictions. It is ``None`` if ``X`` is not a table.
    monotone_columns_ : list
        The columns in which the predictions stay monotone, as in
        :class:`GroupFairClassifier`.
    group_accuracy_ : float
        The share of rows whose likeliest group is their true one, out of fold.
    max_gap_ : float
        The limit that was used. It is NaN if ``fit`` got no groups.
    gap_ : float
        The largest difference between two groups' mean predictions, out of fold.
    gap_range_ : (float, float)
        The range in which to expect it, with 95% probability, on as many new rows or
        more.
    n_features_in_ : int
        The number of columns of ``X``, if it has columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> model = GroupFairRegressor(Ridge(), max_gap=15.0)
    >>> model.fit(X, y, sensitive_features=X[:, 0] > 50).gap_ < 15
    True
    """

    max_gap: float | None = None

    def _fit(self, data: FitData) -> None:
        limit = GroupLimit.check("demographic_parity", None, max_gap=self.max_gap)
        if (groups := data.groups) is None:
            self.estimator_ = self._fit_estimator(data)
            self.max_gap_ = self.gap_ = np.nan
            return
        weights = weights_of(data)
        limit.require_rows(
            np.zeros(len(weights)), groups, weights, self._groups_argument
        )
        folds = self._folds(data, groups.codes)
        own = self._fit_outputs(data, folds)
        truth = own if data.y is None else data.y
        default = _DEFAULT_GAP * _spread(truth, weights)
        self.max_gap_ = float(default if self.max_gap is None else self.max_gap)
        self._center = float(np.average(own, weights=weights))
        self._spread = _spread(own, weights) or 1.0
        limit = replace(limit, max_gap=self.max_gap_)

        def solve(model: Self, features: list[np.ndarray], share: float) -> float:
            """Set the change that meets this share of the limit; return its cost."""
            gap = share * self.max_gap_ / self._spread
            first, cost = least_change(features[:1], groups, weights, gap)
            second, cost_of_both = least_change(features, groups, weights, gap)
            model._coef = second if cost_of_both - cost <= _PRICE_OF_BOTH else first
            return cost

        def fit_rule(model: Self) -> tuple[tuple[list[np.ndarray], float], float]:
            versions = model._fit_groups(data, np.c_[own], folds)
            features = [self._features(each, own) for each in versions]
            cost = solve(model, features, 1.0)
            return (features, cost), -cost

        features, cost = self._fit_monotone_rule(data.X, fit_rule, _PRICE_OF_MONOTONY)

        def forecast() -> Forecast:
            changed = self._changed(own, features[0])
            return Forecast.of(limit, limit.compared(own, changed), groups, weights)

        if self.margin and not (found := forecast()).is_safe:
            cost = solve(self, features, found.safe_share())
        found = forecast()
        self.gap_range_ = found.ranges()[0]
        if self.margin:
            found.warn_if_unsafe()

        changed, final = (self._changed(own, features[v]) for v in (0, -1))
        self.gap_, final_gap = (
            float(np.ptp(groups.means(each, weights))) for each in (changed, final)
        )
        if final_gap > self.max_gap_ + 1e-6 * self._spread:
            warn_of_overfit(f"a gap of {final_gap:.3g}")
        fix = (
            "The estimator's own predictions have a gap of "
            f"{np.ptp(groups.means(own, weights)):.3g}, and meeting the limit "
            "removes most of their variation. Loosen max_gap, or merge small groups."
        )
        warn_if_degenerate(
            self,
            replace(data, y=truth),
            changed.__getitem__,
            fix=fix if cost > 0.5 else None,
            scale_matters=False,
        )

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        outputs = scores_of(estimator, X, "predict")
        if outputs.size != len(outputs):
            raise ValueError(
                f"estimator must predict one number a row; got shape {outputs.shape}. "
                "Use a separate GroupFairRegressor for each output."
            )
        return outputs.ravel()

    def _features(self, groups: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.column_stack([groups, (own - self._center) / self._spread])

    def _changed(self, own: np.ndarray, features: np.ndarray) -> np.ndarray:
        return own - self._spread * (features @ self._coef)

    def _answers(self, X: Any) -> np.ndarray:
        return self.predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the regressor's predictions, changed to meet the limit.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of str
            The rows to predict, in the same format as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        own = self._new_outputs(X)
        if not self.groups_:
            return own
        features = self._features(self._group_probabilities(X, np.c_[own]), own)
        return self._changed(own, features)


def _spread(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))


def least_change(
    versions: list[np.ndarray], groups: Groups, weights: np.ndarray, gap: float
) -> tuple[np.ndarray, float]:
    """Return the coefficients of the smallest change, and its mean square.

    The change meets the limit with each of the ``versions`` of the features. The last
    feature is the prediction, so a constant model is always feasible. Its coefficient
    is at most 1, so that the change never reverses the predictions. This is a
    least-distance programme, which is solved by non-negative least squares (Lawson and
    Hanson, 1974).
    """
    basis = whitening(versions[0], weights)
    means = np.array(
        [[groups.means(column, weights) for column in v.T] for v in versions]
    )
    by_pair = means[..., np.newaxis] - means[..., np.newaxis, :]
    differences = np.moveaxis(by_pair, 1, 0).reshape(len(basis), -1)
    # A little inside the limit, so that rounding does not carry the result past it.
    needed = differences[-1] - max(gap - 1e-9, 0)
    if needed.max() <= 1e-12:
        return np.zeros(len(basis)), 0.0
    system = np.vstack([basis.T @ differences, needed - 1e-12])
    system = np.column_stack([system, [*-basis[-1], -1]])
    unit = np.eye(len(system))[-1]
    residual = system @ nnls(system, unit)[0] - unit
    change = -residual[:-1] / residual[-1]
    return basis @ change, float(change @ change)
