"""Meeting a limit on rates with a margin, so that it holds on new rows.

The search sees the training rows, whose groups and labels a flexible model can
memorise. So each search is repeated on folds, and judged by its rates out of fold. If a
tighter limit is not enough, the search aims at the training rows' rates plus their
drift out of fold.
"""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .._data.cells import factorize
from .._data.margin import Forecast, leave_margin
from .._utils.out_of_fold import Folds, out_of_fold, stratified_folds
from ._rate_search import Fit, meet_rate_limit
from ._training import Population
from .dual.solver import Solver

_FOLDS = 3  # together they cost about as much as one fit on all rows


class _Trial(NamedTuple):
    fit: Fit
    forecast: Forecast
    skill: float  # the lead in accuracy over a constant model


def meet_with_margin(
    model: Any, solve: Solver, signs: np.ndarray, own: Population, plain: Fit
) -> tuple[Fit, Forecast | None]:
    """As ``meet_rate_limit``, with a forecast if the ``model`` leaves a margin."""
    limit, has_intercept = own.limit, model.fit_intercept
    fit = meet_rate_limit(solve, signs, own, plain, has_intercept)
    if not (model.margin and limit.is_met(own.rates(fit.scores))):
        return fit, None
    folds = _folds(own, len(plain.solutions[0].coef))
    constant = np.bincount(factorize(own.labels)[1], solve.weights).max()

    def on_fold(aim: Population, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """The held-out rows only lose their weight, so the kernel is not made again."""
        kept = np.isin(np.arange(len(own.labels)), train) / own.weights[train].sum()
        fold = replace(solve, weights=solve.weights * kept)
        aim = replace(aim, weights=own.weights * kept)
        starts = (solution.start for solution in plain.solutions)
        first = Fit([fold(y, None, at) for y, at in zip(signs, starts, strict=True)])
        fit = meet_rate_limit(fold, signs, aim, first, has_intercept)
        return own.predicted(fit.scores)[test]

    def judge(fit: Fit, aim: Population) -> _Trial:
        as_new = own.predicted(fit.scores)
        if folds:
            as_new = out_of_fold(partial(on_fold, aim), folds)
        compared = limit.compared(own.labels, as_new)
        forecast = Forecast.of(limit, compared, own.groups, own.weights)
        lead = solve.weights @ (as_new == own.labels) - constant
        is_met = limit.is_met(own.rates(fit.scores))
        return _Trial(fit, forecast, lead if is_met else -np.inf)

    def attempt(aim: Population) -> _Trial:
        return judge(meet_rate_limit(solve, signs, aim, plain, has_intercept), aim)

    def tighten(share: float) -> _Trial:
        aim = replace(own, limit=limit.scaled(share))
        trial = attempt(aim)
        if not folds or trial.forecast.is_safe:
            return trial
        as_new = trial.forecast.rates
        # Overfitting falls as 1 / n, and the folds were fitted on fewer rows.
        drift = (as_new - own.rates(trial.fit.scores)) * (1 - 1 / _FOLDS)
        # The training rows must meet the limit too, so this gets only what is left.
        needed = limit.usage(as_new.mean(axis=1, keepdims=True) - drift)
        offsets = drift * (1 - share) / max(float(needed), 1 - share)
        other = attempt(replace(aim, offsets=offsets))
        is_better = other.skill > 0 and other.forecast.risk < trial.forecast.risk
        return other if is_better else trial

    best = leave_margin(
        judge(fit, own), tighten, attrgetter("forecast"), attrgetter("skill")
    )
    return best.fit, best.forecast


def _folds(own: Population, n_coefficients: int) -> Folds:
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
