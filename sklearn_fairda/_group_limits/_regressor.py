"""The least change to any regressor that limits the gap in mean predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.base import RegressorMixin

from .._data.degenerate import warn_if_degenerate
from .._data.groups import Groups
from .._data.limit import GroupLimit
from .._data.margin import Forecast, leave_margin
from .._data.side_data import FitData
from .._utils.estimator import parameters
from .._utils.models import scores_of
from ._estimator import GroupFair
from ._offsets import whitening
from ._warnings import warn_of_overfit

_DEFAULT_GAP = 0.02  # standard deviations of y
# The limit must hold out of fold. It is also met with the final model of the groups,
# if that adds at most this share of the predictions' variance to the squared change.
_PRICE_OF_BOTH = 0.02


@parameters
class GroupFairRegressor(RegressorMixin, GroupFair):
    """Change a regressor's predictions so that groups' means meet a limit.

    The change is the smallest in mean square that brings the groups' mean predictions
    within ``max_gap``. It is linear in the prediction and in the row's estimated group,
    or one constant for each group with ``by_group=True``. Only the means are limited.

    Parameters
    ----------
    estimator : regressor
        Any regressor or pipeline with one output, or a fitted ``FrozenEstimator``.
    max_gap : float, default=None
        The largest difference allowed, in the units of ``y``. By default it is 0.02
        standard deviations of ``y``, or of the predictions if there is no ``y``.
    sensitive_columns, by_group, margin, monotone_columns
        As in :class:`GroupFairClassifier`.
    group_estimator, cv, random_state
        As in :class:`GroupFairClassifier`.

    Attributes
    ----------
    estimator_ : regressor
        The fitted regressor, without the change.
    max_gap_, gap_ : float
        The limit that was used, and the gap out of fold; NaN without groups.
    gap_range_ : (float, float)
        The 95% range of the gap, on as many new rows or more.
    groups_, by_group_, rule_columns_, monotone_columns_, group_accuracy_
        As in :class:`GroupFairClassifier`.
    n_features_in_, feature_names_in_ : int and ndarray
        The number of columns of ``X`` and their names, if it has any.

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
        weights = data.weights
        limit.require_rows(groups.codes, groups, weights, self._groups_argument)
        folds = self._folds(data, groups.codes)
        own = self._fit_outputs(data, folds)
        truth = own if data.y is None else data.y
        default = _DEFAULT_GAP * _spread(truth, weights)
        self.max_gap_ = float(default if self.max_gap is None else self.max_gap)
        self._center = float(np.average(own, weights=weights))
        self._spread = _spread(own, weights) or 1.0
        limit = replace(limit, max_gap=self.max_gap_)
        versions = self._fit_groups(data, np.c_[own], folds)
        features = [self._features(each, own) for each in versions]

        def solve(share: float) -> tuple[np.ndarray, float]:
            gap = share * self.max_gap_ / self._spread
            first = least_change(features[:1], groups, weights, gap)
            second = least_change(features, groups, weights, gap)
            return second if second[1] - first[1] <= _PRICE_OF_BOTH else first

        def forecast(change: tuple[np.ndarray, float]) -> Forecast:
            changed = self._changed(own, features[0], change[0])
            return Forecast.of(limit, limit.compared(own, changed), groups, weights)

        change = solve(1.0)
        if self.margin:
            change = leave_margin(change, solve, forecast, lambda each: 1 - each[1])
            forecast(change).warn_if_unsafe()
        (self._coef, cost), self.gap_range_ = change, forecast(change).ranges()[0]

        changed, final = (self._changed(own, features[v], change[0]) for v in (0, -1))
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

    def _changed(self, own: np.ndarray, features: np.ndarray, coef: Any) -> np.ndarray:
        return own - self._spread * (features @ coef)

    def predict(self, X: Any) -> np.ndarray:
        """Return the regressor's predictions for ``X``, changed to meet the limit."""
        own = self._new_outputs(X)
        if not self.groups_:
            return own
        features = self._features(self._group_probabilities(X, np.c_[own]), own)
        return self._changed(own, features, self._coef)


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
