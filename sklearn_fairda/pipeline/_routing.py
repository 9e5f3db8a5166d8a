"""Which step of a pipeline gets which keyword."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from .._utils.estimator import ROW_KEYWORDS, SIDE_KEYWORDS
from .._utils.routing import explicit_requests, steps_taking

_HELD_OUT = ("X_val", "y_val", "groups")


def active_steps(pipeline: Any) -> dict[str, Any]:
    """The steps that do something, by name."""
    names = [name for name, _ in pipeline.steps]
    if not names or len(set(names)) < len(names) or any("__" in n for n in names):
        raise ValueError(
            "steps must hold at least one step, and the steps need distinct names "
            f"that do not contain '__'; got {names}."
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


def route(
    pipeline: Any, steps: list[str], params: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """The ``fit`` keywords of each of the ``steps``, whether routing is on or off."""
    routed: dict[str, dict[str, Any]] = {name: {} for name in steps}
    routing_is_on = get_config()["enable_metadata_routing"]
    others = {}

    def give(name: str, keyword: str, value: Any) -> None:
        if routed[name].setdefault(keyword, value) is not value:
            raise ValueError(
                f"Step {name!r} would get {keyword} twice: from the pipeline, and by a "
                "keyword of its own. Pass only one of them."
            )

    for key, value in params.items():
        name, _, keyword = key.partition("__")
        if key in SIDE_KEYWORDS or (key in _HELD_OUT and not routing_is_on):
            if not (names := steps_taking(pipeline, key)):
                raise ValueError(
                    f"FairPipeline got {key}, but none of its steps {steps} "
                    "takes it. Leave it out, or use an estimator that does."
                    + " A pipeline among the steps must be a FairPipeline too."
                    * (key in ROW_KEYWORDS)
                )
            for name in names:
                give(name, key, value)
        elif routing_is_on:
            others[key] = value
        elif keyword and name in routed:
            give(name, keyword, value)
        else:
            raise TypeError(
                f"FairPipeline.fit got the unknown keyword {key!r}. It takes "
                f"{', '.join(SIDE_KEYWORDS)}, and step__keyword for the steps {steps}."
            )
    if others:
        with explicit_requests():
            requested = process_routing(pipeline, "fit", **others)
        for name in routed:
            for keywords in requested[name].values():
                for keyword, value in keywords.items():
                    give(name, keyword, value)
    return routed
