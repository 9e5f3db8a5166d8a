"""The domain classifier, and what it gives: a test, the overlap and the weights."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import logit, ndtr
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from .._data.rows import Matrix, stack_rows
from .._data.scaling import Scaling
from .._utils.logistic import logistic_regression
from .._utils.out_of_fold import stratified_folds
from .features import centred, column_scales, principal_scores
from .scores import N_FOLDS
from .shares import Calibration

_CURVED_COMPONENTS = 8


def source_log_odds(source: Matrix, target: Matrix, classifier: Any) -> np.ndarray:
    """The cross-fitted log-odds that each source row is the target's.

    Without a ``classifier``, they are linear in the features.
    """
    rows = stack_rows([source, target])
    is_target = np.arange(rows.shape[0]) >= source.shape[0]
    folds = stratified_folds(is_target, N_FOLDS, 0)
    if classifier is not None:
        chances = cross_val_predict(
            classifier, rows, is_target, cv=folds, method="predict_proba"
        )
        return logit(chances[~is_target, 1])
    # Columns of two values keep their scale, or a rare level would get huge odds.
    scales = column_scales(rows, of_two_values=1, least_range=0)
    # Each feature adds noise to the odds, so many need a stronger penalty.
    C = float(np.clip(50 / rows.shape[1], 0.1, 1))
    rows = Scaling(scales).measure(centred(rows))
    return _log_odds(rows, is_target, folds, C, tol=1e-4)[~is_target]


def _log_odds(rows: Matrix, y: np.ndarray, folds: Any, C: float, tol: float) -> Any:
    model = logistic_regression(C, max_iter=1000, tol=tol)
    return cross_val_predict(model, rows, y, cv=folds, method="decision_function")


def capped(weights: np.ndarray) -> np.ndarray:
    """The weights with mean 1, capped so that a few rows do not decide.

    The cap grows with the rows, so its bias fades.
    """
    weights = weights.clip(max=weights.mean() * np.cbrt(len(weights)))
    return weights / weights.mean()


@dataclass(frozen=True)
class Separation:
    """How well a classifier tells held-out rows of the target from the source's.

    Attributes
    ----------
    auc, pvalue : float
        Its area under the ROC curve, and the test that this exceeds one half.
    overlap : float
        Twice its balanced error: 1 for equal distributions, 0 for disjoint ones.
    ratios : ndarray of shape (n_source,)
        The target's density over the source's, at each source row.
    """

    auc: float
    pvalue: float
    overlap: float
    ratios: np.ndarray

    @classmethod
    def fit(cls, source: Matrix, target: Matrix, seed: int) -> Self:
        """Cross-fit a logistic regression, quadratic in the leading directions."""
        # Centre each domain first, so that a large shift does not inflate the scale.
        scales = column_scales(stack_rows([centred(source), centred(target)]))
        rows = _with_products(Scaling(scales).measure(stack_rows([source, target])))
        is_target = np.arange(rows.shape[0]) >= source.shape[0]
        folds = stratified_folds(is_target, N_FOLDS, seed)
        # The products are mostly noise, and a rough fit serves a test.
        C = float(np.clip(10 / rows.shape[1], 0.02, 1))
        logits = _log_odds(rows, is_target, folds, C, tol=1e-3)

        z = [_rank_z(logits[test], is_target[test]) for _, test in folds]
        columns = np.column_stack([np.zeros_like(logits), logits])
        calibration = Calibration.fit(columns, is_target.astype(int))
        densities = calibration.probabilities(columns) / calibration.shares
        ratios = densities[:, 1] / np.maximum(densities[:, 0], 1e-12)
        error = np.mean(ratios[~is_target] > 1) + np.mean(ratios[is_target] <= 1)
        # Each fold's z is standard normal without a shift. The folds depend on each
        # other, but the variance of their mean is at most 1 however they do.
        pvalue, auc = ndtr(-np.mean(z)), roc_auc_score(is_target, logits)
        return cls(float(auc), float(pvalue), float(min(error, 1)), ratios[~is_target])

    @property
    def weights(self) -> np.ndarray:
        """The importance weight of each source row."""
        return capped(self.ratios + 1e-12)


def _with_products(rows: Matrix) -> Matrix:
    """``rows``, and products that show a change of spread or of correlation."""
    leading = principal_scores(rows, _CURVED_COMPONENTS)
    leading = leading / np.maximum(leading.std(axis=0), 1e-6)
    first, second = np.triu_indices(leading.shape[1])
    products = (leading[:, first] * leading[:, second]).clip(-16, 16) / 2
    if sparse.issparse(rows):
        return sparse.hstack([rows, products], format="csr")
    return np.hstack([centred(rows), products])


def _rank_z(scores: np.ndarray, is_target: np.ndarray) -> float:
    """The Mann-Whitney statistic, in standard deviations above chance."""
    m, n = is_target.sum(), (~is_target).sum()
    return (roc_auc_score(is_target, scores) - 0.5) * np.sqrt(12 * m * n / (m + n + 1))
