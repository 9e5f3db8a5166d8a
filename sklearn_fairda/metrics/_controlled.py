"""Models that control for the groups: a score, plus an offset for each group.

They are the reference of ``proxy_effect``, and need nothing but scikit-learn.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.tree import ExtraTreeRegressor

_ROUNDS, _RATE = 100, 0.15
_TREE_ROWS = 5000
_LEAST_CURVATURE = 0.01  # so that no Newton step is huge where the model is sure


@dataclass(frozen=True, eq=False)
class Outcome:
    """Responses under the squared loss, or zeros and ones under the logistic loss."""

    y: np.ndarray
    is_binary: bool

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """The outcomes that these scores expect."""
        return expit(scores) if self.is_binary else scores

    def take(self, rows: np.ndarray) -> "Outcome":
        """The outcomes of these rows."""
        return Outcome(self.y[rows], self.is_binary)

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and the loss's curvature."""
        mean = self.mean(scores)
        curvature = mean * (1 - mean) if self.is_binary else np.ones_like(mean)
        return self.y - mean, curvature.clip(min=_LEAST_CURVATURE)

    def coefficients(
        self, terms: np.ndarray, scores: np.ndarray | float, n_steps: int
    ) -> np.ndarray:
        """Those of ``terms``, added to ``scores``, after some Newton steps from 0."""
        coef = np.zeros(terms.shape[1])
        for _ in range(n_steps if self.is_binary else 1):
            residuals, curvature = self.derivatives(scores + terms @ coef)
            hessian = (terms.T * curvature) @ terms
            coef += np.linalg.lstsq(hessian, terms.T @ residuals, rcond=1e-10)[0]
        return coef

    def constant(self, scores: np.ndarray) -> float:
        """What must be added to ``scores`` for their mean to be that of ``y``."""
        if not self.is_binary:
            return float(np.mean(self.y - scores))
        share = np.clip(self.y.mean(), 1e-9, 1 - 1e-9)
        ends = logit(share) - scores.max() - 1, logit(share) - scores.min() + 1
        return float(brentq(lambda c: expit(scores + c).mean() - share, *ends))


def controlled_trees(
    features: np.ndarray,
    terms: np.ndarray,
    outcome: Outcome,
    train: np.ndarray,
    test: np.ndarray,
) -> np.ndarray:
    """Boost trees beside offsets in ``terms``, and predict the ``test`` rows.

    The offsets take full steps and the trees small ones, so the offsets get whatever
    either could explain. The first column of the result has them replaced by one
    constant, and the second keeps them.
    """
    rng = np.random.RandomState(0)
    tree = ExtraTreeRegressor(
        max_depth=5, min_samples_leaf=20, max_features=None, random_state=rng
    )
    seen, own, known = features[train], terms[train], outcome.take(train)
    scores, coef = np.zeros(len(features)), known.coefficients(own, 0.0, 5)
    for _ in range(_ROUNDS):
        residuals, curvature = known.derivatives(scores[train] + own @ coef)
        rows = rng.permutation(len(train))[:_TREE_ROWS]
        steps = residuals[rows] / curvature[rows]
        tree.fit(seen[rows], steps, curvature[rows], check_input=False)
        scores += _RATE * tree.predict(features, check_input=False)
        coef += known.coefficients(own, scores[train] + own @ coef, 1)
    blind = scores[test] + known.constant(scores[train])
    return outcome.mean(np.column_stack([blind, scores[test] + terms[test] @ coef]))


def calibrated(
    scores: np.ndarray, terms: np.ndarray, outcome: Outcome, *, has_scale: bool
) -> np.ndarray:
    """The outcomes that a model's scores expect, once their scale is right.

    The right slope is one for a model that ignores the groups, and another for one that
    controlled for them. Scores that have a scale keep it if it lies between the two.
    """
    spread = scores.std() or 1.0
    standard = (scores - scores.mean()) / spread
    slope, controlled = (
        outcome.coefficients(np.column_stack([standard, beside]), 0.0, 30)[0]
        for beside in (np.ones(len(scores)), terms)
    )
    if has_scale:
        slope = np.median([slope, controlled, spread])
    return outcome.mean(slope * standard + outcome.constant(slope * standard))
