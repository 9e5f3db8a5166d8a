"""Variants of table rows, made by setting columns to their other values."""

import math
from collections.abc import Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.cells import check_table, factorize, is_missing, with_cells
from .._data.rows import as_array, is_frame, positions_in, take_rows
from .._data.side_data import check_fit_data
from .._data.table import TableView
from .._utils.docs import documented, entries
from .._utils.estimator import all_or_nothing
from .._utils.memory import require_memory
from .._utils.versioned import Versioned
from .._utils.warnings import warn

_MOST_COMBINATIONS = 1000
SWAP_DOCS = entries("""
    X : array-like or frame of shape (n_samples, n_features)
        The rows, before any encoding or scaling.
    y : None
        Ignored. It is accepted for compatibility with scikit-learn.
""")
SWAP_DOCS["rows_to_variants"] = """
    Parameters
    ----------
    {X}

    Returns
    -------
    variants : array-like or frame of shape (n_variants, n_features)
        The variants, in the same kind of container as ``X``.
    rows : ndarray of shape (n_variants,)
        The position in ``X`` of each variant's original, in ascending order.
"""


@documented(**SWAP_DOCS)
class ColumnSwap(Versioned, BaseEstimator):
    """Make variants of table rows by changing the values of some columns.

    A variant is a copy of a row that should get the same prediction as the row. Each
    row gets one variant for every other combination of the values of ``columns``. For
    example, if sex and race have two values each, a row has three variants. There can
    be at most 1,000 combinations.

    Only the named columns change. To change the columns that reveal them too, use
    :class:`ProxySwap`.

    Parameters
    ----------
    columns : list or dict
        The names or positions of the columns to change. ``fit`` then learns their
        values from the data. Alternatively, give the values yourself, as
        ``{column: values}``. Use the dict in a scorer, because a small test fold may
        hold only one of the values.

    Attributes
    ----------
    values_ : dict
        Maps the position of each column to the list of its values.

    Examples
    --------
    >>> from sklearn_fairda.counterfactuals import ColumnSwap
    >>> X = [[31, "f"], [45, "m"]]
    >>> ColumnSwap([1]).fit(X).generate(X)
    ([[31, 'm'], [45, 'f']], array([0, 1]))
    """

    def __init__(self, columns: Any) -> None:
        self.columns = columns

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the columns, and learn or check their values.

        Parameters
        ----------
        {X}
        {y}

        Returns
        -------
        {self}
        """
        table = check_fit_data(self, X, read_rows=check_table).X
        positions = positions_in(table, self.columns, "columns")
        if not positions:
            raise ValueError("columns is None; name at least one column.")
        self.values_ = {
            j: [v for v in factorize(_column(table, j))[0] if not is_missing(v)]
            for j in positions
        }
        if isinstance(self.columns, Mapping):
            for column, given in self.columns.items():
                (j,) = positions_in(table, [column], "columns")
                self.values_[j] = _check_given(column, given, self.values_[j])
            return self
        view = TableView.fit(table, positions)
        if names := [view.columns[j].name for j in view.identifiers]:
            raise ValueError(
                f"The column(s) {names} have another value in most rows, as an "
                "identifier has, so their values are not stored. List the values to "
                "use, as in columns={column: values}."
            )
        return self

    def generate(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the variants of all rows, without the originals.

        {rows_to_variants}
        """
        check_is_fitted(self)
        table = check_table(X)
        validate_data(self, table, reset=False, skip_check_array=True)
        sizes = [len(values) for values in self.values_.values()]
        if not 0 < (n_combinations := math.prod(sizes)) <= _MOST_COMBINATIONS:
            raise ValueError(
                f"columns have {n_combinations} combinations of values, but "
                f"ColumnSwap needs between 1 and {_MOST_COMBINATIONS}. List the "
                f"values to use, as in columns={{column: values}}."
            )
        require_memory(
            # The rows, a copy that a frame may make of them, and arrays of positions.
            8 * (2 * table.shape[1] + 8) * table.shape[0] * n_combinations,
            f"Making {n_combinations} variants of each of {table.shape[0]} rows",
            "Give columns fewer values, or pass fewer rows.",
        )
        choices = np.indices(sizes).reshape(len(sizes), -1)
        differs = np.zeros((table.shape[0], n_combinations), dtype=bool)
        for (j, values), choice in zip(self.values_.items(), choices, strict=True):
            differs |= _codes(table, j, values)[:, np.newaxis] != choice
        rows, combination = np.nonzero(differs)
        variants, every = take_rows(table, rows), np.arange(len(rows))
        for (j, values), choice in zip(self.values_.items(), choices, strict=True):
            pool = np.fromiter(values, object)
            variants = with_cells(variants, j, every, pool, choice[combination])
        return variants.tolist() if isinstance(X, list | tuple) else variants, rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        return tags


def _check_given(column: Any, given: Any, seen: list[Any]) -> list[Any]:
    is_list = np.iterable(given) and not isinstance(given, str)
    if not (values := list(dict.fromkeys(given)) if is_list else []):
        raise ValueError(
            f"columns[{column!r}] must be a list of values; got {given!r}."
        )
    if unseen := [value for value in values if value not in seen]:
        rest = f" and {len(seen) - 20} more (the list is cut)" * (len(seen) > 20)
        warn(
            f"columns[{column!r}] lists {unseen}, which X does not hold. The column's "
            f"values are {seen[:20]}{rest}. Check the spelling."
        )
    return values


def _column(table: Any, position: int) -> np.ndarray:
    if is_frame(table):
        return as_array(nw.from_native(table)[:, position].to_list())
    return table[:, position]


def _codes(table: Any, position: int, values: list[Any]) -> np.ndarray:
    """Where each row's value stands in ``values``; -1 if it is not there."""
    labels, codes = factorize(_column(table, position))
    known = {value: code for code, value in enumerate(values)}
    return np.array([known.get(label, -1) for label in labels], dtype=np.intp)[codes]
