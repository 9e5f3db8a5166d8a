"""The validation through which ``X``, ``y`` and all side data enter every ``fit``."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._utils.warnings import warn
from ..exceptions import MissingSideDataWarning
from .cells import check_table
from .groups import Groups, check_continuous, encode_labels, read_groups
from .numeric import check_numbers, check_rows_like, check_same_times, holds_times
from .rows import (
    Matrix,
    as_array,
    check_length,
    column_names,
    count_rows,
    dense,
    in_form_of,
    is_frame,
    take_rows,
)
from .scaling import Scaling
from .table import TableView
from .variants import Variants, read_variants
from .weights import check_sample_weight

# The ``check_params`` of an estimator that takes sparse rows, and keeps float32.
NUMERIC_ROWS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
}

# From rows and the name of their argument to the validated rows.
RowReader = Callable[[Any, str], Any]

_USED_ELSEWHERE: ContextVar[Collection[str]] = ContextVar("used_elsewhere", default=())


@dataclass(frozen=True)
class RawRows:
    """The rows of a ``fit`` in the user's own form, for a nested estimator."""

    X: Any
    targets: tuple[Any, ...]
    variants: Variants | None


@dataclass(frozen=True)
class FitData:
    """The validated arguments of a ``fit``; what was not passed is ``None``.

    The arrays may be the caller's own: never write to them.

    Attributes
    ----------
    X, y : ndarray
        ``X`` is a CSR matrix if it came sparse, and so are all other rows.
    targets : tuple of ndarray
        One entry for each target domain, empty without ``X_target``.
    groups : Groups
        ``sensitive_features`` and ``sensitive_proba`` as groups.
    attributes : ndarray of shape (n_samples, n_attributes)
        ``sensitive_features`` as numbers, when they are continuous.
    variants : Variants
        ``X_counterfactual``; also ``None`` if it held no variant at all.
    sample_weight : ndarray of shape (n_samples,)
    raw : RawRows
        ``X``, ``targets`` and ``variants`` with their column names and own values.
    sensitive_features, sensitive_proba : array-like
        As they were passed, for a nested estimator's ``fit``.
    view : TableView
        What made ``X``, ``targets`` and ``variants`` of the raw rows, if anything.
    scaling : Scaling
        What rescaled them instead, if they are complete numbers.
    """

    X: Matrix
    y: Any
    targets: tuple[Matrix, ...]
    groups: Groups | None
    attributes: np.ndarray | None
    variants: Variants | None
    sample_weight: np.ndarray | None
    raw: RawRows
    sensitive_features: Any
    view: TableView | None
    scaling: Scaling | None = None
    sensitive_proba: Any = None

    @property
    def weights(self) -> np.ndarray:
        """``sample_weight``, or 1 for each row."""
        given = self.sample_weight
        return np.ones(count_rows(self.X)) if given is None else given

    @property
    def given(self) -> set[str]:
        """The keywords that brought data, ``sample_weight`` aside."""
        present = {
            "X_target": bool(self.targets),
            "sensitive_features": self.sensitive_features is not None,
            "sensitive_proba": self.sensitive_proba is not None,
            "X_counterfactual": self.variants is not None,
        }
        return {keyword for keyword, is_present in present.items() if is_present}

    @property
    def side_data(self) -> dict[str, Any]:
        """The raw side data, as keywords for a nested estimator's ``fit``."""
        return {
            "X_target": self.raw.targets or None,
            "sensitive_features": self.sensitive_features,
            "sensitive_proba": self.sensitive_proba,
            "X_counterfactual": self.raw.variants,
            "sample_weight": self.sample_weight,
        }

    def scaled(self, scaling: Scaling | None) -> Self:
        """This data, which has no view, with all rows measured by ``scaling``."""
        if scaling is None:
            return self
        return replace(
            self,
            scaling=scaling,
            X=scaling.measure(self.X),
            targets=tuple(map(scaling.measure, self.targets)),
            variants=self.variants and self.variants.through(scaling.measure),
        )

    def with_weight(self) -> Self:
        """This data without the rows of weight 0, which have no effect on a fit."""
        if self.sample_weight is None or self.sample_weight.all():
            return self
        return self.take(np.flatnonzero(self.sample_weight))

    def take(self, rows: np.ndarray) -> Self:
        """A copy with these labelled rows, and the side data that goes with them."""

        def cut(values: Any) -> Any:
            return None if values is None else take_rows(values, rows)

        def cut_variants(variants: Variants | None) -> Variants | None:
            kept = None if variants is None else variants[rows]
            return None if kept is None or kept.is_empty else kept

        raw, sensitive = self.raw, cut(self.sensitive_features)
        groups = self.groups
        if groups is not None and groups.is_certain and groups.proba is None:
            groups = encode_labels(sensitive, len(rows))  # without those that are gone
        elif groups is not None:
            groups = groups.take(rows)
        return replace(
            self,
            X=cut(self.X),
            y=cut(self.y),
            groups=groups,
            attributes=cut(self.attributes),
            variants=cut_variants(self.variants),
            sample_weight=cut(self.sample_weight),
            raw=RawRows(cut(raw.X), raw.targets, cut_variants(raw.variants)),
            sensitive_features=sensitive,
            sensitive_proba=cut(self.sensitive_proba),
        )


def check_fit_data(
    estimator: BaseEstimator,
    X: Any,
    y: Any = "no_validation",
    *,
    X_target: Any = None,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    X_counterfactual: Any = None,
    sample_weight: Any = None,
    continuous: bool = False,
    uncertain_groups: bool = False,
    view: TableView | None = None,
    expand: bool = True,
    read_rows: RowReader | None = None,
    draws_variants: bool = False,
    **check_params: Any,
) -> FitData:
    """Validate the arguments of a ``fit``, and record the columns on ``estimator``.

    Leave ``y`` out for an estimator that has no use for it. All rows, those of the side
    data too, are read in one of three ways:

    - By default they are numbers, and ``check_params`` go to ``validate_data``.
    - With a ``view`` they are raw tables, and are returned in that view; with
      ``expand=False``, as its values.
    - With ``read_rows`` they are whatever ``read_rows(rows, name)`` accepts, such as
      texts, and are returned as it returns them. A wrapper passes :func:`any_rows`.

    With ``draws_variants``, for a fit that draws them batch by batch, ``variants`` has
    one of each row, and ``raw.variants`` stands for all. A fit that can use
    ``sensitive_proba`` and missing groups says so with ``uncertain_groups``.
    """
    if view is not None:
        X = check_table(X)
        read_rows = view.encode if expand else view.values
    if read_rows is None:
        check_params.setdefault("dtype", np.float64)
        checked = check_numbers(estimator, X, y, **check_params)
        rows, labels = checked if isinstance(checked, tuple) else (checked, None)
        raw = X if is_frame(X) else rows
    else:
        rows, raw = read_rows(X, "X"), any_rows(X, "X")
        labels = _check_labels(estimator, rows, y, check_params)
        if count_rows(raw):  # scikit-learn cannot count the columns of an empty list
            validate_data(estimator, raw, skip_check_array=True)
    n_rows, names = count_rows(rows), column_names(X)
    if isinstance(estimator, MetaEstimatorMixin):
        estimator._holds_times = holds_times(X)

    def read(given: Any, name: str) -> tuple[Matrix, Any]:
        """Other rows, in the forms of ``rows`` and of ``raw``."""
        if read_rows is None:
            checked = check_rows_like(rows, names, given, name)
            own = given if names and is_frame(given) else in_form_of(X, checked, name)
            return checked, own
        if view is not None:
            given = check_table(in_form_of(X, given, name), name)
        return read_rows(given, name), given

    groups = attributes = variants = raw_variants = None
    if sensitive_proba is not None or (
        uncertain_groups and sensitive_features is not None
    ):
        groups = read_groups(sensitive_features, sensitive_proba, n_rows)
    elif sensitive_features is not None and continuous:
        attributes = check_continuous(sensitive_features, n_rows)
    elif sensitive_features is not None:
        groups = encode_labels(sensitive_features, n_rows)
    if X_counterfactual is not None:
        every = read_variants(X_counterfactual, raw, labels)
        held = every.one_of_each() if draws_variants else every.sample()
        if not held.is_empty:
            checked, own = read(held.values, "X_counterfactual")
            variants = Variants(checked, held.rows, n_rows)
            raw_variants = every if draws_variants else Variants(own, held.rows, n_rows)
    domains = [read(domain, "X_target") for domain in target_domains(X_target)]
    return FitData(
        X=rows,
        y=labels,
        targets=tuple(checked for checked, _ in domains),
        groups=groups,
        attributes=attributes,
        variants=variants,
        sample_weight=check_sample_weight(sample_weight, n_rows),
        raw=RawRows(raw, tuple(own for _, own in domains), raw_variants),
        sensitive_features=sensitive_features,
        view=view,
        sensitive_proba=sensitive_proba,
    )


def any_rows(rows: Any, name: str) -> Any:
    """Rows in any form, which is for a wrapped estimator to judge."""
    if isinstance(rows, list):
        return rows
    container = rows if hasattr(rows, "shape") else as_array(rows)
    if not container.shape:
        raise ValueError(f"{name} must have an entry for each row; got {rows!r:.60}.")
    return container


def check_new_rows(
    estimator: BaseEstimator,
    X: Any,
    view: TableView | None,
    *,
    expand: bool = True,
    **check_params: Any,
) -> Matrix:
    """Validate rows for a fitted estimator, and measure them as its ``fit`` did."""
    check_wrapped_rows(estimator, X)
    if view is None:
        return check_numbers(estimator, X, reset=False, **check_params)
    table = check_table(X)
    validate_data(estimator, table, reset=False, skip_check_array=True)
    return view.encode(table) if expand else view.values(table)


def check_measured_rows(
    estimator: BaseEstimator,
    X: Any,
    view: TableView | None,
    means: np.ndarray | None,
    **check_params: Any,
) -> Matrix:
    """As ``check_new_rows``, for a model that takes missing cells without a view too.

    As in a view, a missing number is its column's mean, if there are ``means``.
    """
    if view is not None:
        return check_new_rows(estimator, dense(X) if sparse.issparse(X) else X, view)
    if means is None or sparse.issparse(X):
        return check_new_rows(estimator, X, None, **check_params)
    check_params["ensure_all_finite"] = "allow-nan"
    rows = check_new_rows(estimator, X, None, **check_params)
    return np.where(np.isnan(rows), means, rows) if np.isnan(rows.min()) else rows


def check_wrapped_rows(wrapper: BaseEstimator, X: Any) -> None:
    """Refuse a change between times and numbers, which a wrapped model may misread."""
    if held := getattr(wrapper, "_holds_times", None):
        check_same_times(X, held)


def _check_labels(estimator: Any, X: Any, y: Any, check_params: dict[str, Any]) -> Any:
    if isinstance(y, str) and y == "no_validation":
        return None
    own = {k: v for k, v in check_params.items() if k in ("multi_output", "y_numeric")}
    labels = validate_data(estimator, y=y, **own)
    check_consistent_length(X, labels)
    return labels


def target_domains(X_target: Any) -> tuple[Any, ...]:
    """``X_target`` as a tuple of domains, not yet validated."""
    if X_target is None:
        return ()
    if not isinstance(X_target, tuple):
        if isinstance(X_target, list) and X_target and np.ndim(X_target[0]) == 2:
            raise ValueError(
                "X_target is a list of tables. Pass several domains as a tuple."
            )
        return (X_target,)
    if not X_target:
        raise ValueError(
            "X_target is an empty tuple. Put at least one table of rows in it, or "
            "pass None."
        )
    return X_target


def labeled_rows(labeled_target: Any) -> tuple[Any, Any]:
    """The rows and the labels of ``labeled_target``, of equal length."""
    if not (isinstance(labeled_target, tuple) and len(labeled_target) == 2):
        raise ValueError(
            "labeled_target must be a tuple of rows and their labels, (X, y); got a "
            f"{type(labeled_target).__name__}."
        )
    rows, labels = labeled_target
    n_rows = count_rows(any_rows(rows, "labeled_target's X"))
    name = "labeled_target's y"
    check_length(name, count_rows(any_rows(labels, name)), n_rows, "its X")
    return rows, labels


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, of which there must be two or more, and each row's code."""
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has one class, {classes.tolist()[0]!r}; a classifier needs at least 2."
        )
    return classes, codes


def warn_missing(owner: object, keyword: str, consequence: str) -> None:
    """Say that ``keyword`` did not reach ``fit``, and what happens instead."""
    warn(
        f"{type(owner).__name__} got no {keyword}, so {consequence}. Pass it to fit, "
        "or let a FairPipeline supply it.",
        MissingSideDataWarning,
    )


@contextmanager
def used_elsewhere(keywords: Collection[str]) -> Iterator[None]:
    """Suppress the warning of unused side data that a wrapper or another step uses."""
    token = _USED_ELSEWHERE.set({*keywords, *_USED_ELSEWHERE.get()})
    try:
        yield
    finally:
        _USED_ELSEWHERE.reset(token)


def warn_unused(owner: object, data: FitData, used: Collection[str]) -> None:
    """Warn of side data that was passed but is not among the ``used`` keywords."""
    for keyword in sorted(data.given.difference(used, _USED_ELSEWHERE.get())):
        warn(
            f"{type(owner).__name__} got {keyword}, but with these parameters nothing "
            "uses it. Choose a fair_metric or a setting that uses it, or leave it "
            "out. If metadata routing is on, you can call "
            f"set_fit_request({keyword}=False)."
        )
