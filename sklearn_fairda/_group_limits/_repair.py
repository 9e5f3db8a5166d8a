"""A random search for a limit so narrow that a few rows decide whether it is met.

The search with soft decisions is not that precise. So a rule that nearly meets the
limit takes small random steps, each aimed at one group's rate, and keeps the steps that
do not increase its excess over the limit. Only the rows nearest to the decision
boundary can change, so only they are evaluated.
"""

import numpy as np

from .._data.limit import GroupLimit
from ._scored_rows import ScoredRows

_NEAR_ROWS = 600
_MOST_STEPS = 1500
_LENGTHS = 12  # tried along each direction


def excess(rates: np.ndarray, limit: GroupLimit) -> np.ndarray:
    """How far all pairs of groups, which are the last axis, are past the limit."""
    short = limit.floor(rates)[..., np.newaxis] - rates[..., np.newaxis, :]
    return short.clip(0).sum(axis=(-1, -2))


def repair(
    rows: ScoredRows, offsets: np.ndarray, basis: np.ndarray, limit: GroupLimit
) -> np.ndarray:
    """Offsets near the given ones, with less excess; ``basis`` whitens the features."""
    values = np.array([rows.scores - each @ offsets for each in rows.versions])
    second, first = np.moveaxis(np.sort(values, axis=-1)[..., -2:], -1, 0)
    margins = (first - second).min(axis=0)
    near = np.argsort(margins, kind="stable")[:_NEAR_ROWS]
    reach = margins[near[min(3 * rows.n_groups, len(near) - 1)]]

    # Rates, and last the selected share, as sums over the near rows and the rest.
    labels = np.array([label for label, _ in rows.sets] + rows.limited[:1])
    parts = [each[:, near].toarray() for _, each in rows.sets]
    shares = np.array(parts) / rows.sizes[..., np.newaxis]
    everyone = rows.weights / rows.weights.sum()
    decisions = values.argmax(axis=-1)
    rates = rows.all_rates(offsets)
    selected = everyone @ (decisions[-1] == labels[-1])
    before = decisions[:, np.newaxis, near] == labels[:, np.newaxis]

    def badness(trials: np.ndarray) -> np.ndarray:
        said = trials.argmax(axis=-1)[:, :, np.newaxis] == labels[:, np.newaxis]
        changes = said.astype(float) - before
        moved = rates + np.einsum("tvsr,sgr->tvsg", changes[:, :, :-1], shares)
        over = selected + changes[:, -1, -1] @ everyone[near]
        over -= rows.selection_rate or 2
        return excess(moved, limit.scaled(1 - 1e-9)).sum(axis=(1, 2)) + over.clip(0)

    rng, offsets, values = np.random.default_rng(0), offsets.copy(), values[:, near]
    features = np.array([each[near] for each in rows.versions])
    directions = basis / np.linalg.norm(basis, axis=1, keepdims=True) @ basis.T
    least = badness(values[np.newaxis])[0]
    for _ in range(_MOST_STEPS):
        if least < 1e-13:
            break
        direction, label = rng.choice(directions), rng.choice(rows.limited)
        lengths = reach * rng.normal(size=_LENGTHS) * rng.random(_LENGTHS)
        trials = np.repeat(values[np.newaxis], _LENGTHS, axis=0)
        trials[..., label] -= np.multiply.outer(lengths, features @ direction)
        found = badness(trials)
        if found[best := found.argmin()] <= least + 1e-13:
            values, least = trials[best], found[best]
            offsets[:, label] += lengths[best] * direction
    return offsets
