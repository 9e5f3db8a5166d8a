"""The rows of ``diagnose_shift``, checked without refusing a broken column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import column_or_1d

from ..._data.rows import check_length, column_names, columns_at, count_rows, join_rows
from ..._data.side_data import labeled_rows, target_domains
from ..._data.wrapped import classes_of
from ..._shift.domains import check_labels, rows_like

_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class Domains:
    """The rows of both domains, in one form, and the ``few`` with target labels."""

    X: Any
    y: np.ndarray
    X_target: Any
    few: tuple[Any, np.ndarray] | None
    classes: np.ndarray | None

    @classmethod
    def check(cls, estimator: Any, X: Any, y: Any, X_target: Any, few: Any) -> Self:
        """Validate a user's arguments."""
        X, targets = rows_like(X, X, "X"), target_domains(X_target)
        sizes = count_rows(X), sum(map(count_rows, targets))
        if min(sizes) < _FEWEST_ROWS:
            raise ValueError(
                f"diagnose_shift needs at least {_FEWEST_ROWS} rows of X and of "
                f"X_target; got {sizes[0]} and {sizes[1]}."
            )
        X_target = join_rows(*(_like(X, rows, "X_target") for rows in targets))
        classes = None
        if is_classifier(estimator):
            classes = classes_of(estimator, column_or_1d(y))
        y = check_labels(y, "y", classes)
        check_length("y", len(y), sizes[0])
        if few is not None:
            (rows, labels), name = labeled_rows(few), "labeled_target"
            few = _like(X, rows, name), check_labels(labels, name, classes)
            if len(labels) < 2:
                raise ValueError("labeled_target needs at least two rows.")
        return cls(X, y, X_target, few, classes)

    def as_taken_by(self, estimator: Any, sensitive: list[Any]) -> Self:
        """Without the ``sensitive`` columns that a frozen model was fitted without."""
        names = column_names(self.X) or []
        known = getattr(estimator, "feature_names_in_", names)
        extra = set(sensitive).intersection(names).difference(known)
        if not (extra and isinstance(estimator, FrozenEstimator)):
            return self
        X = columns_at(self.X, [j for j, name in enumerate(names) if name not in extra])
        few = self.few and (_like(X, self.few[0], "labeled_target"), self.few[1])
        return replace(self, X=X, X_target=_like(X, self.X_target, "X_target"), few=few)


def _like(X: Any, rows: Any, name: str) -> Any:
    """``rows`` in the form of ``X``, and with those of its columns that they have."""
    rows = rows_like(X, rows, name)
    names, own = column_names(X), column_names(rows)
    if names is None or own is None or names == own:
        return rows
    if not (shared := [own.index(each) for each in names if each in own]):
        raise ValueError(f"{name} has none of the columns of X, {names!s:.200}.")
    return columns_at(rows, shared)
