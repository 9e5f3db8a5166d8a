"""The ``sensitive_columns`` of a model that must not predict from them."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.versioned import Versioned
from .rows import as_array, as_table, check_same_columns, column_names, positions_in
from .scaling import empty_like
from .table import TableView


@dataclass(frozen=True, eq=False)
class Withheld(Versioned):
    """Some ``positions`` among the ``n_columns`` of a table with these ``names``."""

    positions: list[int]
    n_columns: int
    names: list[Any] | None

    @classmethod
    def find(cls, columns: Any, X: Any) -> Self | None:
        """Find ``sensitive_columns``, if there are any, among those of ``X``."""
        if columns is None:
            return None
        table = as_table(X, "sensitive_columns")
        positions = sorted(positions_in(table, columns))
        withheld = cls(positions, table.shape[1], column_names(X))
        withheld.other_features()  # there must be some
        return withheld

    def other_features(self, view: TableView | None = None) -> np.ndarray:
        """A mask of the other columns, or of their features in ``view``."""
        kept = ~np.isin(np.arange(self.n_columns), self.positions)
        if view is not None:
            kept = kept.repeat(view.widths)
        if not kept.any():
            raise ValueError(
                "sensitive_columns names every usable column of X, which has "
                f"{self.n_columns} feature(s), so nothing is left to learn from."
            )
        return kept

    def blanked(self, X: Any, fill: float, name: str = "X") -> Any:
        """A copy of ``X`` with ``fill`` in these columns, which a frame may omit.

        Sparse rows, and rows of another shape, are left for validation to judge.
        """
        if (own := column_names(X)) is None:
            table = X if sparse.issparse(X) else as_array(X)
            if sparse.issparse(X) or table.shape[1:] != (self.n_columns,):
                return X
            is_real = table.dtype.kind in "biuf"
            blanked = empty_like(table, np.float64 if is_real else object)
            blanked[:], blanked[:, self.positions] = table, fill
            return blanked
        if len(names := self.names or own) != self.n_columns:
            return X
        hidden = [names[position] for position in self.positions]
        check_same_columns(name, own, [n for n in names if n in own or n not in hidden])
        if nw.dependencies.is_pandas_like_dataframe(X):  # its names may be numbers
            return X.drop(columns=hidden, errors="ignore").reindex(
                columns=names, fill_value=fill
            )
        fills = (nw.lit(fill).alias(column) for column in hidden)
        return nw.from_native(X).with_columns(fills).select(names).to_native()
