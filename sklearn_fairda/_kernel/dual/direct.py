"""Least squares by one factorisation, which every label and limit then shares."""

from dataclasses import replace
from itertools import count

import numpy as np

from .multipliers import Quadratic
from .problem import DualPoint, Limits, MarginObjective, Solution
from .spaces import Space


class DirectSolver:
    """Only the few multipliers need iterations, and one round nearly always does."""

    def __init__(
        self, space: Space, objective: MarginObjective, tol: float, max_iter: int
    ) -> None:
        self.space, self.objective = space, objective
        self.tol, self.max_iter = tol, max_iter
        self.ridge = space.factorize(objective.weights, objective.alpha)

    def __call__(
        self, signs: np.ndarray, limits: Limits, start: DualPoint | None
    ) -> Solution:
        space, objective = self.space, self.objective
        pull = objective.weights * signs
        quadratic = Quadratic(space, objective, self.ridge, pull, limits, start)
        for n_iter in count(1):
            coef, scores, multipliers = quadratic.advance()
            point = DualPoint(2 * (1 - signs * scores), multipliers)
            norm = space.squared_norm(coef, scores)
            solution = objective.assess(signs, limits, coef, scores, norm, point)
            if n_iter == self.max_iter or solution.is_within(self.tol):
                break
        return replace(solution, n_iter=n_iter)
