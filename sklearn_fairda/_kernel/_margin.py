"""Meeting a limit on rates with a margin, so that it holds on new rows.

The search sees the training rows, whose groups and labels a flexible model can
memorise. So the model is also fitted on folds, and the difference between its rates out
of fold and in the sample is added to the forecast.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._data.groups import factorize
from .._data.margin import Forecast, leave_margin
from .._utils.out_of_fold import out_of_fold, stratified_folds
from ._rate_search import meet_rate_limit
from ._training import Population, TrainingRows
from .dual.problem import Solution, Solver

_FOLDS = 3  # together they cost about as much as one fit on all rows


class _Fit(NamedTuple):
    solutions: list[Solution]
    shift: float
    predicted: np.ndarray


def meet_with_margin(
    model: Any, solve: Solver, training: TrainingRows, plain: list[Solution]
) -> tuple[list[Solution], float, Forecast | None]:
    """As ``meet_rate_limit``, with a forecast if the ``model`` leaves a margin."""
    own, limit = training.own, training.limit
    assert own is not None

    def search(share: float) -> _Fit:
        tight = replace(own, limit=limit if share == 1 else limit.scaled(share))
        solutions, shift = meet_rate_limit(
            solve,
            replace(training, own=tight),
            plain,
            has_intercept=model.fit_intercept,
        )
        scores = np.array([solution.scores for solution in solutions]) + shift
        return _Fit(solutions, shift, own.predicted(scores))

    def rates(predicted: np.ndarray) -> np.ndarray:
        return limit.rates(own.labels, predicted, own.groups, own.weights)

    fit = search(1.0)
    if not (model.margin and limit.is_met(rates(fit.predicted))):
        return fit.solutions, fit.shift, None
    as_new = _out_of_fold(model, training.X, own, fit)
    compared = limit.compared(own.labels, as_new)
    first = Forecast.of(limit, compared, own.groups, own.weights)
    drift = first.rates - rates(fit.predicted)
    constant = np.bincount(factorize(own.labels)[1], training.loss_weights).max()

    def forecast(fit: _Fit) -> Forecast:
        return replace(first, rates=(rates(fit.predicted) + drift).clip(0, 1))

    def skill(fit: _Fit) -> float:
        lead = training.loss_weights @ (fit.predicted == own.labels) - constant
        return lead if limit.is_met(rates(fit.predicted)) else -np.inf

    fit = leave_margin(fit, search, forecast, skill)
    return fit.solutions, fit.shift, forecast(fit)


def _out_of_fold(model: Any, X: Any, own: Population, fit: _Fit) -> np.ndarray:
    """Each row's class from a fit without it, where that is needed and possible."""
    labels, groups, weights = factorize(own.labels)[1], own.groups.codes, own.weights
    sets = (own.compared > 0).reshape(-1, len(labels))
    fewest = min(own.groups.totals(rows).min() for rows in sets)
    fewest = min(fewest, np.bincount(labels, weights > 0).min())
    # p coefficients overfit by about p / n, and the noise is about 1 / sqrt(n).
    is_rigid = len(fit.solutions[0].coef) ** 2 <= np.count_nonzero(weights)
    if is_rigid or fewest < _FOLDS:
        return fit.predicted
    unfitted = clone(model).set_params(
        margin=False, warm_start=False, sensitive_columns=None
    )
    is_pairwise = get_tags(model).input_tags.pairwise

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        columns = train if is_pairwise else slice(None)
        unfitted.fit(
            X[train][:, columns],
            own.labels[train],
            sensitive_features=groups[train].astype(str),
            sample_weight=weights[train],
        )
        return unfitted.predict(X[test][:, columns])

    strata = np.where(weights > 0, groups * (labels.max() + 1) + labels, -1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit on all rows gives its own
        return out_of_fold(fit_predict, stratified_folds(strata, _FOLDS, 0))
