"""Bounding a model's margins over a set of moves, and searching for counterexamples."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._models.formulas import BoundedFormula
from .._models.moves import Moves

_ATTACK_STEPS = 10
_RIVALS_ATTACKED = 4
# Of the largest score, or of 1: a lead that a softmax in float32 cannot lose.
LEAST_LEAD = 1e-6


def class_positions(model: Any, labels: np.ndarray) -> np.ndarray:
    """Each label's position in the model's ``classes_``."""
    return np.argmax(labels[:, np.newaxis] == np.asarray(model.classes_), axis=1)


def leads_of(scores: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """The winner's lead over each class; over itself, infinity."""
    own = np.arange(len(scores)), winners
    leads = scores[own][:, np.newaxis] - scores
    leads[own] = np.inf
    return leads


@dataclass(frozen=True, eq=False)
class MarginBounds:
    """What is proved of the ``winners``' leads while the model's ``inputs`` move.

    Attributes
    ----------
    leads : ndarray of shape (n_rows, n_classes)
        A lower bound on the winner's lead over each class.
    is_safe : ndarray of bool, shape (n_rows,)
        Whether each of a row's leads exceeds what rounding can take from it.
    """

    formula: BoundedFormula
    inputs: np.ndarray
    winners: np.ndarray
    leads: np.ndarray
    is_safe: np.ndarray

    @classmethod
    def prove(
        cls,
        formula: BoundedFormula,
        inputs: np.ndarray,
        winners: np.ndarray,
        moves: Moves,
        sizes: np.ndarray,
    ) -> Self:
        """Bound the leads; ``sizes`` are the absolute values of what moves."""
        scores, own = formula.forward(inputs)[0], (np.arange(len(inputs)), winners)
        leads = leads_of(scores, winners)
        if moves.radius:
            leads = formula.lower_bounds(inputs, winners, moves)
            leads[own] = np.inf
        error = moves.map.rounding(sizes + moves.extent(), inputs)
        noise = formula.rounding(inputs, error, moves)
        least = LEAST_LEAD * np.abs(scores).max(axis=1, initial=1)
        is_safe = (leads > noise + (noise[own] + least)[:, np.newaxis]).all(axis=1)
        return cls(formula, inputs, winners, leads, is_safe)

    def attack(self, moves: Moves, rows: np.ndarray) -> np.ndarray:
        """The move with the least lead that Frank–Wolfe steps find for these ``rows``.

        It tries the rivals with the lowest bounds. The first step goes all the way
        to the boundary, which solves a linear model.
        """
        inputs, leads = self.inputs[rows], self.leads[rows]
        n_rows, n_classes = leads.shape
        n_rivals = min(n_classes - 1, _RIVALS_ATTACKED)
        best, least = np.zeros((n_rows, len(moves.extent()))), np.full(n_rows, np.inf)
        for rivals in np.argsort(leads, axis=1).T[:n_rivals]:
            contrast, move = np.zeros((n_rows, n_classes)), np.zeros_like(best)
            contrast[np.arange(n_rows), self.winners[rows]] = 1
            contrast[np.arange(n_rows), rivals] = -1
            for turn in range(_ATTACK_STEPS + 1):
                scores, gradient = self.formula.forward(inputs + moves.map.push(move))
                lead = np.sum(scores * contrast, axis=1)
                lower = lead < least
                best[lower], least[lower] = move[lower], lead[lower]
                move += (moves.best_move(-gradient(contrast)) - move) * 2 / (turn + 2)
        return best
