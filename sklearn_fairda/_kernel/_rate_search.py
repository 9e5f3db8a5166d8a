"""Moving a constraint on the scores until the rates of the decisions meet a limit.

A group's rate is a step function of a shift in its scores, so sorted scores say what
shift would bring each group into a band of rates. The model cannot shift a group
alone, as it never sees the groups: each step asks for a change in the group's mean
score near the decision boundary, refits, and looks again. Groups inside the band end
up with no force on them.

The constants only steer the search. Every model is judged by its true rates.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from .._data.limit import GroupLimit
from .._utils.models import two_columns
from ._constraints import covariance_rows
from ._training import Population
from .dual.problem import Limits, Solution
from .dual.solver import Solver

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


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution for each output, and a number to add to their intercept."""

    solutions: list[Solution]
    shift: float = 0.0

    @property
    def scores(self) -> np.ndarray:
        """The scores, with a row for each output."""
        return np.array([solution.scores for solution in self.solutions]) + self.shift


def meet_rate_limit(
    solve: Solver,
    signs: np.ndarray,
    population: Population,
    plain: Fit,
    has_intercept: bool,
) -> Fit:
    """The most accurate model found from ``plain`` within the limit, or the nearest."""
    limit, search = population.limit, _Search(solve, signs, population, plain)
    fit, aim, n_successes, n_iter = plain, _AIM, 0, np.zeros(len(signs), int)
    best, best_rank = plain, (np.inf, np.inf)
    for n_steps in range(_MOST_STEPS):
        if n_steps:
            fit = search.step(fit, aim)
        n_iter += [solution.n_iter for solution in fit.solutions]
        usage, candidates = limit.usage(population.rates(fit.scores)), [fit]
        # Few features cannot move many groups separately, but one threshold may do.
        if has_intercept and len(signs) == 1 and (n_steps or usage > 1):
            margins = population.direction * fit.scores[0]
            if (cutoff := _best_cutoff(population, margins, solve.weights)) is not None:
                candidates.append(replace(fit, shift=-population.direction * cutoff))
        for each in candidates:
            used = limit.usage(population.rates(each.scores))
            wrong = population.predicted(each.scores) != population.labels
            if (rank := (max(float(used), 1), solve.weights @ wrong)) < best_rank:
                best, best_rank = each, rank
        n_successes += bool(usage <= 1)
        if usage <= 1 and (
            not n_steps or usage >= _ENOUGH_USAGE or n_successes == _MOST_SUCCESSES
        ):
            break
        if usage > 1 and n_steps >= _PATIENCE:
            aim *= _NARROWING
    counted = zip(best.solutions, n_iter.tolist(), strict=True)
    return Fit([replace(solution, n_iter=n) for solution, n in counted], best.shift)


def _offsets(population: Population) -> np.ndarray:
    """Those of the rates of positive decisions, by positive class, set and group."""
    sign = -1 if population.limit.constraint == "false_negative_rate" else 1
    shape = (*population.compared.shape[:2], len(population.groups.labels))
    return sign * np.resize(population.offsets, shape)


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
    rates = selected[1:] / selected[0] + _offsets(population)[0]
    is_allowed = limit.usage(rates) <= 1 - 1e-9
    gains = above(weights * signs).sum(axis=1)  # over predicting no positive
    useful = np.flatnonzero(is_allowed & (gains[1:] > max(gains[0], 0) + 1e-12))
    return cutoffs[useful[gains[1:][useful].argmax()]] if len(useful) else None


class _Search:
    """The search's state, indexed by positive class, compared rows and group."""

    def __init__(
        self, solve: Solver, signs: np.ndarray, population: Population, plain: Fit
    ) -> None:
        self.solve, self.signs, self.population = solve, signs, population
        weights, margins = population.weights, self._margins(plain)
        self.widths = np.abs(margins) @ weights + 1e-12
        # A plain mean could be met by moving scores far from the boundary, which costs
        # little loss, inflates the norm and changes no decision.
        bumps = np.exp(-np.square(margins / self.widths[:, np.newaxis]))
        rows = covariance_rows(population, len(weights), every_group=True)
        self.rows = [
            population.direction * a * bump / (weights @ bump)
            for a, bump in zip(rows.values(), bumps, strict=True)
        ]
        totals = np.apply_along_axis(population.groups.totals, 2, population.compared)
        self.shares = totals / population.compared.sum(axis=2, keepdims=True)
        self.forces, self.last_move = np.zeros((2, *self.shares.shape))
        self.gains = np.ones_like(self.shares)

    def _margins(self, fit: Fit) -> np.ndarray:
        """How far each positive class is ahead of the best other class."""
        scores = two_columns(fit.scores.T).T
        second, best = np.sort(scores, axis=0)[-2:]
        margins = scores - np.where(scores == best, second, best)
        return margins[self.population.limit.positive_codes]

    def step(self, fit: Fit, aim: float) -> Fit:
        """Refit towards rates that use the share ``aim`` of the limit."""
        limit = self.population.limit.scaled(aim)
        margins, solutions = self._margins(fit), list(fit.solutions)
        for k, output in enumerate(self.population.outputs):
            shares, forces, gains = self.shares[k], self.forces[k], self.gains[k]
            sets = range(len(shares))
            move = np.array([self._move((k, j), margins[k], limit) for j in sets])
            gains *= np.where(move * self.last_move[k] < 0, _GAIN_DOWN, _GAIN_UP)
            np.minimum(gains, _MOST_GAIN, out=gains)
            self.last_move[k] = move
            longest = _LONGEST_MOVE * self.widths[k]
            asked = shares * np.clip(gains * move, -longest, longest)
            # Soft targets can always be approached, even by a model with few features.
            # Before the move is added, these would leave the forces as they are.
            softness, last = shares / _STIFFNESS, solutions[output]
            targets = (
                self.rows[k] @ last.scores + (softness * forces / 2 + asked).ravel()
            )
            limits = Limits.of(self.rows[k], targets, targets, softness.ravel())
            solutions[output] = self.solve(self.signs[output], limits, last.start)
            forces[:] = solutions[output].start.multipliers.reshape(shares.shape)
            forces -= np.sum(shares * forces, axis=1, keepdims=True)
        return Fit(solutions)

    def _move(
        self, rate: tuple[int, int], margins: np.ndarray, limit: GroupLimit
    ) -> np.ndarray:
        """The change in each group's scores that would put this rate in one band.

        The forces stand for the shifts made so far, which are undone where possible.
        """
        weights, codes = self.population.compared[rate], self.population.groups.codes
        curves = []  # each group's rate against the shift in its scores
        for group, offset in enumerate(_offsets(self.population)[rate]):
            rows = np.flatnonzero((codes == group) & (weights > 0))
            rows = rows[np.argsort(-margins[rows])]
            steps = weights[rows] / weights[rows].sum()
            curves.append((np.cumsum(steps) - steps / 2 + offset, -margins[rows]))

        def moves(lowest_rate: float) -> np.ndarray:
            edges = [lowest_rate, limit.ceiling(lowest_rate)]
            least, most = np.transpose([np.interp(edges, *curve) for curve in curves])
            return np.clip(-self.forces[rate], least, most)

        def net(lowest_rate: float) -> float:
            return self.shares[rate] @ moves(lowest_rate)

        # Centred limits cannot move all groups one way, which places the band.
        lowest = -limit.ceiling(0)
        if net(lowest) >= 0:
            return moves(lowest) - net(lowest)
        if net(1) <= 0:
            return moves(1) - net(1)
        return moves(brentq(net, lowest, 1, xtol=1e-6))
