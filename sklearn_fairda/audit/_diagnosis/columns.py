"""Which of the user's columns are broken in the target, and which have moved.

Numbers get Kolmogorov and Smirnov's gap and test. Categories, and whether a cell is
missing, get the total variation, and Fisher's exact test of each level. Texts and
sparse columns get that test of how often each word, or a value other than 0, occurs.
"""

from collections import Counter
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

import numpy as np
from scipy.stats import hypergeom

from ..._data.cells import read_distinct
from ..._data.encoder import RowEncoder
from ..._data.groups import factorize
from ..._data.rows import Matrix, column_names
from ..._data.table import is_identifier
from ..._shift.overlap import compare_samples

ABSENT, OTHER_TYPE, INFINITE = "is absent", "has another type", "holds infinity"
_CHANCE = 0.001  # a column is not called broken for what is likelier than this


@dataclass(frozen=True, eq=False)
class Column:
    """A column of one domain, whose cells are ``cells[picks]``."""

    cells: np.ndarray
    picks: Any

    @classmethod
    def read(cls, table: Any, position: int) -> Self:
        """Read it from a frame or an array."""
        return cls(*read_distinct(table, position))

    def at(self, rows: Any) -> np.ndarray:
        """The cells of these rows."""
        return self.cells[rows if isinstance(self.picks, slice) else self.picks[rows]]

    @property
    def missing(self) -> np.ndarray:
        """Whether each cell is missing."""
        cells: Any = self.cells
        found = cells == None if cells.dtype == object else np.isnan(cells)  # noqa: E711
        return found[self.picks]

    @property
    def kinds(self) -> set[str]:
        """The sorts of value that it holds; booleans are numbers."""
        if self.cells.dtype != object:
            return {self.cells.dtype.kind}
        types = set(map(type, self.cells)) - {type(None)}
        return {"f" if issubclass(t, Number | np.bool_) else "O" for t in types}

    def counts(self) -> Counter[Any]:
        """How often each value occurs."""
        return Counter(self.cells[self.picks][~self.missing].tolist())


def read_pair(X: Any, X_target: Any, position: int) -> tuple[Column, Column | None]:
    """A column in both domains; ``None`` if the target lacks it."""
    own, names, others = Column.read(X, position), *map(column_names, (X, X_target))
    if names is None or others is None:
        return own, Column.read(X_target, position)
    if names[position] not in others:
        return own, None
    return own, Column.read(X_target, others.index(names[position]))


def find_fault(source: Column, target: Column | None, *, strict: bool) -> str | None:
    """What is wrong with a column in the target, in words that quote no cell.

    With ``strict``, what chance explains is named too, as a model may still refuse it.
    """
    if target is None:
        return ABSENT
    own, other = source.missing, target.missing
    if other.all():
        return "is empty" if strict or own.mean() ** len(other) < _CHANCE else None
    if not own.all() and not target.kinds <= source.kinds:
        return OTHER_TYPE
    if target.cells.dtype.kind == "f" and np.isinf(target.cells).any():
        return INFINITE
    present = target.cells[target.picks][~other]
    if (present == present[0]).all() and not own.all():
        cells = source.cells[source.picks][~own]
        is_varied = not (cells == cells[0]).all()
        if is_varied and _commonest_share(source) ** len(present) < _CHANCE:
            return "is constant"

    def is_beyond_chance(before: Any, after: Any) -> bool:
        law = hypergeom(len(own) + len(other), before + after, len(other))
        return bool(after and (strict or law.sf(after - 1) < _CHANCE))

    cells = source.cells  # an encoder may take whole numbers for categories
    if cells.dtype == object or (
        strict and cells.dtype.kind == "f" and not any(cells % 1)
    ):
        known = source.counts()
        sizes = np.fromiter(known.values(), int)
        unseen = sum(n for level, n in target.counts().items() if level not in known)
        # The share of levels seen once is the chance of a new one (Good, 1953).
        if is_beyond_chance(np.sum(sizes == 1), unseen) and not is_identifier(sizes):
            return f"has unseen levels in {unseen:,} of {len(other):,} rows"
    if not own.any() and is_beyond_chance(0, n_missing := other.sum()):
        return f"has its first missing values, in {n_missing:,} of {len(other):,} rows"
    return None


def _commonest_share(column: Column) -> float:
    counts = column.counts()
    return max(counts.values()) / counts.total()


def comparable(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The cells of both domains, in one type and to one precision."""
    if source.dtype.kind in "mM" or target.dtype.kind in "mM":
        times = source.dtype if source.dtype.kind in "mM" else target.dtype
        empty = np.array("NaT", times)  # an empty column may have any type
        parts = (
            x if x.dtype == times else empty.repeat(len(x)) for x in (source, target)
        )
        return np.concatenate(list(parts))
    if source.dtype == object:
        if target.dtype != object:
            target = np.where(np.isnan(target), None, target)  # type: ignore[call-overload]
        return np.concatenate([source, target])
    if target.dtype == object and "O" in Column(target, slice(None)).kinds:
        return np.concatenate([np.full(len(source), None), target])  # it was empty
    both = np.concatenate([source, target.astype(float)])
    both[np.isinf(both)] = np.nan
    with np.errstate(over="ignore"):
        rounded = both.astype(np.float32).astype(float)
    # A cast to float32 is no shift, unless it loses most of the source's values.
    kept, all_ = (len(np.unique(x[: len(source)])) for x in (rounded, both))
    return rounded if 2 * kept > all_ and not np.isinf(rounded).any() else both


def compare_column(cells: np.ndarray, n_source: int) -> tuple[float, float]:
    """The size of the change after ``n_source`` cells, from 0 to 1, and its p-value."""
    missing = Column(cells, slice(None)).missing
    found = [_compare_levels(missing.astype(int), n_source)] if missing.any() else []
    cells, n_source = cells[~missing], n_source - missing[:n_source].sum()
    if 0 < n_source < len(cells):
        if cells.dtype != object:
            found.append(compare_samples(cells[:n_source], cells[n_source:]))
        elif is_identifier(np.bincount(codes := factorize(cells)[1])):
            texts = cells[:, np.newaxis]
            words: Any = RowEncoder.fit(texts, words=True).encode(texts)
            gaps, pvalues = compare_sparse(words[:n_source], words[n_source:])
            found.append((gaps.max(), np.count_nonzero(words.sum(0)) * pvalues.min()))
        else:
            found.append(_compare_levels(codes, n_source))
    gap, pvalue = max(g for g, _ in found), len(found) * min(p for _, p in found)
    return float(gap), float(min(pvalue, 1))


def compare_sparse(source: Matrix, target: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The change in how often each column is not zero, and its p-value."""
    m, n = source.shape[0], target.shape[0]
    own, other = (np.ravel((x != 0).sum(axis=0)) for x in (source, target))
    return np.abs(own / m - other / n), _fisher(own, other, m, n)


def _compare_levels(codes: np.ndarray, n_source: int) -> tuple[float, float]:
    n_levels, n_target = codes.max() + 1, len(codes) - n_source
    own, other = (
        np.bincount(x, minlength=n_levels) for x in np.split(codes, [n_source])
    )
    gap = np.abs(own / n_source - other / n_target).sum() / 2
    n_tests = n_levels if n_levels > 2 else 1
    return gap, n_tests * _fisher(own, other, n_source, n_target).min()


def _fisher(own: np.ndarray, other: np.ndarray, m: int, n: int) -> np.ndarray:
    """Two-sided p-values, for ``own`` of ``m`` rows against ``other`` of ``n``."""
    (own, other), picks = np.unique([own, other], axis=1, return_inverse=True)
    law = hypergeom(m + n, own + other, m)
    return np.minimum(2 * np.minimum(law.cdf(own), law.sf(own - 1)), 1)[picks.ravel()]
