"""What every estimator of the library shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast, dataclass_transform

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from .versioned import Versioned

ROW_KEYWORDS = ("X_target", "labeled_target", "X_counterfactual")
GROUP_KEYWORDS = ("sensitive_features", "sensitive_proba")
SIDE_KEYWORDS = (*ROW_KEYWORDS, *GROUP_KEYWORDS, "sample_weight")

_Class = TypeVar("_Class", bound=type)
_Fit = TypeVar("_Fit", bound=Callable[..., Any])


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: _Class) -> _Class:
    """Turn annotated class attributes into keyword-only constructor parameters."""
    return cast(_Class, dataclass(kw_only=True, repr=False, eq=False)(cls))


class FairEstimator(Versioned, BaseEstimator):
    """An estimator that asks by default for the side data that it can take."""

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests, with unset ones for side data switched on."""
        request = super().get_metadata_routing()
        for method in (request.fit, request.partial_fit):
            for name in SIDE_KEYWORDS:
                if method.requests.get(name, False) is None:
                    method.add_request(param=name, alias=True)
        return request


def forget_fit(estimator: BaseEstimator) -> None:
    """Drop the fitted attributes, so that none outlives the fit that made it."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


@contextmanager
def restored_on_failure(*objects: object) -> Iterator[None]:
    """Put the attributes of ``objects`` back on an error or an interrupt.

    Only the bindings are saved: the block must replace fitted objects, not edit them.
    """
    saved = [(vars(each), dict(vars(each))) for each in objects]
    try:
        yield
    except BaseException:
        for attributes, before in saved:
            attributes.clear()
            attributes.update(before)
        raise


def all_or_nothing(fit: _Fit) -> _Fit:
    """Make a ``fit`` that fails leave the estimator as it was."""

    @wraps(fit)
    def guarded(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        with restored_on_failure(self):
            return fit(self, *args, **kwargs)

    return cast(_Fit, guarded)
