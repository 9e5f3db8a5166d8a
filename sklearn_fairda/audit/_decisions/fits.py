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
from ..._utils.means import Rates
from .predictions import Predictions

FITS_DIFFER = (
    "favours different groups when it is fitted on different rows. The groups' rates "
    "average over those fits, which hides that. The ratio and the gap are those of the "
    "fit on all rows."
)


@dataclass(frozen=True, eq=False)
class Fits:
    """The predictions of each fold's fit, for its ``tested`` and its ``trained`` rows.

    ``trained`` ends with the fit on all rows, and is empty if there is no limit to
    judge. Decisions that come from no fit have neither.
    """

    tested: Sequence[Predictions] = ()
    trained: Sequence[Predictions] = ()

    def rates(
        self, limit: GroupLimit, groups: Groups, pooled: list[Rates]
    ) -> list[list[Rates]]:
        """The rates of each fit, the refit first; none if all equal the ``pooled``."""
        if not self.tested:
            return []
        offsets = np.zeros((1, len(pooled), len(groups.labels)))
        if self.trained:
            offsets = self._offsets(limit, groups)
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

    def _offsets(self, limit: GroupLimit, groups: Groups) -> np.ndarray:
        """Each rate minus the mixture's: of the refit, and then of each fold."""
        *folds, refit = self.trained
        differences = []
        for fold in folds:
            y_true = fold.y_pred if fold.y_true is None else fold.y_true
            own, of_refit = (
                limit.rates(y_true, y_pred, groups.take(fold.rows))
                for y_pred in (fold.y_pred, refit.y_pred[fold.rows])
            )
            differences.append(np.nan_to_num(own - of_refit))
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
    return stats.chi2.sf(statistic, freedom) if known.any() and freedom > 0 else 1
