"""A model's mean scores in each group, beside those of a model with the control.

The reference is fitted in two stages. First, boosted trees are cross-fitted beside an
offset for each group. They are shrunk, which leaves part of every legitimate effect to
the offsets. So a regression, again with offsets, then corrects their scores by the
columns and by what these predict of the groups. A gap between groups depends on an
error of the scores only through that prediction, so this removes the trees' bias, as in
targeted learning (van der Laan and Rubin, 2006). The jackknife repeats this stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.tree import ExtraTreeRegressor

from .._data.clues import Clues
from .._math.control import Control
from .._utils.out_of_fold import out_of_fold, shuffled_folds

_N_FOLDS, _ROUNDS, _RATE = 3, 60, 0.25
_TREE_ROWS, _MOST_FEATURES = 5000, 200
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

    def derivatives(
        self, scores: np.ndarray, least: float = 1e-9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope, and its curvature or at ``least`` so much."""
        mean = self.mean(scores)
        curvature = mean * (1 - mean) if self.is_binary else np.ones_like(mean)
        return mean - self.y, curvature.clip(min=least)

    def regress(
        self,
        features: np.ndarray,
        base: np.ndarray | float = 0.0,
        prior: np.ndarray | float = 0.0,
        blocks: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        """The coefficients of ``features`` that are added to the scores ``base``.

        ``prior`` is their precision. The first row of the result is from all rows, and
        each further one is a Newton step away from it, without one of the ``blocks``.
        """
        coef = np.zeros(features.shape[1])
        for _ in range(_MOST_STEPS):
            slope, curvature = self.derivatives(base + features @ coef)
            hessian = (features.T * curvature) @ features
            hessian[np.diag_indices(len(coef))] += prior + _TOLERANCE
            step = np.linalg.solve(hessian, slope @ features + prior * coef)
            size = np.sqrt(np.square(features @ step) @ curvature / curvature.sum())
            coef -= step / max(size, 1) if self.is_binary else step
            if size < _TOLERANCE:
                break
        found = [coef]
        for rows in blocks:
            own = features[rows]
            rest = hessian - (own.T * curvature[rows]) @ own
            found.append(coef + np.linalg.solve(rest, slope[rows] @ own))
        return np.array(found)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        """The outcomes of ``scores``, plus the constant that makes their mean right."""
        return self.mean(scores + self.regress(np.ones((len(scores), 1)), scores)[0])


@dataclass(frozen=True, eq=False)
class Comparison:
    """The columns that a model uses, as ``ranks`` for trees and as ``features``.

    ``terms`` are a constant and an orthonormal basis of the groups' effects.
    """

    ranks: np.ndarray
    features: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(cls, clues: Clues, terms: np.ndarray) -> Self:
        """From any ``terms`` that span the groups' effects."""
        basis, sizes, _ = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
        basis = basis[:, sizes > 1e-8 * sizes[0]] * np.sqrt(len(terms))
        # The columns that differ most between the groups matter most for a gap.
        order = np.argsort(-_between(clues.linear, basis), kind="stable")
        linear = clues.linear[:, order[: min(_MOST_FEATURES, len(terms) // 10)]]
        features = np.column_stack([clues.predict(basis, _N_FOLDS, 32), linear])
        return cls(clues.ranks, features, np.column_stack([np.ones(len(terms)), basis]))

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
        trees = out_of_fold(partial(self._trees, outcome), folds)
        left_out = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]

        # The right slope is one for a model that ignores the groups, and another for
        # one that controlled for them. A model keeps its own if it lies between.
        blind, controlled = (
            outcome.regress(np.column_stack([standard, beside]), blocks=left_out)[:, 0]
            for beside in (self.terms[:, :1], self.terms)
        )
        slopes = np.clip(spread / unit, *np.sort([blind, controlled], axis=0))

        features = np.column_stack([trees, self.features])
        shrunk = _LEAST_OVERLAP * _between(features, self.terms[:, 1:])
        offsets = self.terms @ outcome.regress(self.terms, trees, 1.0)[0]
        weight = outcome.derivatives(trees + offsets)[1].sum()
        # Each coefficient also has a prior variance of 1, which rare levels need.
        prior = np.append(1 + weight * shrunk, np.zeros(self.terms.shape[1]))
        design = np.column_stack([features, self.terms])
        coefs = outcome.regress(design, trees, prior, left_out)[:, : len(shrunk)]

        means, nothing = [], np.zeros(0, np.intp)
        for slope, coef, out in zip(slopes, coefs, [nothing, *left_out], strict=True):
            rows = np.delete(np.arange(len(scores)), out)
            both = slope * standard, trees + features @ coef
            expected = [outcome.take(rows).expected(each[rows]) for each in both]
            means.append(np.array(expected) @ members[rows] / members[rows].sum(axis=0))
        return unit * np.swapaxes(means, 0, 1)

    def _trees(
        self, outcome: Outcome, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """The trees' scores of the ``test`` rows, without their offsets."""
        rng = np.random.RandomState(0)
        tree = ExtraTreeRegressor(
            max_depth=5, min_samples_leaf=20, max_features=None, random_state=rng
        )
        ranks, terms, known = self.ranks, self.terms[train], outcome.take(train)
        prior = np.eye(terms.shape[1]) / 100  # all but flat
        control = Control(sparse.csr_array(terms), prior, 1, np.asarray)
        control.offsets[:, 0] = known.regress(terms, prior=1.0)[0]
        scores = np.zeros(len(ranks))
        for _ in range(_ROUNDS):
            total = scores[train] + terms @ control.offsets[:, 0]
            slope, curvature = known.derivatives(total, _LEAST_CURVATURE)
            control.absorb(slope[:, np.newaxis], curvature[:, np.newaxis])
            rows = rng.permutation(len(train))[:_TREE_ROWS]
            steps = -slope[rows] / curvature[rows]
            # A gain is a chi-squared statistic, once it is divided by the noise.
            noise = np.mean(steps**2 * curvature[rows]) / curvature[rows].sum()
            tree.min_impurity_decrease = _LEAST_GAIN * noise
            tree.fit(ranks[train[rows]], steps, curvature[rows], check_input=False)
            scores += _RATE * tree.predict(ranks, check_input=False)
        return scores[test] - scores.mean()


def _between(features: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The variance of each feature between the groups."""
    return np.square(features.T @ basis / len(basis)).sum(axis=1)
