"""What a rule must meet, and the rows on which that is judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._data.rates import CRITERIA, largest_gap, least_ratio


@dataclass(frozen=True)
class Limit:
    """``top - low <= gap`` and ``low / top >= ratio`` for any two groups' rates."""

    gap: float | None
    ratio: float | None

    @property
    def lines(self) -> list[tuple[float, float]]:
        """Each part as ``(slope, slack)``, for ``low >= slope * top - slack``."""
        by_gap = [] if self.gap is None else [(1.0, self.gap)]
        return by_gap + ([] if self.ratio is None else [(self.ratio, 0.0)])

    def floor(self, top: np.ndarray) -> np.ndarray:
        """The lowest rate allowed beside ``top``, to rounding."""
        return np.max([slope * top - slack for slope, slack in self.lines], axis=0)

    def allows(self, low: np.ndarray, top: np.ndarray) -> np.ndarray:
        """Whether the two rates meet the limit, rounded as a user's own check is."""
        ratio = np.divide(low, top, out=np.ones_like(low), where=top > 0)
        gap = np.inf if self.gap is None else self.gap
        return (top - low <= gap) & (ratio >= (self.ratio or 0))

    def holds(self, rates: np.ndarray) -> bool:
        """Whether every row of ``rates``, which has a column a group, meets it."""
        return bool(self.allows(rates.min(axis=-1), rates.max(axis=-1)).all())

    def scaled(self, share: float) -> "Limit":
        """The limit that allows this ``share`` of the difference."""
        return Limit(
            None if self.gap is None else share * self.gap,
            None if self.ratio is None else 1 - share * (1 - self.ratio),
        )


@dataclass(frozen=True)
class Problem:
    """Scored rows, and the sets of them within which groups are compared.

    Attributes
    ----------
    scores : ndarray of shape (n_rows, n_classes)
        What each decision gains. The wrapped model takes the largest.
    labels, groups, weights : ndarray of shape (n_rows,)
        The first two are codes.
    n_groups : int
    criterion : str
    limited : list of int
        The classes whose rates are limited.
    selection_rate : float or None
        The share of rows that get the one limited class.
    """

    scores: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    n_groups: int
    criterion: str
    limited: list[int]
    selection_rate: float | None = None

    @cached_property
    def sets(self) -> list[tuple[int, sparse.csr_array]]:
        """For each compared set, its class, and its weights by group and row."""
        sets = []
        for label in self.limited:
            signs = np.where(self.labels == label, 1, -1)
            for side in CRITERIA[self.criterion]:
                rows = np.flatnonzero(side * signs >= 0)
                entries = self.weights[rows], (self.groups[rows], rows)
                shape = self.n_groups, len(signs)
                sets.append((label, sparse.csr_array(entries, shape=shape)))
        return sets

    @cached_property
    def sizes(self) -> np.ndarray:
        """The weight of each group in each set, of shape (n_sets, n_groups)."""
        return np.array([each @ np.ones(len(self.groups)) for _, each in self.sets])

    def counts(self, decisions: np.ndarray) -> np.ndarray:
        """The part of ``sizes`` that got the class of its set."""
        return np.array([each @ (decisions == label) for label, each in self.sets])

    def rates(self, decisions: np.ndarray) -> np.ndarray:
        """The rates that the limit compares, of shape (n_sets, n_groups)."""
        return self.counts(decisions) / self.sizes

    def value(self, decisions: np.ndarray) -> float:
        """The mean gain: up to a constant, the accuracy that the model expects."""
        gains = self.scores[np.arange(len(decisions)), decisions]
        return float(np.average(gains, weights=self.weights))

    def take(self, rows: np.ndarray, weights: np.ndarray) -> "Problem":
        """These rows, with new weights."""
        return replace(
            self,
            scores=self.scores[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            weights=weights,
        )


def gap_and_ratio(rates: np.ndarray) -> tuple[float, float]:
    """The worst over the compared sets; NaN where no set defines one."""
    return largest_gap(rates), least_ratio(rates)


def lead_of(scores: np.ndarray, label: int) -> np.ndarray:
    """By how much the score of ``label`` exceeds the best of the others."""
    return scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)


def cuts_between(values: np.ndarray) -> np.ndarray:
    """Thresholds that pass 0, 1, 2, ... of the distinct, descending ``values``."""
    padded = np.concatenate([[values[0] + 2], values, [values[-1] - 2]])
    return (padded[:-1] + padded[1:]) / 2


def rank(leads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ``leads``, descending, and each row's position among them.

    Values that differ only by rounding are tied: another batch could swap them.
    """
    distinct, positions = np.unique(-leads.round(12), return_inverse=True)
    return -distinct, positions


def running_sum(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of the first 0, 1, 2, ... positions of ``rank``."""
    return np.concatenate([[0.0], np.bincount(positions, weights).cumsum()])
