"""``FairPipeline``."""

import time
from collections import Counter
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory, has_fit_parameter

from .._data.groups import attribute_table, encode_labels
from .._data.rows import check_length, column_names, count_rows, take_columns
from .._data.side_data import used_elsewhere
from .._data.variants import check_generator
from .._utils.docs import documented
from .._utils.estimator import GROUP_KEYWORDS, restored_on_failure
from .._utils.models import feature_names_after, is_fitted
from .._utils.routing import MADE_BY, forwarding, steps_taking
from .._utils.versioned import Versioned
from .._utils.warnings import warn
from ..counterfactuals import ProxySwap
from ..distances._fitting import is_metric
from ._routing import active_steps, route
from ._transit import plan_deliveries


def _ends_in_transformer(pipeline: Any) -> bool:
    last = pipeline.steps[-1][1]
    methods = ("transform", "fit_transform")
    return last in (None, "passthrough") or any(hasattr(last, m) for m in methods)


@documented(
    rows_and_labels="""
    X : array-like, frame or list
        The training rows, before any preprocessing.
    y : array-like, default=None
        The class labels or regression targets.
    """,
    params="""
    **params : dict
        The side data: ``X_target``, ``labeled_target``, ``X_counterfactual``,
        ``sensitive_features`` and ``sensitive_proba``; and ``X_val``, ``y_val`` and
        ``groups`` for a step that holds out rows. Pass rows before any
        preprocessing. Other keywords are treated as in ``Pipeline.fit``.
    """,
)
class FairPipeline(Versioned, Pipeline):
    """A ``Pipeline`` that gives side data the same preprocessing as ``X``.

    Side data is what an estimator's ``fit`` takes besides ``X`` and ``y``. The keywords
    ``X_target``, ``labeled_target`` and ``X_counterfactual`` hold rows like those of
    ``X``, so this pipeline sends them through the earlier steps once those are fitted.
    Every step that asks for a kind of side data gets it, whether metadata routing is on
    or off. The steps are fitted in place, and a fit that fails leaves each as it was.

    Parameters
    ----------
    steps : list of (str, estimator)
        The named steps, as in ``Pipeline``.
    counterfactuals : generator, default=None
        A generator of variants, such as ``ColumnSwap``. Each fit uses it to make
        ``X_counterfactual`` from the raw rows, so you do not pass that keyword.
    sensitive_columns : list of str or int, default=None
        The names or positions of the protected columns in the raw rows. Each fit passes
        them to the steps as ``sensitive_features``, so you do not pass that keyword.
    memory : str or joblib.Memory, default=None
        Where to cache the fitted transformers and the transformed side data. ``None``
        caches nothing.
    verbose : bool, default=False
        Whether to print the time that each step takes to fit.
    """

    transform_input = None  # Pipeline reads it; here side data is always transformed

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        counterfactuals: Any = None,
        sensitive_columns: Any = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        self.steps = steps
        self.counterfactuals = counterfactuals
        self.sensitive_columns = sensitive_columns
        self.memory = memory
        self.verbose = verbose

    @property
    def set_callbacks(self) -> Any:
        """Not available, so that a search warns that its callbacks end here."""
        raise AttributeError(
            "FairPipeline does not call scikit-learn's callbacks. Set them on a step."
        )

    def __getitem__(self, index: Any) -> Any:
        """Return a step or a slice. A slice from step 0 still makes side data."""
        part = super().__getitem__(index)
        if isinstance(index, slice) and index.indices(len(self))[0] == 0:
            part.counterfactuals = self.counterfactuals
            part.sensitive_columns = self.sensitive_columns
        return part

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Fit the steps in turn.

        Parameters
        ----------
        {rows_and_labels}
        {sample_weight}
            The last step gets it, and an earlier step gets it only if it requests it.
        {params}

        Returns
        -------
        {self}
        """
        self._fit_steps("fit", X, y, {**params, "sample_weight": sample_weight})
        return self

    @available_if(_ends_in_transformer)
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the steps in turn, and return ``X`` transformed by all of them.

        Parameters
        ----------
        {rows_and_labels}
        {params}

        Returns
        -------
        array-like
            The transformed rows.
        """
        return self._fit_steps("fit_transform", X, y, params)

    @available_if(lambda self: hasattr(self.steps[-1][1], "fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the steps in turn, and return the last one's ``fit_predict``.

        Parameters
        ----------
        {rows_and_labels}
        {params}

        Returns
        -------
        ndarray
            The predictions.
        """
        return self._fit_steps("fit_predict", X, y, params)

    def _fit_steps(self, method: str, X: Any, y: Any, params: dict[str, Any]) -> Any:
        steps = active_steps(self)
        params = {key: value for key, value in params.items() if value is not None}
        for key in params.keys() & GROUP_KEYWORDS:  # before any step is fitted
            check_length(key, len(attribute_table(params[key], key)), count_rows(X))
        made = self._make_side_data(X, params)
        routed = route(self, list(steps), self._with_generator(X, params | made))
        deliveries, names = plan_deliveries(routed, steps, X, y), column_names(X)
        fitted: list[Any] = []
        memory = check_memory(self.memory)
        fit_cached, transform = memory.cache(_fit_step), memory.cache(_transform)
        nested = self.get_params().values()
        parts = [part for part in nested if isinstance(part, BaseEstimator)]
        with restored_on_failure(self, *parts), used_elsewhere(self._shared(routed)):
            for number, (name, step) in enumerate(steps.items(), start=1):
                start, keywords = time.perf_counter(), routed.pop(name)
                for delivery in deliveries:
                    if name in delivery.steps:
                        keywords[delivery.keyword] = delivery.argument(X)
                _check_frozen_metrics(step, fitted, names)
                if name == self.steps[-1][0]:
                    X, step = _fit_step(step, method, X, y, keywords)
                elif self.memory is None:
                    X, step = _fit_step(step, "fit_transform", X, y, keywords)
                else:
                    X, step = fit_cached(clone(step), "fit_transform", X, y, keywords)
                    self.steps = [(n, step if n == name else s) for n, s in self.steps]
                fitted.append(step)
                for delivery in deliveries:
                    delivery.advance(name, partial(transform, step))
                if self.verbose:
                    print(
                        f"[FairPipeline] (step {number} of {len(steps)}) Processing "
                        f"{name}, total={time.perf_counter() - start:.1f}s"
                    )
        return X

    def _make_side_data(self, X: Any, given: dict[str, Any]) -> dict[str, Any]:
        """What ``counterfactuals`` and ``sensitive_columns`` make of the raw rows."""
        made: dict[str, Any] = {}
        if self.sensitive_columns is not None:
            columns = take_columns(X, self.sensitive_columns, "sensitive_columns")
            made["sensitive_features"] = columns
        if self.counterfactuals is not None:
            check_generator(self.counterfactuals, "counterfactuals")
            made["X_counterfactual"] = self.counterfactuals
        for keyword in list(made):
            # Routing brings the groups that are meant for a scorer here too.
            if keyword in given and not (
                keyword == "sensitive_features"
                and _are_same_groups(given[keyword], made[keyword])
            ):
                raise ValueError(
                    f"FairPipeline got {keyword} in fit, but it also has "
                    f"{MADE_BY[keyword]}, which makes other {keyword}. Use one or the "
                    "other."
                )
            # A warning only, so that a search may try a plain model as the last step.
            if not steps_taking(self, keyword):
                warn(
                    f"FairPipeline has {MADE_BY[keyword]}, but none of its steps takes "
                    f"{keyword}, so it has no effect on the fit. Leave it out, or add "
                    f"a step that takes {keyword}."
                )
                del made[keyword]
        return made

    def _with_generator(self, X: Any, params: dict[str, Any]) -> dict[str, Any]:
        """Fit a ``ProxySwap`` on the groups that are not among its columns."""
        generator = params.get("X_counterfactual")
        if not isinstance(generator, ProxySwap) or is_fitted(generator):
            return params
        wanted = GROUP_KEYWORDS if generator.columns is None else ["sensitive_proba"]
        if not (groups := {key: params[key] for key in wanted if key in params}):
            return params
        used_up = {key for key in groups if not steps_taking(self, key)}
        kept = {key: value for key, value in params.items() if key not in used_up}
        return kept | {"X_counterfactual": clone(generator).fit(X, **groups)}

    def _shared(self, routed: dict[str, dict[str, Any]]) -> list[str]:
        """The side data that a step need not use, since it is used in another way."""
        counts = Counter(key for keywords in routed.values() for key in keywords)
        shared = [key for key, count in counts.items() if count > 1]
        own = _sensitive_columns(self)
        if own and any(_sensitive_columns(step) == own for _, step in self.steps):
            shared.append("sensitive_features")
        return shared


def _sensitive_columns(estimator: Any) -> set[Any]:
    columns = getattr(estimator, "sensitive_columns", None)
    return set() if columns is None else set(np.ravel(columns))


def _are_same_groups(given: Any, columns: Any) -> bool:
    """Whether both divide the rows alike, whatever they call the groups."""
    read = partial(encode_labels, n_rows=count_rows(columns), allow_missing=True)
    codes = [read(each).attribute_codes for each in (given, columns)]
    sizes = {len(np.unique(each, axis=0)) for each in (*codes, np.hstack(codes))}
    return len(sizes) == 1


def _check_frozen_metrics(step: Any, earlier: list[Any], names: Any) -> None:
    """Refuse a metric that knows its columns by name, if they come in another order.

    The step itself cannot tell, when it gets an array.
    """
    parts = step.get_params().values() if hasattr(step, "get_params") else []
    for part in [step, *parts]:
        if isinstance(part, FrozenEstimator) and is_metric(part):
            known = list(getattr(part, "feature_names_in_", []))
            given = feature_names_after(earlier, names, 0) if known and names else []
            bare = [name.rpartition("__")[2] for name in given]
            if given and known not in (given, bare):
                raise ValueError(
                    f"fair_metric was fitted on the columns {known!s:.200}, but the "
                    f"earlier steps give it the columns {given!s:.200}. Pass it "
                    "unfitted, or fit it on the output of those steps."
                )


def _transform(step: Any, rows: Any) -> Any:
    return step.transform(rows)


def _fit_step(
    step: Any, method: str, X: Any, y: Any, keywords: dict[str, Any]
) -> tuple[Any, Any]:
    """What ``method`` returns, and the fitted step."""
    unnamed = {k: v for k, v in keywords.items() if not has_fit_parameter(step, k)}
    with forwarding(unnamed):
        if hasattr(step, method):
            return getattr(step, method)(X, y, **keywords), step
        return step.fit(X, y, **keywords).transform(X), step
