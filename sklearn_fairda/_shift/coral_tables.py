"""Aligning a raw table: its numbers move, while categories and missing cells stay."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data.rows import columns_at, take_rows
from .._data.side_data import FitData, check_fit_data
from .._data.table import Numbers, TableView, needs_view


def _movable(view: TableView) -> dict[int, Numbers]:
    """The numeric columns, except for binary ones, which have no values in between."""
    return {
        position: column
        for position, column in view.read.items()
        if isinstance(column, Numbers)
        and (len(column.support) > 2 or not column.is_discrete)
    }


def only_columns(data: FitData, positions: list[int]) -> FitData:
    """``data`` as if the user had passed only the columns at these positions."""
    X, *targets = (columns_at(t, positions) for t in (data.raw.X, *data.raw.targets))
    return check_fit_data(
        BaseEstimator(),
        X,
        data.y,
        X_target=tuple(targets) or None,
        sensitive_features=data.sensitive_features,
        sample_weight=data.sample_weight,
        view=TableView.fit(X) if any(map(needs_view, (X, *targets))) else None,
        expand=False,
        multi_output=True,
    )


def has_numbers(data: FitData) -> bool:
    """Whether there is a column to align."""
    return data.view is None or bool(_movable(data.view))


def numbers_of(data: FitData) -> FitData:
    """``data``, which holds a table's values, with only the numbers that move.

    A missing number counts as the mean of its own domain.
    """
    if data.view is None:
        return data
    if not (columns := _movable(data.view)):
        raise ValueError(
            "CORAL aligns numeric columns, but every column of X is categorical or "
            "binary. Encode the columns as numbers first, in a FairPipeline."
        )
    means = np.array([column.mean for column in columns.values()])

    def filled(values: np.ndarray) -> np.ndarray:
        numbers = np.ma.masked_invalid(values[:, list(columns)])
        return np.where(numbers.mask, numbers.mean(axis=0).filled(means), numbers.data)

    targets = tuple(map(filled, data.targets))
    return replace(data, X=filled(data.X), targets=targets)


def with_numbers(data: FitData, rows: np.ndarray, numbers: np.ndarray) -> Any:
    """These ``rows`` of the user's table, with the moved ``numbers`` made valid."""
    if data.view is None:
        return numbers
    start = data.X[rows]
    values = start.copy()
    for (position, column), moved in zip(
        _movable(data.view).items(), numbers.T, strict=True
    ):
        seen = np.concatenate([each[:, position] for each in (data.X, *data.targets)])
        pooled = Numbers.fit(column.name, seen)
        if not pooled.is_discrete:  # it is not stored, so it may know the exact range
            pooled = replace(pooled, support=np.nanquantile(seen, [0, 1]))
        valid = pooled.valid(moved)
        values[:, position] = np.where(np.isnan(start[:, position]), np.nan, valid)
    return data.view.rows(values, take_rows(data.raw.X, rows), start)
