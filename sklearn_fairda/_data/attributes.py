"""Protected attributes, each of which is either groups or a quantity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from .._utils.params import check_choice
from .cells import read_column
from .columns import Categories, Numbers
from .groups import Groups, attribute_table, encode_labels, read_groups
from .probabilities import described_attribute, proba_name
from .rows import column_names, is_frame

_TYPES = ("auto", "groups", "continuous")
_MOST_LEVELS = 10  # of numbers that are read as groups


@dataclass(frozen=True, eq=False)
class AttributeColumn:
    """An attribute's cells; a user may refer to it by its name or by its position."""

    name: Any
    position: int
    cells: np.ndarray


@dataclass(frozen=True, eq=False)
class Attribute:
    """Each row's quantity, or the code of its group; NaN where it is not known.

    With probabilities, ``uncertain`` holds the groups with them.
    """

    name: Any
    values: np.ndarray
    is_quantity: bool
    uncertain: Groups | None = None

    @property
    def known(self) -> np.ndarray:
        """The positions of the rows that have a value."""
        return np.flatnonzero(~np.isnan(self.values))

    @property
    def groups(self) -> np.ndarray:
        """The groups of the ``known`` rows; those of a quantity are its quartiles."""
        return cell_codes(self.values[self.known], 4 if self.is_quantity else None)


def attribute_columns(
    values: Any, positions: Sequence[int] = ()
) -> list[AttributeColumn]:
    """Each column of ``values``; ``positions`` are theirs in ``X``, if any."""
    table = attribute_table(values)
    positions = positions or range(table.shape[1])
    names = column_names(table) or positions
    return [
        AttributeColumn(name, position, read_column(table, j))
        for j, (name, position) in enumerate(zip(names, positions, strict=True))
    ]


def read_attributes(
    given: Sequence[AttributeColumn], sensitive_type: Any
) -> list[np.ndarray]:
    """Integer codes for groups, and floats for a quantity.

    The rows that lack a group form one more, and a missing quantity is NaN.
    """
    return [
        each.values
        if each.is_quantity
        else np.unique(each.values, return_inverse=True)[1]
        for each in check_attributes(given, sensitive_type)
    ]


def check_attributes(
    given: Sequence[AttributeColumn], sensitive_type: Any = "auto"
) -> list[Attribute]:
    """Read each column as groups or as a quantity, as ``sensitive_type`` says."""
    types = sensitive_type if isinstance(sensitive_type, Mapping) else {}
    default = "auto" if types is sensitive_type else sensitive_type
    for kind in (default, *types.values()):
        check_choice("sensitive_type", kind, _TYPES)
    names = [column.name for column in given]
    known = [*names, *(column.position for column in given)]
    if unknown := [key for key in types if key not in known]:
        raise ValueError(
            f"sensitive_type names {unknown}, but the protected attributes are {names}."
        )
    return [
        _read(c.name, c.cells, types.get(c.name, types.get(c.position, default)))
        for c in given
    ]


def attach_proba(
    given: Sequence[AttributeColumn], sensitive_proba: Any, n_rows: int
) -> tuple[int, Attribute]:
    """The attribute that the probabilities describe, with its place among ``given``.

    It comes after them if it is none of them. Its values are codes of their columns.
    """
    groups = read_groups(None, sensitive_proba, n_rows)
    known = [encode_labels(c.cells, n_rows, allow_missing=True) for c in given]
    at = described_attribute(known, groups.labels, is_frame(sensitive_proba))
    name = proba_name(sensitive_proba, bool(given))
    if at < len(given):
        name = given[at].name
        groups = read_groups(given[at].cells, sensitive_proba, n_rows)
    values = np.where(groups.known, groups.codes, np.nan)
    return at, Attribute(name, values, False, groups)


def _read(name: Any, cells: np.ndarray, kind: str) -> Attribute:
    if kind == "continuous" and any(isinstance(cell, str) for cell in cells):
        raise ValueError(
            f"The protected attribute {name!r} holds strings, but a continuous one "
            f"needs finite numbers. Set sensitive_type={{{name!r}: 'groups'}}."
        )
    is_category = cells.dtype == object and kind != "continuous"
    column = (Categories if is_category else Numbers).fit(name, cells)
    values = column.values(cells, "X")
    if np.isnan(values).all():
        raise ValueError(
            f"The protected column {name!r} is missing in every row, so nothing can be "
            "learned of it. Fill it in, or leave it out."
        )
    few = is_category or len(np.unique(values)) <= _MOST_LEVELS
    return Attribute(name, values, kind == "continuous" or (kind == "auto" and not few))


def cell_codes(values: np.ndarray, n_bins: int | None = None) -> np.ndarray:
    """A code for each value or each bin of about equal size, and for missing cells."""
    distinct, counts = np.unique(values, return_counts=True)
    codes = np.searchsorted(distinct, values)
    if n_bins is None or len(distinct) <= n_bins:
        return codes
    missing = np.isnan(distinct)
    middles = (np.cumsum(counts) - counts / 2) / counts[~missing].sum()
    bins = np.where(missing, n_bins, np.floor(n_bins * middles))
    return np.unique(bins, return_inverse=True)[1][codes]


def frequency_order(codes: np.ndarray) -> np.ndarray:
    """The distinct ``codes``, commonest and then earliest first.

    Unlike the sorted order of levels, it does not depend on how they are spelt.
    """
    distinct, first, counts = np.unique(codes, return_index=True, return_counts=True)
    return distinct[np.lexsort([first, -counts])]


def indicators(codes: np.ndarray) -> np.ndarray:
    """A column of zeros and ones for each code, in the order of frequency."""
    return (codes[:, np.newaxis] == frequency_order(codes)).astype(np.float64)


def attribute_terms(attributes: Sequence[Attribute]) -> np.ndarray:
    """Features in which the attributes' own effects on a label are linear.

    They are an indicator for each group, and for a quantity also its rank. A row
    whose attribute is not known has zeros.
    """
    parts = []
    for attribute in attributes:
        known = attribute.known
        terms = indicators(attribute.groups)
        if attribute.is_quantity:
            ranks = stats.rankdata(attribute.values[known]) / len(known)
            terms = np.column_stack([terms, ranks])
        parts.append(np.zeros((len(attribute.values), terms.shape[1])))
        parts[-1][known] = terms
    return np.hstack(parts)
