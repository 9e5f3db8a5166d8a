"""The arguments of ``diagnose_shift``, checked without refusing a broken column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, column_or_1d

from ..._data.cells import check_table
from ..._data.groups import check_length, read_groups
from ..._data.rows import (
    column_names,
    columns_at,
    count_rows,
    dense,
    find_columns,
    in_form_of,
    is_text,
    join_rows,
    take_columns,
)
from ..._data.side_data import encode_classes, target_domains
from ..._utils.params import check_number
from .._decisions.audit import audit_decisions
from .._decisions.groups import GroupSettings, check_limits
from .._decisions.result import DecisionAudit
from .columns import ABSENT, Column

_FEWEST_ROWS = 10


def as_table(X: Any) -> Any:
    """Texts as a table of one column, and any other rows as they are."""
    return np.fromiter(X, object)[:, np.newaxis] if is_text(X) else X


@dataclass(frozen=True, eq=False)
class Domains:
    """The rows of both domains, in one form, and the ``few`` with target labels."""

    X: Any
    y: np.ndarray
    X_target: Any
    few: tuple[Any, np.ndarray] | None
    classes: np.ndarray | None

    @property
    def is_text(self) -> bool:
        """Whether each row is a text."""
        return is_text(self.X)

    @classmethod
    def check(cls, estimator: Any, X: Any, y: Any, X_target: Any, few: Any) -> Self:
        """Validate a user's arguments."""
        X, targets = _like(X, X, "X"), target_domains(X_target)
        sizes = count_rows(X), sum(map(count_rows, targets))
        if min(sizes) < _FEWEST_ROWS:
            raise ValueError(
                f"diagnose_shift needs at least {_FEWEST_ROWS} rows of X and of "
                f"X_target; got {sizes[0]} and {sizes[1]}."
            )
        X_target = join_rows(*(_like(X, rows, "X_target") for rows in targets))
        classes = None
        if is_classifier(estimator):
            is_frozen = isinstance(estimator, FrozenEstimator)
            known = (
                estimator.classes_ if is_frozen else encode_classes(_flat(y, "y"))[0]
            )
            classes = np.asarray(known)
        y = _check_labels(y, "y", classes, X)
        if few is not None:
            if not (isinstance(few, tuple | list) and len(few) == 2):
                raise ValueError("labeled_target must be a pair (X, y).")
            rows = _like(X, few[0], "labeled_target")
            few = rows, _check_labels(few[1], "labeled_target", classes, rows)
            if len(few[1]) < 2:
                raise ValueError("labeled_target needs at least two rows.")
        return cls(X, y, X_target, few, classes)

    def as_taken_by(self, estimator: Any, groups: "GroupCheck | None") -> Self:
        """Without the groups' columns that a frozen model was fitted without."""
        names = column_names(self.X)
        known = getattr(estimator, "feature_names_in_", None)
        if not (isinstance(estimator, FrozenEstimator) and groups and names):
            return self
        extra = set() if known is None else set(groups.names).difference(known)
        if not extra:
            return self
        X = columns_at(self.X, [j for j, name in enumerate(names) if name not in extra])
        few = self.few and (_like(X, self.few[0], "labeled_target"), self.few[1])
        return replace(self, X=X, X_target=_like(X, self.X_target, "X_target"), few=few)


def _like(X: Any, rows: Any, name: str) -> Any:
    """``rows`` in the form of ``X``, and with those of its columns that they have."""
    if is_text(X):
        if not is_text(rows):
            raise ValueError(f"X holds texts, so {name} must be a list of strings.")
        return list(rows)
    if sparse.issparse(X):
        rows = check_array(rows, accept_sparse="csr", input_name=name)
        rows = rows if sparse.issparse(rows) else sparse.csr_array(rows)
    else:
        rows = dense(rows) if sparse.issparse(rows) else rows
        rows = check_table(in_form_of(X, rows, name), name)
    names, own = column_names(X), column_names(rows)
    if names is None or own is None:
        if rows is not X and rows.shape[1] != np.shape(X)[1]:
            raise ValueError(
                f"{name} has {rows.shape[1]} columns, but X has {np.shape(X)[1]}."
            )
        return rows if own is None else rows.to_numpy()
    if not (shared := [own.index(each) for each in names if each in own]):
        raise ValueError(f"{name} has none of the columns of X, {names!s:.200}.")
    return rows if names == own else columns_at(rows, shared)


def _flat(y: Any, name: str, dtype: Any = None) -> np.ndarray:
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name=name))


def _check_labels(y: Any, name: str, classes: Any, rows: Any) -> np.ndarray:
    y = _flat(y, name, np.float64 if classes is None else None)
    check_length(name, len(y), count_rows(rows), "its X")
    if classes is None:
        return y
    codes = {label: code for code, label in enumerate(classes.tolist())}
    found = np.array([codes.get(label, -1) for label in y.tolist()])
    if found.min() < 0:
        raise ValueError(
            f"{name} has a label at position {found.argmin()} that is not among the "
            f"model's classes, {list(codes)!s:.200}. Code it as they are, or drop it."
        )
    return classes[found]


@dataclass(frozen=True, eq=False)
class GroupCheck:
    """The groups of both domains, their columns' ``faults``, and the ``limits``."""

    names: list[Any]
    features: tuple[Any, Any]
    faults: dict[Any, str]
    threshold: float | None
    limits: dict[str, Any]

    @classmethod
    def check(
        cls, data: Domains, columns: Any, threshold: Any, min_ratio: Any, max_gap: Any
    ) -> Self | None:
        """Validate a user's arguments; ``None`` without ``columns``."""
        check_number("threshold", threshold, also=[None])
        if threshold is not None and data.classes is not None:
            raise ValueError(
                "threshold is for regressors. Wrap a classifier in "
                "FixedThresholdClassifier to give it another cut-off."
            )
        limits = {"min_ratio": min_ratio, "max_gap": max_gap}
        if columns is None:
            if any(each is not None for each in (threshold, min_ratio, max_gap)):
                raise ValueError(
                    "threshold, min_ratio and max_gap need sensitive_columns."
                )
            return None
        if min_ratio is None and max_gap is None:
            limits["min_ratio"] = 0.8
        own = take_columns(data.X, columns, "sensitive_columns")
        checked = check_limits("demographic_parity", [0, 1], **limits)
        groups = read_groups(own, None, len(data.y), name="sensitive_columns")
        GroupSettings.check(groups, checked)
        if (names := column_names(own)) is None:
            positions = find_columns(
                columns, None, data.X.shape[1], "sensitive_columns"
            )
            names, columns = [f"x{j}" for j in positions], positions
        else:
            columns, present = names, column_names(data.X_target) or []
            if absent := [name for name in names if name not in present]:
                faults = dict.fromkeys(absent, ABSENT)
                return cls(names, (own, None), faults, threshold, limits)
            columns = [present.index(name) for name in names]
        other = columns_at(data.X_target, columns)
        empty = [n for j, n in enumerate(names) if Column.read(other, j).missing.all()]
        faults = dict.fromkeys(empty, "is empty")
        return cls(names, (own, None if empty else other), faults, threshold, limits)

    def audit(self, predicted: np.ndarray, domain: int, pos_label: Any) -> Any:
        """The audit of the source (0) or the target (1); ``None`` without groups."""
        if self.features[domain] is None:
            return None
        options = {"sensitive_features": self.features[domain], **self.limits}
        if pos_label is None:
            cut = (
                float(np.median(predicted))
                if self.threshold is None
                else self.threshold
            )
            return audit_decisions(predicted, threshold=cut, **options)
        found: DecisionAudit = audit_decisions(predicted == pos_label, **options)
        return replace(found, pos_label=pos_label)
