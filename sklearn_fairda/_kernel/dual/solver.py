"""Choosing the method for a problem, and running its rounds.

Least squares takes one factorisation, which all labels and limits then share. The other
losses take dual coordinate ascent. That slows down as ``alpha`` falls or the rows'
norms grow, so on few features a slow logistic fit restarts from Newton's method.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np

from .ascent import Ascent
from .problem import DualPoint, Limits, Problem, Solution
from .quadratic import Quadratic, newton_start
from .spaces import FeatureSpace, Ridge, Space

# Beyond this, passes over the rows are much cheaper than the normal equations.
_MOST_FACTORED_FEATURES = 4096


@dataclass(eq=False)
class Solver:
    """Solves the ``Problem`` of any signs and limits, to ``Solution.is_within``."""

    space: Space
    loss: str
    weights: np.ndarray
    alpha: float
    tol: float
    max_iter: int
    # Once ascent has been too slow on one problem, later ones start with Newton.
    _needs_newton: bool = field(default=False, init=False)

    def __call__(
        self, signs: np.ndarray, limits: Limits | None, start: DualPoint | None
    ) -> Solution:
        limits = limits or Limits.of(np.zeros((0, len(signs))), 0, 0)
        problem = Problem(
            self.space, self.loss, self.weights, self.alpha, signs, limits
        )
        is_direct = self.loss == "squared" and (
            self._has_few_features or not isinstance(self.space, FeatureSpace)
        )
        rounds = (self._direct if is_direct else self._ascent)(problem, start)
        for n_iter, solution in enumerate(rounds, 1):
            if n_iter == self.max_iter or solution.is_within(self.tol):
                break
        return replace(solution, n_iter=n_iter)

    @property
    def _has_few_features(self) -> bool:
        width = self.space.matrix.shape[1]
        return isinstance(self.space, FeatureSpace) and width <= _MOST_FACTORED_FEATURES

    @cached_property
    def _ridge(self) -> Ridge:
        return self.space.factorize(self.weights, self.alpha)

    def _direct(self, problem: Problem, start: DualPoint | None) -> Iterator[Solution]:
        """Only the few multipliers need rounds, and one nearly always does."""
        quadratic = Quadratic(problem, self._ridge, self.weights * problem.signs, start)
        while True:
            coef, scores, multipliers = quadratic.advance()
            duals = 2 * (1 - problem.signs * scores)
            yield problem.assess(coef, scores, DualPoint(duals, multipliers))

    def _ascent(self, problem: Problem, start: DualPoint | None) -> Iterator[Solution]:
        ascent = Ascent(problem, start)
        has_newton = self.loss == "logistic" and self._has_few_features
        # The round by which ascent has cost about as much as Newton's method would.
        patience = 1 if self._needs_newton else 5 + self.space.matrix.shape[1] // 10
        for n_iter in count(1):
            if has_newton and n_iter == patience:
                self._needs_newton = True
                # Only soft limits are sure to allow the last solution.
                is_near = start is not None and problem.limits.softness.all()
                restart = newton_start(problem, ascent.assess() if is_near else None)
                ascent = Ascent(problem, restart)
                if (solution := ascent.assess()).is_within(self.tol):
                    yield solution
                    return
            ascent.advance()
            yield ascent.assess()
