"""The columns that a rule reads: by name if ``X`` had names, and else by position."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._data.cells import read_distinct
from .._data.groups import Groups, factorize
from .._data.rows import as_table, count_rows, dense, find_columns, is_frame, take_rows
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


def group_indicators(columns: Any, groups: list[Any]) -> np.ndarray:
    """A 1 for the group that each row holds in the sensitive ``columns``."""
    if is_frame(columns):
        cells = [each.to_numpy() for each in nw.from_native(columns).iter_columns()]
    else:
        cells = list(dense(columns).T)
    levels, codes = zip(*map(factorize, cells), strict=True)
    shape = [len(own) for own in levels]
    _, first, inverse = np.unique(
        np.ravel_multi_index(codes, shape), return_index=True, return_inverse=True
    )
    known, found = {group: code for code, group in enumerate(groups)}, []
    for row in first:
        values = tuple(own[at[row]] for own, at in zip(levels, codes, strict=True))
        group = values if len(values) > 1 else values[0]
        if group not in known:
            raise ValueError(
                f"sensitive_columns holds {group!r} in row {row} of X, but the rule "
                f"knows only the groups {groups!s:.200}. Correct the value, or fit on "
                "rows that include this group."
            )
        found.append(known[group])
    return np.eye(len(groups))[np.array(found)[inverse]]


def levels_of_groups(rows: Any, groups: Groups) -> dict[int, list[Any]]:
    """The levels of each column of ``rows`` that has one for each group, by position.

    A rule that reads such a column has a threshold for each group, whatever it was
    told. The groups may be those of one attribute among several.
    """
    if sparse.issparse(rows):
        return {}
    found, first = {}, take_rows(rows, np.arange(min(len(rows), _SHUFFLED_ROWS)))
    for position in range(rows.shape[1]):
        if len(factorize(read_distinct(first, position)[0])[0]) > len(groups.labels):
            continue  # without sorting a long column of quantities
        cells, picks = read_distinct(rows, position)
        levels, codes = factorize(cells)
        for own in groups.attribute_codes.T:
            n_pairs = len(np.unique(own * len(levels) + codes[picks]))
            if n_pairs == len(levels) == own.max() + 1:
                found[position] = levels
    return found


def require_known_levels(
    rows: Any, levels: dict[int, list[Any]], columns: list[Any]
) -> None:
    """Refuse a category that is none of the groups; a number lies among theirs."""
    for position, known in levels.items():
        if not any(isinstance(level, str) for level in known):
            continue
        cells = read_distinct(rows, position)[0].tolist()
        if unknown := [cell for cell in dict.fromkeys(cells) if cell not in known]:
            raise ValueError(
                f"The column {columns[position]!r} holds {unknown[0]!r}, but it gives "
                f"the rule each row's group, and the rule knows only {known!s:.200}. "
                "Correct the value, or fit on rows that include this group."
            )
