"""Dual coordinate ascent for all three losses, on a working set of the samples."""

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix
from .compiled import LOSS_CODES, Samples, ascend
from .face import step_in_box
from .problem import DualPoint, Problem, Solution
from .quadratic import limit_state
from .spaces import FeatureSpace, GramSpace

# Fewer steps in a round than this would cost less than the checks between rounds.
_LEAST_STEPS = 20_000
_MOST_ON_FACE = 1000


class Ascent:
    """The function is the samples' own part, plus the multipliers' ``directions``."""

    def __init__(self, problem: Problem, start: DualPoint | None) -> None:
        space, signs, limits = problem.space, problem.signs, problem.limits
        self.problem, self.space = problem, space
        self.signs, self.limits = signs, limits
        self.scale = 0.5 / problem.alpha
        self.forces = signs * problem.weights
        self.curvature = self.scale * problem.weights * space.diagonal
        self.directions = self.scale * space.combine(limits.rows)
        self.coupling = space.scores(self.directions)
        self.state = limit_state(problem, self.coupling, start)
        self.duals = np.zeros(len(signs)) if start is None else start.duals.copy()
        self.own_coef = space.combine(self.scale * self.forces * self.duals)
        self.own_scores = space.scores(self.own_coef)
        # The order only affects the path to the optimum, so its seed is fixed.
        self.rng = np.random.default_rng(0)
        self.work = 0  # multiplications since the last step on a face

    def _scores(self) -> np.ndarray:
        return self.own_scores + self.state.multipliers @ self.coupling

    def assess(self) -> Solution:
        coef = self.own_coef + self.state.multipliers @ self.directions
        point = DualPoint(self.duals.copy(), self.state.multipliers.copy())
        return self.problem.assess(coef, self._scores(), point)

    def advance(self) -> None:
        """Pass a few times, in random order, over the duals that can still move."""
        scores, space = self._scores(), self.space
        self.state.values[:] = self.limits.rows @ scores
        movable, is_hinge = self.forces != 0, self.problem.loss == "hinge"
        if is_hinge:
            movable &= np.where(self.signs * scores > 1, self.duals > 0, self.duals < 1)
        working = np.flatnonzero(movable)

        if isinstance(space, FeatureSpace):
            self._ascend(space.matrix, slice(None), working, self.own_coef)
            self.own_scores = space.scores(self.own_coef)
        elif 4 * len(working) < len(movable):  # steps on a submatrix are much shorter
            before, own = self.duals[working], self.own_scores[working]
            self._ascend(space.among(working), working, np.arange(len(working)), own)
            self._follow(working, before)
        else:
            self._ascend(space.matrix, slice(None), working, self.own_scores)
            self.own_coef = self.scale * self.forces * self.duals
        if is_hinge:
            self._step_on_face()

    def _follow(self, rows: np.ndarray, before: np.ndarray) -> None:
        """Bring the function up to date with the duals of ``rows``."""
        expansion = self.scale * self.forces * self.duals
        change = expansion[rows] - self.scale * self.forces[rows] * before
        self.own_coef = self.space.combine(expansion)
        self.own_scores += self.space.scores_of_few(rows, change)

    def _step_on_face(self) -> None:
        """Move the hinge's inner duals and the active multipliers all at once.

        This ends the slow tail of coordinate ascent when ``alpha`` is small. It waits
        until that has done about as much work as the step will take.
        """
        inner = np.flatnonzero((self.duals > 0) & (self.duals < 1) & (self.forces != 0))
        rows = self.rng.permutation(inner)[:_MOST_ON_FACE]
        if not len(rows) or self.work < len(rows) ** 3 / 2:
            return
        self.work = 0
        state, scores = self.state, self._scores()
        active = np.flatnonzero(state.multipliers)
        multipliers, softness = state.multipliers[active], state.softness[active]
        edges = np.where(multipliers > 0, state.lower[active], state.upper[active])
        forces, before = self.forces[rows], self.duals[rows]
        cross = self.coupling[np.ix_(active, rows)] * forces
        of_duals = self.scale * self.space.among(rows) * np.outer(forces, forces)
        of_limits = state.response[np.ix_(active, active)] + np.diag(softness / 2)
        hessian = np.block([[of_duals, cross.T], [cross, of_limits]])
        gradient = np.r_[
            forces * (self.signs - scores)[rows],
            edges - self.limits.rows[active] @ scores - softness * multipliers / 2,
        ]
        low = np.r_[-before, np.where(multipliers > 0, -multipliers, -np.inf)]
        high = np.r_[1 - before, np.where(multipliers < 0, -multipliers, np.inf)]
        step = step_in_box(hessian, gradient, low, high)
        self.duals[rows] = np.clip(before + step[: len(rows)], 0, 1)
        state.multipliers[active] += step[len(rows) :]
        self._follow(rows, before)

    def _ascend(
        self,
        matrix: Matrix,
        rows: np.ndarray | slice,
        working: np.ndarray,
        state: np.ndarray,
    ) -> None:
        """Pass over the ``working`` rows of ``matrix``, which stands for ``rows``."""
        samples = Samples(
            *_csr_parts(matrix),
            isinstance(self.space, GramSpace),
            self.scale,
            self.forces[rows],
            self.curvature[rows],
            np.ascontiguousarray(self.coupling.T[rows]),
        )
        n_passes = max(len(self.duals), _LEAST_STEPS) // max(len(working), 1)
        order = self.rng.permuted(np.tile(working, (n_passes, 1)), axis=1).ravel()
        duals = self.duals[rows]
        loss = LOSS_CODES[self.problem.loss]
        # In pieces of a fraction of a second each.
        for piece in np.array_split(order, 1 + len(order) * len(state) // 2**28):
            ascend(loss, samples, self.state, duals, state, piece)
        self.duals[rows] = duals
        self.work += len(order) * (len(state) + 50)


def _csr_parts(matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same types for dense and sparse rows, so that one compilation serves."""
    if sparse.issparse(matrix):
        data, indices, indptr = matrix.data, matrix.indices, matrix.indptr
    else:
        data, indices = matrix.ravel(), np.zeros(0)
        indptr = matrix.shape[1] * np.arange(len(matrix) + 1)
    return data, np.asarray(indices, np.int32), np.asarray(indptr, np.int64)
