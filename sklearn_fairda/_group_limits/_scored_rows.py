"""The rows on which a rule is judged, and the thresholds that lie between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._data.groups import Groups
from .._data.limit import GroupLimit
from .._data.margin import Forecast


@dataclass(frozen=True)
class ScoredRows:
    """Rows with a model's scores, and the sets of them in which groups are compared.

    ``scores`` has what each decision gains, in a column for each class. The wrapped
    model takes the largest. ``labels`` are codes. The first of the ``versions`` of the
    features is out of fold, and the last is from the final model of the groups.

    A rule is a matrix of *offsets*, with a row for each feature and a column a class.
    It predicts the class with the largest value of ``scores - features @ offsets``.
    """

    scores: np.ndarray
    versions: list[np.ndarray]
    labels: np.ndarray
    groups: Groups
    weights: np.ndarray
    limit: GroupLimit
    selection_rate: float | None

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return len(self.groups.labels)

    @cached_property
    def limited(self) -> list[int]:
        """The classes whose rates are limited."""
        return self.limit.positive_codes

    @cached_property
    def sets(self) -> list[tuple[int, sparse.csr_array]]:
        """For each compared set, its class, and its weights by group and row."""
        masks = self.limit.compared_rows(np.array(self.limit.classes)[self.labels])
        by_group = self.groups.members.T.tocsr()
        return [
            (label, by_group @ sparse.diags_array(self.weights * mask))
            for label, own_masks in zip(self.limited, masks, strict=True)
            for mask in own_masks
        ]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The weight of each group in each set, of shape (n_sets, n_groups)."""
        return np.array([each @ np.ones(len(self.labels)) for _, each in self.sets])

    def decide(self, offsets: np.ndarray, version: int = 0) -> np.ndarray:
        """The code of the class that a rule gives each row, out of fold by default."""
        return (self.scores - self.versions[version] @ offsets).argmax(axis=1)

    def counts(self, decisions: np.ndarray) -> np.ndarray:
        """The part of ``sizes`` that got the class of its set."""
        return np.array([each @ (decisions == label) for label, each in self.sets])

    def rates(self, decisions: np.ndarray) -> np.ndarray:
        """The rates that the limit compares, of shape (n_sets, n_groups)."""
        return self.counts(decisions) / self.sizes

    def all_rates(self, offsets: np.ndarray) -> np.ndarray:
        """A rule's rates with each version of the features, which is the first axis."""
        versions = range(len(self.versions))
        return np.array([self.rates(self.decide(offsets, each)) for each in versions])

    def forecast(self, decisions: np.ndarray) -> Forecast:
        """What new rows may make of those rates."""
        classes = np.array(self.limit.classes)
        compared = self.limit.compared(classes[self.labels], classes[decisions])
        return Forecast.of(self.limit, compared, self.groups, self.weights)

    def selected(self, decisions: np.ndarray) -> float:
        """The share of the rows that get the first limited class."""
        return float(np.average(decisions == self.limited[0], weights=self.weights))

    def value(self, offsets: np.ndarray) -> float:
        """A rule's mean gain: up to a constant, the accuracy that the model expects."""
        gains = self.scores[np.arange(len(self.scores)), self.decide(offsets)]
        return float(np.average(gains, weights=self.weights))

    def describe(self, rates: np.ndarray) -> str:
        """The gap and, if it is defined, the ratio, as words for a warning."""
        gap, ratio = self.limit.gap(rates), self.limit.ratio(rates)
        by_ratio = "" if np.isnan(ratio) else f" and a ratio of {ratio:.3f}"
        return f"a gap of {gap:.3f}{by_ratio}"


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
