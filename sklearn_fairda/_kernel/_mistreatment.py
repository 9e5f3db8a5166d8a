"""Disparate mistreatment, ``|a @ min(0, y f)| <= c``, by convex–concave iterations.

On the side where it binds, the constraint is a convex term less another. Each
iteration replaces the second by its tangent at the last solution. The first is the
largest of finitely many linear functions, one for each set of misclassified rows,
so the convex problem that remains is solved by cutting planes.
"""

from dataclasses import dataclass, replace

import numpy as np

from ._constraints import covariances
from .dual.problem import DualPoint, Limits, Solution, Solver

_MOST_ITERATIONS = 50
_MOST_CUTS = 30


@dataclass(frozen=True, eq=False)
class _Cut:
    """The convex term of one constraint, as it is when ``wrong`` rows are wrong."""

    constraint: int
    wrong: np.ndarray
    multiplier: float = 0.0


def limit_mistreatment(
    solve: Solver,
    signs: np.ndarray,
    rows: np.ndarray,
    threshold: float,
    tol: float,
    start: DualPoint | None,
) -> Solution:
    """A local optimum, reached from the model without constraints."""

    def values_of(solution: Solution) -> np.ndarray:
        return covariances("error_rate", rows, signs, solution.scores)

    solution = solve(signs, Limits.none(len(signs)), start)
    n_iter, sides = solution.n_iter, np.zeros(len(rows))
    cuts: list[_Cut] = []
    for _ in range(_MOST_ITERATIONS):
        before, values = solution, values_of(solution)
        binding = np.isin(np.arange(len(rows)), [cut.constraint for cut in cuts])
        sides = np.where(binding, sides, np.where(values < 0, -1, 1))
        # Each constraint is now  signed @ max(0, -y f) <= threshold.
        signed = -sides[:, np.newaxis] * rows
        tangent = np.minimum(signed, 0) * (signs * solution.scores < 0)
        # A rough answer will do until the iterations settle.
        slack = max(tol, 0.02 * (np.abs(values).max() - threshold))
        for n_cuts in range(_MOST_CUTS):
            violated = np.flatnonzero(sides * values - threshold > slack)
            if not len(violated) and (n_cuts or not cuts):
                break
            cuts += [_Cut(int(j), signs * solution.scores < 0) for j in violated]
            planes = [
                np.maximum(signed[cut.constraint], 0) * cut.wrong
                + tangent[cut.constraint]
                for cut in cuts
            ]
            limits = Limits.of(-signs * np.array(planes), -np.inf, threshold)
            multipliers = np.array([cut.multiplier for cut in cuts])
            solution = solve(
                signs, limits, DualPoint(solution.start.duals, multipliers)
            )
            n_iter, values = n_iter + solution.n_iter, values_of(solution)
            cuts = [
                replace(cut, multiplier=multiplier)
                for cut, multiplier in zip(
                    cuts, solution.start.multipliers, strict=True
                )
                if multiplier
            ]
        violation = max(np.abs(values).max() - threshold, 0)
        progress = abs(before.objective - solution.objective) / solution.objective
        if violation <= tol and progress <= max(tol, 1e-5):
            break
    return replace(solution, violation=violation, n_iter=n_iter)
