"""``max_gap`` and ``min_ratio``: a limit on the groups' rates of a decision."""

from dataclasses import dataclass

import numpy as np

from .._data.groups import Groups
from .._data.rates import compared_weights, group_rates, rate_gap, rate_ratio
from .._utils.models import two_columns
from ._training import Population

_MOST_CUTOFFS = 512


def predicted_codes(scores: np.ndarray) -> np.ndarray:
    """The class that ``predict`` takes from ``scores``, whose rows are the outputs."""
    return two_columns(scores.T).argmax(axis=1)


def training_rates(
    criterion: str, population: Population | None, scores: np.ndarray
) -> np.ndarray:
    """The ``group_rates`` of the predictions; NaN unless there are groups."""
    if population is None or not isinstance(population.attribute, Groups):
        return np.full((1, 1), np.nan)
    predicted = predicted_codes(scores[:, population.rows])
    decisions = np.where(predicted == population.positives[:, np.newaxis], 1, -1)
    signs, weights = population.signs, population.weights
    return group_rates(criterion, decisions, signs, population.attribute, weights)


@dataclass(frozen=True)
class RateLimit:
    """Both limits hold, if both are given."""

    criterion: str
    max_gap: float | None
    min_ratio: float | None

    def usage(self, rates: np.ndarray) -> np.ndarray:
        """The share of the allowed disparity that ``rates`` use; over 1 is a breach."""
        usage = np.zeros(rates.shape[:-2])
        if self.max_gap is not None:
            usage = np.maximum(usage, rate_gap(rates) / self.max_gap)
        if self.min_ratio is not None:
            usage = np.maximum(usage, (1 - rate_ratio(rates)) / (1 - self.min_ratio))
        return usage

    def highest_rate(self, lowest: float, usage: float) -> float:
        """The highest rate that, with the ``lowest``, uses this share of the limit."""
        highest = np.inf if self.max_gap is None else lowest + usage * self.max_gap
        if self.min_ratio is not None:
            highest = min(highest, max(lowest, 0) / (1 - usage * (1 - self.min_ratio)))
        return highest

    def best_cutoff(
        self, population: Population, margins: np.ndarray, weights: np.ndarray
    ) -> float | None:
        """For two classes, the most accurate decision threshold within the limit.

        ``margins`` favour the positive class, and ``weights`` are those of the errors.
        ``None`` if no such cutoff is more accurate than a constant decision.
        """
        groups, (signs,) = population.attribute, population.signs
        assert isinstance(groups, Groups)
        values = np.unique(margins[population.weights > 0])
        # Cut only between scores that are too far apart for rounding to reorder them.
        apart = np.diff(values) > 1e-6 * np.ptp(values)
        cutoffs = (values[1:] + values[:-1])[apart] / 2
        cutoffs = cutoffs[:: 1 + len(cutoffs) // _MOST_CUTOFFS]
        shape = (len(cutoffs) + 1, len(groups.labels))
        cells = np.searchsorted(cutoffs, margins) * shape[1] + groups.codes

        def above(amounts: np.ndarray) -> np.ndarray:
            """Each group's total above minus infinity, and then above each cutoff."""
            totals = np.bincount(cells, amounts, np.prod(shape)).reshape(shape)
            return totals[::-1].cumsum(axis=0)[::-1]

        sets = compared_weights(self.criterion, signs, population.weights)
        selected = np.stack([above(each) for each in sets], axis=1)
        is_allowed = self.usage(selected[1:] / selected[0]) <= 1 - 1e-9
        gains = above(weights * signs).sum(axis=1)  # over predicting no positive
        useful = np.flatnonzero(is_allowed & (gains[1:] > max(gains[0], 0) + 1e-12))
        return cutoffs[useful[gains[1:][useful].argmax()]] if len(useful) else None
