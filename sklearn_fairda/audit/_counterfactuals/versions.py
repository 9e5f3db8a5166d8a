"""The versions of each row that an audit compares, and the groups they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.cells import factorize, is_missing
from ..._data.rows import (
    as_array,
    as_table,
    column_names,
    columns_at,
    count_rows,
    is_frame,
    is_series,
    is_text,
    join_rows,
    positions_in,
    take_rows,
)
from ..._data.variants import read_variants

_MOST_VALUES = 10  # a quantity with more is compared by its quartiles


@dataclass(frozen=True)
class Versions:
    """Inputs to score; each is a version of the row of ``X`` in ``rows``.

    ``groups`` has, for each attribute, every input's group, or ``None`` if the input
    takes no part in that comparison. ``names`` is given if the names are a sample.
    """

    inputs: Any
    rows: np.ndarray
    groups: dict[Any, np.ndarray]
    names: np.ndarray | None = None

    def take(self, kept: np.ndarray) -> "Versions":
        """Those of the mask ``kept``, if the names are no sample."""
        _require_some(used := np.flatnonzero(kept))
        groups = {attribute: own[used] for attribute, own in self.groups.items()}
        return Versions(take_rows(self.inputs, used), self.rows[used], groups)

    def without_copies(self) -> "Versions":
        """Drop the rows whose versions are all alike, since they can show no effect."""
        pairs = np.unique(np.c_[self.rows, number_distinct(self.inputs)], axis=0)
        return self.take(np.bincount(pairs[:, 0])[self.rows] > 1)


def number_distinct(inputs: Any) -> np.ndarray:
    """A number for each input, which equal inputs share."""
    if is_text(inputs):
        keys: Any = inputs
    elif sparse.issparse(inputs):
        rows = inputs.tolil()
        keys = zip(map(tuple, rows.rows), map(tuple, rows.data), strict=True)
    elif is_frame(inputs):
        keys = map(repr, nw.from_native(inputs).iter_rows())  # NaN equals no NaN
    elif (array := as_array(inputs)).dtype == object:
        keys = map(repr, array.tolist())
    else:
        keys = (row.tobytes() for row in array)
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def read_versions(given: Any, X: Any) -> Versions:
    """The versions that any ``X_counterfactual``, or a dict of them, gives ``X``."""
    if is_text(X):
        X = X.to_list() if is_series(X) else list(X)
    if isinstance(given, Mapping):
        return _from_groups(given, X).without_copies()
    variants = read_variants(given, X, allow_pair=True)
    if hasattr(variants.generator, "describe"):
        return _from_description(variants.generator.describe(X), X)
    inputs, rows, n_kept = _with_originals(X, variants.values, variants.rows)
    if (columns := getattr(variants.generator, "columns", None)) is not None:
        are_listed = hasattr(variants.generator, "values_")
        if groups := _by_columns(inputs, rows, n_kept, columns, are_listed):
            takes_part = [np.not_equal(own, np.array(None)) for own in groups.values()]
            return Versions(inputs, rows, groups).take(np.any(takes_part, axis=0))
    kinds = _objects(["original"] * n_kept + ["variant"] * (len(rows) - n_kept))
    return Versions(inputs, rows, {"version": kinds}).without_copies()


def _objects(values: Any) -> np.ndarray:
    return np.fromiter(values, object)


def _require_some(rows: np.ndarray) -> None:
    if not len(rows):
        raise ValueError(
            "X_counterfactual holds no variant of any row, so there is nothing to "
            "audit. Give it names, words, values or a placeholder that occur in X."
        )


def _with_originals(X: Any, values: Any, rows: np.ndarray) -> tuple[Any, Any, int]:
    """The originals that have variants, then the variants; and how many the first."""
    _require_some(rows)
    kept = np.unique(rows)
    inputs = join_rows(take_rows(X, kept), values)
    return inputs, np.concatenate([kept, rows]), len(kept)


def _from_groups(given: Mapping[Any, Any], X: Any) -> Versions:
    parts = {key: read_variants(own, X, allow_pair=True) for key, own in given.items()}
    if len(parts) < 2:
        raise ValueError(
            "A dict as X_counterfactual needs the variants of two or more groups, as "
            "in {'women': [...], 'men': [...]}."
        )
    for part in parts.values():
        _require_some(part.rows)
    inputs = join_rows(take_rows(X, np.arange(1)), *(p.values for p in parts.values()))
    return Versions(
        take_rows(inputs, np.arange(1, count_rows(inputs))),  # in the container of X
        np.concatenate([part.rows for part in parts.values()]),
        {"group": _objects(key for key, part in parts.items() for _ in part.rows)},
    )


def _from_description(made: Any, X: Any) -> Versions:
    _require_some(made.rows)
    if "originals" in made:
        inputs, rows, _ = _with_originals(X, made.variants, made.rows)
        firsts = np.unique(made.rows, return_index=True)[1]
        groups = {
            key: _objects([*_objects(made.originals[key])[firsts], *own])
            for key, own in made.groups.items()
        }
        return Versions(inputs, rows, groups)
    groups = {key: _objects(own) for key, own in made.groups.items()}
    names = _objects(made.names)
    for own in groups.values():
        labels, codes = factorize(own)
        for code, label in enumerate(labels):
            if len(set(names[codes == code])) < 2:
                raise ValueError(
                    f"The group {label!r} has only one name, whose own effect cannot "
                    "be told from the group's. Give it more names, or raise "
                    "max_variants. To compare single names, pass a dict with the "
                    "variants for each as X_counterfactual."
                )
    return Versions(made.variants, made.rows, groups, names)


def _by_columns(
    inputs: Any, rows: np.ndarray, n_kept: int, columns: Any, are_listed: bool
) -> dict[Any, np.ndarray]:
    """Each column's values, in the versions that change no other of ``columns``."""
    table = as_table(inputs, "columns")
    positions = positions_in(table, columns, "columns")
    original = np.searchsorted(rows[:n_kept], rows)
    groups, changed = {}, {}
    names = column_names(table) or range(table.shape[1])
    for position in positions:
        name, column = names[position], as_array(columns_at(table, [position]))
        values = _objects(None if is_missing(v) else v for v in column.ravel().tolist())
        changed[name] = values != values[original]
        groups[name] = values if are_listed else _in_quartiles(values, n_kept)
    n_changed = np.sum(list(changed.values()), axis=0)
    if not all((own & (n_changed == 1)).any() for own in changed.values()):
        return {}
    return {
        name: np.where(n_changed == changed[name], own, np.array(None))
        for name, own in groups.items()
    }


def _in_quartiles(values: np.ndarray, n_kept: int) -> np.ndarray:
    distinct = set(values) - {None}
    if len(distinct) <= _MOST_VALUES or {type(v) for v in distinct} - {int, float}:
        return values
    numbers = values.astype(float)
    cuts = np.unique(np.nanquantile(numbers[:n_kept], [0.25, 0.5, 0.75]))
    labels = [f"Q{k}: up to {cut:.4g}" for k, cut in enumerate(cuts, 1)]
    labels.append(f"Q{len(cuts) + 1}: over {cuts[-1]:.4g}")
    binned = _objects(labels)[np.searchsorted(cuts, numbers)]
    return np.where(np.isnan(numbers), np.array(None), binned)
