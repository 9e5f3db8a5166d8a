"""What an audit of decisions adds: contrasts of groups, and figures of scores.

Here ``y_true`` and ``y_pred`` are booleans, and every row occurs once.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit, ndtri

from ..._data.groups import Groups
from ..._data.verdict import impact_ratio
from ..._utils.intervals import UNDEFINED, Estimate, absolute_sum, around
from ..._utils.means import Means, Rates
from .figures import GroupFigures
from .predictions import Predictions
from .scores import Score

N_BINS = 10  # of the calibration error


def details(figures: GroupFigures, scores: np.ndarray | None) -> Iterator[Score]:
    """The further figures of each group of an attribute."""
    selected, positive = figures.predictions.y_pred, figures.predictions.y_true
    if positive is not None:
        yield from figures.means("false_negative_rate", ~selected, positive)
    if scores is not None:
        yield from _of_scores(figures, scores)
    if len(figures.kept) > 1:
        yield from _contrasts(figures, scores)


def _contrasts(figures: GroupFigures, scores: np.ndarray | None) -> Iterator[Score]:
    """Each group against the reference, or else the one that is selected most often."""
    predictions, groups, kept = figures.predictions, figures.groups, figures.kept
    selection = predictions.by_group(predictions.y_pred, True, groups)
    highest = kept[np.nan_to_num(selection.values[kept]).argmax()]
    base = highest if figures.reference is None else figures.reference
    bases = {"impact_ratio": base}
    if figures.reference is not None:
        bases["ratio_to_highest"] = highest
    log_odds = _differences(selection, base, predictions.confidence, logit)
    against_base = {"odds_ratio": np.exp(log_odds)}
    if scores is not None:
        d = _standardized(predictions, scores, groups, base)
        against_base["standardized_mean_difference"] = d
    for code, size in zip(kept.tolist(), selection.sizes[kept], strict=True):
        for metric, other in bases.items():
            ratio = impact_ratio(selection, code, other, predictions.confidence)
            ratio = around(ratio.value, 1, 1) if code == other else ratio
            yield figures.score(metric, code, ratio, size, other)
        for metric, found in against_base.items():
            yield figures.score(metric, code, around(*found[:, code]), size, base)


@np.errstate(invalid="ignore")
def _differences(
    rate: Rates, base: int, confidence: float, link: Any = np.array
) -> np.ndarray:
    """Each group's ``link(mean)`` minus the base's, and the ends of its interval."""
    values, low, high = map(link, (rate.values, *rate.bounds((1 - confidence) / 2)))
    found = np.array([values - values[base], low - high[base], high - low[base]])
    if isinstance(rate, Means):  # independent margins add in quadrature (Newcombe)
        down, up = values - low, high - values
        narrow = found[0] + [-np.hypot(down, up[base]), np.hypot(up, down[base])]
        found[1:] = np.where(np.isfinite(narrow), narrow, found[1:])
    found[1:, base] = found[0, base]
    return found


@np.errstate(divide="ignore", invalid="ignore")
def _standardized(
    predictions: Predictions, scores: np.ndarray, groups: Groups, base: int
) -> np.ndarray:
    """Cohen's d of each group against the base, and the ends of its interval."""
    centred = scores - np.median(scores)
    means, squares = (
        predictions.by_group(v, True, groups) for v in (centred, centred**2)
    )
    sums = means.sizes * (squares.values - means.values**2)
    freedom = means.sizes + means.sizes[base] - 2
    spread = np.sqrt((sums + sums[base]) / freedom)
    d, low, high = _differences(means, base, predictions.confidence) / spread
    # The spread is an estimate too (Hedges and Olkin).
    extra = ndtri((1 + predictions.confidence) / 2) * d / np.sqrt(2 * freedom)
    return np.array([d, d - np.hypot(d - low, extra), d + np.hypot(high - d, extra)])


def _of_scores(figures: GroupFigures, scores: np.ndarray) -> Iterator[Score]:
    """The AUC and the calibration error come from the rows whose group is known."""
    predictions, groups = figures.predictions, figures.groups
    are_probabilities = scores.min() >= 0 and scores.max() <= 1
    within = (0, 1) if are_probabilities else (-np.inf, np.inf)
    yield from figures.means("mean_score", scores, within=within)
    if (positive := predictions.y_true) is None:
        return
    measures = {"roc_auc": _auc}
    if are_probabilities:
        yield from figures.means("calibration_gap", scores - positive, within=(-1, 1))
        measures["calibration_error"] = _calibration_error
    for code in range(len(groups.labels)) if groups.known.any() else ():
        rows = np.flatnonzero(groups.codes == code)
        for metric, measure in measures.items():
            found = measure(predictions, rows, scores[rows], positive[rows])
            yield figures.score(metric, code, found, len(rows))


def _auc(
    predictions: Predictions, rows: np.ndarray, scores: np.ndarray, positive: np.ndarray
) -> Estimate:
    """The AUC, as a share of as many trials as give DeLong's variance."""
    if positive.all() or not positive.any():
        return UNDEFINED
    ranks, sizes = np.unique(scores, return_inverse=True)[1], np.bincount(positive)
    shares = 1 / sizes[positive.astype(int)]
    of_others, of_positives = (
        np.bincount(ranks, shares * side) for side in (~positive, positive)
    )
    below = of_others.cumsum() - of_others / 2
    above = 1 - of_positives.cumsum() + of_positives / 2
    auc = np.clip(of_positives @ below, 0, 1)
    terms = shares * (np.where(positive, below[ranks], above[ranks]) - auc)
    variance = np.square(np.bincount(predictions.units[rows], terms)).sum()
    trials = auc * (1 - auc) / variance if variance > 1e-20 else sizes.min()
    found = Means(np.array([auc]), sizes[:1], np.array([trials]))
    return found.estimates(predictions.confidence)[0]


def _calibration_error(
    predictions: Predictions, rows: np.ndarray, scores: np.ndarray, positive: np.ndarray
) -> Estimate:
    """The mean distance of the scores from the outcomes, in bins of equal width."""
    present, blocks = np.unique(predictions.blocks[rows], return_inverse=True)
    if len(present) < 2:
        return UNDEFINED
    cells = blocks * N_BINS + np.minimum(scores * N_BINS, N_BINS - 1).astype(int)
    misses = np.bincount(cells, scores - positive, len(present) * N_BINS)
    totals = np.c_[misses.reshape(-1, N_BINS), np.bincount(blocks)]
    left = totals.sum(axis=0) - np.vstack([0 * totals[0], totals])
    n_units = int(np.count_nonzero(np.bincount(predictions.units[rows])))
    return absolute_sum(left[:, :-1] / left[:, -1:], predictions.confidence, n_units)
