"""The multipliers of the limits, which every solver moves in the same way."""

import numpy as np

from .compiled import LimitState, sweep_limits
from .problem import DualPoint, Limits, MarginObjective
from .spaces import Ridge, Space


def limit_state(
    space: Space,
    objective: MarginObjective,
    limits: Limits,
    coupling: np.ndarray,
    start: DualPoint | None,
) -> LimitState:
    """The limits for the compiled loops; ``coupling`` is how the scores respond."""
    response = limits.rows @ coupling.T
    # A limit that every function meets has a response of pure rounding error.
    largest = (np.abs(limits.rows) @ np.sqrt(np.abs(space.diagonal))) ** 2
    void = response.diagonal() <= 1e-15 * largest / objective.alpha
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
        self,
        space: Space,
        objective: MarginObjective,
        ridge: Ridge,
        linear_term: np.ndarray,
        limits: Limits,
        start: DualPoint | None,
    ) -> None:
        # The function without limits, then its response to each multiplier.
        self.coefs = ridge(np.vstack([linear_term, limits.rows / 2]))
        self.scores = space.scores(self.coefs)
        self.state = limit_state(space, objective, limits, self.scores[1:], start)
        mixture = np.r_[1, self.state.multipliers]
        self.state.values[:] = limits.rows @ (mixture @ self.scores)

    def advance(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Improve the multipliers; return the coefficients, the scores and them."""
        sweep_limits(self.state, 1 + 10**6 // (10 + len(self.state.values)) ** 2)
        mixture = np.r_[1, self.state.multipliers]
        return mixture @ self.coefs, mixture @ self.scores, mixture[1:]
