"""Which sets of rows an alignment method makes alike."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from .._utils.params import check_choice, check_flag
from .._utils.warnings import warn
from .side_data import FitData

_MOST_CELLS = 256
_FEW_ROWS = 10


def alignment_keyword(align: Any, within_class: Any, given: Collection[str]) -> str:
    """The keyword that holds the domains; it names both if either would do."""
    check_choice("align", align, ("auto", "target", "groups"))
    check_flag("within_class", within_class)
    if align == "target" or (align == "auto" and "X_target" in given):
        if within_class:
            raise ValueError(
                "within_class=True needs labels, which X_target does not have. Set "
                "align='groups' to align the groups instead, or set "
                "within_class=False."
            )
        return "X_target"
    if align == "groups" or within_class or "sensitive_features" in given:
        return "sensitive_features"
    return "X_target or sensitive_features"


def refuse_within_class(within_class: bool) -> None:
    """The check of ``within_class`` for a regressor."""
    if within_class:
        raise ValueError(
            "within_class=True needs classes, and a regressor has none. Set "
            "within_class=False."
        )


@dataclass(frozen=True)
class Cells:
    """Sets of rows: a domain each or, class by class, a class within a domain.

    Attributes
    ----------
    rows : list of ndarray
        The positions of each cell's rows.
    domain, stratum : ndarray of shape (n_cells,)
        Each cell's domain and class. Cells of one stratum are aligned.
    """

    rows: list[np.ndarray]
    domain: np.ndarray
    stratum: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cell."""
        return np.array([len(rows) for rows in self.rows])

    @property
    def pairs(self) -> np.ndarray:
        """The pairs of cells to align, of shape (n_pairs, 2)."""
        every = np.array(list(combinations(range(len(self.rows)), 2)))
        return every[self.stratum[every[:, 0]] == self.stratum[every[:, 1]]]


def target_cells(data: FitData) -> Cells:
    """The source, then each target domain; positions are within each one's array."""
    rows = [np.arange(domain.shape[0]) for domain in (data.X, *data.targets)]
    cells = Cells(rows, np.arange(len(rows)), np.zeros(len(rows), dtype=int))
    _check_sizes(cells, "X_target", ["X", *(["X_target"] * len(data.targets))])
    return cells


def group_cells(data: FitData, classes: np.ndarray | None) -> Cells:
    """The groups, split by ``classes`` (a code for each row) unless that is None."""
    assert data.groups is not None
    labels = data.groups.discrete().labels
    if len(labels) < 2:
        raise ValueError(
            f"sensitive_features has one group, {labels[0]!r}, in its {len(data.y)} "
            "sample(s), so there is nothing to align. Pass at least two groups."
        )
    codes = data.groups.codes + (0 if classes is None else classes * len(labels))
    present, sizes = np.unique(codes, return_counts=True)
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    stratum, domain = np.divmod(present, len(labels))
    shared = np.flatnonzero(np.bincount(stratum)[stratum] > 1)
    if not len(shared):
        raise ValueError(
            "within_class=True, but no class occurs in two groups of "
            "sensitive_features. Set within_class=False."
        )
    cells = Cells([rows[cell] for cell in shared], domain[shared], stratum[shared])
    where = "" if classes is None else "a class of "
    names = [f"{where}the group {labels[code]!r}" for code in cells.domain]
    _check_sizes(cells, "sensitive_features", names)
    return cells


def _check_sizes(cells: Cells, keyword: str, names: list[str]) -> None:
    if len(cells.rows) > _MOST_CELLS:
        raise ValueError(
            f"{keyword} makes {len(cells.rows)} sets of rows to align; the limit is "
            f"{_MOST_CELLS}. Merge groups, or bin a continuous attribute."
        )
    if (fewest := cells.sizes.min()) < _FEW_ROWS:
        warn(
            f"Only {fewest} row(s) belong to {names[cells.sizes.argmin()]}. That is "
            "too few to align reliably, so they get less weight in the alignment. Add "
            "rows, or merge groups."
        )


def reliability(sizes: np.ndarray) -> np.ndarray:
    """How much a cell counts: in full from 100 rows, and in proportion below.

    The sampling error of a squared distance between distributions falls as 1/n;
    at full weight, a handful of rows would pull every other row onto themselves.
    """
    return np.minimum(sizes / 100, 1.0)
