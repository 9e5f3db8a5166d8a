"""The evidence on a shift in unlabelled rows, and the correction that it supports."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import chi2
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from .._data.rows import count_rows, is_text, join_rows, take_rows
from .._data.side_data import FitData, encode_classes
from .._data.used_columns import used_columns
from .domains import DomainSample, Measure, sample_positions
from .movement import Movement
from .overlap import Separation, compare_samples
from .scores import cross_fit, fit_clone
from .shares import Calibration, distance, estimate_shares

FEWEST_ROWS = 10
LEAST_OVERLAP = 0.1  # below which importance weights say little
_EVIDENCE_ROWS = 2000
_MOST_TARGET_ROWS = 20_000
_LEVEL = 0.01
_SMALL_STAKE = 0.02

REASONS = {
    "no_shift": "A classifier cannot tell the target's rows from the source's.",
    "shares": (
        "A change in the class shares explains how the columns and the model's scores "
        "have changed."
    ),
    "shares_and_columns": (
        "Some columns have changed on their own, but the other columns and the model's "
        "scores agree that the class shares have changed."
    ),
    "restored": (
        "The target's rows lie apart from the source's, but matching each column's "
        "mean and scale puts them among the source's."
    ),
    "misled": (
        "The model predicts differently on the target, and matching the columns' means "
        "brings the target's rows nearer to the source's."
    ),
    "weights": (
        "Weighting the source's rows to resemble the target lowers the cross-validated "
        "error."
    ),
    "ambiguous": (
        "The rows have changed in a way that moves the model's score. Without labels, "
        "a change of measurement cannot be told from a real change in the outcome."
    ),
    "no_evidence": (
        "The rows have changed, but there is no evidence that a correction would help."
    ),
}


@dataclass(eq=False)
class Shift:
    """A model, its labelled rows and the target. Results are computed on first use."""

    estimator: Any
    data: FitData
    X_target: Any
    seed: int

    def __post_init__(self) -> None:
        self.is_classifier = is_classifier(self.estimator)
        self.is_frozen = isinstance(self.estimator, FrozenEstimator)
        rows = sample_positions(count_rows(self.X_target), _MOST_TARGET_ROWS, self.rng)
        self.X_target = take_rows(self.X_target, rows)
        y = self.data.y
        if self.is_classifier:
            self.classes, self.codes = encode_classes(y)
            known = (
                getattr(self.estimator, "classes_", None) if self.is_frozen else None
            )
            if known is not None and not np.array_equal(known, self.classes):
                raise ValueError(
                    f"The frozen estimator has the classes {list(known)}, but y has "
                    f"{self.classes.tolist()}. Pass labelled rows of every class that "
                    "the estimator knows, and of no other."
                )
        else:  # thirds of the response stand in for classes
            thirds = np.searchsorted(np.quantile(y, [1 / 3, 2 / 3]), y)
            self.classes, self.codes = np.unique(thirds, return_inverse=True)

    @property
    def rng(self) -> np.random.RandomState:
        """A new generator, so that no finding depends on the order of the others."""
        return np.random.RandomState(self.seed)

    @cached_property
    def model(self) -> Any:
        """The estimator fitted on the source alone."""
        data = self.data
        return fit_clone(self.estimator, data.raw.X, data.y, data.sample_weight)

    @cached_property
    def measure(self) -> Measure:
        """The conversion of the user's rows, or of the used columns, to features."""
        if self.data.view is None:
            return Measure(None, self.model if is_text(self.data.X) else None)
        # With the target's rows, since a column may be constant within the source.
        rows = join_rows(self.data.raw.X, self.X_target)
        return Measure(used_columns(self.model, rows))

    def _draw(self, most: int) -> DomainSample:
        X = self.data.raw.X
        return DomainSample.draw(self.measure, X, self.X_target, most, self.rng)

    @cached_property
    def sample(self) -> DomainSample:
        """The rows from which the evidence is taken."""
        return self._draw(_EVIDENCE_ROWS)

    @cached_property
    def separation(self) -> Separation:
        """The domain classifier's findings on the ``sample``."""
        return Separation.fit(self.sample.source, self.sample.target, self.seed)

    @cached_property
    def weights(self) -> np.ndarray:
        """The importance weight of every source row, with mean 1."""
        if len(self.codes) <= _EVIDENCE_ROWS:
            return self.separation.weights
        every = self._draw(len(self.codes))
        return Separation.fit(every.source, every.target, self.seed).weights

    @cached_property
    def movement(self) -> Movement:
        """How the target's rows lie among the source's."""
        sample = self.sample
        codes = self.codes[sample.source_rows]
        return Movement(sample.source, sample.target, codes, len(self.classes))

    @cached_property
    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Held-out logits or responses, on the source and on the target."""
        X, y, weights = self.data.raw.X, self.data.y, self.data.sample_weight
        return cross_fit(self.estimator, X, y, weights, self.seed, self.X_target)

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration that turns a classifier's logits into probabilities."""
        return Calibration.fit(self.answers[0], self.codes)

    @cached_property
    def probabilities(self) -> list[np.ndarray]:
        """The calibrated ``answers``."""
        return [self.calibration.probabilities(logits) for logits in self.answers]

    @cached_property
    def target_shares(self) -> np.ndarray:
        """The target's class shares, if nothing else has changed."""
        return estimate_shares(self.probabilities[1], self.calibration.shares)

    def losses(self, answers: np.ndarray) -> np.ndarray:
        """The mistakes, or the squared errors, of ``answers`` for the source's rows."""
        if self.is_classifier:
            return (answers.argmax(axis=1) != self.codes).astype(float)
        return np.square(answers - self.data.y)

    @cached_property
    def finding(self) -> str:
        """The key in ``REASONS`` that describes this shift."""
        if self.is_classifier and self._only_shares_moved():
            return "shares"
        if self.separation.pvalue > _LEVEL:
            return "no_shift"
        finding = self._measurement() or "no_evidence"
        if finding in ("ambiguous", "no_evidence") and self._weights_help():
            return "weights"
        return finding

    @property
    def correction(self) -> str:
        """The correction that the ``finding`` supports."""
        return {
            "shares": "class_shares",
            "shares_and_columns": "class_shares",
            "restored": "align",
            "misled": "align",
            "weights": "reweight",
        }.get(self.finding, "none")

    @property
    def _ratios(self) -> np.ndarray:
        return self.target_shares / self.calibration.shares

    def _only_shares_moved(self) -> bool:
        own, other = self.probabilities
        gain = 2 * np.log(other @ self._ratios).sum() / (1 + len(other) / len(own))
        if chi2.sf(gain, len(self.classes) - 1) > _LEVEL or not self._scores_fit(0.05):
            return False
        errors, part = self.movement.unexplained(self.target_shares)
        return errors <= 3 or (part <= 0.15 and self._stake <= _SMALL_STAKE)

    @cached_property
    def _stake(self) -> float:
        """The accuracy lost by correcting the shares, if they have not changed."""
        given = self.probabilities[1]
        answers = (given * self._ratios).argmax(axis=1)
        return float(np.mean(given.max(axis=1) - given[np.arange(len(given)), answers]))

    def _scores_fit(self, tolerance: float) -> bool:
        """Whether the target's scores match the source's at the estimated shares."""
        own, other = self.probabilities
        # The weaker the model, the more EM magnifies any error in its scores. Accept a
        # magnification above fivefold only if a mistake would cost little accuracy.
        seen = distance(own.mean(axis=0), other.mean(axis=0))
        inferred = distance(self.target_shares, self.calibration.shares)
        if inferred > 5 * seen and self._stake > _SMALL_STAKE:
            return False
        # Rounding keeps the last digits of nearly sure answers out of the test.
        first, second = ((each @ self._ratios).round(2) for each in (own, other))
        gap, pvalue = compare_samples(first, second, self._ratios[self.codes])
        return gap <= tolerance or pvalue > _LEVEL

    def _measurement(self) -> str | None:
        """The finding, if the columns look as though they were measured differently."""
        movement = self.movement
        if len(movement.target) < 5 * len(self.classes):
            return None
        if not (self.is_classifier or self.measure.is_table):
            return None  # there are no columns to move
        if not (movement.nearer >= 0.7 or movement.is_restored):
            return None
        is_far = movement.remoteness > 3 and self.separation.overlap < 0.02
        if not (movement.has_shape or is_far):
            return "ambiguous" if self._scores_moved() else None
        in_doubt = movement.shares_moved_too or movement.columns_favour_shares
        if in_doubt and self.is_classifier and self._shares_agree():
            if not movement.columns_mimic_shares:
                return "shares_and_columns"
            if not movement.is_restored:
                return "ambiguous"
        # Many classes explain a part of any move by chance; a few do not.
        if movement.shares_moved_too and len(self.classes) <= 3:
            return "ambiguous"
        if movement.is_restored:
            return "restored"
        # With one score, a change of measurement looks like a change in the outcome.
        if not self.is_classifier or len(self.classes) == 2:
            return "ambiguous" if self._scores_moved() else None
        if movement.unexplained(self.target_shares)[0] < 10:
            return None
        own, other = (each.max(axis=1).mean() for each in self.probabilities)
        return "misled" if self._scores_moved() or other < own - 0.05 else None

    def _scores_moved(self) -> bool:
        if self.is_classifier:
            return distance(*(p.mean(axis=0) for p in self.probabilities)) > 0.08
        own, other = self.answers
        return bool(abs(other.mean() - own.mean()) > 0.1 * self.data.y.std())

    def _shares_agree(self) -> bool:
        by_columns = self.movement.column_shares
        change = distance(by_columns, self.calibration.shares)
        agree = distance(by_columns, self.target_shares) < 0.4 * change
        return agree and self._scores_fit(0.2)

    def _weights_help(self) -> bool:
        if self.is_frozen or not LEAST_OVERLAP < self.separation.overlap < 0.9:
            return False
        weights, data = self.weights, self.data
        if weights.sum() ** 2 / np.square(weights).sum() < 30:
            return False
        own = weights if data.sample_weight is None else weights * data.sample_weight
        weighted = cross_fit(self.estimator, data.raw.X, data.y, own, self.seed)[0]
        gains = weights * (self.losses(self.answers[0]) - self.losses(weighted))
        return bool(gains.mean() * np.sqrt(len(gains)) > 2.5 * gains.std())

    @property
    def shares_to_align_at(self) -> np.ndarray:
        """The source's class shares, unless the evidence is for others."""
        if self.correction == "class_shares":
            return self.target_shares
        return self.calibration.shares
