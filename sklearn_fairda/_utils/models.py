"""Reading a model of any library through its public methods and attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

RESPONSE_METHODS = ("predict_proba", "decision_function", "predict")

_LEAST_PROBABILITY = 1e-12
# Forests give probabilities of 0, from which no trees could bring a row back.
LEAST_LOGIT = float(np.log(1e-6))


def is_fitted(estimator: Any) -> bool:
    """Whether ``estimator`` has been fitted."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def steps_of(estimator: Any) -> list[Any]:
    """The fitted transformers that a row passes through, and then the model.

    Nested pipelines, searches and frozen steps are opened wherever they stand.
    """
    if isinstance(estimator, FrozenEstimator):
        return steps_of(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    *earlier, last = (step for _, step in estimator.steps)
    # "passthrough", None and resamplers do nothing when a pipeline predicts.
    inner = (step for outer in earlier for step in steps_of(outer))
    return [*(step for step in inner if hasattr(step, "transform")), *steps_of(last)]


def transform_through(transformers: Sequence[Any], X: Any) -> Any:
    """``X`` after each of the fitted ``transformers``."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside searches and pipelines, and ``X`` as that model receives it."""
    *transformers, model = steps_of(estimator)
    return model, transform_through(transformers, X)


def response_method_of(
    estimator: Any,
    names: Sequence[str] = RESPONSE_METHODS,
    needed_by: str = "Reading scores",
) -> str:
    """The first of ``names`` that ``estimator`` has: its most informative method."""
    for name in names:
        if hasattr(estimator, name):
            return name
    raise AttributeError(
        f"{needed_by} needs an estimator with the method {' or '.join(names)}, which "
        f"{type(estimator).__name__} does not have."
    )


def require_method(estimator: Any, names: Sequence[str], needed_by: str) -> Any:
    """The first of the named methods that ``estimator`` has."""
    return getattr(estimator, response_method_of(estimator, names, needed_by))


def names_after(
    transformers: Sequence[Any], names: Sequence[Any] | None
) -> list[Any] | None:
    """What ``transformers`` make of the input ``names``, if they can say."""
    for transformer in transformers:
        try:
            names = transformer.get_feature_names_out(names)
        except (AttributeError, ValueError):
            names = None
    return None if names is None else list(names)


def feature_names_after(
    transformers: Sequence[Any], names: Sequence[Any] | None, n_features: int
) -> list[str]:
    """Those names as strings; failing that, ``x0``, ``x1``, ..."""
    made = names_after(transformers, names) or (f"x{j}" for j in range(n_features))
    return [str(name) for name in made]


def two_columns(scores: np.ndarray) -> np.ndarray:
    """Scores with a column for each class: a binary ``f`` becomes ``[0, f]``."""
    scores = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    return scores if scores.shape[1] > 1 else np.hstack([np.zeros_like(scores), scores])


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Logarithms that are finite at 0 too."""
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY, dtype=np.float64))


def clipped_logits(logits: np.ndarray) -> np.ndarray:
    """Logits to boost from: each row's greatest is 0, and none is far below."""
    return np.maximum(logits - logits.max(axis=1, keepdims=True), LEAST_LOGIT)


def scores_of(
    estimator: Any,
    X: Any,
    method: str | None = None,
    *,
    log: bool = False,
    **params: Any,
) -> np.ndarray:
    """Any model's output as float64, in the shape that its ``method`` gives.

    ``None`` is the most informative method. A classifier's ``predict`` becomes one
    vote for the predicted class, with a column for each class. With ``log``,
    probabilities become their logarithms. ``params`` go to the method.
    """
    method = response_method_of(estimator, (method,) if method else RESPONSE_METHODS)
    scores = np.asarray(getattr(estimator, method)(X, **params))
    has_classes = hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    classes = getattr(estimator, "classes_", None) if has_classes else None
    if classes is not None and method == "predict" and scores.ndim == 1:
        scores = scores[:, np.newaxis] == np.asarray(classes)
    if scores.dtype.kind not in "biuf":
        raise ValueError(
            f"Scores are needed, but {type(estimator).__name__}.{method} returns "
            "labels. Use a model with predict_proba or decision_function."
        )
    is_wide = method == "decision_function" and scores.ndim == 2 and scores.shape[1] > 1
    if classes is not None and is_wide and scores.shape[1] != len(classes):
        raise ValueError(
            f"The estimator's {method} must return a column for each class. For SVC, "
            "set decision_function_shape='ovr'."
        )
    scores = scores.astype(np.float64, copy=False)
    return log_probabilities(scores) if log and method == "predict_proba" else scores


def logits_of(classifier: Any, X: Any, **params: Any) -> np.ndarray:
    """Log-probabilities, or else decision values, with a column for each class."""
    method = response_method_of(classifier, RESPONSE_METHODS[:2], "Reading confidence")
    return two_columns(scores_of(classifier, X, method, log=True, **params))
