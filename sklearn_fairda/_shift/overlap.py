"""Telling the domains apart: a test, their overlap, and the importance weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import kolmogorov, ndtr
from scipy.stats import mannwhitneyu
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.extmath import randomized_svd

from .._data.rows import Matrix, stack_rows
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
        rows = _with_products(stack_rows([source, target]))
        is_target = np.arange(rows.shape[0]) >= source.shape[0]
        # Each feature adds noise to the odds, so many need a stronger penalty.
        strength = float(np.clip(10 / rows.shape[1], 0.02, 1))
        model = LogisticRegression(C=strength, max_iter=1000, tol=1e-3)
        logits, z = np.empty(len(is_target)), []
        for held_out in folds_of(is_target, True, seed):
            kept = np.setdiff1d(np.arange(len(is_target)), held_out)
            model.fit(rows[kept], is_target[kept])
            logits[held_out] = model.decision_function(rows[held_out])
            z.append(_rank_z(logits[held_out], is_target[held_out]))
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
        """The ratios, with mean 1 and capped so that a few rows do not decide."""
        ratios = self.ratios + 1e-12
        capped = ratios.clip(max=ratios.mean() * np.cbrt(len(ratios)))
        return capped / capped.mean()


def compare_samples(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """Kolmogorov and Smirnov's gap and p-value, with ``weights`` on the ``source``."""
    weights = np.ones(len(source)) if weights is None else weights
    steps = np.r_[weights / weights.sum(), np.full(len(target), -1 / len(target))]
    ranks = np.unique(np.r_[source, target], return_inverse=True)[1]
    gap = np.abs(np.cumsum(np.bincount(ranks, steps))).max()
    return float(gap), float(kolmogorov(gap / np.linalg.norm(steps)))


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
