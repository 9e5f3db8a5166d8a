"""Bounding a model's margins over a set of moves, and searching for counterexamples."""

from typing import Any

import numpy as np
from scipy.special import softmax

from ..._data.rows import count_rows, take_rows
from ..._utils.memory import row_blocks
from .._models.moves import BoxMoves, LinearMap, Moves
from .._models.probing import as_numbers, linear_map
from .._models.reading import read_formula

_ROWS_COMPARED = 200
_ATTACK_STEPS = 10
_RIVALS_ATTACKED = 4
# Of the largest score, or of 1: a lead that a softmax in float32 cannot lose.
_LEAST_LEAD = 1e-6

NO_MOVES = BoxMoves(np.zeros(0), LinearMap())


def checked_formula(model: Any, inputs: Any, method: str) -> Any:
    """The formula of ``model``, if it gives what ``method`` does on ``inputs``."""
    if (formula := read_formula(model)) is None:
        return None
    n_rows = min(count_rows(inputs), _ROWS_COMPARED)
    inputs = take_rows(
        inputs, np.arange(n_rows)[next(row_blocks(n_rows, formula.width))]
    )
    own = np.asarray(getattr(model, method)(inputs))
    try:
        rows = as_numbers(inputs)
        scores = formula.forward(rows)[0]
    except (TypeError, ValueError):  # the model encodes its input itself
        return None
    tolerance = 1e-4 * np.abs(own).max()
    if hasattr(formula, "rounding"):
        error = linear_map(inputs, []).rounding(np.abs(rows), rows)
        tolerance += formula.rounding(rows, error, NO_MOVES).max()
    if method == "predict_proba":
        scores = softmax(scores, axis=1)
    elif own.ndim == 1:
        scores = scores[:, -1] - scores[:, :-1].sum(axis=1)
    agrees = scores.shape == own.shape and np.allclose(scores, own, atol=tolerance)
    return formula if agrees else None


def provable_formula(model: Any, inputs: Any) -> Any:
    """The formula whose largest score is a classifier's label, if we can bound it."""
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            formula = checked_formula(model, inputs, method)
            return formula if hasattr(formula, "lower_bounds") else None
    return None


def leads_of(scores: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """The winner's lead over each class; over itself, infinity."""
    own = np.arange(len(scores)), winners
    leads = scores[own][:, np.newaxis] - scores
    leads[own] = np.inf
    return leads


def prove(
    formula: Any, inputs: np.ndarray, winners: np.ndarray, moves: Moves, sizes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Bound the margins from below, and find the rows that are safe despite rounding.

    ``sizes`` are the absolute values of the coordinates that move.
    """
    scores, own = formula.forward(inputs)[0], (np.arange(len(inputs)), winners)
    bounds = leads_of(scores, winners)
    if moves.radius:
        bounds = formula.lower_bounds(inputs, winners, moves)
        bounds[own] = np.inf
    error = moves.map.rounding(sizes + moves.extent(), inputs)
    noise = formula.rounding(inputs, error, moves)
    least = _LEAST_LEAD * np.abs(scores).max(axis=1, initial=1)
    return bounds, (bounds > noise + (noise[own] + least)[:, np.newaxis]).all(axis=1)


def attack(
    formula: Any, inputs: np.ndarray, winners: np.ndarray, moves: Moves, bounds: Any
) -> np.ndarray:
    """The move with the least lead that Frank–Wolfe steps find for each row.

    It tries the rivals with the lowest ``bounds``. The first step goes all the way
    to the boundary, which solves a linear model.
    """
    n_rows, n_classes = bounds.shape
    best, least = np.zeros((n_rows, len(moves.extent()))), np.full(n_rows, np.inf)
    for rivals in np.argsort(bounds, axis=1).T[: min(n_classes - 1, _RIVALS_ATTACKED)]:
        contrast, move = np.zeros((n_rows, n_classes)), np.zeros_like(best)
        contrast[np.arange(n_rows), winners] = 1
        contrast[np.arange(n_rows), rivals] = -1
        for turn in range(_ATTACK_STEPS + 1):
            scores, gradient = formula.forward(inputs + moves.map.push(move))
            lead = np.sum(scores * contrast, axis=1)
            lower = lead < least
            best[lower], least[lower] = move[lower], lead[lower]
            move += (moves.best_move(-gradient(contrast)) - move) * 2 / (turn + 2)
    return best
