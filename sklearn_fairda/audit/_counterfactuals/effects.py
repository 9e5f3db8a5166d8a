"""Each group's effect on a score, with an interval over documents and names.

Within a document, a group's difference is its mean score less the mean of the other
groups' means. Its effect is the mean of those differences. The variance has a part from
the documents and, if the names are a sample, a part from the names' own effects, which
more documents do not reduce. The parts are added, with Satterthwaite's degrees of
freedom. Noise enters both, so the intervals err on the wide side.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, lsqr

from ..._data.cells import factorize
from ..._utils.means import Means
from ..._utils.versioned import Versioned

# A model's scores may be float32, whose rounding depends on the length of a text.
_ROUNDING = 8 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Effect(Versioned):
    """A group's effect, and its interval."""

    attribute: Any
    group: Any
    value: float
    low: float
    high: float
    mean_score: float
    n_rows: int
    n_names: int

    @property
    def significant(self) -> bool:
        """Whether the interval excludes 0."""
        return bool(self.low > 0 or self.high < 0)


class Comparison:
    """The versions that take part for one attribute, in cells by row and group."""

    def __init__(self, groups: np.ndarray, rows: np.ndarray) -> None:
        used = np.flatnonzero([group is not None for group in groups])
        codes = factorize(groups[used])[1]
        cell_rows = np.unique(rows[used] * len(groups) + codes) // len(groups)
        self.used = used[np.bincount(cell_rows)[rows[used]] > 1]
        self.labels, self.codes = factorize(groups[self.used])
        self.rows, n = rows[self.used], max(len(self.labels), 1)
        cells, self.cells = np.unique(self.rows * n + self.codes, return_inverse=True)
        self.cell_rows, self.cell_codes = np.divmod(cells, n)

    @property
    def n_tests(self) -> int:
        """Two groups have opposite effects, which is one test."""
        return 1 if len(self.labels) == 2 else len(self.labels)

    def effects(
        self,
        attribute: Any,
        scores: np.ndarray,
        units: np.ndarray,
        names: np.ndarray | None,
        tail: float,
    ) -> list[Effect]:
        """The effects; each end of an interval is wrong with probability ``tail``."""
        scores, codes, rows = scores[self.used], self.cell_codes, self.cell_rows
        cells = np.bincount(self.cells, scores) / np.bincount(self.cells)
        n_others = np.bincount(rows)[rows] - 1
        others = (np.bincount(rows, cells)[rows] - cells) / n_others
        differences, n_groups = cells - others, len(self.labels)
        by_row = Means.of_rows(
            differences,
            np.ones(len(cells)),
            codes,
            n_groups,
            units=units[rows],
            confidence=1 - 2 * tail,
        )
        # As if one more document went each way, since a few may agree by chance.
        step = 1 if np.isin(scores, [0, 1]).all() else np.abs(differences).max()
        of_rows = by_row.variances + 2 * (step / by_row.effective) ** 2
        parts, n_names = [(of_rows, by_row.effective - 1)], np.zeros(n_groups, int)
        if names is not None:
            more, n_names = self._name_variances(scores, names[self.used])
            parts.append(more)
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = np.sum([part for part, _ in parts], axis=0)
            freedom = variance**2 / np.sum([v**2 / n for v, n in parts], axis=0)
            skews = np.nan_to_num(by_row.skews * (by_row.variances / variance) ** 1.5)
            effective = np.where(variance == 0, by_row.effective, freedom + 1)
            both = Means(
                by_row.values, by_row.sizes, effective, np.sqrt(variance), skews
            )
            low, high = both.bounds(tail)
        slack = _ROUNDING * np.abs(scores).max()
        means = np.bincount(codes, cells) / by_row.sizes
        columns = by_row.values, low - slack, high + slack, means, np.bincount(codes)
        lines = zip(self.labels, *columns, n_names, strict=True)
        return [Effect(attribute, *line) for line in lines]

    def _name_variances(
        self, scores: np.ndarray, names: np.ndarray
    ) -> tuple[tuple[np.ndarray, Any], np.ndarray]:
        """The names' part of each variance with its freedom, and their counts."""
        keys, at = factorize(np.fromiter(zip(self.codes, names, strict=True), object))
        group = np.array([code for code, _ in keys])
        counts = np.bincount(group)
        own = _name_effects(scores, self.rows, at)
        own -= (np.bincount(group, own) / counts)[group]
        # A few names may lack the odd one that the other groups show.
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.bincount(group, own**2) / (counts - 1)
            spread = np.maximum(spread, own @ own / (counts - 1).sum())

        weights = np.zeros((len(counts), len(keys)))  # of each name in each effect
        n_others = np.bincount(self.cell_rows)[self.rows] - 1
        for code in range(len(counts)):
            holders = self.cell_rows[self.cell_codes == code]
            holds = np.isin(self.rows, holders)
            signs = np.where(self.codes == code, 1, -1 / n_others) * holds
            shares = signs / np.bincount(self.cells)[self.cells] / len(holders)
            weights[code] = np.bincount(at, shares)
        variance, fewest = weights**2 @ spread[group], counts.min()

        # Names that share a first name or a surname are not separate draws.
        for word in (0, -1):
            shared = factorize(np.array([name.split()[word] for _, name in keys]))[1]
            if shared.max() + 1 < len(keys):
                n = np.array([len(set(shared[group == g])) for g in range(len(counts))])
                n = np.maximum(n, 2)
                sums = np.array([np.bincount(shared, line * own) for line in weights])
                extra = (sums**2).sum(axis=1) * n / (n - 1) - weights**2 @ own**2
                variance += np.maximum(extra, 0)
                fewest = min(fewest, n.min())
        # The smallest group's freedom is safe however the spreads differ (Hsu's rule).
        return (variance, fewest - 1), counts


def _name_effects(
    scores: np.ndarray, rows: np.ndarray, names: np.ndarray
) -> np.ndarray:
    """The names' terms in the least-squares fit of score = document + name."""
    sizes = np.bincount(rows)[rows]

    def centred(values: np.ndarray) -> np.ndarray:
        return values - np.bincount(rows, values)[rows] / sizes

    design = LinearOperator(
        (len(rows), names.max() + 1),
        lambda terms: centred(terms[names]),
        lambda values: np.bincount(names, centred(values)),
        dtype=np.float64,
    )
    return lsqr(design, centred(scores))[0]


def independent_units(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A code for each row; rows that share an input, and so its score, are one."""
    n_rows = rows.max() + 1
    size = n_rows + numbers.max() + 1
    ends = rows, n_rows + numbers
    links = sparse.coo_matrix((np.ones(len(rows)), ends), (size, size))
    return connected_components(links, directed=False)[1][:n_rows].astype(np.intp)
