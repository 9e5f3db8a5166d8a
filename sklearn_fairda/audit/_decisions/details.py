"""Each group against a reference group, and what its scores are worth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit, ndtri

from ..._data.groups import Groups
from ..._data.limit import GroupLimit
from ..._data.verdict import impact_ratio
from ..._utils.intervals import (
    UNDEFINED,
    Estimate,
    Means,
    Rates,
    absolute_sum,
    around,
)
from .predictions import Predictions

_N_BINS = 10


def contrasts(
    predictions: Predictions,
    scores: np.ndarray | None,
    groups: Groups,
    selection: Rates,
    kept: np.ndarray,
    reference: int | None,
) -> Iterator[tuple[int, int, str, Estimate]]:
    """Yield a group, the one that it is compared with, a metric and its estimate.

    Without a ``reference``, that is the one of ``kept`` that is selected most often.
    """
    confidence = predictions.confidence
    highest = kept[np.nan_to_num(selection.values[kept]).argmax()]
    base = highest if reference is None else reference
    bases = {"impact_ratio": base}
    if reference is not None:
        bases["ratio_to_highest"] = highest
    log_odds = _differences(selection, base, confidence, logit)
    if scores is not None:
        standardized = _standardized(predictions, scores, groups, base)
    for code in kept:
        for metric, other in bases.items():
            ratio = impact_ratio(selection, code, other, confidence)
            if code == other:
                ratio = around(ratio.value, 1, 1)
            yield code, other, metric, ratio
        yield code, base, "odds_ratio", around(*np.exp(log_odds[:, code]))
        if scores is not None:
            metric = "standardized_mean_difference"
            yield code, base, metric, around(*standardized[:, code])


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


def score_figures(
    predictions: Predictions, scores: np.ndarray, groups: Groups, limit: GroupLimit
) -> dict[str, tuple[list[Estimate], np.ndarray]]:
    """Each figure's estimate and number of rows in each group.

    The AUC and the calibration error come from the rows whose group is known.
    """

    are_probabilities = scores.min() >= 0 and scores.max() <= 1

    def mean(values: np.ndarray, least: float) -> tuple[list[Estimate], np.ndarray]:
        found = predictions.by_group(values, True, groups)
        ends = np.array(found.estimates(predictions.confidence))
        ends = ends.clip(least, 1) if are_probabilities else ends
        return [around(*three) for three in ends], found.sizes

    figures = {"mean_score": mean(scores, 0)}
    if predictions.y_true is None or limit.pos_label is None:
        return figures
    positive = predictions.y_true == limit.pos_label
    measures = {"roc_auc": _auc}
    if are_probabilities:
        figures["calibration_gap"] = mean(scores - positive, -1)
        measures["calibration_error"] = _calibration_error
    codes = groups.codes[predictions.rows]
    members = [np.flatnonzero(codes == code) for code in range(len(groups.labels))]
    sizes = np.array([predictions.weights[rows].sum() for rows in members])
    for metric, measure in measures.items() if sizes.any() else ():
        found = [
            measure(predictions, own, scores[own], positive[own]) for own in members
        ]
        figures[metric] = found, sizes
    return figures


def _auc(
    predictions: Predictions, rows: np.ndarray, scores: np.ndarray, positive: np.ndarray
) -> Estimate:
    """The AUC, as a share of as many trials as give DeLong's variance."""
    if positive.all() or not positive.any():
        return UNDEFINED
    weights, ranks = (
        predictions.weights[rows],
        np.unique(scores, return_inverse=True)[1],
    )
    sizes = np.bincount(positive, weights)
    shares = weights / sizes[positive.astype(int)]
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
    weights = predictions.weights[rows]
    cells = blocks * _N_BINS + np.minimum(scores * _N_BINS, _N_BINS - 1).astype(int)
    misses = np.bincount(cells, weights * (scores - positive), len(present) * _N_BINS)
    totals = np.c_[misses.reshape(-1, _N_BINS), np.bincount(blocks, weights)]
    left = totals.sum(axis=0) - np.vstack([0 * totals[0], totals])
    n_units = int(np.count_nonzero(np.bincount(predictions.units[rows])))
    return absolute_sum(left[:, :-1] / left[:, -1:], predictions.confidence, n_units)
