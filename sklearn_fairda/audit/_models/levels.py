"""The levels that ``"any"`` stands for: those of ``X``, and all that a model knows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from types import ModuleType
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.preprocessing import FunctionTransformer

from ..._data.cells import factorize, is_missing, read_column
from ..._data.columns import Categories
from ..._data.rows import column_names, columns_at, find_columns, is_frame
from ..._data.table import TableView
from ..._utils.models import is_fitted, steps_of
from .checks import is_known_class
from .lineage import ENCODERS, SPLITTERS, Lineage, Origin, merge


@dataclass
class KnownLevels(Lineage):
    """A lineage that goes on into the last step, and into all that a step holds.

    Attributes
    ----------
    hidden : dict of int to str
        The columns that an encoder may read in another form, and that encoder.
    opaque : dict of int to str
        The columns that reach code which may know any strings, and its step.
    """

    hidden: dict[int, str] = field(default_factory=dict)
    opaque: dict[int, str] = field(default_factory=dict)
    table: Any = None
    seen: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, steps: Sequence[Any], table: Any) -> Self:
        """Follow the columns of ``table`` through all ``steps`` of a fitted model."""
        return cls(table=table).follow(steps, table)

    def _step(self, step: Any, origins: list[Origin]) -> list[Origin]:
        name = type(step).__name__
        if type(step) in ENCODERS:
            changed = merge([origin for origin in origins if not origin.is_intact])
            self.hidden |= dict.fromkeys(changed[0].columns, name)
        elif type(step) not in SPLITTERS and id(step) not in self.seen:
            self.seen.add(id(step))
            if _may_read_strings(step):
                self.opaque |= dict.fromkeys(merge(origins)[0].columns, name)
            if getattr(step, "by_group_", False) and step.sensitive_columns is not None:
                self._add_groups(step, origins)
            if hasattr(step, "get_booster") and is_fitted(step):
                self._add_xgboost(step, origins)
            elif hasattr(getattr(step, "booster_", None), "pandas_categorical"):
                self._add_lightgbm(step, origins)
            for part in _fitted_parts(step, {id(step)}):
                self._enter(part, step, origins)
        return super()._step(step, origins)

    def _enter(self, part: Any, owner: Any, origins: list[Origin]) -> None:
        """Follow the columns from the input of ``owner`` into a ``part`` of it."""
        if isinstance(part, TableView):
            inputs = self._inputs(part.names, len(part.columns), owner, origins)
            for column, origin in zip(part.columns, inputs, strict=True):
                if isinstance(column, Categories):
                    self._add(origin, column.levels, owner)
            return
        steps = steps_of(part)
        names = getattr(steps[0], "feature_names_in_", None)
        width = getattr(steps[0], "n_features_in_", len(origins))
        self._through(steps, self._inputs(names, width, owner, origins))

    def _inputs(
        self, names: Any, width: int, owner: Any, origins: list[Origin]
    ) -> list[Origin]:
        """The origins of a part's columns: by name, by position, or else any of all."""
        own = column_names(self.table)
        intact = {
            own[column]: origin
            for origin in origins
            for column in origin.columns
            if origin.is_intact and own
        }
        if names is not None and all(name in intact for name in names):
            return [intact[name] for name in names]
        # Bagging draws its members' columns, and an unknown wrapper may do anything.
        in_order = is_known_class(owner) and not hasattr(owner, "estimators_features_")
        return origins if in_order and width == len(origins) else merge(origins) * width

    def _add_groups(self, rule: Any, origins: list[Origin]) -> None:
        """A rule with a threshold for each group knows the levels of those columns."""
        names = getattr(rule, "feature_names_in_", None)
        columns = find_columns(rule.sensitive_columns, names, len(origins), "estimator")
        for k, column in enumerate(columns):
            levels = [g[k] if len(columns) > 1 else g for g in rule.groups_]
            self._add(origins[column], levels, rule)

    def _add_xgboost(self, model: Any, origins: list[Origin]) -> None:
        """XGBoost keeps the categories of each column in its documented format."""
        if "c" not in (kinds := (booster := model.get_booster()).feature_types or ()):
            return
        outer = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        stored = outer.get("gbtree", outer)["model"].get("cats", {}).get("enc", ())
        for j in (j for j, kind in enumerate(kinds) if kind == "c"):
            own = stored[j] if stored else {}
            levels = own.get("values") or None  # it keeps no list of plain codes
            if "offsets" in own and levels:  # bytes, which it garbles beyond ASCII
                text = "".join(chr(byte % 256) for byte in levels)
                levels = [text[start:end] for start, end in pairwise(own["offsets"])]
                levels = levels if text.isascii() else None
            self._add(origins[j], levels, model)

    def _add_lightgbm(self, model: Any, origins: list[Origin]) -> None:
        """LightGBM keeps the levels of each category dtype, in order, and all codes."""
        known = model.booster_.pandas_categorical or []
        dtypes = getattr(self.table, "dtypes", ())
        own = {j for j, dtype in enumerate(dtypes) if str(dtype) == "category"}
        coded = [each for each in origins if each.is_intact and each.columns <= own]
        coded = coded if len(coded) == len(known) else merge(origins) * len(known)
        for origin, levels in zip(coded, known, strict=True):
            self._add(origin, levels, model)
        dump = model.booster_.dump_model(num_iteration=1)
        for origin, name in zip(origins, dump["feature_names"], strict=False):
            codes = dump["feature_infos"].get(name, {}).get("values")
            if codes and not origin.columns <= own:
                self._add(origin, [code for code in codes if code >= 0], model)

    def _add(self, origin: Origin, levels: list[Any] | None, owner: Any) -> None:
        """Note the ``levels`` that ``owner`` knows; ``None`` if they are unreadable."""
        for column in origin.columns:
            if origin.is_intact and levels is not None:
                self.levels.setdefault(column, []).extend(levels)
            else:
                self.hidden[column] = type(owner).__name__


def _may_read_strings(step: Any) -> bool:
    return (
        not is_known_class(step)
        or (isinstance(step, FunctionTransformer) and step.func is not None)
        or type(step).__module__.startswith("sklearn.feature_extraction")
    )


def _fitted_parts(thing: Any, seen: set[int]) -> Iterator[Any]:
    """The outermost fitted estimators and views that ``thing`` holds, by any name."""
    if isinstance(thing, Mapping | list | tuple):
        items = thing.values() if isinstance(thing, Mapping) else thing
    elif isinstance(thing, type | ModuleType) or hasattr(thing, "shape"):
        return
    else:
        items = getattr(thing, "__dict__", {}).values()
    for item in items:
        if id(item) in seen or isinstance(item, str | int | float | type):
            continue
        seen.add(id(item))
        if isinstance(item, TableView):
            yield item
        elif not (hasattr(item, "get_params") and hasattr(item, "fit")):
            yield from _fitted_parts(item, seen)
        elif all(not is_known_class(s) or is_fitted(s) for s in steps_of(item)):
            yield item


@dataclass(frozen=True, eq=False)
class AnyValue:
    """The ``values`` that ``"any"`` came to, which need no check."""

    values: np.ndarray


def levels_of(X: Any, position: int, cells: np.ndarray, lineage: Lineage) -> np.ndarray:
    """A column's values in ``X``, and the levels that an encoder or its dtype knows."""
    known = [*lineage.levels.get(position, [])] or _declared_levels(X, position)
    known = [level for level in known if not is_missing(level)]
    if cells.dtype == object:
        distinct = {*cells, *known} - {None}
        return np.fromiter(factorize(np.fromiter(distinct, object))[0], object)
    return np.unique(np.append(cells[~np.isnan(cells)], np.array(known, cells.dtype)))


def _declared_levels(X: Any, position: int) -> list[Any]:
    if not is_frame(X):
        return []
    column = nw.from_native(X)[:, position]
    if column.dtype == nw.Boolean:
        return [False, True]
    if column.dtype == nw.Enum:
        return list(column.dtype.categories)
    if nw.dependencies.is_pandas_like_dataframe(X):
        return list(getattr(X.dtypes.iloc[position], "categories", []))
    return []


def any_value(X: Any, position: int, known: KnownLevels) -> AnyValue:
    """What ``"any"`` stands for; an error if the model may know further levels."""
    names, column = column_names(X), columns_at(X, [position])
    cells = read_column(column, 0)
    where = f"changes[{names[position] if names else position!r}]"
    step = known.hidden.get(position)
    if cells.dtype == object and not _declared_levels(column, 0):
        step = step or known.opaque.get(position)
    if step and position not in known.levels:
        raise ValueError(
            f"{where} is 'any', but {step} may know levels of that column that X "
            "lacks, and they cannot be read from it. Give a list of all the values "
            "instead."
        )
    values = levels_of(X, position, cells, known)
    if len(values) < 2:
        raise ValueError(
            f"{where} is 'any', but X and estimator show {len(values)} value(s) of "
            "that column, so there is nothing to change it to. Give a list of values "
            "instead."
        )
    return AnyValue(values)
