"""Which step of a pipeline gets which keyword."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from .._base.estimator import SIDE_KEYWORDS


def active_steps(pipeline: Any) -> dict[str, Any]:
    """The steps that do something, by name."""
    names = [name for name, _ in pipeline.steps]
    if not names or len(set(names)) < len(names) or any("__" in n for n in names):
        raise ValueError(
            f"steps needs one or more distinct names without '__'; got {names}."
        )
    steps = {n: s for n, s in pipeline.steps if s is not None and s != "passthrough"}
    for name, step in steps.items():
        needed = ["fit"] if name == names[-1] else ["fit", "transform"]
        if isinstance(step, type) or not all(hasattr(step, m) for m in needed):
            raise TypeError(
                f"Step {name!r} must be an instance with {' and '.join(needed)}, or "
                f"'passthrough'; got {step!r}."
            )
    return steps


def takers(pipeline: Any, keyword: str) -> list[str]:
    """The names of the steps that ask for ``keyword``, or name it and do not decline.

    Weights go unasked only to the last step: a scaler that accepts them is not
    what a caller of ``fit(sample_weight=...)`` has in mind.
    """
    names = []
    for name, step in active_steps(pipeline).items():
        may_assume = keyword != "sample_weight" or name == pipeline.steps[-1][0]
        try:
            routing = get_routing_for_object(step)
        except NotImplementedError:  # a meta-estimator that has no routing
            routing = MetadataRequest(owner=name)
        unset = not isinstance(routing, MetadataRequest) or (
            routing.fit.requests.get(keyword) is None
        )
        if routing.consumes("fit", [keyword]) or (
            may_assume and unset and has_fit_parameter(step, keyword)
        ):
            names.append(name)
    return names


def route(pipeline: Any, params: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each step's ``fit`` keywords, with metadata routing on or off."""
    routed: dict[str, dict[str, Any]] = {name: {} for name in active_steps(pipeline)}
    routing_is_on = get_config()["enable_metadata_routing"]
    others = {}
    for key, value in params.items():
        name, _, keyword = key.partition("__")
        if key in SIDE_KEYWORDS:
            if not (names := takers(pipeline, key)):
                raise ValueError(
                    f"FairPipeline got {key}, but none of its steps {list(routed)} "
                    "takes it. Leave it out, or use an estimator that does."
                )
            for name in names:
                routed[name][key] = value
        elif routing_is_on:
            others[key] = value
        elif keyword and name in routed:
            routed[name][keyword] = value
        else:
            raise TypeError(
                f"FairPipeline.fit got the unknown keyword {key!r}. It takes "
                f"{', '.join(SIDE_KEYWORDS)}, and step__keyword for the steps "
                f"{list(routed)}."
            )
    if others:
        for name, methods in process_routing(pipeline, "fit", **others).items():
            for keywords in methods.values():
                routed[name].update(keywords)
    return routed
