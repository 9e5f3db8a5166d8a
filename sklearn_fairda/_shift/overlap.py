"""The domain classifier, and what it gives: a test, the overlap and the weights."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import kolmogorov, logit, ndtr
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.utils.extmath import randomized_svd

from .._data.rows import Matrix, stack_rows
from .._utils.logistic import logistic_regression
from .._utils.out_of_fold import Folds
from .domains import column_scales, divide_columns
from .scores import folds_of
from .shares import Calibration

_CURVED_COMPONENTS = 8


def principal_scores(rows: Matrix, n_components: int) -> np.ndarray:
    """The centred rows in their leading principal directions, or in all of few."""
    mean = np.asarray(rows.mean(axis=0)).ravel()
    if rows.shape[1] <= n_components:
        return np.asarray(rows - mean)
    # Sparse rows stay uncentred, which spends about one direction on their mean.
    centred = rows if sparse.issparse(rows) else rows - mean
    directions = randomized_svd(centred, n_components, n_iter=3, random_state=0)[2].T
    return rows @ directions - mean @ directions


@dataclass(frozen=True)
class DomainOdds:
    """The ``log_odds`` that each row is the target's, from the other ``folds``."""

    log_odds: np.ndarray
    is_target: np.ndarray
    folds: Folds

    @classmethod
    def fit(
        cls,
        source: Matrix,
        target: Matrix,
        seed: int,
        classifier: Any = None,
        *,
        curved: bool = False,
    ) -> Self:
        """Cross-fit the user's ``classifier``, or a logistic regression.

        With ``curved``, for rows that are scaled already, the regression is quadratic
        in the leading directions.
        """
        rows = stack_rows([source, target])
        is_target = np.arange(rows.shape[0]) >= source.shape[0]
        folds = folds_of(is_target, True, seed)
        if classifier is None:
            rows = _with_products(rows) if curved else _standardised(rows)
            # Each feature adds noise to the odds, so many need a stronger penalty.
            C = float(np.clip(50 / rows.shape[1], 0.1, 1))
            model = logistic_regression(C, max_iter=1000)
            if curved:  # the products are mostly noise, and a rough fit serves a test
                C = float(np.clip(10 / rows.shape[1], 0.02, 1))
                model = logistic_regression(C, max_iter=1000, tol=1e-3)
            log_odds = cross_val_predict(
                model, rows, is_target, cv=folds, method="decision_function"
            )
        else:
            chances = cross_val_predict(
                classifier, rows, is_target, cv=folds, method="predict_proba"
            )
            log_odds = logit(chances[:, 1])
        return cls(log_odds, is_target, folds)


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
        """Compare the scaled features of both domains."""
        odds = DomainOdds.fit(source, target, seed, curved=True)
        logits, is_target = odds.log_odds, odds.is_target
        z = [_rank_z(logits[test], is_target[test]) for _, test in odds.folds]
        columns = np.column_stack([np.zeros_like(logits), logits])
        calibration = Calibration.fit(columns, is_target.astype(int))
        densities = calibration.probabilities(columns) / calibration.shares
        ratios = densities[:, 1] / np.maximum(densities[:, 0], 1e-12)
        error = np.mean(ratios[~is_target] > 1) + np.mean(ratios[is_target] <= 1)
        # Each fold's z is standard normal without a shift. The folds depend on each
        # other, but the variance of their mean is at most 1 however they do.
        return cls(
            float(roc_auc_score(is_target, logits)),
            float(ndtr(-np.mean(z))),
            float(min(error, 1)),
            ratios[~is_target],
        )

    @property
    def weights(self) -> np.ndarray:
        """The importance weight of each source row."""
        return capped(self.ratios + 1e-12)


def compare_samples(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """Kolmogorov and Smirnov's gap and p-value, with ``weights`` on the ``source``."""
    weights = np.ones(len(source)) if weights is None else weights
    steps = np.r_[weights / weights.sum(), np.full(len(target), -1 / len(target))]
    ranks = np.unique(np.r_[source, target], return_inverse=True)[1]
    gap = np.abs(np.cumsum(np.bincount(ranks, steps))).max()
    return float(gap), float(kolmogorov(gap / np.linalg.norm(steps)))


def _standardised(rows: Matrix) -> Matrix:
    """Columns of two values keep their scale, or a rare level would get huge odds."""
    scales = column_scales(rows, of_two_values=1, least_range=0)
    centred = rows if sparse.issparse(rows) else rows - rows.mean(axis=0)
    return divide_columns(centred, scales)


def _with_products(rows: Matrix) -> Matrix:
    """``rows``, and products that show a change of spread or of correlation."""
    leading = principal_scores(rows, _CURVED_COMPONENTS)
    leading = leading / np.maximum(leading.std(axis=0), 1e-6)
    first, second = np.triu_indices(leading.shape[1])
    products = (leading[:, first] * leading[:, second]).clip(-16, 16) / 2
    if sparse.issparse(rows):
        return sparse.hstack([rows, products], format="csr")
    return np.hstack([rows - rows.mean(axis=0), products])


def _rank_z(scores: np.ndarray, is_target: np.ndarray) -> float:
    """The Mann-Whitney statistic, in standard deviations above chance."""
    m, n = is_target.sum(), (~is_target).sum()
    above = mannwhitneyu(scores[is_target], scores[~is_target], method="asymptotic")
    return (above.statistic - m * n / 2) / np.sqrt(m * n * (m + n + 1) / 12)
