"""The groups' rates under each single fit of a model, which pooled rates can hide.

A verdict is about the model that the user will fit on all rows. Pooled test rows
measure a mixture of the folds' models, whose biases can cancel. So the pooled rates are
moved by how each fit differs from that mixture, and a verdict must hold for every fit.

Two fits are compared on rows that both were trained on. Their optimism is then alike
and drops out, as in Burman's (1989) corrected cross-validation, and the comparison is
paired, so a stable model loses almost no power. A model that memorises its rows hides
its differences there. They are looked for in each fold's test rows too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ..._data.groups import Groups
from ..._data.limit import GroupLimit
from ..._utils.intervals import Rates
from .._decisions.predictions import Predictions


@dataclass(frozen=True, eq=False)
class Fits:
    """A model's predictions in each fold, and what is needed to compare the folds.

    Attributes
    ----------
    tested : list of Predictions
        Each fold's, for its test rows.
    y : ndarray
        The labels of all rows.
    trained : list of (ndarray, ndarray)
        Each fold's training rows, and its predictions for them.
    refitted : ndarray or None
        The predictions for all rows of the model that was fitted on all of them. It is
        ``None``, and ``trained`` is empty, if there is no limit to judge.
    """

    tested: Sequence[Predictions]
    y: np.ndarray
    trained: Sequence[tuple[np.ndarray, np.ndarray]] = ()
    refitted: np.ndarray | None = None

    @property
    def on_training_rows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each fit's labels and predictions there."""
        pairs = [(self.y[rows], y_pred) for rows, y_pred in self.trained]
        return pairs if self.refitted is None else [*pairs, (self.y, self.refitted)]

    def rates(
        self, limit: GroupLimit, groups: Groups, pooled: list[Rates]
    ) -> list[list[Rates]]:
        """The rates of each fit, the refit first; none if all equal the ``pooled``."""
        offsets = self._offsets(limit, groups, len(pooled))
        fits = [
            [r.moved(by) for r, by in zip(pooled, own, strict=True)] for own in offsets
        ]
        by_fold = [fold.rates(limit, groups) for fold in self.tested]
        level = (1 - self.tested[0].confidence) / len(pooled)
        for k, rate in enumerate(pooled):
            own = [rates[k] for rates in by_fold]
            if _p_alike(rate, own, offsets[-len(own) :, k]) < level:
                return fits + by_fold
        return fits if offsets.any() else []

    def _offsets(self, limit: GroupLimit, groups: Groups, n_rates: int) -> np.ndarray:
        """Each rate minus the mixture's: of the refit, and then of each fold."""
        if self.refitted is None:
            return np.zeros((1, n_rates, len(groups.labels)))
        differences = []
        for rows, y_pred in self.trained:
            own, refit = (
                limit.rates(self.y[rows], predicted, groups.take(rows))
                for predicted in (y_pred, self.refitted[rows])
            )
            differences.append(np.nan_to_num(own - refit))
        sizes = [len(fold.rows) for fold in self.tested]
        mixture = np.average(differences, axis=0, weights=sizes)
        return np.array([0 * mixture, *differences]) - mixture


def _p_alike(pooled: Rates, folds: Sequence[Rates], offsets: np.ndarray) -> float:
    """Cochran's test that, but for ``offsets``, groups differ alike in all folds."""
    variances = pooled.variances
    sizes = np.array([fold.sizes for fold in folds])
    known = (sizes > 0) & (variances > 0)
    values = np.array([fold.values for fold in folds])
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = np.where(known, sizes / pooled.sizes / variances, 0)
        residuals = np.where(known, values - offsets - pooled.values, 0)
        # A fold that selects more of every group shows no difference between groups.
        common = (weights * residuals).sum(axis=1) / weights.sum(axis=1)
    statistic = np.nansum(weights * (residuals - common[:, np.newaxis]) ** 2)
    freedom = known.sum() - known.any(axis=0).sum() - known.any(axis=1).sum() + 1
    return (
        float(stats.chi2.sf(statistic, freedom)) if known.any() and freedom > 0 else 1
    )
