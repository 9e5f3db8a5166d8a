"""The groups' rates under a limit, measured from nothing but sums and histograms.

A matrix of ``members`` holds each row's weight in each *column* of the rates: one group
of one attribute, within one set of rows that the constraint compares. Its last column
is everybody. A row whose group is uncertain may have weight in several groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from .._data.attributes import Attribute
from .._data.groups import Groups, encode_labels
from .._data.limit import CONSTRAINTS, MEAN_PREDICTION, GroupLimit
from .._math.control import Reduce, by_entry
from ._control import one_hot
from ._membership import Uncertain
from ._protected import Protected

_N_BINS = 512
_REACH = 6.0  # standard deviations of the scores that the bins cover, to each side
_SHARE_STEP = 0.025  # between the cut-offs that stand for a range
_MOST_GROUPS = 100  # of one attribute, whose every pair is compared


@dataclass(frozen=True, eq=False)
class LimitDesign:
    """What is limited.

    Attributes
    ----------
    limit : GroupLimit
    selection : tuple of two floats or None
        The least and greatest share of rows that a cut-off selects. With ``None``, the
        most probable class is predicted.
    values : dict of int to ndarray
        For the position of each limited attribute, the sorted values of its groups.
    groups : dict of str to list
        Their labels, by the attribute's name.
    """

    limit: GroupLimit
    selection: tuple[float, float] | None
    values: dict[int, np.ndarray]
    groups: dict[str, list[Any]]

    @classmethod
    def fit(
        cls,
        limit: GroupLimit,
        selection: tuple[float, float] | None,
        attributes: Sequence[Attribute],
        protected: Protected,
        y: np.ndarray,
    ) -> Self:
        """Limit the ``attributes``, which are those of the rows with these labels."""
        values, groups, seen = {}, {}, list[np.ndarray]()
        for position, attribute in enumerate(attributes):
            bands = (_are_bands(each.values, attribute.values) for each in attributes)
            if attribute.is_quantity and any(bands):
                continue  # they are limited in its place
            known, name = attribute.known, f"the attribute {attribute.name!r}"
            key = attribute.name + "_" * (attribute.name in groups)
            if attribute.uncertain is not None:
                limit.require_rows(y, attribute.uncertain, where="sensitive_proba")
                groups[key] = attribute.uncertain.labels
                values[position] = np.arange(len(groups[key]))
                continue
            found = encode_labels(attribute.values[known], len(known))
            if any(np.array_equal(found.codes, codes) for codes in seen):
                continue  # given both as a column and as sensitive_features
            seen.append(found.codes)
            if (levels := protected.levels.get(position)) is None:
                found.discrete(f"Unless sensitive_features has its bands, {name}")
                labels = [int(v) if v.is_integer() else v for v in found.labels]
            else:
                labels = [levels[int(code)] for code in found.labels]
            if len(labels) > _MOST_GROUPS:
                raise ValueError(
                    f"A limit compares at most {_MOST_GROUPS} groups, but {name} has "
                    f"{len(labels)}. Merge its small groups."
                )
            named = Groups(found.codes, labels, found.attribute_codes)
            limit.require_rows(y[known], named, where=name)
            values[position] = np.array(found.labels)
            groups[key] = labels
        return cls(limit, selection, values, groups)

    @property
    def of_means(self) -> bool:
        """Whether mean scores are compared, and not shares of rows."""
        return self.limit.constraint == MEAN_PREDICTION

    @property
    def outputs(self) -> list[int]:
        """The codes of the classes whose rates are limited."""
        return [0] if self.of_means else self.limit.positive_codes

    @cached_property
    def shares(self) -> np.ndarray | None:
        """The shares that the cut-offs select."""
        if self.selection is None:
            return None
        low, high = self.selection
        return np.linspace(low, high, 1 + int(np.ceil((high - low) / _SHARE_STEP)))

    @cached_property
    def columns(self) -> list[np.ndarray]:
        """Each attribute's columns, by limited class, set of rows and group."""
        n_sets = len(CONSTRAINTS.get(self.limit.constraint, ["all"]))
        shapes = [(len(self.outputs), n_sets, len(v)) for v in self.values.values()]
        ends = np.cumsum([0, *map(np.prod, shapes)])
        return [
            np.arange(ends[j], ends[j + 1]).reshape(shape)
            for j, shape in enumerate(shapes)
        ]

    def members(
        self, attributes: Sequence[Any], y: np.ndarray, weights: np.ndarray
    ) -> sparse.csr_array:
        """The rows' weights in the columns. Estimates have negative ones too."""
        sets, blocks = self.limit.compared_rows(y).reshape(-1, len(y)), []
        for position, values in self.values.items():
            column = attributes[position]
            if isinstance(column, Uncertain):
                parts = (column.members * np.c_[weights * among] for among in sets)
                blocks += [sparse.csr_array(part, dtype="f4") for part in parts]
                continue
            codes = np.searchsorted(values, column).clip(max=len(values) - 1)
            for among in sets:
                blocks.append(one_hot(codes, len(values)))
                blocks[-1].data *= weights * (among & (values[codes] == column))
        blocks.append(one_hot(np.zeros(len(y)), 1))
        blocks[-1].data *= weights
        members = sparse.hstack(blocks, "csr")
        members.eliminate_zeros()
        return members

    def leads(self, scores: np.ndarray, output: int) -> np.ndarray:
        """How far a class is ahead: of its best rival, or in log-odds for a share."""
        if scores.shape[1] == 1:
            return scores[:, 0] if output or self.of_means else -scores[:, 0]
        rivals = np.delete(scores, output, axis=1)
        best = rivals.max(1) if self.selection is None else logsumexp(rivals, axis=1)
        return scores[:, output] - best


def _are_bands(groups: np.ndarray, quantity: np.ndarray) -> bool:
    """Whether the ``groups`` are several intervals of the ``quantity``, and coarser."""
    known = ~np.isnan(groups + quantity)
    groups, quantity = groups[known], quantity[known]
    n_runs = 1 + len(np.flatnonzero(np.diff(groups[quantity.argsort()])))
    return 1 < n_runs == len(np.unique(groups)) < len(np.unique(quantity))


@dataclass(frozen=True)
class Bins:
    """Even bins from ``origin`` on, for scores of this standard ``deviation``."""

    origin: float
    deviation: float
    n_bins: int

    @classmethod
    def of(
        cls, scores: np.ndarray, weights: np.ndarray, reduce: Reduce, n_bins: int
    ) -> Self:
        """Bins that cover the ``scores`` of all processes, and have an edge at 0."""
        weighted = np.multiply(weights, scores, dtype=np.float64)
        sums = [weights.sum(dtype=np.float64), weighted.sum(), weighted @ scores]
        size, total, square = reduce(np.array(sums))
        deviation = float(np.sqrt(max(square / size - (total / size) ** 2, 1e-8)))
        width = 2 * _REACH * deviation / n_bins
        origin = width * (np.round(total / size / width) - n_bins // 2)
        return cls(float(origin), deviation, n_bins)

    @property
    def width(self) -> float:
        """Of one bin."""
        return 2 * _REACH * self.deviation / self.n_bins

    @property
    def edges(self) -> np.ndarray:
        """The ends of the bins."""
        return self.origin + self.width * np.arange(self.n_bins + 1)

    def of_scores(self, scores: np.ndarray) -> np.ndarray:
        """Each score's bin; the outer bins take all that lies beyond them."""
        places = (scores - self.origin) / self.width
        return places.clip(0, self.n_bins - 1).astype(np.int32)

    def cutoffs(self, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The scores above which these ``shares`` of the ``counts`` lie."""
        below = np.r_[0, counts.cumsum()]
        return np.interp((1 - shares) * below[-1], below, self.edges)


def whole_cutoffs(
    scores: np.ndarray, weights: np.ndarray, shares: np.ndarray, reduce: Reduce
) -> np.ndarray:
    """Those that select the ``shares``, or lie beside a tie that none can part."""
    bins = Bins.of(scores, weights, reduce, 2**16)
    counts = reduce(np.bincount(bins.of_scores(scores), weights, bins.n_bins))
    cutoffs, below = bins.cutoffs(counts, shares), np.r_[0, counts.cumsum()]
    above = 1 - below / below[-1]
    # The nearest share, if possible within the range, and neither none nor all.
    misses = np.abs(above - shares[:, np.newaxis]) + np.isin(above, [0, 1])
    misses += (above < shares[0]) | (above > shares[-1])
    is_tied = counts[bins.of_scores(cutoffs)] > _SHARE_STEP * below[-1]
    return np.where(is_tied, bins.edges[misses.argmin(axis=1)], cutoffs)


@dataclass(frozen=True, eq=False)
class Rates:
    """One class's rates, or the means of a regression.

    Attributes
    ----------
    rates : ndarray of shape (n_cutoffs, n_columns)
    spreads : ndarray of shape (n_columns,) or None
        The standard deviations that go with means.
    bins, cutoffs : Bins and ndarray
        Means have one bin, and one cut-off that means nothing.
    density : ndarray of shape (n_columns, n_bins)
        The share of each column's weight in each bin.
    places : ndarray
        The place in ``density`` of each entry of the members.
    """

    rates: np.ndarray
    spreads: np.ndarray | None
    bins: Bins
    cutoffs: np.ndarray
    density: np.ndarray
    places: np.ndarray

    @classmethod
    def of(
        cls,
        design: LimitDesign,
        members: sparse.csr_array,
        scores: np.ndarray,
        reduce: Reduce,
    ) -> Self:
        """Measure one class's ``scores``, which without shares select if above 0."""
        cutoffs, n_columns = np.zeros(1), members.shape[1]
        if design.of_means:
            powers = members.T @ np.vander(scores.astype(np.float64), 3)
            squares, totals, sizes = reduce(powers).T
            sizes = np.where(sizes > 0, sizes, np.inf)
            means = totals / sizes
            spreads = np.sqrt(np.maximum(squares / sizes - means**2, 0))
            flat = np.ones((n_columns, 1))
            bins, places = Bins(0, 1, 1), members.indices
            return cls(means[np.newaxis], spreads, bins, cutoffs, flat, places)
        bins = Bins.of(scores, np.ones_like(scores), reduce, _N_BINS)
        places = by_entry(members, bins.of_scores(scores))
        places += members.indices * _N_BINS
        counts = reduce(np.bincount(places, members.data, n_columns * _N_BINS))
        density = counts.reshape(n_columns, _N_BINS)
        sizes = density.sum(axis=1, keepdims=True)
        density /= np.where(sizes > 0, sizes, np.inf)
        if design.shares is not None:
            cutoffs = bins.cutoffs(density[-1], design.shares)
        beyond = (bins.edges[1:] - cutoffs[:, np.newaxis]) / bins.width
        rates = (beyond.clip(0, 1) @ density.T).clip(0, 1)
        return cls(rates, None, bins, cutoffs, density, places)
