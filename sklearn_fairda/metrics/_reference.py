"""A model's mean scores in each group, beside those of a model with the control.

The reference is fitted in two stages. First, trees and a linear model are cross-fitted
beside an offset for each group. Both are shrunk, which leaves part of every legitimate
effect to the offsets. So a small regression, again with offsets, then corrects the
trees' scores by the two models and by what the columns predict of the groups. A gap
between groups depends on an error of the scores only through that prediction, so this
removes the first stage's bias, as in targeted learning (van der Laan and Rubin, 2006).
The jackknife repeats only the second stage.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import ridge_regression
from sklearn.tree import ExtraTreeRegressor

from .._data.clues import Clues
from .._math.control import Control
from .._utils.out_of_fold import out_of_fold, shuffled_folds

_N_FOLDS, _ROUNDS, _RATE = 3, 60, 0.25
_TREE_ROWS = 5000
# Splits on noise would let the trees reach proxies that tell nothing of the labels.
_LEAST_GAIN = 4
_LEAST_CURVATURE = 0.01  # so that no Newton step is huge where the model is sure
_MOST_STEPS, _TOLERANCE = 30, 1e-4
# Only variation within the groups can tell a correction from the offsets. Where that is
# less than this share of its variation between them, the offsets prevail.
_LEAST_OVERLAP = 0.05


@dataclass(frozen=True, eq=False)
class Outcome:
    """Responses under the squared loss, or zeros and ones under the logistic loss."""

    y: np.ndarray
    is_binary: bool

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """The outcomes that these scores expect."""
        return expit(scores) if self.is_binary else scores

    def take(self, rows: np.ndarray) -> Self:
        """The outcomes of these rows."""
        return type(self)(self.y[rows], self.is_binary)

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope and curvature."""
        mean = self.mean(scores)
        curvature = mean * (1 - mean) if self.is_binary else np.ones_like(mean)
        return mean - self.y, curvature.clip(min=_LEAST_CURVATURE)

    def regress(
        self,
        features: np.ndarray,
        base: np.ndarray | float = 0.0,
        ridge: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """The coefficients of ``features`` that are added to the scores ``base``."""
        coef = np.zeros(features.shape[1])
        for _ in range(_MOST_STEPS if self.is_binary else 1):
            slope, curvature = self.derivatives(base + features @ coef)
            prior = np.diag(np.full_like(coef, curvature.sum()) * ridge)
            hessian = (features.T * curvature) @ features + prior
            step = np.linalg.lstsq(hessian, slope @ features + prior @ coef, 1e-10)[0]
            size = (features @ step).std() + abs(features.mean(axis=0) @ step)
            coef -= step / max(size, 1) if self.is_binary else step
            if size < _TOLERANCE:
                break
        return coef

    def expected(self, scores: np.ndarray) -> np.ndarray:
        """The outcomes of ``scores``, plus the constant that makes their mean right."""
        return self.mean(scores + self.regress(np.ones((len(scores), 1)), scores))


@dataclass(frozen=True, eq=False)
class Comparison:
    """The ``clues`` that a model uses, and what they predict of the groups.

    ``terms`` are a constant and an orthonormal basis of the groups' effects.
    """

    clues: Clues
    terms: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, clues: Clues, terms: np.ndarray) -> Self:
        """From any ``terms`` that span the groups' effects."""
        basis, sizes, _ = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
        basis = basis[:, sizes > 1e-8 * sizes[0]] * np.sqrt(len(terms))
        predicted = clues.predict(basis, _N_FOLDS, n_trees=32)
        return cls(clues, np.column_stack([np.ones(len(terms)), basis]), predicted)

    def means(
        self,
        scores: np.ndarray,
        outcome: Outcome,
        members: np.ndarray,
        blocks: np.ndarray,
    ) -> np.ndarray:
        """The groups' mean calibrated ``scores``, and then those of the reference.

        Each has a row for all rows, and then one for leaving out each of ``blocks``.
        """
        unit = 1.0
        if not outcome.is_binary:
            unit = outcome.y.std() or 1.0
            outcome = Outcome((outcome.y - outcome.y.mean()) / unit, is_binary=False)
        spread = scores.std() or 1.0
        standard = (scores - scores.mean()) / spread
        folds = shuffled_folds(len(scores), _N_FOLDS, 0)
        first = out_of_fold(partial(self._first_stage, outcome), folds)
        features = np.column_stack([first, self.predicted])
        between = np.square(features.T @ self.terms[:, 1:] / len(scores)).sum(axis=1)
        ridge = np.append(_LEAST_OVERLAP * between, np.zeros(self.terms.shape[1]))

        means = []
        for block in range(-1, blocks.max() + 1):
            rows = np.flatnonzero(blocks != block)
            known, terms, own = outcome.take(rows), self.terms[rows], standard[rows]
            # The right slope is one for a model that ignores the groups, and another
            # for one that controlled for them. A model keeps its own if it is between.
            slopes = [
                known.regress(np.column_stack([own, beside]))[0]
                for beside in (terms[:, :1], terms)
            ]
            own = own * np.median([*slopes, spread / unit])
            trees, more = first[rows, 0], features[rows]
            coef = known.regress(np.column_stack([more, terms]), trees, ridge)
            both = map(known.expected, (own, trees + more @ coef[: more.shape[1]]))
            means.append(np.array([*both]) @ members[rows] / members[rows].sum(axis=0))
        return unit * np.swapaxes(means, 0, 1)

    def _first_stage(
        self, outcome: Outcome, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """The scores of the trees and of the linear model, without their offsets."""
        rng = np.random.RandomState(0)
        tree = ExtraTreeRegressor(
            max_depth=5, min_samples_leaf=20, max_features=None, random_state=rng
        )
        ranks, terms, known = self.clues.ranks, self.terms[train], outcome.take(train)
        prior = np.eye(terms.shape[1]) / 100  # all but flat
        control = Control(sparse.csr_array(terms), prior, 1, np.asarray)
        control.offsets[:, 0] = known.regress(terms)
        scores = np.zeros(len(ranks))
        for _ in range(_ROUNDS):
            total = scores[train] + terms @ control.offsets[:, 0]
            slope, curvature = known.derivatives(total)
            control.absorb(slope[:, np.newaxis], curvature[:, np.newaxis])
            rows = rng.permutation(len(train))[:_TREE_ROWS]
            steps = -slope[rows] / curvature[rows]
            # A gain is a chi-squared statistic, once it is divided by the noise.
            noise = np.mean(steps**2 * curvature[rows]) / curvature[rows].sum()
            tree.min_impurity_decrease = _LEAST_GAIN * noise
            tree.fit(ranks[train[rows]], steps, curvature[rows], check_input=False)
            scores += _RATE * tree.predict(ranks, check_input=False)
        linear = self.clues.linear[train]
        within = linear - terms @ np.linalg.lstsq(terms, linear, rcond=None)[0]
        coef = ridge_regression(within, known.y, len(train) / 100, solver="cholesky")
        both = np.column_stack([scores, self.clues.linear @ coef])
        return both[test] - both.mean(axis=0)
