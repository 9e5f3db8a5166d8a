"""What all wrappers ask of the user's own model: its kind, classes and outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from .._utils.estimator import FairEstimator
from .._utils.params import check_model
from .._utils.routing import fit_keyword
from .side_data import encode_classes


class Wrapper(MetaEstimatorMixin, FairEstimator):
    """An estimator around the model in its parameter ``estimator``."""

    estimator: Any

    @property
    def _inner(self) -> Any:
        """The model to wrap; a subclass may have a default."""
        return self.estimator

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self._inner, FrozenEstimator)

    def _check_estimator(self) -> None:
        check_model("estimator", self._inner, "predict")
        kind, own = (get_tags(each).estimator_type for each in (self._inner, self))
        if kind not in (None, own):
            name = type(self).__name__
            family = name.removesuffix(str(own).title())
            raise ValueError(
                f"estimator is a {kind}, which {name} cannot wrap. {family}Classifier "
                f"takes a classifier, and {family}Regressor a regressor."
            )

    def _require_weighted_fit(self) -> None:
        if self._is_frozen or not fit_keyword(self._inner, "sample_weight"):
            raise ValueError(
                f"sample_weight was passed, but {type(self._inner).__name__}.fit does "
                "not use it. Leave it out, or wrap an estimator that does."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self._inner, "__sklearn_tags__"):
            inner = get_tags(self._inner).input_tags
            tags.input_tags.sparse = inner.sparse
            tags.input_tags.allow_nan = inner.allow_nan
        return tags


def inner_has(method: str) -> Callable[[Any], bool]:
    """The condition of ``available_if`` for a method that a ``Wrapper`` passes on."""
    return lambda self: hasattr(getattr(self, "estimator_", self._inner), method)


def check_finite_outputs(outputs: np.ndarray) -> np.ndarray:
    """The ``outputs`` of the wrapped model, unless some are NaN or infinite."""
    if not np.isfinite(outputs).all():
        raise ValueError(
            "estimator returned NaN or infinite outputs. Check that its fit converged, "
            "and that X has no values that it cannot handle."
        )
    return outputs


def classes_of(classifier: Any, y: Any) -> np.ndarray:
    """The classes of a frozen ``classifier``, or those that it will learn from y."""
    if isinstance(classifier, FrozenEstimator):
        return np.asarray(classifier.classes_)
    return encode_classes(y)[0]


def class_codes(labels: np.ndarray, classes: np.ndarray, name: str) -> np.ndarray:
    """The position among ``classes`` of each label of the argument ``name``."""
    known = {label: code for code, label in enumerate(classes.tolist())}
    given = labels.tolist()
    codes = np.array([known.get(label, -1) for label in given], dtype=np.intp)
    if (codes < 0).any():
        raise ValueError(
            f"{name} has the label {given[codes.argmin()]!r}, which is not among the "
            f"model's classes, {list(known)!s:.200}. Code it as they are, or drop it."
        )
    return codes
