"""A fresh start for the logistic dual, from Newton's method on few features.

Coordinate ascent slows down as ``alpha`` falls or the rows' norms grow. Newton's
method does not, but each of its steps costs as much as many passes.
"""

import numpy as np
from scipy.special import expit

from .multipliers import Quadratic
from .problem import DualPoint, Limits, MarginObjective, Solution
from .spaces import MOST_FACTORED_FEATURES, FeatureSpace, GramSpace


def newton_patience(
    space: GramSpace | FeatureSpace, objective: MarginObjective
) -> int | None:
    """The round by which ascent has cost about as much as Newton's method would."""
    width = space.matrix.shape[1]
    is_narrow = isinstance(space, FeatureSpace) and width <= MOST_FACTORED_FEATURES
    return 5 + width // 10 if is_narrow and objective.loss == "logistic" else None


def newton_start(
    space: GramSpace | FeatureSpace,
    objective: MarginObjective,
    signs: np.ndarray,
    limits: Limits,
    near: Solution | None = None,
) -> DualPoint:
    """The dual point of the optimum, reached by damped steps.

    They start from ``near`` if its objective is below that of ``f = 0``.
    """
    coef, scores = np.zeros(space.matrix.shape[1]), np.zeros(len(signs))
    point = DualPoint(expit(scores), np.zeros(len(limits.rows)))

    def value_of(coef: np.ndarray, scores: np.ndarray) -> float:
        norm = space.squared_norm(coef, scores)
        return objective.assess(signs, limits, coef, scores, norm, point).objective

    if near is not None and value_of(near.coef, near.scores) < value_of(coef, scores):
        coef, scores = near.coef, near.scores
        point = DualPoint(expit(-signs * scores), near.start.multipliers)
    for _ in range(50):
        halves = objective.weights * point.duals / 2
        curvature = halves * (1 - point.duals)
        ridge = space.factorize(curvature, objective.alpha)
        pull = curvature * scores + halves * signs
        quadratic = Quadratic(space, objective, ridge, pull, limits, point)
        new_coef, new_scores, multipliers = quadratic.advance()
        change = np.abs(new_scores - scores).max()
        # Short steps are safe, and too short for the objective to judge.
        while change > 0.1 and value_of(new_coef, new_scores) > value_of(coef, scores):
            new_coef, new_scores = (coef + new_coef) / 2, (scores + new_scores) / 2
            change /= 2
        coef, scores = new_coef, new_scores
        point = DualPoint(expit(-signs * scores), multipliers)
        if change < 1e-7:
            break
    return point
