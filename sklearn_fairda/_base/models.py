"""Looking into a model of any library through its public face."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def is_fitted(estimator: Any) -> bool:
    """Whether ``estimator`` has been fitted."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def steps_of(estimator: Any) -> list[Any]:
    """The fitted transformers that a row passes through, and then the model."""
    if isinstance(estimator, FrozenEstimator):
        return steps_of(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    *earlier, last = (step for _, step in estimator.steps)
    # "passthrough", None and resamplers do nothing when a pipeline predicts.
    return [*(step for step in earlier if hasattr(step, "transform")), *steps_of(last)]


def transform_through(transformers: Sequence[Any], X: Any) -> Any:
    """``X`` after each of the fitted ``transformers``."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside searches and pipelines, and ``X`` as that model receives it."""
    *transformers, model = steps_of(estimator)
    return model, transform_through(transformers, X)


def require_method(estimator: Any, names: tuple[str, ...], needed_by: str) -> Any:
    """The first of the named methods that ``estimator`` has."""
    for name in names:
        if hasattr(estimator, name):
            return getattr(estimator, name)
    raise AttributeError(
        f"{needed_by} needs an estimator with the method {' or '.join(names)}, which "
        f"{type(estimator).__name__} does not have."
    )


def feature_names_after(
    transformers: Sequence[Any], names: Sequence[Any] | None, n_features: int
) -> list[str]:
    """What ``transformers`` make of the input ``names``; else ``x0``, ``x1``, ..."""
    for transformer in transformers:
        try:
            names = transformer.get_feature_names_out(names)
        except (AttributeError, ValueError):
            names = None
    if names is None:
        return [f"x{position}" for position in range(n_features)]
    return [str(name) for name in names]


def two_columns(scores: np.ndarray) -> np.ndarray:
    """Scores with a column for each class: a binary ``f`` becomes ``[0, f]``."""
    scores = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    return scores if scores.shape[1] > 1 else np.hstack([np.zeros_like(scores), scores])


def logits_of(classifier: Any, X: Any) -> np.ndarray:
    """Log-probabilities, or the decision values of a classifier that has none."""
    if hasattr(classifier, "predict_proba"):
        probabilities = np.asarray(classifier.predict_proba(X), dtype=np.float64)
        return np.log(probabilities.clip(min=1e-12))
    names = ("predict_proba", "decision_function")
    return two_columns(require_method(classifier, names, "Reading confidence")(X))
