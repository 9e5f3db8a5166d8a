"""A classifier's outputs as probabilities, and as the gain of each decision."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logit, softmax

from .._data.rows import take_rows
from .._utils.models import response_method_of, scores_of, two_columns
from .._utils.versioned import Versioned


def class_outputs(estimator: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """Probabilities, decision values or votes, with a column for each class."""
    own = two_columns(scores_of(estimator, X))
    seen = np.asarray(getattr(estimator, "classes_", classes))
    if len(seen) == len(classes):
        return own
    # A fold's model has not met every class.
    outputs = np.full((len(own), len(classes)), own.min(initial=0))
    outputs[:, classes.searchsorted(seen)] = own[:, -len(seen) :]
    return outputs


@dataclass(frozen=True)
class Scale(Versioned):
    """How the outputs are read.

    ``slope`` makes logits of decision values, and is ``None`` for probabilities. With
    two classes, the second is predicted if it is likelier by ``cutoff``, which is not 0
    if the model's threshold was tuned.
    """

    slope: float | None
    cutoff: float = 0.0

    @classmethod
    def fit(
        cls, estimator: Any, outputs: np.ndarray, labels: Any, weights: np.ndarray
    ) -> Self:
        """Calibrate decision values by a factor alone, which changes no decision."""
        if response_method_of(estimator) != "decision_function":
            return cls(None)
        spread = np.sqrt(np.average(outputs.var(axis=1), weights=weights)) or 1.0
        if labels is None:
            return cls(1 / spread)

        def loss(power: float) -> float:
            logs = log_softmax(outputs * np.exp(power) / spread, axis=1)
            return -np.average(logs[np.arange(len(labels)), labels], weights=weights)

        return cls(np.exp(minimize_scalar(loss, bounds=(-2, 1)).x) / spread)

    def following(
        self, estimator: Any, X: Any, outputs: np.ndarray, second: Any
    ) -> Self:
        """Find the decision threshold of a binary model that gave these ``outputs``."""
        lead = np.diff(self.probabilities(outputs)).ravel()
        # Most models decide at a probability of 0.5. The nearest row on each side of it
        # shows that, and saves a second pass of the model over all rows.
        sides = np.where([lead <= 0, lead > 0], np.abs(lead), np.inf)
        nearest = sides.argmin(axis=1)
        is_second = np.asarray(estimator.predict(take_rows(X, nearest))) == second
        if np.isfinite(sides.min(axis=1)).all() and is_second.tolist() == [False, True]:
            lead = lead[nearest]
        else:
            is_second = np.asarray(estimator.predict(X)) == second
        below, above = lead[~is_second].max(initial=-1), lead[is_second].min(initial=1)
        if below < 0 < above or below >= above:
            return self
        # Rows that are exactly tied stay with the first class.
        cutoff = min(above / 2, 1e-6) if below == 0 else (below + above) / 2
        return replace(self, cutoff=float(cutoff))

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """The probability of each class."""
        return outputs if self.slope is None else softmax(self.slope * outputs, axis=1)

    def gains(self, outputs: np.ndarray) -> np.ndarray:
        """Scores of which the model's own decision has the largest."""
        scores = self.probabilities(outputs).copy()
        scores[:, 1] -= self.cutoff
        return scores

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """The log-odds of each class, or of the second of two."""
        odds = logit(self.probabilities(outputs).clip(1e-4, 1 - 1e-4))
        return odds[:, 1:] if odds.shape[1] == 2 else odds

    def thresholds(self, leads: np.ndarray, label: int) -> np.ndarray:
        """The outputs at which ``label``, one of two classes, has these leads."""
        shares = ((1 + leads + (2 * label - 1) * self.cutoff) / 2).clip(0, 1)
        return shares if self.slope is None else logit(shares) / self.slope
