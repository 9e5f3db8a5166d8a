"""``sensitive_features``: the group of each row."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from .rows import as_array, column_names, is_frame, is_series

_MOST_LEVELS = 10  # of any numbers that are read as groups
# Of whole numbers from 0 or 1. It is more than a country's states, and fewer than ages.
_MOST_CODES = 60


@dataclass(frozen=True)
class Groups:
    """Validated groups.

    Attributes
    ----------
    codes : ndarray of shape (n_samples,)
        Each row's position in ``labels``.
    labels : list
        The groups that occur, sorted; tuples when several attributes are crossed.
    attribute_codes : ndarray of shape (n_samples, n_attributes)
        The codes of each attribute on its own.
    names : tuple of str
        What the user calls each attribute.
    quantities : tuple of str
        A description of each attribute whose numbers measure something.
    """

    codes: np.ndarray
    labels: list[Any]
    attribute_codes: np.ndarray
    names: tuple[str, ...] = ("group",)
    quantities: tuple[str, ...] = ()

    def discrete(self, name: str = "sensitive_features") -> Self:
        """These groups, unless the argument ``name`` holds a quantity instead."""
        if self.quantities:
            raise ValueError(
                f"{name} must name the group of each row, but {self.quantities[0]}. "
                "That is a quantity, such as an age or a probability, and each of its "
                "values would be a group of its own. Cut it into bands, for example "
                "with pandas.cut, or set sensitive_type='continuous' where there is "
                "such a parameter. If the numbers are codes of groups, pass them as "
                "strings or as a categorical column."
            )
        return self

    @property
    def name(self) -> str:
        """The name of the attribute, or of the crossing."""
        return " × ".join(self.names)

    def by_attribute(self) -> dict[str, "Groups"]:
        """Each attribute on its own and then, if there are several, their crossing."""
        if len(self.names) == 1:
            return {self.name: self}
        alone = {}
        for position, name in enumerate(self.names):
            _, first, codes = np.unique(
                self.attribute_codes[:, position],
                return_index=True,
                return_inverse=True,
            )
            labels = [self.labels[cell][position] for cell in self.codes[first]]
            alone[name] = Groups(codes, labels, codes[:, np.newaxis], (name,))
        return alone | {self.name: self}

    def take(self, rows: np.ndarray) -> Self:
        """These rows, with all of the ``labels``, even those that they lack."""
        return replace(
            self, codes=self.codes[rows], attribute_codes=self.attribute_codes[rows]
        )

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum in each group."""
        return np.bincount(self.codes, values, len(self.labels))

    def means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean in each group; NaN for a group without weight."""
        sizes = self.totals(weights)
        return self.totals(values * weights) / np.where(sizes > 0, sizes, np.nan)


def check_length(name: str, n_given: int, n_rows: int, of: str = "X") -> None:
    """Require one entry of ``name`` for each row."""
    if n_given != n_rows:
        raise ValueError(
            f"{name} has {n_given} rows, but {of} has {n_rows}. "
            f"Pass one entry for each row of {of}."
        )


def is_missing(value: Any) -> bool:
    """Whether ``value`` is None, NaN, NaT or pandas' NA."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def factorize(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, sorted even if of mixed types, and each one's position."""
    if values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct.tolist(), codes
    labels = sorted(
        dict.fromkeys(values),
        key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)),
    )
    position = {label: code for code, label in enumerate(labels)}
    return labels, np.fromiter(map(position.get, values), np.intp, len(values))


def attribute_table(values: Any, name: str = "sensitive_features") -> Any:
    """``values`` as a frame or a 2-D array, with a column for each attribute."""
    if is_series(values):
        return nw.from_native(values, series_only=True).to_frame().to_native()
    table = values if is_frame(values) else as_array(values)
    if len(table.shape) == 1:
        return table[:, np.newaxis]
    if len(table.shape) != 2 or not table.shape[1]:
        raise ValueError(
            f"{name} must hold a value for each row, in one column or several; got "
            f"{values!r:.60}. To name a column of X, use sensitive_columns= of "
            "FairPipeline or of the scorer."
        )
    return table


def _columns(values: Any, n_rows: int, name: str, of: str) -> list[np.ndarray]:
    table = attribute_table(values, name)
    check_length(name, len(table), n_rows, of)
    if is_frame(table):
        return [column.to_numpy() for column in nw.from_native(table).iter_columns()]
    return list(table.T)


def _attribute_names(values: Any, n_attributes: int) -> tuple[str, ...]:
    if (names := column_names(values)) is not None:
        return tuple(map(str, names))
    if n_attributes == 1:
        return (str(getattr(values, "name", None) or "group"),)
    return tuple(f"attribute {position + 1}" for position in range(n_attributes))


def _is_categorical(values: Any, position: int) -> bool:
    if not (is_frame(values) or is_series(values)):
        return str(getattr(values, "dtype", "")) == "category"
    dtypes = nw.from_native(attribute_table(values)).schema.dtypes()
    return dtypes[position] in (nw.Categorical, nw.Enum)


def _is_quantity(levels: list[Any], n_rows: int) -> bool:
    """Whether these sorted levels of a column are measurements, and not names."""
    if len(levels) <= 2 or not all(isinstance(level, Real) for level in levels):
        return False
    if not all(float(level).is_integer() for level in levels):
        if levels[0] >= 0 and levels[-1] <= 1 and levels[-1] - levels[0] < 1:
            return True  # probabilities; codes that were scaled reach both 0 and 1
        # A few other fractions may be scaled codes, but only if the rows share them.
        return len(levels) > min(_MOST_LEVELS, n_rows / 2)
    if -1 <= levels[0] <= 1:
        return len(levels) > _MOST_CODES
    return len(levels) > min(_MOST_LEVELS, n_rows - 1)


def check_groups(
    values: Any, n_rows: int, *, name: str = "sensitive_features", of: str = "X"
) -> Groups:
    """Encode groups that are to be compared, which a quantity's values are not."""
    return encode_labels(values, n_rows, name=name, of=of).discrete(name)


def encode_labels(
    values: Any, n_rows: int, *, name: str = "sensitive_features", of: str = "X"
) -> Groups:
    """Encode labels of any type and number; several columns are crossed."""
    levels, columns = [], []
    for column in _columns(values, n_rows, name, of):
        labels, codes = factorize(column)
        missing = np.array([is_missing(label) for label in labels], bool)[codes]
        if missing.any():
            raise ValueError(
                f"{name} has missing values (NaN or None) in {missing.sum()} row(s), "
                f"first at position {missing.argmax()}. Drop those rows, or give them "
                "a group of their own such as 'unknown'."
            )
        levels.append(labels)
        columns.append(codes)
    by_attribute = np.column_stack(columns)
    names = _attribute_names(values, len(columns))
    quantities = tuple(
        f"{'it' if len(names) == 1 else repr(names[position])} holds {len(own)} "
        "different numbers"
        for position, own in enumerate(levels)
        if _is_quantity(own, n_rows) and not _is_categorical(values, position)
    )
    if len(columns) == 1:
        return Groups(columns[0], levels[0], by_attribute, names, quantities)
    cells, crossed = np.unique(by_attribute, axis=0, return_inverse=True)
    labels = [tuple(map(list.__getitem__, levels, cell)) for cell in cells]
    return Groups(crossed.ravel(), labels, by_attribute, names, quantities)


def check_continuous(
    values: Any, n_rows: int, *, name: str = "sensitive_features", of: str = "X"
) -> np.ndarray:
    """Validate numeric attributes, as a float array of shape (n_rows, n_attributes)."""
    columns = np.column_stack(_columns(values, n_rows, name, of))
    try:
        return check_array(columns, dtype=np.float64, input_name=name)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A continuous {name} must hold finite numbers: {error}"
        ) from error
