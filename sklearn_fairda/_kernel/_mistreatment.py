"""Disparate mistreatment, ``|a @ min(0, y f)| <= c``, by convex–concave iterations.

On the side where it binds, the constraint is a convex term less another. Each
iteration replaces the second by its tangent at the last solution. The first is the
largest of finitely many linear functions, one for each set of misclassified rows,
so the convex problem that remains is solved by cutting planes.
"""

from dataclasses import replace

import numpy as np

from ._constraints import covariances
from .dual.problem import DualPoint, Limits, Solution
from .dual.solver import Solver

_MOST_ITERATIONS = 50
_MOST_CUTS = 30


def limit_mistreatment(
    solve: Solver,
    signs: np.ndarray,
    rows: np.ndarray,
    threshold: float,
    start: DualPoint | None,
) -> Solution:
    """A local optimum, reached from the model without constraints."""
    solution, tol = solve(signs, None, start), solve.tol
    values = covariances("error_rate", rows, signs, solution.scores)
    n_iter, sides = solution.n_iter, np.zeros(len(rows))
    # A cut is the convex term of a constraint, as it is when certain rows are wrong.
    cut, wrong = np.zeros(0, int), np.zeros((0, len(signs)), bool)
    multipliers = np.zeros(0)
    for _ in range(_MOST_ITERATIONS):
        before, binding = solution, np.isin(np.arange(len(rows)), cut)
        sides = np.where(binding, sides, np.where(values < 0, -1, 1))
        # Each constraint is now  signed @ max(0, -y f) <= threshold.
        signed = -sides[:, np.newaxis] * rows
        tangent = np.minimum(signed, 0) * (signs * solution.scores < 0)
        # A rough answer will do until the iterations settle.
        slack = max(tol, 0.02 * (np.abs(values).max() - threshold))
        for n_cuts in range(_MOST_CUTS):
            violated = np.flatnonzero(sides * values - threshold > slack)
            if not len(violated) and (n_cuts or not len(cut)):
                break
            cut = np.r_[cut, violated]
            wrong = np.vstack([wrong, *[signs * solution.scores < 0] * len(violated)])
            planes = np.maximum(signed[cut], 0) * wrong + tangent[cut]
            limits = Limits.of(-signs * planes, -np.inf, threshold)
            start = DualPoint(solution.start.duals, np.r_[multipliers, 0 * violated])
            solution = solve(signs, limits, start)
            n_iter += solution.n_iter
            values = covariances("error_rate", rows, signs, solution.scores)
            kept = (multipliers := solution.start.multipliers) != 0
            cut, wrong, multipliers = cut[kept], wrong[kept], multipliers[kept]
        violation = max(np.abs(values).max() - threshold, 0)
        progress = abs(before.objective - solution.objective) / solution.objective
        if violation <= tol and progress <= max(tol, 1e-5):
            break
    return replace(solution, violation=violation, n_iter=n_iter)
