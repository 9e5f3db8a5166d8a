"""Moving a constraint on the scores until the rates of the decisions meet a limit.

A group's rate is a step function of a shift in its scores, so sorted scores say what
shift would bring each group into a band of rates. The model cannot shift a group
alone, as it never sees the groups: each step asks for a change in the group's mean
score near the decision boundary, refits, and looks again. Groups inside the band end
up with no force on them.

The constants only steer the search. Every model is judged by its true rates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq

from .._data.groups import Groups
from .._utils.models import two_columns
from ._constraints import covariance_rows
from ._training import Population, TrainingRows, predicted_codes
from .dual.problem import Limits, Solution, Solver

# The budget of models, the plain one included.
_MOST_STEPS = 60
# A model that uses this share of the limit ends the search, as the rest would buy
# little. So do several that use less: rates move in jumps, and may never land there.
_ENOUGH_USAGE, _MOST_SUCCESSES = 0.95, 8
# The band is aimed inside that range, since a refit lands near its target, not on it.
_AIM = 0.98
# If the first steps miss the limit, refits scatter more widely than that, so each
# further miss narrows the band. This factor leaves 7% of it at the last step.
_PATIENCE, _NARROWING = 8, 0.95
# A refit makes only a part of the requested move. So each group has a gain, with the
# rule and the factors of Rprop: halved after an overshoot, else raised by a fifth.
_GAIN_DOWN, _GAIN_UP, _MOST_GAIN = 0.5, 1.2, 4.0
# The price of missing a group's mean score by 1. Against a loss of curvature c, a refit
# makes s / (s + c) of a move that the features allow, and c is at most 1.
_STIFFNESS = 5.0
# The longest move, beside the width of the bump that weights a group's mean. A longer
# one says little of the rates, and piles up forces on groups that cannot follow.
_LONGEST_MOVE = 0.5
_MOST_CUTOFFS = 512


def meet_rate_limit(
    solve: Solver, training: TrainingRows, plain: list[Solution], *, has_intercept: bool
) -> tuple[list[Solution], float]:
    """The most accurate model found within the limit, or else the nearest to it.

    The number is to be added to its intercept. The search starts from ``plain``.
    """
    population, weights = training.own, training.loss_weights
    assert population is not None
    labels = predicted_codes(training.signs)

    def judge(scores: np.ndarray) -> tuple[float, float]:
        usage = population.limit.usage(population.rates(scores))
        return float(usage), weights @ (predicted_codes(scores) != labels)

    search = _Search(solve, training.signs, population, plain)
    solutions, aim, n_successes, n_iter = plain, _AIM, 0, np.zeros(len(plain), int)
    best, best_shift, best_rank = plain, 0.0, (np.inf, np.inf)
    for n_steps in range(_MOST_STEPS):
        if n_steps:
            solutions = search.step(solutions, aim)
        n_iter += [solution.n_iter for solution in solutions]
        scores, shifts = np.array([solution.scores for solution in solutions]), [0.0]
        usage = judge(scores)[0]
        # Few features cannot move many groups separately, but one threshold may do.
        if has_intercept and len(scores) == 1 and (n_steps or usage > 1):
            margins = population.direction * scores[0]
            if (cutoff := _best_cutoff(population, margins, weights)) is not None:
                shifts.append(-population.direction * cutoff)
        for shift in shifts:
            used, errors = judge(scores + shift)
            if (rank := (max(used, 1), errors)) < best_rank:
                best, best_shift, best_rank = solutions, shift, rank
        n_successes += usage <= 1
        if usage <= 1 and (
            not n_steps or usage >= _ENOUGH_USAGE or n_successes == _MOST_SUCCESSES
        ):
            break
        if usage > 1 and n_steps >= _PATIENCE:
            aim *= _NARROWING
    counted = zip(best, n_iter.tolist(), strict=True)
    return [replace(solution, n_iter=n) for solution, n in counted], best_shift


def _best_cutoff(
    population: Population, margins: np.ndarray, weights: np.ndarray
) -> float | None:
    """For two classes, the most accurate decision threshold within the limit.

    ``margins`` favour the positive class, and ``weights`` are those of the errors.
    ``None`` if no such cutoff is more accurate than a constant decision.
    """
    groups, limit, (sets,) = population.groups, population.limit, population.compared
    signs = np.where(population.labels == limit.positives[0], 1, -1)
    values = np.unique(margins[population.weights > 0])
    # Cut only between scores that are too far apart for rounding to reorder them.
    apart = np.diff(values) > 1e-6 * np.ptp(values)
    cutoffs = (values[1:] + values[:-1])[apart] / 2
    cutoffs = cutoffs[:: 1 + len(cutoffs) // _MOST_CUTOFFS]
    shape = (len(cutoffs) + 1, len(groups.labels))
    cells = np.searchsorted(cutoffs, margins) * shape[1] + groups.codes

    def above(amounts: np.ndarray) -> np.ndarray:
        """Each group's total above minus infinity, and then above each cutoff."""
        totals = np.bincount(cells, amounts, np.prod(shape)).reshape(shape)
        return totals[::-1].cumsum(axis=0)[::-1]

    selected = np.stack([above(each) for each in sets], axis=1)
    is_allowed = limit.usage(selected[1:] / selected[0]) <= 1 - 1e-9
    gains = above(weights * signs).sum(axis=1)  # over predicting no positive
    useful = np.flatnonzero(is_allowed & (gains[1:] > max(gains[0], 0) + 1e-12))
    return cutoffs[useful[gains[1:][useful].argmax()]] if len(useful) else None


class _Search:
    """The search's state, indexed by positive class, compared rows and group."""

    def __init__(
        self,
        solve: Solver,
        signs: np.ndarray,
        population: Population,
        plain: list[Solution],
    ) -> None:
        self.solve, self.signs, self.population = solve, signs, population
        weights = population.weights
        margins = self._margins(plain)
        self.widths = np.abs(margins) @ weights + 1e-12
        # A plain mean could be met by moving scores far from the boundary, which costs
        # little loss, inflates the norm and changes no decision.
        bumps = np.exp(-np.square(margins / self.widths[:, np.newaxis]))
        rows = covariance_rows(population, len(weights), every_group=True)
        self.rows = [
            population.direction * a * bump / (weights @ bump)
            for a, bump in zip(rows, bumps, strict=True)
        ]
        self.cells = [
            [_Cells.of(population.groups, compared) for compared in sets]
            for sets in population.compared
        ]
        self.shares = np.array([[each.shares for each in sets] for sets in self.cells])
        self.forces, self.last_move = np.zeros((2, *self.shares.shape))
        self.gains = np.ones_like(self.shares)

    def _margins(self, solutions: list[Solution]) -> np.ndarray:
        """How far each positive class is ahead of the best other class."""
        scores = two_columns(np.transpose([s.scores for s in solutions])).T
        second, best = np.sort(scores, axis=0)[-2:]
        margins = scores - np.where(scores == best, second, best)
        return margins[self.population.limit.positive_codes]

    def step(self, solutions: list[Solution], aim: float) -> list[Solution]:
        """Refit towards rates that use the share ``aim`` of the limit."""
        highest_rate = self.population.limit.scaled(aim).ceiling
        margins, solutions = self._margins(solutions), list(solutions)
        for k, output in enumerate(self.population.outputs):
            shares, forces, gains = self.shares[k], self.forces[k], self.gains[k]
            move = np.array(
                [
                    cells.move(margins[k], force, highest_rate)
                    for cells, force in zip(self.cells[k], forces, strict=True)
                ]
            )
            gains *= np.where(move * self.last_move[k] < 0, _GAIN_DOWN, _GAIN_UP)
            np.minimum(gains, _MOST_GAIN, out=gains)
            self.last_move[k] = move
            longest = _LONGEST_MOVE * self.widths[k]
            # Soft targets can always be approached, even by a model with few features.
            # Before the move is added, these would leave the forces as they are.
            softness, last = shares / _STIFFNESS, solutions[output]
            offsets = softness * forces / 2 + shares * np.clip(
                gains * move, -longest, longest
            )
            targets = self.rows[k] @ last.scores + offsets.ravel()
            limits = Limits.of(self.rows[k], targets, targets, softness.ravel())
            solutions[output] = self.solve(self.signs[output], limits, last.start)
            forces[:] = solutions[output].start.multipliers.reshape(shares.shape)
            forces -= np.sum(shares * forces, axis=1, keepdims=True)
        return solutions


@dataclass(frozen=True, eq=False)
class _Cells:
    """The members of each group in one set of compared rows, and their weights."""

    members: list[np.ndarray]
    weights: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, groups: Groups, weights: np.ndarray) -> Self:
        members = [
            np.flatnonzero((groups.codes == code) & (weights > 0))
            for code in range(len(groups.labels))
        ]
        return cls(members, weights, groups.totals(weights) / weights.sum())

    def move(
        self,
        margins: np.ndarray,
        forces: np.ndarray,
        highest_rate: Callable[[float], float],
    ) -> np.ndarray:
        """The change in each group's scores that would put all rates in one band.

        ``forces`` stand for the shifts made so far, which are undone where possible.
        """
        curves = []
        for members in self.members:
            order = members[np.argsort(-margins[members])]
            weights = self.weights[order] / self.weights[order].sum()
            curves.append((np.cumsum(weights) - weights / 2, -margins[order]))

        def moves(lowest_rate: float) -> np.ndarray:
            edges = [lowest_rate, highest_rate(lowest_rate)]
            least, most = np.transpose([np.interp(edges, *curve) for curve in curves])
            return np.clip(-forces, least, most)

        def net(lowest_rate: float) -> float:
            return self.shares @ moves(lowest_rate)

        # Centred limits cannot move all groups one way, which places the band.
        lowest = -highest_rate(0)
        if net(lowest) >= 0:
            return moves(lowest) - net(lowest)
        if net(1) <= 0:
            return moves(1) - net(1)
        return moves(brentq(net, lowest, 1, xtol=1e-6))
