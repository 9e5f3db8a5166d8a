"""Looking into a model of any library through its public face."""

from typing import Any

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


def last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside searches and pipelines, and ``X`` as that model receives it."""
    if hasattr(estimator, "best_estimator_"):
        return last_step(estimator.best_estimator_, X)
    if isinstance(estimator, FrozenEstimator):
        return last_step(estimator.estimator, X)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    for _, step in estimator.steps[:-1]:
        if step is not None and step != "passthrough":
            X = step.transform(X)
    return last_step(estimator.steps[-1][1], X)


def require_method(estimator: Any, names: tuple[str, ...], needed_by: str) -> Any:
    """The first of the named methods that ``estimator`` has."""
    for name in names:
        if hasattr(estimator, name):
            return getattr(estimator, name)
    raise AttributeError(
        f"{needed_by} needs an estimator with the method {' or '.join(names)}, which "
        f"{type(estimator).__name__} does not have."
    )
