"""Fitting a model of any library on one fold, and asking it for predictions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import cross_validate
from sklearn.utils import column_or_1d
from sklearn.utils.validation import has_fit_parameter

from ..._data.rows import take_columns, take_rows
from ..._data.side_data import used_elsewhere
from ..._utils.models import last_step, steps_of, two_columns
from ..._utils.routing import fit_keyword, takes_keyword
from ...distances._fitting import is_metric
from ...metrics._stages import ColumnSelector, steps_for
from ...metrics._variants import kind_of
from .._models.checks import takes
from .data import ComparisonData, as_quantities
from .messages import Message

_GROUPS, _PROBA = "sensitive_features", "sensitive_proba"


@dataclass(frozen=True, eq=False)
class FittedFold:
    """The ``model`` of the split at ``index``, whose fit took ``seconds``.

    If its ``predict`` takes groups, ``groups`` are those of all rows of ``data.X``, and
    ``group_columns`` are the columns that hold them, if the user named any. ``rng``
    serves a model that decides at random. ``problems`` collects the errors that cost
    only a part of the fold's results. ``keywords`` name what ``fit`` was given.
    """

    model: Any
    data: ComparisonData
    index: int
    seconds: float
    rng: np.random.RandomState
    groups: Any = None
    group_columns: Any = None
    keywords: tuple[str, ...] = ()
    problems: list[Message] = field(default_factory=list)

    @classmethod
    def fit(
        cls, estimator: Any, params: Mapping[str, Any], data: ComparisonData, index: int
    ) -> Self:
        """Fit a clone, unless it is frozen, with these keywords and the groups.

        The ``index`` after the last split's stands for all rows.
        """
        kind = "regressor" if data.classes is None else "classifier"
        if kind_of(estimator) not in (kind, None):
            raise ValueError(
                f"This model is not a {kind}, but this call compares {kind}s. Compare "
                "classifiers and regressors in separate calls."
            )
        model, seconds, keywords = estimator, 0.0, dict(params)
        if not data.frozen_blocks:
            model, seconds, keywords = _fit(clone(estimator), params, data, index)
        repeated = [value for key, value in params.items() if key.endswith(_GROUPS)]
        groups = columns = None
        if predict_takes(model, _GROUPS):
            groups, columns = data.sensitive_features, data.sensitive_columns
            if repeated:
                groups, columns = repeated[0], None
            elif (own := getattr(model, "sensitive_columns", None)) is not None:
                groups, columns = take_columns(data.X, own, "sensitive_columns"), own
        rng = np.random.RandomState([data.seed, index])
        return cls(model, data, index, seconds, rng, groups, columns, tuple(keywords))

    @property
    def test(self) -> np.ndarray:
        """The positions of the test rows."""
        return self.data.splits[self.index][1]

    @cached_property
    def X_test(self) -> Any:
        """The test rows."""
        return take_rows(self.data.X, self.test)

    @cached_property
    def y_pred(self) -> np.ndarray:
        """The predictions for the test rows."""
        return self.predict(self.X_test, self.test)

    def predict_training_rows(self) -> np.ndarray:
        """The predictions for the rows that the model was fitted on."""
        rows = self.data.training_rows(self.index)
        X = take_rows(self.data.X, rows)
        if self.cut_method is None:
            return self.predict(X, rows)
        # A fit is more confident of its own rows, so they have their own median.
        scores = self._favour(X, rows)
        return self._cut(scores, np.median(scores))

    @cached_property
    def cut_method(self) -> str | None:
        """The method whose scores the threshold cuts, if the model has one."""
        methods = ["predict_proba"] * (self.data.threshold is not None)
        methods += ["decision_function"] * (self.data.threshold == "median")
        return next((name for name in methods if hasattr(self.model, name)), None)

    @cached_property
    def _test_scores(self) -> np.ndarray:
        return self._favour(self.X_test, self.test)

    def _favour(self, X: Any, positions: np.ndarray | None) -> np.ndarray:
        """Scores that are higher towards the favourable label."""
        scores = self.call(str(self.cut_method), X, positions)
        own = list(self.model.classes_).index(self.data.limits[0].pos_label)
        if self.cut_method == "predict_proba":
            return scores[:, own]
        return np.diff(two_columns(scores))[:, 0] * (1 if own else -1)

    def _cut(self, scores: np.ndarray, median: Any) -> np.ndarray:
        threshold, classes = self.data.threshold, np.asarray(self.data.classes)
        selected = scores > median if threshold == "median" else scores >= threshold
        is_second = classes[1] == self.data.limits[0].pos_label
        return classes[1 * (selected == is_second)]

    def predict(self, X: Any, positions: np.ndarray | None = None) -> np.ndarray:
        """As ``call`` for ``predict``, whose output is checked."""
        y_pred = column_or_1d(self.call("predict", X, positions))
        if self.data.classes is None:
            return as_quantities(y_pred, "predict's output")
        if not np.isin(y_pred, self.data.classes).all():
            raise ValueError(
                "predict returned values that are not labels of y, but this call "
                "compares classifiers. Compare regressors in a separate call."
            )
        return y_pred

    def call(
        self, method: str, X: Any, positions: np.ndarray | None = None
    ) -> np.ndarray:
        """Call ``method`` on ``X``: the rows at ``positions``, or their variants."""
        if method == "predict" and self.cut_method:
            return self._cut(self._favour(X, positions), np.median(self._test_scores))
        extra: dict[str, Any] = {}
        if self.groups is not None:
            extra[_GROUPS] = self._groups_of(X, positions)
        if predict_takes(self.model, "random_state"):
            extra["random_state"] = self.rng
        model, first = self.model, steps_for(self.model, X)[0]
        if isinstance(first, ColumnSelector):  # it was frozen on some of the columns
            X = first.transform(X)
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


def _fit(
    estimator: Any, params: Mapping[str, Any], data: ComparisonData, index: int
) -> tuple[Any, float, dict[str, Any]]:
    """The fitted model, the seconds that it took, and the keywords that it got."""
    given = {_GROUPS: data.sensitive_features, _PROBA: data.sensitive_proba}
    offered = [name for name, value in given.items() if value is not None]
    if any(key.endswith(tuple(given)) for key in params):
        offered = []
    names, routing = _route_groups(estimator, offered, bool(params))
    keywords = {**params, **{names[name]: given[name] for name in names}}
    # Many models use groups only with some settings, and the user passed them none.
    with config_context(enable_metadata_routing=routing), used_elsewhere(offered):
        # cross_validate slices and routes the keywords as a search does.
        result = cross_validate(
            estimator,
            data.X,
            data.y,
            cv=[(data.training_rows(index), data.tests[0])],
            params=keywords,
            scoring=lambda *_: 0.0,
            return_estimator=True,
            error_score="raise",
            n_jobs=1,
        )
    return result["estimator"][0], result["fit_time"][0], keywords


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
                    if has_fit_parameter(part, name) and hasattr(
                        part, "set_fit_request"
                    ):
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
    metric = (
        estimator if is_metric(estimator) else getattr(estimator, "fair_metric", None)
    )
    if relays or getattr(metric, "columns", None) is not None:
        return parts
    return [estimator, *parts] if takes_keyword(estimator, name) else parts


def predict_takes(model: Any, keyword: str) -> bool:
    """Whether the ``predict`` of the last step names ``keyword``."""
    last = steps_of(model)[-1]
    return hasattr(last, "predict") and takes(last, "predict", keyword)


def parts_of(thing: Any) -> Iterator[Any]:
    """An estimator, and all estimators among its parameters, at any depth."""
    for estimator in _estimators_in(thing):
        yield estimator
        yield from parts_of(estimator.get_params(deep=False))


def fitted_parts(model: Any) -> Iterator[Any]:
    """The steps of a fitted model, and those of the model inside each wrapper."""
    for step in steps_of(model):
        yield step
        if (inner := getattr(step, "estimator_", None)) is not None:
            yield from fitted_parts(inner)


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
