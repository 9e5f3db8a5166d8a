"""What kind of model an audit or a certificate has been given."""

from inspect import signature
from typing import Any

from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ...metrics._stages import Stages


def predictor_stages(estimator: Any, X: Any) -> Stages:
    """The stages of a fitted model that predicts from rows of features."""
    check_is_fitted(estimator)
    stages = Stages.of(estimator, X)
    tags = get_tags(stages.model)
    predicts = tags.estimator_type in ("classifier", "regressor", None)
    if not (predicts and hasattr(stages.model, "predict")) or tags.input_tags.pairwise:
        raise ValueError(
            "estimator must be a classifier or regressor that takes rows of features, "
            f"and not a precomputed kernel; got {type(stages.model).__name__}."
        )
    return stages


def takes(model: Any, method: str, keyword: str) -> bool:
    """Whether a method of ``model`` names ``keyword``."""
    return keyword in signature(getattr(model, method)).parameters


def takes_ids(model: Any) -> bool:
    """Whether ``model`` is a network that reads its input as token ids."""
    module = getattr(getattr(model, "net_", None), "module_", None)
    return bool(getattr(module, "takes_ids", False))


def is_known_class(estimator: Any) -> bool:
    """Another package's class may do anything with attributes of the usual names."""
    return type(estimator).__module__.partition(".")[0] in ("sklearn", "sklearn_fairda")
