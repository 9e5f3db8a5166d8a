"""Which rows a network trains on and is judged on, and for how long."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.cells import factorize
from .._data.side_data import FitData


@dataclass(frozen=True)
class Schedule:
    """The rows and the steps of one call to ``fit`` or ``partial_fit``.

    Steps are counted over all calls, and training counts as done at ``last_step``.
    """

    train_rows: np.ndarray
    valid_rows: np.ndarray
    batch_size: int
    steps_per_epoch: int
    n_epochs: int
    first_step: int
    last_step: int
    seed: int

    @property
    def n_steps(self) -> int:
        """The most steps that this call takes."""
        return self.n_epochs * self.steps_per_epoch


def rows_to_train_on(data: FitData, batch_size: int) -> FitData:
    """Drop the rows of weight 0, and sort the rows if they all fit in one batch.

    Over several batches, a weight equals repetition only on average. In a single batch
    the two can be made identical, even with a random attack, so whole-number weights
    are turned into repeated rows.
    """
    weights, rows = data.sample_weight, np.arange(len(data.y))
    if weights is not None:
        if weights.sum() <= batch_size and not (weights % 1).any():
            rows = np.repeat(rows, weights.astype(int))
            data = replace(data, sample_weight=None)
        else:
            rows = rows[weights > 0]
    if len(rows) <= batch_size:
        fingerprint = data.X[rows] @ np.cos(np.arange(data.X.shape[1]))
        labels = factorize(data.y.reshape(len(data.y), -1)[rows, 0])[1]
        return data.take(rows[np.lexsort([fingerprint, labels])])
    return data if len(rows) == len(data.y) else data.take(rows)


def hold_out(y: np.ndarray, fraction: float, seed: int) -> tuple[np.ndarray, ...]:
    """Training and validation rows; each class keeps at least one training row."""
    n_rows, strata = len(y), y if y.ndim == 1 else np.zeros(len(y), dtype=int)
    order = np.random.default_rng(seed).permutation(n_rows)
    held = np.zeros(n_rows, dtype=bool)
    for stratum in np.unique(strata):
        rows = order[strata[order] == stratum]
        held[rows[: min(round(fraction * len(rows)), len(rows) - 1)]] = True
    if not held.any():
        raise ValueError(
            f"validation_fraction={fraction} of {n_rows} sample(s) leaves none for "
            "early stopping or for the callbacks. Raise it, or do without those."
        )
    return np.flatnonzero(~held), np.flatnonzero(held)
