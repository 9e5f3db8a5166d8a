"""Applying each correction, with the labelled target rows pooled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.rows import count_rows, join_rows, take_rows
from .._data.table import TableView
from .._utils.versioned import Versioned
from .columns import ColumnMap
from .domains import is_table
from .pseudo_labels import Clusters
from .scores import answers_of, fit_clone
from .shares import balancing_factors, estimate_shares, is_chance
from .shift import Shift

_MOST_WEIGHT = 10.0  # the most source rows that one target row may count as
_PSEUDO_LABELS = 5000
_ROWS_A_CLASS = 10
_CLUSTER_ROWS = 2000


@dataclass(frozen=True)
class Corrected(Versioned):
    """A corrected model: ``columns`` maps the rows, and ``model`` then scores them.

    If there is a ``bias``, the logits become ``slope * logits + bias``.
    """

    model: Any
    columns: ColumnMap | None = None
    slope: float = 1.0
    bias: np.ndarray | None = None
    shares: np.ndarray | None = None

    def move(self, X: Any) -> Any:
        """The user's rows, with their columns matched to the source's if needed."""
        return X if self.columns is None else self.columns.move(X)

    def answers(self, X: Any) -> np.ndarray:
        """The corrected logits or responses."""
        answers = answers_of(self.model, self.move(X))
        return answers if self.bias is None else self.slope * answers + self.bias


@dataclass(eq=False)
class Corrector:
    """Corrects the model of a ``shift``, with the labelled target rows ``X_few``."""

    shift: Shift
    X_few: Any
    y_few: np.ndarray

    def correct(self, correction: str) -> Corrected:
        """The model with the correction of this name."""
        shift = self.shift
        columns = self._columns() if correction == "align" else None
        plain = Corrected(self._pooled(columns, correction == "reweight"), columns)
        if correction in ("none", "reweight") or not shift.is_classifier:
            return plain
        calibration = shift.calibration
        if correction == "align":
            enough = count_rows(shift.X_target) >= _ROWS_A_CLASS * len(shift.classes)
            if enough and not shift.is_frozen:
                return self._refit_on_pseudo_labels(plain)
            guesses = calibration.probabilities(plain.answers(shift.X_target))
            shares = self._shares(guesses)
            factors = balancing_factors(guesses + 1e-12, shares)
        else:
            counts, before = self._counts, calibration.shares
            guesses = calibration.probabilities(shift.answers[1])
            shares = estimate_shares(guesses, before, counts)
            if not shift.is_frozen:  # the pooled rows have moved the model's prior
                before = before * shift.size + self._weight(len(self.y_few)) * counts
            factors = shares / before
        bias = calibration.bias + np.log(factors)
        return Corrected(plain.model, columns, calibration.slope, bias, shares)

    @cached_property
    def _counts(self) -> np.ndarray:
        return (self.y_few[:, None] == self.shift.classes).sum(axis=0)

    def _shares(self, guesses: Any = None) -> np.ndarray:
        """The shares to align at: the source's, moved toward the labelled rows'."""
        assumed, n_labels = self.shift.calibration.shares, len(self.y_few)
        if guesses is not None:  # keep the model's shares if within sampling error
            found = guesses.mean(axis=0)
            if is_chance(found, assumed, len(self.shift.codes), len(guesses)):
                assumed = (found + 1e-3 * assumed) / (1 + 1e-3)  # none may be zero
        # A few labels give noisy shares, so trust the assumed ones if the labels agree.
        allowed = not n_labels or is_chance(self._counts / n_labels, assumed, n_labels)
        counts = self._counts + (100 if allowed else 5) * len(assumed) * assumed
        return counts / counts.sum()

    def _weight(self, n_rows: int) -> float:
        """The weight at which ``n_rows`` rows count as much as the source, clipped."""
        return float(np.clip(self.shift.size / max(n_rows, 1), 1, _MOST_WEIGHT))

    def _columns(self) -> ColumnMap | None:
        shift = self.shift
        if not is_table(shift.X):
            return None
        view = TableView.fit(shift.X, shift.used)
        weights = np.ones(len(shift.drawn))
        if shift.is_classifier:
            weights = (self._shares() / shift.calibration.shares)[shift.codes]
        source, target = map(view.values, (shift.X, shift.X_target))
        return ColumnMap.fit(view, source, target, weights)

    def _pooled(self, columns: ColumnMap | None, reweight: bool) -> Any:
        """The model fitted on the source and the labelled rows."""
        n_labels = len(self.y_few)
        if self.shift.is_frozen or not (reweight or n_labels):
            return self.shift.model
        rows = Corrected(None, columns).move(self.X_few) if n_labels else None
        weights = np.full(n_labels, self._weight(n_labels))
        return self._fit(rows, self.y_few, weights, reweight)

    def _fit(
        self, X_more: Any, y_more: np.ndarray, more: np.ndarray, reweight: bool = False
    ) -> Any:
        """Fit on the source and further rows, which count as ``more`` rows each."""
        shift = self.shift
        X, y, own = shift.data.X, shift.data.y, shift.weights
        total = own.sum()
        if reweight:
            X, y = shift.X, y[shift.drawn]
            own = shift.separation.weights * total / len(y)
        if X_more is not None:
            X, y = join_rows(X, X_more), np.concatenate([y, y_more])
        return fit_clone(shift.estimator, X, y, np.r_[own, more * total / shift.size])

    def _refit_on_pseudo_labels(self, plain: Corrected) -> Corrected:
        shift, n_labels = self.shift, len(self.y_few)
        target = shift.some(shift.X_target, _PSEUDO_LABELS)
        target = join_rows(self.X_few, target) if n_labels else target
        moved = plain.move(target)
        guesses = shift.calibration.probabilities(answers_of(plain.model, moved))
        known = np.searchsorted(shift.classes, self.y_few)
        codes = shift.codes[:_CLUSTER_ROWS]
        source = take_rows(shift.X, np.arange(len(codes)))
        clusters = Clusters.fit(*shift.features(source, target))
        labels = clusters.label(codes, guesses, self._shares(guesses), known)
        weights = labels.max(axis=1) * self._weight(len(labels))
        weights[:n_labels] = self._weight(n_labels)
        model = self._fit(moved, shift.classes[labels.argmax(axis=1)], weights)
        return Corrected(model, plain.columns, shares=labels.mean(axis=0))
