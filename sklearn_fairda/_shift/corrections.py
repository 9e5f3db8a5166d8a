"""Applying each correction, and choosing among them with a few target labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.rows import count_rows, join_rows, take_rows
from .._utils.out_of_fold import out_of_fold
from .._utils.versioned import Versioned
from .columns import ColumnMap
from .domains import sample_positions
from .evidence import LEAST_OVERLAP, Shift
from .movement import OTHER_UNIT
from .pseudo_labels import Clusters
from .scores import answers_of, fit_clone, folds_of
from .shares import balancing_factors, estimate_shares, is_chance

_MOST_WEIGHT = 10.0  # the most source rows that one target row may count as
_PSEUDO_LABELS = 5000
_ROWS_A_CLASS = 10
_MARGIN = 1.2  # standard errors; a lead of one labelled row is then never enough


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
    """Corrects the model of a ``shift``, with the labelled target rows ``X_few``.

    The argument ``used`` holds the positions of the labelled rows that a fit may use.
    """

    shift: Shift
    X_few: Any
    y_few: np.ndarray

    def correct(self, correction: str) -> Corrected:
        """The final model, with all of the labelled rows."""
        used = np.arange(len(self.y_few))
        if correction == "align" and self._has_clusters:
            return self._refit_on_pseudo_labels(used)
        return self._without_pseudo_labels(correction, used)

    def choose(self, default: str) -> tuple[str, dict[str, float]]:
        """The best correction on held-out labelled rows, and each one's mean loss.

        A few labels are noisy, so a correction must beat ``default`` by a margin.
        """
        shift = self.shift
        names = ["none", "align", *["class_shares"] * shift.is_classifier]
        if not shift.is_frozen and shift.separation.overlap > LEAST_OVERLAP:
            names.append("reweight")
        losses = {name: self._held_out_losses(name) for name in {default, *names}}
        best, most = default, 0.0
        for name in names:
            gains = losses[default] - losses[name]
            if (
                sure := gains.mean() - _MARGIN * gains.std() / len(gains) ** 0.5
            ) > most:
                best, most = name, sure
        return best, {name: float(losses[name].mean()) for name in sorted(losses)}

    def _held_out_losses(self, correction: str) -> np.ndarray:
        shift, truth = self.shift, self.y_few

        def fit_predict(used: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            if correction == "align" and self._has_clusters:
                return self._pseudo_labels(used)[held_out]
            corrected = self._without_pseudo_labels(correction, used)
            return corrected.answers(take_rows(self.X_few, held_out))

        folds = folds_of(truth, shift.is_classifier, shift.seed)
        answers = out_of_fold(fit_predict, folds)
        if shift.is_classifier:
            return (shift.classes[answers.argmax(axis=1)] != truth).astype(float)
        return np.square(answers - truth)

    def _without_pseudo_labels(self, correction: str, used: np.ndarray) -> Corrected:
        shift = self.shift
        columns = self._columns if correction == "align" else None
        weights = shift.weights if correction == "reweight" else None
        plain = Corrected(self._pooled(used, columns, weights), columns)
        if correction in ("none", "reweight") or not shift.is_classifier:
            return plain
        calibration = shift.calibration
        if correction == "align":
            guesses = calibration.probabilities(plain.answers(shift.X_target))
            shares = self._shares(used, guesses)
            factors = balancing_factors(guesses + 1e-12, shares)
        else:
            counts, before = self._counts(used), calibration.shares
            guesses = shift.probabilities[1]
            shares = estimate_shares(guesses, before, counts)
            if not shift.is_frozen:  # the pooled rows have moved the model's prior
                before = before * len(shift.codes) + self._weight(len(used)) * counts
            factors = shares / before
        bias = calibration.bias + np.log(factors)
        return Corrected(plain.model, columns, calibration.slope, bias, shares)

    def _counts(self, used: np.ndarray) -> np.ndarray:
        return (self.y_few[used, None] == self.shift.classes).sum(axis=0)

    def _shares(self, used: np.ndarray, guesses: Any = None) -> np.ndarray:
        """The shares to align at: those assumed, moved toward the labelled rows'."""
        assumed = self.shift.shares_to_align_at
        if guesses is not None:  # keep the model's shares if within sampling error
            found = guesses.mean(axis=0)
            if is_chance(found, assumed, len(self.shift.codes), len(guesses)):
                assumed = (found + 1e-3 * assumed) / (1 + 1e-3)  # none may be zero
        # A few labels give noisy shares, so trust the assumed ones if the labels agree.
        counts = self._counts(used)
        allowed = not len(used) or is_chance(counts / len(used), assumed, len(used))
        counts = counts + (100 if allowed else 5) * len(assumed) * assumed
        return counts / counts.sum()

    def _weight(self, n_rows: int) -> float:
        """The weight at which ``n_rows`` rows count as much as the source, clipped."""
        return float(np.clip(len(self.shift.codes) / max(n_rows, 1), 1, _MOST_WEIGHT))

    @cached_property
    def _columns(self) -> ColumnMap | None:
        shift = self.shift
        if shift.data.view is None:
            return None
        view = shift.data.view.only(shift.measure.columns or [])
        weights, least = np.ones(len(shift.codes)), 1.0
        if shift.is_classifier:
            shares = self._shares(np.arange(len(self.y_few)))
            weights = (shares / shift.calibration.shares)[shift.codes]
        elif not shift.movement.is_restored:
            # Rescaling a column changes its effect, and a regressor is not refitted.
            least = OTHER_UNIT
        target = view.values(shift.X_target)
        return ColumnMap.fit(view, shift.data.X, target, weights, least)

    def _pooled(
        self, used: np.ndarray, columns: ColumnMap | None, weights: np.ndarray | None
    ) -> Any:
        """The model fitted on the source, with these ``weights``, and the used rows."""
        shift = self.shift
        if shift.is_frozen or (weights is None and not len(used)):
            return shift.model
        rows = take_rows(self.X_few, used) if len(used) else None
        extra = np.full(len(used), self._weight(len(used)))
        return self._fit(weights, rows, self.y_few[used], extra, columns)

    def _fit(
        self,
        weights: np.ndarray | None,
        X_extra: Any,
        y_extra: np.ndarray,
        extra_weights: np.ndarray,
        columns: ColumnMap | None,
    ) -> Any:
        data = self.shift.data
        own = np.ones(len(data.y)) if data.sample_weight is None else data.sample_weight
        X, y = data.raw.X, data.y
        if X_extra is not None:
            X = join_rows(X, X_extra if columns is None else columns.move(X_extra))
            y = np.concatenate([y, y_extra])
        source = own if weights is None else own * weights
        every = np.concatenate([source, own.mean() * extra_weights])
        return fit_clone(self.shift.estimator, X, y, every)

    @property
    def _has_clusters(self) -> bool:
        shift = self.shift
        enough = count_rows(shift.X_target) >= _ROWS_A_CLASS * len(shift.classes)
        return shift.is_classifier and not shift.is_frozen and enough

    @cached_property
    def _target(self) -> Any:
        """The labelled target rows, and then those that get pseudo-labels."""
        shift = self.shift
        chosen = sample_positions(count_rows(shift.X_target), _PSEUDO_LABELS, shift.rng)
        rows = take_rows(shift.X_target, chosen)
        return join_rows(self.X_few, rows) if len(self.y_few) else rows

    @cached_property
    def _clusters(self) -> Clusters:
        shift = self.shift
        source = take_rows(shift.data.raw.X, shift.sample.source_rows)
        return Clusters.fit(*shift.measure.features(source, self._target))

    @cached_property
    def _moved_target(self) -> Any:
        return Corrected(None, self._columns).move(self._target)

    def _pseudo_labels(self, used: np.ndarray) -> np.ndarray:
        shift = self.shift
        logits = answers_of(self._pooled(used, self._columns, None), self._moved_target)
        known = np.full(len(logits), -1)
        known[used] = np.searchsorted(shift.classes, self.y_few[used])
        guesses = shift.calibration.probabilities(logits)
        codes = shift.codes[shift.sample.source_rows]
        return self._clusters.label(codes, guesses, self._shares(used, guesses), known)

    def _refit_on_pseudo_labels(self, used: np.ndarray) -> Corrected:
        labels = self._pseudo_labels(used)
        weights = labels.max(axis=1) * self._weight(len(labels))
        weights[used] = self._weight(len(used))
        y = self.shift.classes[labels.argmax(axis=1)]
        model = self._fit(None, self._moved_target, y, weights, None)
        return Corrected(model, self._columns, shares=labels.mean(axis=0))
