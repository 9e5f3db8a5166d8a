"""``sensitive_features`` and ``sensitive_proba``: each row's group, as it is known."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._utils.warnings import warn
from .cells import factorize, is_missing
from .membership import row_weights
from .probabilities import check_proba, described_attribute, only_fill_gaps, proba_name
from .rows import as_array, check_length, column_names, is_frame, is_series

_MOST_LEVELS = 10  # of any numbers that are read as groups
# Of whole numbers from 0 or 1. It is more than a country's states, and fewer than ages.
_MOST_CODES = 60


@dataclass(frozen=True)
class Groups:
    """Validated groups.

    Attributes
    ----------
    codes : ndarray of shape (n_samples,)
        Each row's position in ``labels``, or -1 if its group is not known.
    labels : list
        The groups that occur, sorted; tuples when several attributes are crossed.
    attribute_codes : ndarray of shape (n_samples, n_attributes)
        The codes of each attribute on its own.
    names : tuple of str
        What the user calls each attribute.
    quantities : tuple of str
        A description of each attribute whose numbers measure something.
    proba : ndarray of shape (n_samples, n_groups) or None
        The probabilities that were given, also for rows whose group is known. A row
        that has none is all 0.
    parts : tuple of Groups
        The attributes that are crossed, if there are several.
    """

    codes: np.ndarray
    labels: list[Any]
    attribute_codes: np.ndarray
    names: tuple[str, ...] = ("group",)
    quantities: tuple[str, ...] = ()
    proba: np.ndarray | None = None
    parts: tuple["Groups", ...] = ()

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

    @property
    def known(self) -> np.ndarray:
        """A mask of the rows whose group is known."""
        return self.codes >= 0

    @property
    def is_certain(self) -> bool:
        """Whether every row's group is known."""
        return bool(self.known.all())

    @property
    def is_estimated(self) -> bool:
        """Whether the groups' figures rest on probabilities."""
        return self.proba is not None and not self.is_certain

    @property
    def has_proba(self) -> np.ndarray:
        """A mask of the rows that have probabilities."""
        if self.proba is None:
            return np.zeros(len(self.codes), bool)
        return self.proba.sum(axis=1) > 0

    @property
    def n_unknown(self) -> int:
        """The number of rows that have neither a group nor probabilities."""
        return int(np.count_nonzero(~self.known & ~self.has_proba))

    @property
    def shares(self) -> np.ndarray:
        """Each row's part in each group: its group, else its probabilities, else 0."""
        own = self.codes[:, np.newaxis] == np.arange(len(self.labels))
        others = 0.0 if self.proba is None else self.proba
        return np.where(self.known[:, np.newaxis], own, others)

    def by_attribute(self) -> dict[str, "Groups"]:
        """Each attribute on its own and then, if there are several, their crossing."""
        return {each.name: each for each in (*self.parts, self)}

    def take(self, rows: np.ndarray) -> Self:
        """These rows, with all of the ``labels``, even those that they lack."""
        return replace(
            self,
            codes=self.codes[rows],
            attribute_codes=self.attribute_codes[rows],
            proba=None if self.proba is None else self.proba[rows],
            parts=tuple(part.take(rows) for part in self.parts),
        )

    @cached_property
    def members(self) -> sparse.csr_array:
        """Each row's weight in each group's sums, which is 1 in its own group.

        Probabilities give the weights of ``row_weights``, and some are negative.
        """
        if self.proba is None or self.is_certain:
            rows = np.flatnonzero(self.known)
            entries = np.ones(len(rows)), (rows, self.codes[rows])
            return sparse.csr_array(entries, (len(self.codes), len(self.labels)))
        weights = np.nan_to_num(row_weights(self.codes, self.proba))
        if not self.known.any():
            weights *= self.proba.sum(axis=0)
        return sparse.csr_array(weights)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum in each group, or its estimate; rows of no group are left out."""
        if self.is_estimated:
            return values @ self.members
        return np.bincount(self.codes + 1, values, len(self.labels) + 1)[1:]

    def means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean in each group; NaN for a group without weight."""
        sizes = self.totals(weights)
        means = self.totals(values * weights) / np.where(sizes > 0, sizes, np.nan)
        return means.clip(0, 1) if values.dtype == bool else means


def warn_if_proba_follows_features(groups: Groups, by_features: np.ndarray) -> None:
    """Test the assumption of a limit that has only probabilities to go by.

    If they tell nothing of the features but the group, no set of rows has a negative
    share of a group. The tenth that ``by_features``, an estimate out of fold, finds
    least likely comes nearest. A weak dependence passes this test.
    """
    if groups.known.any():
        return
    rows = np.argsort(by_features, axis=0)[: max(len(by_features) // 10, 30)]
    weights = np.take_along_axis(groups.members.toarray(), rows, axis=0)
    if (weights.mean(axis=0) < -4 * weights.std(axis=0) / np.sqrt(len(rows))).any():
        warn(
            "sensitive_proba depends on the columns of X beyond what the groups "
            "explain, or is not calibrated. The limit may then hold for the "
            "probabilities and be far from holding for the true groups. Also pass the "
            "groups of a random sample as sensitive_features, or compute the "
            "probabilities without those columns."
        )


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


def _attribute_names(values: Any, n_attributes: int) -> tuple[str, ...]:
    if (names := column_names(values)) is not None:
        return tuple(map(str, names))
    if n_attributes == 1:
        return (str(getattr(values, "name", None) or "group"),)
    return tuple(f"attribute {position + 1}" for position in range(n_attributes))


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
    values: Any,
    n_rows: int,
    *,
    name: str = "sensitive_features",
    of: str = "X",
    allow_missing: bool = False,
) -> Groups:
    """Encode labels of any type and number; several columns are crossed."""
    groups = _crossed(_attributes(values, n_rows, name, of))
    if not (allow_missing or groups.is_certain):
        missing = ~groups.known
        raise ValueError(
            f"{name} has missing values (NaN or None) in {missing.sum()} row(s), "
            f"first at position {missing.argmax()}. Drop those rows, or give them "
            "a group of their own such as 'unknown'."
        )
    return groups


def read_groups(
    sensitive_features: Any,
    sensitive_proba: Any,
    n_rows: int,
    *,
    name: str = "sensitive_features",
    of: str = "X",
) -> Groups:
    """Read groups that are known for all rows, for some, or only as probabilities.

    The probabilities belong to the attribute whose labels name their columns. If there
    is no such attribute, they are one of their own.
    """
    if sensitive_features is None and sensitive_proba is None:
        raise ValueError(f"There are no groups. Pass {name}, sensitive_proba or both.")
    parts = []
    if sensitive_features is not None:
        parts = _attributes(sensitive_features, n_rows, name, of)
        parts = [part.discrete(name) for part in parts]
    if sensitive_proba is not None:
        labels, proba = check_proba(sensitive_proba, n_rows, of)
        if not proba.any():
            raise ValueError("sensitive_proba has only missing values. Leave it out.")
        at = described_attribute(parts, labels, is_frame(sensitive_proba))
        unknown = np.full(n_rows, -1)
        codes, own_name = unknown, proba_name(sensitive_proba, bool(parts))
        if at < len(parts):
            places = np.array([*map(labels.index, parts[at].labels), -1])
            codes, own_name = places[parts[at].codes], parts[at].name
        groups = Groups(codes, labels, np.c_[codes], (own_name,), proba=proba)
        if only_fill_gaps(codes >= 0, proba):
            groups = Groups(
                unknown, labels, np.c_[unknown], (own_name,), proba=groups.shares
            )
        parts[at : at + 1] = [groups]
    if empty := [part.name for part in parts if not part.labels]:
        raise ValueError(
            f"{name} has only missing values for {empty[0]!r}. Leave it out, or pass "
            "sensitive_proba."
        )
    return _crossed(parts)


def _attributes(values: Any, n_rows: int, name: str, of: str) -> list[Groups]:
    """Each column on its own; a missing value is an unknown group."""
    table, parts = attribute_table(values, name), []
    check_length(name, len(table), n_rows, of)
    names = _attribute_names(values, table.shape[1])
    for position, own_name in enumerate(names):
        if is_frame(table):
            column = nw.from_native(table)[:, position]
            is_category = column.dtype in (nw.Categorical, nw.Enum)
            # With its gaps, a column of integers would become floats.
            rows = np.flatnonzero(~column.is_null().to_numpy())
            cells = column.drop_nulls().to_numpy()
        else:
            is_category = str(getattr(values, "dtype", "")) == "category"
            rows, cells = np.arange(n_rows), table[:, position]
        known, codes = ~_missing(cells), np.full(n_rows, -1, np.intp)
        labels, codes[rows[known]] = factorize(cells[known])
        quantities: tuple[str, ...] = ()
        if not is_category and _is_quantity(labels, known.sum()):
            subject = "it" if len(names) == 1 else repr(own_name)
            quantities = (f"{subject} holds {len(labels)} different numbers",)
        parts.append(Groups(codes, labels, np.c_[codes], (own_name,), quantities))
    return parts


def _missing(column: np.ndarray) -> np.ndarray:
    if column.dtype != object:
        return column != column
    missing = {value for value in set(column) if is_missing(value)}
    return np.fromiter(map(missing.__contains__, column), bool, len(column))


def _crossed(parts: list[Groups]) -> Groups:
    """The combinations that occur or may; a row lacks one if it lacks any part."""
    if len(parts) == 1:
        return parts[0]
    by_attribute = np.column_stack([part.codes for part in parts])
    known, codes = by_attribute.min(axis=1) >= 0, np.full(len(by_attribute), -1)
    cells, codes[known] = _distinct_rows(by_attribute[known])
    proba = None
    for at, part in enumerate(parts):
        if part.proba is not None:
            # Each combination of the other attributes goes with each of these groups.
            others = np.delete(by_attribute, at, axis=1)
            rows, size = np.flatnonzero((others >= 0).all(axis=1)), len(part.labels)
            blocks, own = _distinct_rows(others[rows])
            groups = np.tile(np.arange(size), len(blocks))
            every = np.insert(blocks.repeat(size, axis=0), at, groups, axis=1)
            cells, places = _distinct_rows(every)
            places = places.reshape(-1, size)[own]
            proba = np.zeros((len(codes), len(cells)))
            proba[rows[:, np.newaxis], places] = part.proba[rows]
            codes[known] = places[known[rows], part.codes[known]]
    levels = [part.labels for part in parts]
    return Groups(
        codes,
        [tuple(map(list.__getitem__, levels, cell)) for cell in cells],
        by_attribute,
        tuple(part.name for part in parts),
        tuple(each for part in parts for each in part.quantities),
        proba,
        tuple(parts),
    )


def _distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As ``np.unique`` over rows, which is ten times slower."""
    keys, first = np.zeros(len(codes), np.intp), np.zeros(0, np.intp)
    for column in codes.T:
        keys = keys * (column.max(initial=0) + 1) + column
        _, first, keys = np.unique(keys, return_index=True, return_inverse=True)
    return codes[first], keys


def check_continuous(
    values: Any, n_rows: int, *, name: str = "sensitive_features", of: str = "X"
) -> np.ndarray:
    """Validate numeric attributes, as a float array of shape (n_rows, n_attributes)."""
    table = attribute_table(values, name)
    check_length(name, len(table), n_rows, of)
    try:
        return check_array(table, dtype=np.float64, input_name=name)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A continuous {name} must hold finite numbers: {error}"
        ) from error
