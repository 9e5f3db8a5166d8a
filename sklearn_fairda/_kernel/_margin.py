"""Meeting a limit on rates with a margin, so that it holds on new rows.

The search sees the training rows, whose groups and labels a flexible model can
memorise. So the model is also fitted on folds, and the difference between its rates out
of fold and in the sample is added to the forecast.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.groups import factorize
from .._data.margin import Forecast, leave_margin
from .._utils.out_of_fold import out_of_fold, stratified_folds
from ._rate_search import Fit, meet_rate_limit
from ._training import Population
from .dual.solver import Solver

_FOLDS = 3  # together they cost about as much as one fit on all rows


def meet_with_margin(
    model: Any, solve: Solver, signs: np.ndarray, own: Population, plain: Fit
) -> tuple[Fit, Forecast | None]:
    """As ``meet_rate_limit``, with a forecast if the ``model`` leaves a margin."""
    limit = own.limit

    def search(share: float) -> Fit:
        tight = replace(own, limit=limit if share == 1 else limit.scaled(share))
        return meet_rate_limit(solve, signs, tight, plain, model.fit_intercept)

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """The held-out rows only lose their weight, so the kernel is not made again."""
        kept = np.isin(np.arange(len(own.labels)), train) / own.weights[train].sum()
        fold = replace(solve, weights=solve.weights * kept)
        rows = replace(own, weights=own.weights * kept)
        starts = (solution.start for solution in plain.solutions)
        first = Fit([fold(y, None, at) for y, at in zip(signs, starts, strict=True)])
        fit = meet_rate_limit(fold, signs, rows, first, model.fit_intercept)
        return own.predicted(fit.scores)[test]

    fit = search(1.0)
    if not (model.margin and limit.is_met(own.rates(fit.scores))):
        return fit, None
    folds = _folds(own, len(plain.solutions[0].coef))
    as_new = out_of_fold(fit_predict, folds) if folds else own.predicted(fit.scores)
    first = Forecast.of(
        limit, limit.compared(own.labels, as_new), own.groups, own.weights
    )
    drift = first.rates - own.rates(fit.scores)
    constant = np.bincount(factorize(own.labels)[1], solve.weights).max()

    def forecast(fit: Fit) -> Forecast:
        return replace(first, rates=(own.rates(fit.scores) + drift).clip(0, 1))

    def skill(fit: Fit) -> float:
        lead = solve.weights @ (own.predicted(fit.scores) == own.labels) - constant
        return lead if limit.is_met(own.rates(fit.scores)) else -np.inf

    fit = leave_margin(fit, search, forecast, skill)
    return fit, forecast(fit)


def _folds(own: Population, n_coefficients: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """No folds if the model is too rigid to need them, or the rows are too few."""
    labels, counts = factorize(own.labels)[1], own.weights > 0
    sets = (own.compared > 0).reshape(-1, len(labels))
    fewest = min(own.groups.totals(rows).min() for rows in sets)
    fewest = min(fewest, np.bincount(labels, counts).min())
    # p coefficients overfit by about p / n, and the noise is about 1 / sqrt(n).
    if n_coefficients**2 <= counts.sum() or fewest < _FOLDS:
        return []
    strata = np.where(counts, own.groups.codes * (labels.max() + 1) + labels, -1)
    return stratified_folds(strata, _FOLDS, 0)
