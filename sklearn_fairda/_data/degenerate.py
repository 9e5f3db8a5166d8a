"""Whether a model is constant or nearly, and the warnings that say so."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import r2_score, recall_score
from sklearn.preprocessing import StandardScaler

from .._utils.warnings import first_few, warn
from ..exceptions import DegenerateModelWarning
from .rows import Matrix, column_names, dense
from .side_data import FitData

_FEWEST_ROWS = 10  # fewer than these can share an answer by chance
_MOST_ROWS = 2000
_MOST_CELLS = 2**22
# A classifier is nearly constant if it departs from its commonest answer this much
# less often than the labels do, and a regressor if it varies this much less than y.
_FEW_DEPARTURES = 0.2
_LITTLE_SPREAD = 0.1
_NO_SKILL = 0.1  # of the way from chance to a perfect fit
_MOST_OF_LINEAR = 0.7
_RARE = 0.15  # the share of rows outside the commonest class


def is_constant(answers: np.ndarray) -> bool:
    """Whether all rows have the same answer, and there are enough of them to tell."""
    if len(answers) < _FEWEST_ROWS:
        return False
    if answers.dtype.kind != "f":
        return bool((answers == answers[0]).all())
    return bool(np.allclose(answers, answers[0], rtol=1e-12, atol=0))


def degeneracy(
    y_true: np.ndarray, y_pred: np.ndarray, *, regression: bool
) -> str | None:
    """A phrase for how ``y_pred`` is constant or nearly, or ``None`` if it is not."""
    if regression:
        truth, answers = (v.reshape(len(v), -1).astype(float) for v in (y_true, y_pred))
        if not np.ptp(truth, axis=0).any():
            return None
        spread = np.sqrt(answers.var(axis=0).sum() / truth.var(axis=0).sum())
        phrase = f"gives predictions that vary {spread:.1%} as much as y"
        return phrase if spread < _LITTLE_SPREAD else None
    said, share = np.unique(y_pred), _commonest_share(y_pred)
    if len(said) == 1:
        return f"predicts only the class {said.tolist()[0]!r}"
    if 1 - share < _FEW_DEPARTURES * (1 - _commonest_share(y_true)):
        return f"predicts one class {share:.1%} of the time"
    if np.isin(y_true, said).mean() < 0.5:
        return f"predicts only {len(said)} of the {len(np.unique(y_true))} classes"
    return None


def warn_if_constant(metric: str, answers: np.ndarray) -> None:
    """Warn that ``metric`` is no evidence for a model with these ``answers``."""
    if is_constant(answers):
        warn(
            f"The model gives every row the same answer, so a good {metric} is no "
            "evidence that it is fair. Check its accuracy. To get a useful model, "
            "weaken its penalty, scale its features or set class_weight.",
            DegenerateModelWarning,
        )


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
    rows = np.flatnonzero(data.weights)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
    truth, answers = np.asarray(data.y)[rows], np.asarray(predict(rows))
    regression = not is_classifier(estimator)
    fault = degeneracy(truth, answers, regression=regression)
    causes = []
    if scale_matters and (names := _unscaled(data, rows)):
        if fault is None and _lacks_skill(data.X[rows], truth, answers, regression):
            fault = "does far worse than it could"
        causes.append(
            f"The column(s) {first_few(names)} are far from standardised. "
            "Put a StandardScaler before the model, in a FairPipeline."
        )
    if fault is None:
        return
    if not regression and (rest := 1 - _commonest_share(truth)) < _RARE:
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


def _lacks_skill(
    X: Matrix, y: np.ndarray, answers: np.ndarray, regression: bool
) -> bool:
    """Whether ``answers`` are near chance, or far worse than a ridge model's."""
    if (y == y[0]).all():
        return False
    expected = _NO_SKILL
    if 10 * X.shape[1] <= len(y):  # with more columns, ridge would fit the noise
        scaled = StandardScaler().fit_transform(dense(X))
        ridge = (Ridge() if regression else RidgeClassifier()).fit(scaled, y)
        linear = _skill(y, ridge.predict(scaled), regression)
        expected = max(expected, _MOST_OF_LINEAR * linear)
    return _skill(y, answers, regression) < expected


def _skill(y: np.ndarray, answers: np.ndarray, regression: bool) -> float:
    """The square root of R², or the balanced accuracy above chance."""
    if regression:
        if not np.isfinite(answers).all():
            return 0.0
        return np.sqrt(max(r2_score(y, answers, multioutput="variance_weighted"), 0))
    classes = np.unique(y)
    recall = recall_score(y, answers, labels=classes, average="macro")
    return (len(classes) * recall - 1) / (len(classes) - 1)


def _commonest_share(labels: np.ndarray) -> float:
    return np.unique(labels, return_counts=True)[1].max() / len(labels)


def _unscaled(data: FitData, rows: np.ndarray) -> list[Any]:
    """The columns whose scale or mean is far larger than the others', largest first."""
    if data.view or data.scaling or data.X.ndim != 2:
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
    names = column_names(data.raw.X) or [f"x{j}" for j in range(X.shape[1])]
    return [names[j] for j in np.argsort(-size, kind="stable") if odd[j]]
