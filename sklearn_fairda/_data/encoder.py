"""Any rows that a model takes, as numbers: tables, sparse rows and texts."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils import check_array

from .._utils.memory import row_blocks
from .._utils.versioned import Versioned
from .cells import read_column
from .rows import Matrix, as_array, dense, is_frame, is_text
from .table import TableView

_MOST_DENSE_FEATURES = 300  # of one column; beyond that, the zeros are not stored
_WORD_SLOTS = 2**14


@dataclass(frozen=True, eq=False)
class RowEncoder(Versioned):
    """Turns rows into features on a common scale, from which a model can learn.

    There is no way back to the rows; a ``TableView`` has one. Neither an identifier's
    levels nor anything of a column that is not read is stored.

    Attributes
    ----------
    view : TableView or None
        The view of a table, in which identifiers and texts are not read.
    worded : list of int
        The positions of those columns, if their words are hashed instead.
    scale : ndarray or None
        For sparse rows, the largest size in each column; 0 if it is not read.
    """

    view: TableView | None
    worded: list[int]
    scale: np.ndarray | None = None

    @classmethod
    def fit(
        cls, X: Any, columns: Collection[int] | None = None, *, words: bool = False
    ) -> Self:
        """Learn the ``columns`` at these positions, or all of them.

        Identifiers and free text in a table are left out, unless ``words`` is set.
        """
        if sparse.issparse(X):
            sizes = dense(abs(_sparse_rows(X, "X")).max(axis=0)).ravel()
            scale = np.where(sizes > 0, sizes, 1.0)
            if columns is not None:
                scale *= np.isin(np.arange(len(scale)), list(columns))
            return cls(None, [], scale)
        table = _as_table(X, "X")
        if is_text(X):
            return cls(TableView.fit(table, []), [0])
        view = TableView.fit(table, columns)
        return cls(view, view.identifiers if words else [])

    def encode(self, X: Any, name: str = "X") -> Matrix:
        """The features, which are sparse if the rows are, or if most of them are 0.

        If no column is read, there is one feature, which is always 0.
        """
        if self.view is None:
            features = self._scaled(_sparse_rows(X, name), name)
        else:
            features = self._of_table(self.view, _as_table(X, name), name)
        return features if features.shape[1] else np.zeros((features.shape[0], 1))

    def _scaled(self, rows: Any, name: str) -> Any:
        assert self.scale is not None
        if rows.shape[1] != len(self.scale):
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but the rows in fit had "
                f"{len(self.scale)}. Pass the same columns."
            )
        read = np.flatnonzero(self.scale)
        return rows[:, read] @ sparse.diags_array(1 / self.scale[read], format="csr")

    def _of_table(self, view: TableView, table: Any, name: str) -> Matrix:
        values = view.values(table, name)
        if not self.worded and max(view.widths) <= _MOST_DENSE_FEATURES + 1:
            return view.expand(values)
        blocks = row_blocks(len(values), sum(view.widths))
        parts = [
            sparse.vstack([sparse.csr_array(view.expand(values[b])) for b in blocks])
        ]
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


def _sparse_rows(X: Any, name: str) -> Any:
    rows = check_array(X, accept_sparse="csr", dtype=np.float64, input_name=name)
    return sparse.csr_array(rows)


def _as_table(X: Any, name: str) -> Any:
    if is_frame(X):
        return X
    table = dense(X) if sparse.issparse(X) else as_array(X)
    if table.ndim == 1 and all(isinstance(text, str) for text in table):
        return table[:, np.newaxis]
    if table.ndim != 2:
        raise ValueError(
            f"{name} must be a table, sparse rows or texts; got shape {table.shape}."
        )
    return table
