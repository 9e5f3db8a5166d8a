"""Ridge problems under limits: least squares itself, and Newton's logistic steps."""

import numpy as np
from scipy.special import expit

from .compiled import LimitState, sweep_limits
from .problem import DualPoint, Problem, Solution
from .spaces import Ridge


def limit_state(
    problem: Problem, coupling: np.ndarray, start: DualPoint | None
) -> LimitState:
    """The limits for the compiled loops; ``coupling`` is how the scores respond."""
    limits = problem.limits
    response = limits.rows @ coupling.T
    # A limit that every function meets has a response of pure rounding error.
    largest = (np.abs(limits.rows) @ np.sqrt(np.abs(problem.space.diagonal))) ** 2
    void = response.diagonal() <= 1e-15 * largest / problem.alpha
    response[void] = response[:, void] = 0
    multipliers, values = np.zeros(len(response)), np.zeros(len(response))
    if start is not None and len(start.multipliers) == len(response):
        multipliers[~void] = start.multipliers[~void]
    return LimitState(
        response, limits.lower, limits.upper, limits.softness, multipliers, values
    )


class Quadratic:
    """A ridge problem under limits. Its optimum is linear in the multipliers."""

    def __init__(
        self, problem: Problem, ridge: Ridge, pull: np.ndarray, start: DualPoint | None
    ) -> None:
        # The function without limits, then its response to each multiplier.
        self.coefs = ridge(np.vstack([pull, problem.limits.rows / 2]))
        self.scores = problem.space.scores(self.coefs)
        self.state = limit_state(problem, self.scores[1:], start)
        mixture = np.r_[1, self.state.multipliers]
        self.state.values[:] = problem.limits.rows @ (mixture @ self.scores)

    def advance(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Improve the multipliers; return the coefficients, the scores and them."""
        sweep_limits(self.state, 1 + 10**6 // (10 + len(self.state.values)) ** 2)
        mixture = np.r_[1, self.state.multipliers]
        return mixture @ self.coefs, mixture @ self.scores, mixture[1:]


def newton_start(problem: Problem, near: Solution | None) -> DualPoint:
    """The dual point of the logistic optimum, reached by damped Newton steps.

    They start from ``near`` if its objective is below that of ``f = 0``.
    """
    space, signs = problem.space, problem.signs
    coef, scores = np.zeros(space.matrix.shape[1]), np.zeros(len(signs))
    point = DualPoint(expit(scores), np.zeros(len(problem.limits.rows)))

    def value_of(coef: np.ndarray, scores: np.ndarray) -> float:
        return problem.assess(coef, scores, point).objective

    if near is not None and value_of(near.coef, near.scores) < value_of(coef, scores):
        coef, scores = near.coef, near.scores
        point = DualPoint(expit(-signs * scores), near.start.multipliers)
    for _ in range(50):
        halves = problem.weights * point.duals / 2
        curvature = halves * (1 - point.duals)
        ridge = space.factorize(curvature, problem.alpha)
        step = Quadratic(problem, ridge, curvature * scores + halves * signs, point)
        new_coef, new_scores, multipliers = step.advance()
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
