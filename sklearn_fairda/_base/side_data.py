"""The one gate through which ``X``, ``y`` and all side data enter a ``fit``."""

import warnings
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from ..exceptions import MissingSideDataWarning
from .groups import Groups, check_continuous, check_groups, check_length
from .rows import Matrix, check_same_columns, column_names, dense, take_rows
from .variants import Variants, flatten_variants

# Keywords that a pipeline also hands to another step, and so are not going unused.
USED_ELSEWHERE: ContextVar[Collection[str]] = ContextVar("used_elsewhere", default=())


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

    @property
    def given(self) -> set[str]:
        """The keywords that brought data, ``sample_weight`` aside."""
        present = {
            "X_target": bool(self.targets),
            "sensitive_features": self.sensitive_features is not None,
            "X_counterfactual": self.variants is not None,
        }
        return {keyword for keyword, is_present in present.items() if is_present}

    def take(self, rows: np.ndarray) -> "FitData":
        """A copy with these labelled rows, and the side data that goes with them."""

        def cut(values: Any) -> Any:
            return None if values is None else take_rows(values, rows)

        sensitive = cut(self.sensitive_features)
        variants = None if self.variants is None else self.variants[rows]
        return FitData(
            X=cut(self.X),
            y=cut(self.y),
            targets=self.targets,
            groups=self.groups and check_groups(sensitive, len(rows)),
            attributes=cut(self.attributes),
            variants=variants if variants and len(variants.rows) else None,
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
    **check_params: Any,
) -> FitData:
    """Validate everything; ``check_params`` go to scikit-learn's ``validate_data``.

    Leave ``y`` out for an estimator that has no use for it.
    """
    check_params.setdefault("dtype", np.float64)
    checked = validate_data(estimator, X, y, **check_params)
    rows, labels = checked if isinstance(checked, tuple) else (checked, None)
    n_rows, names = rows.shape[0], column_names(X)
    named = rows if names is None else X

    groups = attributes = variants = None
    if sensitive_features is not None and continuous:
        attributes = check_continuous(sensitive_features, n_rows)
    elif sensitive_features is not None:
        groups = check_groups(sensitive_features, n_rows)
    if X_counterfactual is not None:
        flat = flatten_variants(X_counterfactual, named)
        if len(flat.rows):
            values = check_rows_like(rows, names, flat.values, "X_counterfactual")
            variants = Variants(values, flat.rows, n_rows)
    return FitData(
        X=rows,
        y=labels,
        targets=tuple(
            check_rows_like(rows, names, domain, "X_target")
            for domain in target_domains(X_target)
        ),
        groups=groups,
        attributes=attributes,
        variants=variants,
        sample_weight=check_sample_weight(sample_weight, n_rows),
        X_named=named,
        sensitive_features=sensitive_features,
    )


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
        raise ValueError("X_target is an empty tuple. Pass a domain in it, or None.")
    return X_target


def check_rows_like(X: Matrix, names: list[Any] | None, rows: Any, name: str) -> Matrix:
    """Validate other ``rows`` as having the columns, dtype and storage of ``X``."""
    check_same_columns(name, column_names(rows), names)
    hint = "A stock Pipeline does not preprocess side data; FairPipeline does."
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
        raise ValueError("sample_weight is zero for every row; give some a weight.")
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
    warnings.warn(
        f"{type(owner).__name__} got no {keyword}, so {consequence}. Pass it to fit, "
        "or let a FairPipeline supply it.",
        MissingSideDataWarning,
        stacklevel=4,
    )


def warn_unused(owner: object, data: FitData, used: Collection[str]) -> None:
    """Warn of side data that was passed but is not among the ``used`` keywords."""
    for keyword in sorted(data.given.difference(used, USED_ELSEWHERE.get())):
        warnings.warn(
            f"{type(owner).__name__} got {keyword}, but with these parameters nothing "
            "uses it. Choose a fair_metric or a setting that does, or leave it out "
            f"(under metadata routing: set_fit_request({keyword}=False)).",
            UserWarning,
            stacklevel=4,
        )
