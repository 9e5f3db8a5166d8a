"""Reading the rows of a fit, of a partition or of ``X_val``, and their labels."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._data.groups import attribute_table
from .._data.probabilities import check_proba
from .._data.rows import check_length
from .._data.side_data import FitData, check_fit_data, encode_classes, target_domains
from .._data.table import TableView
from .._data.weights import class_weights, label_weights
from .._utils.estimator import GROUP_KEYWORDS
from .._utils.memory import require_memory
from ._objective import LOGISTIC, SOFTMAX, SQUARED


def dense_rows(X: Any) -> Any:
    """``X``, made dense if it is sparse: XGBoost would take its zeros for missing."""
    if not sparse.issparse(X):
        return X
    require_memory(
        4 * 8 * X.shape[0] * X.shape[1],
        f"Making {X.shape[0]} x {X.shape[1]} sparse values dense",
        "Pass the raw columns, whose categories need no encoding.",
    )
    return X.toarray()


def read_data(
    given: dict[str, Any], view: TableView, has_classes: bool, owner: Any = None
) -> FitData:
    """Validate arguments of ``fit``, in which groups may be quantities or have gaps."""
    data = check_fit_data(
        BaseEstimator() if owner is None else owner,
        dense_rows(given["X"]),
        given["y"],
        X_target=tuple(map(dense_rows, target_domains(given.get("X_target")))) or None,
        X_counterfactual=dense_rows(given.get("X_counterfactual")),
        sample_weight=given.get("sample_weight"),
        view=view,
        expand=False,
        y_numeric=not has_classes,
    )
    features, proba = map(given.get, GROUP_KEYWORDS)
    if features is not None:
        check_length("sensitive_features", len(attribute_table(features)), len(data.y))
    if proba is not None:
        check_proba(proba, len(data.y))
    return replace(data, sensitive_features=features, sensitive_proba=proba)


class LabelledRows(NamedTuple):
    """Rows as XGBoost takes their labels and weights; ``ids`` are their ``groups``."""

    data: FitData
    labels: np.ndarray
    weights: np.ndarray
    ids: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Task:
    """The loss, and the units in which XGBoost's absolute thresholds make sense.

    ``params`` has XGBoost's objective with the best constant. Responses are trained on
    as ``(y - centre) / scale``. A row's weight is multiplied by its class's among the
    ``factors``, and by ``unit``, so that the weights average at least 1.

    A task is learned from labels ``y`` that each stand for a total of ``weights`` in a
    number of rows, the ``counts``. So the workers of a cluster need send only sums.
    """

    params: dict[str, Any]
    unit: float
    classes: np.ndarray | None = None
    factors: np.ndarray = field(default_factory=lambda: np.ones(1))
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of_classes(
        cls, y: np.ndarray, weights: np.ndarray, counts: np.ndarray, class_weight: Any
    ) -> Self:
        """A classification."""
        classes, codes = encode_classes(y)
        factors = class_weights(class_weight, classes.tolist(), codes, weights)
        totals = np.bincount(
            codes, label_weights(class_weight, classes.tolist(), codes, weights)
        )
        shares = (totals / totals.sum()).clip(1e-6, 1 - 1e-6)
        params = {"objective": LOGISTIC, "base_score": float(shares[1])}
        if len(classes) > 2:
            base = (np.log(shares) - np.log(shares).mean()).tolist()
            params = {"objective": SOFTMAX, "num_class": len(base), "base_score": base}
        unit = max(counts[factors[codes] > 0].sum() / totals.sum(), 1)
        return cls(params, unit, classes, factors)

    @classmethod
    def of_responses(
        cls, y: np.ndarray, weights: np.ndarray, counts: np.ndarray, is_plain: bool
    ) -> Self:
        """A regression, which gives XGBoost's very own trees if it ``is_plain``."""
        y, weights = y[weights > 0].astype(np.float64), weights[weights > 0]
        centre = float(np.average(y, weights=weights))
        deviation = np.sqrt(np.average((y - centre) ** 2, weights=weights))
        scale = float(deviation) if np.ptp(y) else 1.0
        if not 1e-30 < scale < 1e30 or abs(centre) > 1e37:
            raise ValueError(
                f"y has a mean of {centre:.3g} and a standard deviation of "
                f"{scale:.3g}, which is beyond XGBoost's float32. Rescale it."
            )
        if is_plain:  # a power of two changes no rounding
            centre = centre if abs(centre) > 100 * scale else 0.0
            scale = 2.0 ** round(np.log2(scale))
        params = {"objective": SQUARED, "base_score": 0.0}
        unit = max(counts.sum() / weights.sum(), 1)
        return cls(params, unit, centre=centre, scale=scale)

    def rows(self, data: FitData, ids: np.ndarray | None = None) -> LabelledRows:
        """The rows of ``data`` that have weight; the others have no effect on a fit."""
        if self.classes is None:
            labels, weights = self.measure(data.y), data.weights
        else:
            codes = np.searchsorted(self.classes, data.y)
            labels, weights = self.measure(codes), data.weights * self.factors[codes]
        if weights.all():
            return LabelledRows(data, labels, (weights * self.unit).astype("f4"), ids)
        kept = np.flatnonzero(weights)
        return self.rows(data.take(kept), None if ids is None else ids[kept])

    def measure(self, scores: np.ndarray) -> np.ndarray:
        """Labels or scores in the units of training."""
        return ((scores.astype(np.float64) - self.centre) / self.scale).astype("f4")
