"""The warning that a fitted model is useless, with the likely cause."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.preprocessing import StandardScaler

from .._utils.warnings import warn
from ..exceptions import DegenerateModelWarning
from .rows import column_names, dense
from .side_data import FitData

_MOST_ROWS = 2000
_MOST_CELLS = 2**22
# A classifier is nearly constant if it departs from its commonest answer this much
# less often than the labels do, and a regressor if it varies this much less than y.
_FEW_DEPARTURES = 0.2
_LITTLE_SPREAD = 0.1
_NO_SKILL = 0.1  # of the way from chance to a perfect fit
_MOST_OF_LINEAR = 0.7
_RARE = 0.15  # the share of rows outside the commonest class


def warn_if_degenerate(
    estimator: Any,
    data: FitData,
    predict: Callable[[np.ndarray], Any],
    *,
    fix: str | None = None,
    scale_matters: bool = True,
) -> None:
    """Warn if the model is constant or nearly, or of no use for unscaled columns.

    ``predict`` maps positions of rows of ``data.X``, at most 2,000, to the model's
    labels or responses. ``fix`` is a sentence on the estimator's own parameters; it
    defaults to one on ``penalty_weight``. Trees pass ``scale_matters=False``.
    """
    weights = data.sample_weight
    rows = np.arange(len(data.y)) if weights is None else np.flatnonzero(weights)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
    truth, answers = np.asarray(data.y)[rows], np.asarray(predict(rows))
    judge = judge_labels if is_classifier(estimator) else judge_responses
    fault, skill = judge(truth, answers)
    causes = []
    if scale_matters and data.view is None and (names := _unscaled(data, rows)):
        if fault is None and skill < max(
            _NO_SKILL, _linear_skill(estimator, data, rows)
        ):
            fault = "does far worse than it could"
        causes.append(
            f"The column(s) {names[:8]}{' ...' * (len(names) > 8)} are far from "
            "standardised. Put a StandardScaler before the model, in a FairPipeline."
        )
    if fault is None:
        return
    if is_classifier(estimator) and (rest := 1 - _commonest_share(truth)) < _RARE:
        where = "" if hasattr(estimator, "class_weight") else " on the inner estimator"
        if getattr(estimator, "class_weight", None) is None:
            causes.append(
                f"Only {rest:.1%} of the rows are outside the most frequent class. "
                f"Set class_weight='balanced'{where}, or choose another decision "
                "threshold."
            )
    if fix is None and getattr(estimator, "penalty_weight", None):
        fix = "The penalty may be too strong: lower penalty_weight."
    causes.append(
        fix or "The features may say little about y, or training may be too short."
    )
    warn(
        f"{type(estimator).__name__} {fault} on its training rows, so a high "
        "consistency or a small gap between groups would mean nothing. "
        f"{' '.join(causes)}",
        DegenerateModelWarning,
    )


def _linear_skill(estimator: Any, data: FitData, rows: np.ndarray) -> float:
    """The skill to expect: 70% of a ridge model's, or 0 if the columns are many."""
    if 10 * data.X.shape[1] > len(rows):
        return 0.0
    X, y = StandardScaler().fit_transform(dense(data.X[rows])), np.asarray(data.y)[rows]
    model, judge = (
        (RidgeClassifier(), judge_labels)
        if is_classifier(estimator)
        else (Ridge(), judge_responses)
    )
    return _MOST_OF_LINEAR * judge(y, model.fit(X, y).predict(X))[1]


def _commonest_share(labels: np.ndarray) -> float:
    return np.unique(labels, return_counts=True)[1].max() / len(labels)


def judge_labels(truth: np.ndarray, answers: np.ndarray) -> tuple[str | None, float]:
    """What is wrong, if anything, and the balanced accuracy above chance."""
    classes, codes = np.unique(truth, return_inverse=True)
    said, share = np.unique(answers), _commonest_share(answers)
    if len(said) == 1:
        return f"predicts only the class {said.tolist()[0]!r}", 0
    if 1 - share < _FEW_DEPARTURES * (1 - _commonest_share(truth)):
        return f"predicts one class {share:.1%} of the time", 0
    if np.isin(truth, said).mean() < 0.5:
        return f"predicts only {len(said)} of the {len(classes)} classes", 0
    recall = np.mean(np.bincount(codes, truth == answers) / np.bincount(codes))
    return None, (len(classes) * recall - 1) / max(len(classes) - 1, 1)


def judge_responses(truth: np.ndarray, answers: np.ndarray) -> tuple[str | None, float]:
    """What is wrong, if anything, and the square root of R²."""
    truth, answers = (v.reshape(len(v), -1).astype(float) for v in (truth, answers))
    if not np.ptp(truth, axis=0).any():
        return None, 1
    variance = truth.var(axis=0).sum()
    if (spread := np.sqrt(answers.var(axis=0).sum() / variance)) < _LITTLE_SPREAD:
        return f"gives predictions that vary {spread:.1%} as much as y", 0
    error = np.square(truth - answers).mean(axis=0).sum()
    return None, np.sqrt(max(1 - error / variance, 0))


def _unscaled(data: FitData, rows: np.ndarray) -> list[Any]:
    """The columns whose scale or mean is far larger than the others', largest first."""
    if data.X.ndim != 2:
        return []
    X = dense(data.X[rows[: max(2, _MOST_CELLS // data.X.shape[1])]]).astype(float)
    spread = X.std(axis=0)
    if not spread.any():
        return []
    typical = np.median(spread[spread > 0])
    size = np.maximum(spread, np.abs(X.mean(axis=0)) / 3)
    odd = size > 30 * np.clip(typical, 0.1, 1)
    if spread.max() < 1e-2:
        odd = spread > 0
    names = column_names(data.X_named) or [f"x{j}" for j in range(X.shape[1])]
    return [names[j] for j in np.argsort(-size, kind="stable") if odd[j]]
