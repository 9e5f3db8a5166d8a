"""The loss that an audit tries to raise, for classes and for responses.

Called with the model's scores, it gives each row's loss; ``slopes`` is its gradient.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import is_regressor
from sklearn.utils import check_array

from ..._data.groups import encode_labels
from ..._data.rows import check_length

# In standard deviations of y. Without it, the rows that a regressor happens to hit
# would have huge ratios after the slightest move, and so would all rows of a good one.
_BASE_ERROR = 0.25


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The cross-entropy of logits; ``truth`` holds positions in ``classes``."""

    truth: np.ndarray
    classes: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return -log_softmax(scores, axis=1)[np.arange(len(scores)), self.truth]

    def slopes(self, scores: np.ndarray) -> np.ndarray:
        residuals = softmax(scores, axis=1)
        residuals[np.arange(len(scores)), self.truth] -= 1
        return residuals


@dataclass(frozen=True, eq=False)
class AbsoluteLoss:
    """A constant plus the absolute error in units of ``scale``, over the responses.

    Like the log loss, and unlike the squared error, it grows no faster than linearly,
    so that the best move is finite.
    """

    truth: np.ndarray
    scale: np.ndarray
    classes: None = None

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if scores.shape != self.truth.shape:
            raise ValueError(
                f"y has {self.truth.shape[1]} column(s), but estimator predicts "
                f"{scores.shape[1]}. Pass one column of y for each output."
            )
        return _BASE_ERROR + np.mean(np.abs(scores - self.truth) / self.scale, axis=1)

    def slopes(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores < self.truth, -1, 1) / self.scale / scores.shape[1]


Loss: TypeAlias = LogLoss | AbsoluteLoss


def loss_for(model: Any, y: Any, n_rows: int) -> Loss:
    """Validate ``y``, and return the loss that suits ``model``."""
    if n_rows < 2:
        raise ValueError(
            "X has 1 row, but the audit needs at least 2. Pass hundreds of rows if you "
            "can."
        )
    if is_regressor(model):
        truth = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        check_length("y", len(truth), n_rows)
        truth = truth.reshape(n_rows, -1)
        if not np.ptp(truth, axis=0).all():
            raise ValueError(
                "y is constant, so the errors cannot be scaled by its standard "
                "deviation. Pass rows with different values of y."
            )
        return AbsoluteLoss(truth, scale=truth.std(axis=0))
    given = encode_labels(y, n_rows, name="y")
    if (n_columns := given.attribute_codes.shape[1]) > 1:
        raise ValueError(
            f"y has {n_columns} columns, but the audit of a classifier needs one label "
            "for each row. Fit one classifier for each label, and audit each of them."
        )
    classes = np.asarray(getattr(model, "classes_", given.labels))
    known = classes.tolist()
    if unknown := [label for label in given.labels if label not in known]:
        raise ValueError(
            f"y has the labels {unknown[:5]}, but estimator's classes are {known}. Use "
            "the same labels as in fit."
        )
    codes = np.array([known.index(label) for label in given.labels])[given.codes]
    return LogLoss(codes, classes)
