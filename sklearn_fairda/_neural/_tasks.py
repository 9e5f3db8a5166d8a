"""Classification and regression: labels in, predictions out."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets

from .._data.side_data import FitData, encode_classes
from .._data.weights import label_weights
from .._utils.docs import documented
from .._utils.estimator import parameters
from ._estimator import ROWS, Labels, NeuralEstimator
from ._net import ClassifierNet, RegressorNet


@documented(rows=ROWS)
@parameters
class NeuralClassifier(ClassifierMixin, NeuralEstimator):
    """A softmax over one logit for each class."""

    class_weight: Any = None

    _net_class = ClassifierNet

    def _check_partial_fit(self, classes: Any) -> None:
        super()._check_partial_fit(classes)
        if not hasattr(self, "net_"):
            if classes is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit."
                )
        elif classes is not None and not np.array_equal(
            np.unique(classes), self.classes_
        ):
            raise ValueError(
                f"classes must stay {self.classes_.tolist()}, as in the first call to "
                "partial_fit. Pass the same classes, or leave the argument out."
            )
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' would differ between calls to partial_fit. "
                "Pass a dict, from sklearn.utils.compute_class_weight."
            )

    def _learn_labels(self, data: FitData, classes: Any) -> None:
        labels = data.y if classes is None else np.asarray(classes)
        self.classes_: np.ndarray = encode_classes(labels)[0]

    def _encode_labels(self, y: np.ndarray, weights: np.ndarray | None) -> Labels:
        check_classification_targets(y)
        known = self.classes_.tolist()
        if new := [label for label in np.unique(y).tolist() if label not in known]:
            raise ValueError(
                f"y has the labels {new}, but the classes are {known}. Pass all labels "
                "as classes in the first call to partial_fit, or start a new fit."
            )
        codes = np.searchsorted(self.classes_, y)
        weights = label_weights(self.class_weight, known, codes, weights)
        return Labels(codes, len(known), weights)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the logits or, for two classes, the log-odds of the second class.

        {rows}
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores. With two classes, a positive score predicts ``classes_[1]``.
        """
        logits = self._run(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class.

        {rows}
        ndarray of shape (n_samples, n_classes)
            One column for each class, in the order of ``classes_``.
        """
        return softmax(self._run(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the logarithm of :meth:`predict_proba`, without underflow.

        {rows}
        ndarray of shape (n_samples, n_classes)
            One column for each class, in the order of ``classes_``.
        """
        return log_softmax(self._run(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row.

        {rows}
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        codes = self._run(X).argmax(axis=1)
        return self.classes_[codes]


@documented(rows=ROWS)
class NeuralRegressor(RegressorMixin, NeuralEstimator):
    """Squared error on standardised responses, so that weights suit any unit."""

    _net_class = RegressorNet
    _label_checks: ClassVar = {"multi_output": True, "y_numeric": True}

    def _check_partial_fit(self, classes: Any) -> None:
        super()._check_partial_fit(classes)
        if classes is not None:
            raise ValueError("classes is for classifiers. Leave it out of this call.")

    def _learn_labels(self, data: FitData, classes: Any) -> None:
        self.y_mean_ = np.average(_responses(data.y), 0, data.sample_weight)
        self.y_scale_: np.ndarray = np.zeros_like(self.y_mean_)
        self._flat = data.y.ndim == 1

    def _encode_labels(self, y: np.ndarray, weights: np.ndarray | None) -> Labels:
        y = _responses(y)
        if y.shape[1] != len(self.y_mean_):
            raise ValueError(
                f"y has {y.shape[1]} output(s), but training began with "
                f"{len(self.y_mean_)}. Pass the same outputs, or start a new fit."
            )
        # While an output is constant it has no scale, and is predicted exactly.
        centred = y - self.y_mean_
        spread = np.sqrt(np.average(centred**2, axis=0, weights=weights))
        is_new = (self.y_scale_ == 0) & (spread > 1e-12 * np.abs(self.y_mean_))
        self.y_scale_ = np.where(is_new, spread, self.y_scale_)
        scale = np.where(self.y_scale_ > 0, self.y_scale_, np.inf)
        return Labels(centred / scale, y.shape[1], weights)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the prediction for each row.

        {rows}
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in the units of ``y``.
        """
        responses = self._run(X) * self.y_scale_ + self.y_mean_
        return responses[:, 0] if self._flat else responses

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _responses(y: np.ndarray) -> np.ndarray:
    y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return y.reshape(len(y), -1)
