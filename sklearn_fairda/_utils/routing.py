"""Whether another estimator takes a keyword of ``fit``, and under what name."""

from contextlib import nullcontext
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context, get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .estimator import GROUP_KEYWORDS, ROW_KEYWORDS
from .versioned import Versioned

# The parameter with which a FairPipeline makes each kind of side data itself.
MADE_BY = {
    "sensitive_features": "sensitive_columns",
    "X_counterfactual": "counterfactuals",
}


def explicit_requests(**settings: Any) -> Any:
    """A context without the requests that scikit-learn 1.10 makes for its estimators.

    There every scaler asks for ``sample_weight``, even while routing is off.
    """
    switch = "enable_metadata_auto_requests"
    return config_context(
        **settings, **{switch: False} if switch in get_config() else {}
    )


def takes_keyword(estimator: Any, keyword: str, *, unasked: bool = True) -> bool:
    """Whether ``estimator`` requests ``keyword``, or names it and does not decline.

    With ``unasked=False``, only an explicit request counts.
    """
    if estimator is None or isinstance(estimator, FrozenEstimator):
        return False
    if keyword in ROW_KEYWORDS and _skips_preprocessing(estimator, keyword):
        return False
    is_routed = unasked and get_config()["enable_metadata_routing"]
    try:
        with nullcontext() if is_routed else explicit_requests():
            routing = get_routing_for_object(estimator)
    except NotImplementedError:  # a meta-estimator that has no routing
        routing = MetadataRequest(owner=type(estimator).__name__)
    unset = (
        not isinstance(routing, MetadataRequest)
        or routing.fit.requests.get(keyword) is None
    )
    return bool(routing.consumes("fit", [keyword])) or (
        unasked and unset and has_fit_parameter(estimator, keyword)
    )


def _skips_preprocessing(estimator: Any, keyword: str) -> bool:
    """Whether a stock pipeline, or one in a search, would give a step raw rows."""
    if isinstance(estimator, Versioned):  # our own classes see to it themselves
        return False
    if not isinstance(estimator, Pipeline):
        inner = getattr(estimator, "estimator", None)
        return inner is not None and _skips_preprocessing(inner, keyword)
    later = set(steps_taking(estimator, keyword)) - {estimator.steps[0][0]}
    return bool(later) and keyword not in (estimator.transform_input or ())


def fit_keyword(estimator: Any, keyword: str, *, guess: bool = False) -> str | None:
    """The name under which ``estimator.fit`` takes ``keyword``; ``None`` if it won't.

    With routing off, that is ``step__keyword`` for a stock pipeline, also inside a
    search. Such a pipeline takes no rows, which it would not preprocess, and a
    ``FairPipeline`` takes nothing that it makes itself. With ``guess``, a
    ``fit(X, y, **keywords)`` that has no routing is taken to want it.
    """
    if isinstance(estimator, FrozenEstimator):  # it shows a search's attributes too
        return None
    if _is_fair_pipeline(estimator):
        makes = keyword in MADE_BY and getattr(estimator, MADE_BY[keyword]) is not None
        return keyword if steps_taking(estimator, keyword) and not makes else None
    if not get_config()["enable_metadata_routing"]:
        if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
            return fit_keyword(estimator.estimator, keyword, guess=guess)
        if isinstance(estimator, Pipeline):
            name, last = estimator.steps[-1]
            inner = None if last == "passthrough" else fit_keyword(last, keyword)
            return f"{name}__{inner}" if inner and keyword not in ROW_KEYWORDS else None
    if takes_keyword(estimator, keyword):
        return keyword
    if guess and isinstance(get_routing_for_object(estimator), MetadataRequest):
        parameters = signature(estimator.fit).parameters.values()
        if any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
            return keyword
    return None


def steps_taking(pipeline: Any, keyword: str) -> list[str]:
    """The names of the steps to which a ``FairPipeline`` gives ``keyword``.

    Weights go unasked only to the last step: a scaler that accepts them is not
    what a caller of ``fit(sample_weight=...)`` has in mind.
    """

    def takes(step: Any, is_last: bool) -> bool:
        unasked = keyword != "sample_weight" or is_last
        if unasked and _is_fair_pipeline(step) and steps_taking(step, keyword):
            return True
        return takes_keyword(step, keyword, unasked=unasked)

    return [
        name
        for name, step in pipeline.steps
        if step != "passthrough" and takes(step, name == pipeline.steps[-1][0])
    ]


def _is_fair_pipeline(estimator: Any) -> bool:
    return isinstance(estimator, Pipeline) and hasattr(estimator, "counterfactuals")


def fit_keywords(estimator: Any, **side_data: Any) -> dict[str, Any]:
    """The ``side_data`` that is not ``None`` and that ``estimator.fit`` takes."""
    return {
        name: value
        for keyword, value in side_data.items()
        if value is not None and (name := fit_keyword(estimator, keyword))
    }


def forwarding(keywords: dict[str, Any]) -> Any:
    """A context in which a wrapper such as bagging passes our side data on."""
    has_side_data = keywords.keys() & {*ROW_KEYWORDS, *GROUP_KEYWORDS}
    if not has_side_data or get_config()["enable_metadata_routing"]:
        return nullcontext()
    return explicit_requests(enable_metadata_routing=True)
