"""The columns that a rule reads: by name if ``X`` had names, and else by position."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data.rows import as_table, count_rows, find_columns, is_frame, take_rows
from .._data.used_columns import used_columns

# A column that matters to none of this many rows is not read, which is the safe error.
_SHUFFLED_ROWS = 5000


def name_columns(positions: Iterable[int], names: Sequence[str] | None) -> list[Any]:
    """The ``names`` at these positions or, without names, the positions."""
    return [position if names is None else names[position] for position in positions]


def used_in_sample(model: Any, X: Any) -> list[int]:
    """The positions of the columns that ``model`` uses in a sample of the rows."""
    shuffled = np.random.default_rng(0).permutation(count_rows(X))
    return used_columns(model, take_rows(X, shuffled[:_SHUFFLED_ROWS]))


def select_columns(
    X: Any, columns: list[Any] | None, names: Sequence[str] | None
) -> Any:
    """These ``columns`` of ``X``, in its own container; ``None`` keeps ``X`` whole.

    ``names`` are those of all columns in ``fit``. No columns give one of zeros.
    """
    if columns is None:
        return X
    if not columns:
        return np.zeros((count_rows(X), 1))
    table = as_table(X, "The rule")
    if is_frame(table):
        return nw.from_native(table)[:, columns].to_native()
    if columns == list(range(table.shape[1])):
        return table  # without a copy
    return table[:, find_columns(columns, names, table.shape[1], "rule_columns_")]
