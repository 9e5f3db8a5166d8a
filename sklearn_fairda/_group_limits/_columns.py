"""Any rows that a model takes, as the numbers from which their groups are estimated."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils import check_array

from .._data.cells import read_column
from .._data.rows import Matrix, as_array, dense, is_frame, take_columns
from .._data.table import Categories, Column, TableView
from .._utils.versioned import Versioned

_MOST_DENSE_COLUMNS = 100
_MOST_LEVELS = 300
_WORD_SLOTS = 2**14


@dataclass(frozen=True)
class Columns(Versioned):
    """How the rows are read.

    Attributes
    ----------
    view : TableView or None
        The view of the columns at ``tabular``.
    tabular, worded : list of int
        Positions of columns. The second hold texts, or codes with very many levels,
        and their words are hashed.
    scale : ndarray or None
        Instead of these, the largest size in each column of wide sparse rows.
    """

    view: TableView | None
    tabular: list[int]
    worded: list[int]
    scale: np.ndarray | None = None

    @classmethod
    def fit(cls, X: Any) -> Self:
        """Learn the columns of a table, of sparse rows or of texts."""
        if sparse.issparse(X) and X.shape[1] > _MOST_DENSE_COLUMNS:
            sizes = dense(abs(_sparse_rows(X)).max(axis=0)).ravel()
            return cls(None, [], [], np.where(sizes > 0, sizes, 1))
        table = _as_table(X)
        columns = TableView.fit(table).columns
        worded = [j for j, each in enumerate(columns) if _is_worded(each, len(table))]
        tabular = [j for j in range(len(columns)) if j not in worded]
        view = TableView(tuple(columns[j] for j in tabular), None) if tabular else None
        return cls(view, tabular, worded)

    def encode(self, X: Any) -> Matrix:
        """The numbers, which are sparse if they are wide or hold words."""
        if self.scale is not None:
            return _sparse_rows(X) @ sparse.diags_array(1 / self.scale, format="csr")
        table, parts = _as_table(X), []
        if self.view is not None:
            own = take_columns(table, self.tabular, "X") if self.worded else table
            parts.append(self.view.encode(own))
        if not self.worded:
            return parts[0]
        words = HashingVectorizer(
            n_features=_WORD_SLOTS,
            token_pattern=r"\w+",
            binary=True,
            norm=None,
            alternate_sign=False,
        )
        for position in self.worded:
            parts.append(words.transform(map(str, read_column(table, position))))
        return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")


def _sparse_rows(X: Any) -> Any:
    return sparse.csr_array(check_array(X, accept_sparse="csr", dtype=np.float64))


def _is_worded(column: Column, n_rows: int) -> bool:
    """Whether the column has too many levels to learn much of each."""
    most = min(_MOST_LEVELS, max(20, n_rows // 4))
    return isinstance(column, Categories) and len(column.levels) > most


def _as_table(X: Any) -> Any:
    if is_frame(X):
        return X
    table = dense(X) if sparse.issparse(X) else as_array(X)
    if table.ndim == 1 and all(isinstance(text, str) for text in table):
        return table[:, np.newaxis]
    if table.ndim != 2:
        raise ValueError(
            f"X must be a table, sparse rows or texts; got shape {table.shape}."
        )
    return table
