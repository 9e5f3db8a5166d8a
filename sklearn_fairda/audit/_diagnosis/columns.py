"""Which of the columns that a model uses have moved in the target, or are broken.

Numbers get Kolmogorov and Smirnov's gap and test. Categories, and whether a cell is
missing, get the total variation, and Fisher's exact test of each level. Texts and
sparse columns get that test of how often each word, or a value other than 0, occurs.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import kolmogorov
from scipy.stats import hypergeom

from ..._data.cells import factorize
from ..._data.columns import is_identifier
from ..._data.encoder import RowEncoder
from ..._data.rows import Matrix, column_labels, is_text, join_rows, take_rows
from ..._data.used_columns import used_columns
from ..._shift.domains import sample_rows
from .faults import ABSENT, OTHER_TYPE, find_fault, is_missing, kinds_of, read_pair
from .inputs import Domains

_SHUFFLED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Changes:
    """Each column's fault, and its gap and p-value, and the cells of both domains."""

    faults: dict[Any, str]
    tests: dict[Any, Any]
    source: Any
    target: Any

    @classmethod
    def find(cls, model: Any, data: Domains, own: Any, other: Any) -> Self:
        """Look for faults in all rows, and compare the rows at these positions."""
        source, target = take_rows(data.X, own), take_rows(data.X_target, other)
        if sparse.issparse(source):
            found = np.transpose(_compare_sparse(source, target))
            tests = dict(zip(column_labels(source), found, strict=True))
            return cls({}, tests, source, target)
        names, tables = as_tables(data)
        faults, tests, kept = {}, {}, []
        for j in [0] if is_text(source) else _used(model, source, target):
            first, second = read_pair(*tables, j)
            fault = find_fault(first, second, strict=False)
            if fault and not (is_text(source) and "unseen" in fault):
                faults[names[j]] = fault
            if fault in (ABSENT, OTHER_TYPE):
                tests[names[j]] = 1.0, 0.0
                kept.append(np.repeat([0.0, 1.0], [len(own), len(other)]))
                continue
            cells = _comparable(first[own], second[other])
            tests[names[j]] = _compare_column(cells, len(own))
            # Dates nearly always differ, and would hide every other difference.
            kept += [cells] * (cells.dtype.kind not in "mM")
        both = np.column_stack(kept or [np.zeros(len(own) + len(other))])
        return cls(faults, tests, both[: len(own)], both[len(own) :])


def as_tables(data: Domains) -> tuple[list[Any], tuple[Any, Any]]:
    """The names of the columns, and both domains as tables; texts are one column."""
    if not is_text(data.X):
        return column_labels(data.X), (data.X, data.X_target)
    source, target = (np.fromiter(each, object) for each in (data.X, data.X_target))
    return ["text"], (source[:, np.newaxis], target[:, np.newaxis])


def _used(model: Any, source: Any, target: Any) -> list[int]:
    rng = np.random.RandomState(0)
    source, target = (sample_rows(x, _SHUFFLED_ROWS, rng) for x in (source, target))
    # With the target's rows if the model takes them, as a year is constant in each.
    with suppress(Exception):
        return used_columns(model, join_rows(source, target))
    return used_columns(model, source)


def compare_samples(source: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    """Kolmogorov and Smirnov's gap and p-value, for numbers or times."""
    m, n = len(source), len(target)
    ranks = np.unique(np.r_[source, target], return_inverse=True)[1]
    gap = np.abs(np.bincount(ranks, np.repeat([1 / m, -1 / n], [m, n])).cumsum()).max()
    return float(gap), float(kolmogorov(gap / np.sqrt(1 / m + 1 / n)))


def _comparable(source: np.ndarray, target: np.ndarray) -> np.ndarray:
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
    if target.dtype == object and "O" in kinds_of(target):
        return np.concatenate([np.full(len(source), None), target])  # it was empty
    both = np.concatenate([source, target.astype(float)])
    both[np.isinf(both)] = np.nan
    with np.errstate(over="ignore"):
        rounded = both.astype(np.float32).astype(float)
    # A cast to float32 is no shift, unless it loses most of the source's values.
    kept, all_ = (len(np.unique(x[: len(source)])) for x in (rounded, both))
    return rounded if 2 * kept > all_ and not np.isinf(rounded).any() else both


def _compare_column(cells: np.ndarray, n_source: int) -> tuple[float, float]:
    """The size of the change after ``n_source`` cells, from 0 to 1, and its p-value."""
    missing = is_missing(cells)
    found = [_compare_levels(missing.astype(int), n_source)] if missing.any() else []
    cells, n_source = cells[~missing], n_source - missing[:n_source].sum()
    if 0 < n_source < len(cells):
        if cells.dtype != object:
            found.append(compare_samples(cells[:n_source], cells[n_source:]))
        elif is_identifier(np.bincount(codes := factorize(cells)[1])):
            texts = cells[:, np.newaxis]
            words: Any = RowEncoder.fit(texts, words=True).encode(texts)
            gaps, pvalues = _compare_sparse(words[:n_source], words[n_source:])
            found.append((gaps.max(), np.count_nonzero(words.sum(0)) * pvalues.min()))
        else:
            found.append(_compare_levels(codes, n_source))
    gap, pvalue = max(g for g, _ in found), len(found) * min(p for _, p in found)
    return float(gap), float(min(pvalue, 1))


def _compare_sparse(source: Matrix, target: Matrix) -> tuple[np.ndarray, np.ndarray]:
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
