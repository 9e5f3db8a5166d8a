"""Aligning a table: its numbers move, while categories and missing cells stay."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.columns import Numbers
from .._data.rows import in_form_of, take_rows
from .._data.table import TableView, needs_view
from .coral_moments import Alignment


def align_table(
    alignment: Alignment, tables: list[Any]
) -> tuple[np.ndarray, Any] | None:
    """Copies of the first of the domains' ``tables``, and their rows' positions in it.

    It is ``None`` if there is no column to align.
    """
    X = tables[0]
    if not any(map(needs_view, tables)):
        rows, numbers = alignment(*(np.asarray(table, np.float64) for table in tables))
        return rows, in_form_of(X, numbers, "X")
    view = TableView.fit(X)
    movable = {  # a binary column has no values in between
        position: column
        for position, column in view.read.items()
        if isinstance(column, Numbers)
        and (len(column.support) > 2 or not column.is_discrete)
    }
    if not movable:
        return None

    def filled(values: np.ndarray) -> np.ndarray:
        """The numbers, in which a missing one is the mean of its own domain."""
        own = np.ma.masked_invalid(values[:, list(movable)])
        means = own.mean(axis=0).filled([column.mean for column in movable.values()])
        return np.where(own.mask, means, own.data)

    domains = list(map(view.values, tables))
    rows, numbers = alignment(*map(filled, domains))
    start = domains[0][rows]
    values = start.copy()
    for (position, column), moved in zip(movable.items(), numbers.T, strict=True):
        seen = np.concatenate([each[:, position] for each in domains])
        pooled = Numbers.fit(column.name, seen)
        if not pooled.is_discrete:  # it is not stored, so it may know the exact range
            pooled = replace(pooled, support=np.nanquantile(seen, [0, 1]))
        is_missing = np.isnan(start[:, position])
        values[:, position] = np.where(is_missing, np.nan, pooled.valid(moved))
    return rows, view.rows(values, take_rows(X, rows), start)
