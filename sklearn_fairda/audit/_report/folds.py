"""Fitting a model of any library on one fold, and asking it for predictions."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import cross_validate
from sklearn.utils import column_or_1d
from sklearn.utils.validation import has_fit_parameter

from ..._data.rows import take_columns, take_rows
from ..._data.side_data import used_elsewhere
from ..._shift.domains import check_labels
from ..._utils.models import last_step, steps_of, two_columns
from ..._utils.routing import fit_keyword, takes_keyword
from ...distances._fitting import is_metric
from ...metrics._stages import columns_for
from ...metrics._variants import kind_of
from .._models.checks import takes
from .data import ComparisonData
from .messages import Message

_GROUPS, _PROBA = "sensitive_features", "sensitive_proba"


class FittedFold:
    """The ``model`` of the split at ``index``; after the last, that of all rows.

    If its ``predict`` takes groups, ``groups`` are those of all rows of ``data.X``, and
    ``group_columns`` are the columns that hold them, if the user named any.
    ``problems`` collects the errors that cost only a part of the fold's results.
    """

    def __init__(
        self,
        estimator: Any,
        params: Mapping[str, Any],
        data: ComparisonData,
        index: int,
    ) -> None:
        kind = "regressor" if data.classes is None else "classifier"
        if kind_of(estimator) not in (kind, None):
            raise ValueError(
                f"This model is not a {kind}, but this call compares {kind}s. Compare "
                "classifiers and regressors in separate calls."
            )
        self.data, self.index = data, index
        self.problems: list[Message] = []
        self.model, self.seconds, self._keywords = estimator, 0.0, dict(params)
        if not data.frozen:
            self._fit(clone(estimator))
        self._rng = np.random.RandomState([data.seed, index])
        self.groups = self.group_columns = None
        if _predict_takes(self.model, _GROUPS):
            self.groups, self.group_columns = self._groups_to_predict_with(params)
        methods = ["predict_proba"] * (data.threshold is not None)
        methods += ["decision_function"] * (data.threshold == "median")
        self._cut_method = next((m for m in methods if hasattr(self.model, m)), "")

    def _fit(self, estimator: Any) -> None:
        data, keywords = self.data, self._keywords
        given = {_GROUPS: data.sensitive_features, _PROBA: data.sensitive_proba}
        offered = [name for name, value in given.items() if value is not None]
        if any(key.endswith(tuple(given)) for key in keywords):
            offered = []
        names, routing = _route_groups(estimator, offered, bool(keywords))
        keywords |= {names[name]: given[name] for name in names}
        # Many models use groups only with some settings, and the user passed them none.
        with config_context(enable_metadata_routing=routing), used_elsewhere(offered):
            # cross_validate slices and routes the keywords as a search does.
            result = cross_validate(
                estimator,
                data.X,
                data.y,
                cv=[(data.training_rows(self.index), data.tests[0])],
                params=keywords,
                scoring=lambda *_: 0.0,
                return_estimator=True,
                error_score="raise",
                n_jobs=1,
            )
        self.model, self.seconds = result["estimator"][0], result["fit_time"][0]

    def _groups_to_predict_with(self, params: Mapping[str, Any]) -> tuple[Any, Any]:
        if own := [value for key, value in params.items() if key.endswith(_GROUPS)]:
            return own[0], None
        if (columns := getattr(self.model, "sensitive_columns", None)) is not None:
            return take_columns(self.data.X, columns, "sensitive_columns"), columns
        return self.data.sensitive_features, self.data.sensitive_columns

    def traits(self) -> list[str]:
        """What a reader must know of the model; ``page`` puts it into words."""
        data, model, takes_groups = self.data, self.model, self.groups is not None
        has_proba = any(key.endswith(_PROBA) for key in self._keywords)
        keeps_groups = data.variants is not None and self.group_columns is None
        found = {
            "frozen" if frozen_parts(model) else "refitted": True,
            "scored_once": data.frozen,
            "uncut": data.threshold is not None and not self._cut_method,
            "trained_on_proba": has_proba and data.sensitive_proba is not None,
            "by_group": _has_rule_by_group(model),
            "keeps_groups" if keeps_groups else "takes_groups": takes_groups,
            "at_random": _predict_takes(model, "random_state"),
        }
        return [trait for trait, holds in found.items() if holds]

    @property
    def test(self) -> np.ndarray:
        return self.data.tests[self.index]

    @cached_property
    def X_test(self) -> Any:
        return take_rows(self.data.X, self.test)

    @cached_property
    def y_pred(self) -> np.ndarray:
        return self.predict(self.X_test, self.test)

    def predict_training_rows(self) -> np.ndarray:
        # A fit is more confident of its own rows, so they have their own median.
        rows = self.data.training_rows(self.index)
        return self.predict(take_rows(self.data.X, rows), rows, own_median=True)

    def predict(
        self, X: Any, positions: np.ndarray | None = None, *, own_median: bool = False
    ) -> np.ndarray:
        """As ``call`` for ``predict``, but at the threshold, and checked."""
        classes, threshold = self.data.classes, self.data.threshold
        if self._cut_method and classes is not None:
            scores = self._favourable_scores(X, positions)
            if threshold == "median":
                selected = scores > (np.median(scores) if own_median else self._median)
            else:
                selected = scores >= threshold
            is_second = classes[1] == self.data.limit.pos_label
            return classes[1 * (selected == is_second)]
        y_pred = column_or_1d(self.call("predict", X, positions))
        if classes is None:
            return check_labels(y_pred, "predict's output", None)
        if not np.isin(y_pred, classes).all():
            raise ValueError(
                "predict returned values that are not labels of y, but this call "
                "compares classifiers. Compare regressors in a separate call."
            )
        return y_pred

    @cached_property
    def _median(self) -> Any:
        return np.median(self._favourable_scores(self.X_test, self.test))

    def _favourable_scores(self, X: Any, positions: np.ndarray | None) -> np.ndarray:
        scores = self.call(self._cut_method, X, positions)
        own = list(self.model.classes_).index(self.data.limit.pos_label)
        if self._cut_method == "predict_proba":
            return scores[:, own]
        return np.diff(two_columns(scores))[:, 0] * (1 if own else -1)

    def call(self, method: str, X: Any, positions: np.ndarray | None = None) -> Any:
        """Call ``method`` on ``X``: the rows at ``positions``, or their variants."""
        extra: dict[str, Any] = {}
        if self.groups is not None:
            extra[_GROUPS] = self._groups_of(X, positions)
        if _predict_takes(self.model, "random_state"):
            extra["random_state"] = self._rng
        model, X = self.model, columns_for(self.model, X)
        if extra:
            model, X = last_step(model, X)
            extra = {k: value for k, value in extra.items() if takes(model, method, k)}
        return np.asarray(getattr(model, method)(X, **extra))

    def _groups_of(self, X: Any, positions: np.ndarray | None) -> Any:
        if self.group_columns is not None:
            return take_columns(X, self.group_columns, "sensitive_columns")
        if positions is None:
            raise ValueError(
                "The model needs groups in order to predict, but those of rows that "
                "are not in X are not known. Keep the groups in columns of X, and name "
                "these in sensitive_columns in place of sensitive_features."
            )
        return take_rows(self.groups, positions)


def _route_groups(
    estimator: Any, offered: list[str], has_params: bool
) -> tuple[dict[str, str], bool | None]:
    """The keywords that take groups to the parts that need them, and if by routing.

    It sets those parts' requests, so ``estimator`` must be a clone.
    """
    needs = {k: parts for k in offered if (parts := _parts_needing(estimator, k))}
    # Routing reaches any part, but ``params`` are spelt for the user's own setting.
    if needs and (get_config()["enable_metadata_routing"] or not has_params):
        with config_context(enable_metadata_routing=True):
            for name, parts in needs.items():
                for part in parts:
                    can_request = hasattr(part, "set_fit_request")
                    if can_request and has_fit_parameter(part, name):
                        part.set_fit_request(**{name: True})
        if routed := [k for k in needs if takes_keyword(estimator, k, unasked=False)]:
            return {name: name for name in routed}, True
    with config_context(enable_metadata_routing=False):
        names = {k: keyword for k in needs if (keyword := fit_keyword(estimator, k))}
    return names, False if names else None


def _parts_needing(estimator: Any, name: str) -> list[Any]:
    """The parts whose ``fit`` asks for groups, and that name no columns for them."""
    has_columns = getattr(estimator, "sensitive_columns", None) is not None
    if has_columns or is_frozen(estimator):
        return []
    inner = list(_estimators_in(estimator.get_params(deep=False)))
    parts = [part for each in inner for part in _parts_needing(each, name)]
    # A pipeline or a search may ask only on behalf of a part.
    relays = not has_fit_parameter(estimator, name) and any(
        takes_keyword(each, name) for each in inner
    )
    own_metric = getattr(estimator, "fair_metric", None)
    metric = estimator if is_metric(estimator) else own_metric
    if relays or getattr(metric, "columns", None) is not None:
        return parts
    return [estimator, *parts] if takes_keyword(estimator, name) else parts


def _predict_takes(model: Any, keyword: str) -> bool:
    """Whether the ``predict`` of the last step names ``keyword``."""
    last = steps_of(model)[-1]
    return hasattr(last, "predict") and takes(last, "predict", keyword)


def parts_of(thing: Any) -> Iterator[Any]:
    """An estimator, and all estimators among its parameters, at any depth."""
    for estimator in _estimators_in(thing):
        yield estimator
        yield from parts_of(estimator.get_params(deep=False))


def _has_rule_by_group(model: Any) -> bool:
    """Whether a step, or the model inside a wrapper, has a threshold for each group."""
    return model is not None and any(
        getattr(step, "by_group_", False)
        or _has_rule_by_group(getattr(step, "estimator_", None))
        for step in steps_of(model)
    )


def frozen_parts(estimator: Any) -> list[Any]:
    """The models that survive cloning, and so are not fitted on a fold's rows."""
    return [steps_of(part)[-1] for part in parts_of(estimator) if is_frozen(part)]


def _estimators_in(thing: Any) -> Iterator[Any]:
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        yield thing
    elif isinstance(thing, Mapping | list | tuple):
        for item in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _estimators_in(item)


def is_frozen(part: Any) -> bool:
    """Whether a model survives cloning."""
    try:
        return hasattr(part, "__sklearn_clone__") and clone(part) is part
    except (TypeError, RuntimeError):  # the fit will report it
        return False
