"""The columns that a model uses: those whose shuffling changes its scores.

Shuffling each column in turn would cost a pass over the rows for every column. Here all
columns that are still in doubt are shuffled together, which clears most rows at once.
Only a row whose score changed is then followed cell by cell, to see which cells did it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.memory import row_blocks
from .._utils.models import scores_of
from .cells import factorize, read_column
from .rows import as_array, is_frame, stack_rows, take_rows

Scores: TypeAlias = Callable[[Any], Any]

_FIRST_ROWS = 256  # nearly always enough if the model uses every column
_FIRST_CELLS, _MOST_CELLS = 512, 2**14  # that are followed between two joint shuffles
_ROUNDING = 1e-10  # a relative change this small is the order of a sum, and no effect


def used_columns(model: Any, X: Any) -> list[int]:
    """The positions of the columns of ``X`` whose shuffling changes a model's scores.

    ``model`` is fitted, or is a function from rows to numbers. Texts count as one
    column, and the columns of anything else that is no table all count as used.

    A column is cleared only after every row has been tried, which takes four passes of
    the model over ``X``, however many columns there are.
    """
    table = X if is_frame(X) else X.tocsr() if sparse.issparse(X) else as_array(X)
    if len(table.shape) != 2:
        return list(range(table.shape[1])) if len(table.shape) > 2 else [0]
    scores = partial(scores_of, model) if hasattr(model, "fit") else model
    rng = np.random.default_rng(0)
    in_doubt = np.arange(table.shape[1])
    for block in _random_blocks(table, rng):
        # Opposite cells make the most of each row, but two of them can cancel out, as
        # in an exclusive or. Random ones do not.
        for opposite in (True, False):
            if len(in_doubt):
                shuffled = _shuffled(block, in_doubt, rng, opposite=opposite)
                in_doubt = _without_effect(scores, block, shuffled, in_doubt)
        if not len(in_doubt):
            break
    return np.setdiff1d(np.arange(table.shape[1]), in_doubt).tolist()


def _row_width(table: Any) -> int:
    return table.nnz // table.shape[0] if sparse.issparse(table) else table.shape[1]


def _random_blocks(table: Any, rng: np.random.Generator) -> Iterator[Any]:
    """A few rows, and then all rows in parts of about equal size."""
    order = rng.permutation(table.shape[0])
    if len(order) > 2 * _FIRST_ROWS:
        yield take_rows(table, order[:_FIRST_ROWS])
    n_blocks = len(list(row_blocks(len(order), _row_width(table))))
    for rows in np.array_split(order, n_blocks):
        yield take_rows(table, rows)


def _without_effect(
    scores: Scores, table: Any, shuffled: Any, columns: np.ndarray
) -> np.ndarray:
    """Those ``columns`` whose ``shuffled`` cells change the score of no row."""
    rows, n_columns = np.arange(table.shape[0]), table.shape[1]

    def changes(rows: np.ndarray, starts: Any, stops: Any) -> np.ndarray:
        """Whether the shuffled cells from ``starts`` to ``stops`` change each row."""
        found = np.zeros(len(rows), dtype=bool)
        for part in row_blocks(len(rows), _row_width(table)):
            own, other = (take_rows(each, rows[part]) for each in (table, shuffled))
            # Both batches have one shape, so that the model rounds them alike.
            before, after = (
                scores(_spliced(own, other, columns, cuts[part]))
                for cuts in (starts, stops)
            )
            found[part] = _differ(before, after)
        return found

    n_cells = _FIRST_CELLS
    while len(rows) and len(columns):
        rows = rows[changes(rows, np.zeros_like(rows), np.full_like(rows, n_columns))]
        followed, cells = _cells_to_follow(table, shuffled, rows, columns, n_cells)
        n_cells = min(4 * n_cells, _MOST_CELLS)
        used = cells[changes(followed, cells, cells + 1)]
        if not len(used):
            break
        columns = np.setdiff1d(columns, used)
    return columns


def _cells_to_follow(
    table: Any, shuffled: Any, rows: np.ndarray, columns: np.ndarray, n_cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of about ``n_cells`` shuffled cells of the ``rows``."""
    if sparse.issparse(table):
        rows = rows[: max(1, n_cells // (1 + _row_width(table)))]
        own, other = (each[rows][:, columns] for each in (table, shuffled))
        row, column = (own != other).nonzero()
        return rows[row], columns[column]
    rows = rows[: max(1, n_cells // len(columns))]
    return rows.repeat(len(columns)), np.tile(columns, len(rows))


def _differ(before: Any, after: Any) -> np.ndarray:
    """For each row, whether its scores differ by more than rounding."""
    before, after = (
        np.asarray(each, dtype=np.float64).reshape(len(each), -1)
        for each in (before, after)
    )
    size = np.abs(before).max(initial=0, where=np.isfinite(before))
    same = np.isclose(before, after, rtol=0, atol=_ROUNDING * size, equal_nan=True)
    return ~same.all(axis=1)


def _shuffled(
    table: Any, columns: np.ndarray, rng: np.random.Generator, *, opposite: bool
) -> Any:
    """A copy of ``table`` in which each of ``columns`` is shuffled on its own."""
    n_rows = table.shape[0]
    if sparse.issparse(table):  # most cells are zero, so any move is to the opposite
        cells = table.tocoo()
        shifts = rng.integers(1, max(n_rows, 2), size=table.shape[1])
        rows = ((cells.row + shifts[cells.col]) % n_rows).astype(cells.row.dtype)
        return type(table)((cells.data, (rows, cells.col)), shape=table.shape)
    donors = {
        position: _opposites(table, position) if opposite else rng.permutation(n_rows)
        for position in columns.tolist()
    }
    return take_cells(table, np.arange(n_rows), donors)


def _opposites(table: Any, position: int) -> np.ndarray:
    """For each row, the one that is half the rows away in the order of this column."""
    cells = read_column(table, position)
    if cells.dtype == object:
        cells = factorize(np.fromiter(map(str, cells), object))[1]
    order = np.argsort(cells, kind="stable")
    donors = np.empty_like(order)
    donors[order] = np.roll(order, len(order) // 2)
    return donors


def _spliced(own: Any, other: Any, columns: np.ndarray, cuts: np.ndarray) -> Any:
    """``own``, with the cells of ``other`` in the ``columns`` before each row's cut."""
    if sparse.issparse(own):
        kept, taken = own.copy(), other.copy()
        kept.data[_is_before_cut(own, columns, cuts)] = 0
        taken.data[~_is_before_cut(other, columns, cuts)] = 0
        return kept + taken
    if not is_frame(own):
        positions = np.arange(own.shape[1])
        is_taken = np.isin(positions, columns) & (positions < cuts[:, np.newaxis])
        return np.where(is_taken, other, own)
    rows = np.arange(len(cuts))
    donors = {
        position: np.where(position < cuts, rows + len(rows), rows)
        for position in columns.tolist()
    }
    return take_cells(stack_rows([own, other]), rows, donors)


def _is_before_cut(rows: Any, columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """A mask of the stored cells of sparse ``rows``."""
    cut_of_cell = cuts.repeat(np.diff(rows.indptr))
    return np.isin(rows.indices, columns) & (rows.indices < cut_of_cell)


def take_cells(table: Any, rows: np.ndarray, donors: dict[int, np.ndarray]) -> Any:
    """These ``rows``, in which some columns take their cells from ``donors``."""
    if nw.dependencies.is_pandas_dataframe(table):  # many times faster than below
        taken = {}
        for position, (_, column) in enumerate(table.items()):
            cells = column.array.take(donors.get(position, rows))
            taken[position] = type(column)(cells, dtype=column.dtype, copy=False)
        return type(table)(taken, copy=False).set_axis(table.columns, axis=1)
    gathered = take_rows(table, rows)
    if not is_frame(table):
        for position, own in donors.items():
            gathered[:, position] = table[own, position]
        return gathered
    cells = list(nw.from_native(table).iter_columns())
    moved = [cells[position][own] for position, own in donors.items()]
    return nw.from_native(gathered).with_columns(moved).to_native()
