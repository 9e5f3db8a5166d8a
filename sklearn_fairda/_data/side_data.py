"""The validation through which ``X``, ``y`` and all side data enter every ``fit``."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Real
from traceback import walk_stack
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._utils.warnings import warn
from ..exceptions import MissingSideDataWarning
from .cells import check_table
from .groups import Groups, check_continuous, check_groups, check_length
from .rows import (
    Matrix,
    check_same_columns,
    column_names,
    count_rows,
    dense,
    in_form_of,
    is_frame,
    take_rows,
)
from .table import TableView, raw_columns
from .variants import Variants, training_variants

# The ``check_params`` of an estimator that takes sparse rows, and keeps float32.
NUMERIC_ROWS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
}

_RESAMPLERS = ("sklearn.model_selection", "sklearn.calibration", "sklearn.ensemble")

_USED_ELSEWHERE: ContextVar[Collection[str]] = ContextVar("used_elsewhere", default=())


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
        ``sensitive_features`` as groups.
    attributes : ndarray of shape (n_samples, n_attributes)
        ``sensitive_features`` as numbers, when they are continuous.
    variants : Variants
        ``X_counterfactual``; also ``None`` if it held no variant at all.
    sample_weight : ndarray of shape (n_samples,)
    X_named : array or frame
        ``X`` with its column names, for a nested estimator's ``fit``.
    sensitive_features : array-like
        As it was passed, for the same purpose.
    view : TableView
        What made ``X``, ``targets`` and ``variants`` of the user's rows, if anything.
    targets_named, variants_named
        ``targets`` and ``variants`` in the form of ``X_named``.
    """

    X: Matrix
    y: Any
    targets: tuple[Matrix, ...]
    groups: Groups | None
    attributes: np.ndarray | None
    variants: Variants | None
    sample_weight: np.ndarray | None
    X_named: Any
    sensitive_features: Any
    view: TableView | None = None
    targets_named: tuple[Any, ...] = ()
    variants_named: Variants | None = None

    @property
    def given(self) -> set[str]:
        """The keywords that brought data, ``sample_weight`` aside."""
        present = {
            "X_target": bool(self.targets),
            "sensitive_features": self.sensitive_features is not None,
            "X_counterfactual": self.variants is not None,
        }
        return {keyword for keyword, is_present in present.items() if is_present}

    def with_weight(self) -> "FitData":
        """This data without the rows of weight 0, which have no effect on a fit."""
        if self.sample_weight is None or self.sample_weight.all():
            return self
        return self.take(np.flatnonzero(self.sample_weight))

    def take(self, rows: np.ndarray) -> "FitData":
        """A copy with these labelled rows, and the side data that goes with them."""

        def cut(values: Any) -> Any:
            return None if values is None else take_rows(values, rows)

        sensitive = cut(self.sensitive_features)

        def cut_variants(variants: Variants | None) -> Variants | None:
            kept = None if variants is None else variants[rows]
            return kept if kept and len(kept.rows) else None

        return replace(
            self,
            X=cut(self.X),
            y=cut(self.y),
            groups=self.groups and check_groups(sensitive, len(rows)),
            attributes=cut(self.attributes),
            variants=cut_variants(self.variants),
            variants_named=cut_variants(self.variants_named),
            sample_weight=cut(self.sample_weight),
            X_named=cut(self.X_named),
            sensitive_features=sensitive,
        )


def check_fit_data(
    estimator: BaseEstimator,
    X: Any,
    y: Any = "no_validation",
    *,
    X_target: Any = None,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
    sample_weight: Any = None,
    continuous: bool = False,
    view: TableView | None = None,
    expand: bool = True,
    **check_params: Any,
) -> FitData:
    """Validate everything; ``check_params`` go to scikit-learn's ``validate_data``.

    Leave ``y`` out for an estimator that has no use for it. With a ``view``, which
    ``distances._fitting.view_for`` chooses, all rows may be raw tables, and are
    returned in that view; with ``expand=False``, as its values.
    """
    if view is None:
        check_params.setdefault("dtype", np.float64)
        with _naming_raw_columns(estimator, X):
            checked = validate_data(estimator, X, y, **check_params)
        rows, labels = checked if isinstance(checked, tuple) else (checked, None)
        named = X if is_frame(X) else rows
    else:
        named = check_table(X)
        labels = _check_labels(estimator, named, y, check_params)
        validate_data(estimator, named, skip_check_array=True)
        rows = view.encode(named) if expand else view.values(named)
    n_rows, names = rows.shape[0], column_names(X)

    def read(given: Any, name: str) -> tuple[Matrix, Any]:
        """Other rows, in the forms of ``rows`` and of ``named``."""
        if view is None:
            checked = check_rows_like(rows, names, given, name)
            own = given if names and is_frame(given) else in_form_of(X, checked, name)
            return checked, own
        own = check_table(in_form_of(X, given, name), name)
        return view.encode(own, name) if expand else view.values(own, name), own

    groups = attributes = variants = variants_named = None
    if sensitive_features is not None and continuous:
        attributes = check_continuous(sensitive_features, n_rows)
    elif sensitive_features is not None:
        groups = check_groups(sensitive_features, n_rows)
    if X_counterfactual is not None:
        flat = training_variants(X_counterfactual, named, labels)
        if len(flat.rows):
            variants, variants_named = (
                Variants(values, flat.rows, n_rows)
                for values in read(flat.values, "X_counterfactual")
            )
    domains = [read(domain, "X_target") for domain in target_domains(X_target)]
    warn_if_cut_with_folds(X_target, named)
    return FitData(
        X=rows,
        y=labels,
        targets=tuple(checked for checked, _ in domains),
        groups=groups,
        attributes=attributes,
        variants=variants,
        sample_weight=check_sample_weight(sample_weight, n_rows),
        X_named=named,
        sensitive_features=sensitive_features,
        view=view,
        targets_named=tuple(own for _, own in domains),
        variants_named=variants_named,
    )


def check_new_rows(
    estimator: BaseEstimator,
    X: Any,
    view: TableView | None,
    *,
    expand: bool = True,
    **check_params: Any,
) -> Matrix:
    """Validate rows for a fitted estimator, and measure them as its ``fit`` did."""
    if view is None:
        with _naming_raw_columns(estimator, X):
            return validate_data(estimator, X, reset=False, **check_params)
    table = check_table(X)
    validate_data(estimator, table, reset=False, skip_check_array=True)
    return view.encode(table) if expand else view.values(table)


@contextmanager
def _naming_raw_columns(estimator: BaseEstimator, X: Any) -> Iterator[None]:
    """Add to scikit-learn's error the columns that are not complete numbers."""
    try:
        yield
    except ValueError as error:
        if not any(sign in str(error) for sign in ("contains NaN", "convert string")):
            raise
        raise ValueError(
            f"{str(error).splitlines()[0].rstrip('.')}. The column(s) "
            f"{raw_columns(X)[:8]} hold strings, categories or missing values, and "
            f"this {type(estimator).__name__} needs numbers without missing values. "
            "Encode or impute those columns first, in a FairPipeline."
        ) from error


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
    check_length("labeled_target's y", count_rows(labels), count_rows(rows), "its X")
    return rows, labels


def warn_if_cut_with_folds(X_target: Any, X: Any) -> None:
    """Warn of a bare target that cross-validation has sliced as if it belonged to X.

    Nothing in the arguments tells a fold's fit from any other; its callers do.
    """
    if X_target is None or isinstance(X_target, tuple):
        return
    callers = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(None))
    if count_rows(X_target) == count_rows(X) and any(
        name.startswith(_RESAMPLERS) for name in callers
    ):
        warn(
            "X_target has as many rows as X, so cross-validation splits it into folds "
            "too, and each fit sees only a part of it. Pass it as a tuple: "
            "X_target=(rows,)."
        )


def check_rows_like(X: Matrix, names: list[Any] | None, rows: Any, name: str) -> Matrix:
    """Validate other ``rows`` as having the columns, dtype and storage of ``X``."""
    check_same_columns(name, column_names(rows), names)
    hint = "Pipeline does not preprocess side data, but FairPipeline does."
    try:
        rows = check_array(rows, accept_sparse="csr", dtype=X.dtype, input_name=name)
    except (TypeError, ValueError) as error:
        reason = str(error).splitlines()[0].rstrip(".:")
        raise ValueError(
            f"{name} must be a table of finite numbers, like X: {reason}. {hint}"
        ) from error
    if rows.shape[1] != X.shape[1]:
        raise ValueError(
            f"{name} has {rows.shape[1]} features, but X has {X.shape[1]}. {hint}"
        )
    return type(X)(rows) if sparse.issparse(X) else dense(rows)


def check_sample_weight(
    sample_weight: Any, n_rows: int, of: str = "X"
) -> np.ndarray | None:
    """Validate non-negative weights, of which at least one is positive."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D; got shape {weights.shape}.")
    check_length("sample_weight", len(weights), n_rows, of)
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values; weights must be >= 0.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row. Give at least one row a positive "
            "weight."
        )
    return weights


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
