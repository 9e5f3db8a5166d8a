"""A model's score on held-out rows, and on a few labelled ones with an interval."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from ..._data.rows import count_rows, take_rows
from ..._utils.intervals import (
    UNDEFINED,
    Estimate,
    around,
    cut_into_blocks,
    exact_share,
    jackknife,
)
from .._settings import check_scorer

CONFIDENCE = 0.95
_CHANGED_LABELS = 20
_ROWS_AT_ONCE = 100_000
_SHARES = "accuracy|average_precision|balanced|f1|jaccard|precision|recall|roc"


def check_scoring(scoring: Any, classes: Any, pos_label: Any) -> tuple[Any, str]:
    """The scorer, and its name."""
    if scoring is None:
        scoring = "r2" if classes is None else "accuracy"
    name = scoring if isinstance(scoring, str) else _name_of(repr(scoring))
    if name == "accuracy" and classes is None:
        raise ValueError("scoring='accuracy' needs a classifier. Use 'r2', for one.")
    return check_scorer(scoring, classes, pos_label), name


def _name_of(shown: str) -> str:
    """The name of a scorer, whose function ``make_scorer`` shows only in its repr."""
    made = re.match(r"make_scorer\((\w+)(, greater_is_better=False)?", shown)
    if not (made and made[1] in metrics.__all__):
        return "score"
    name = "neg_" * bool(made[2]) + made[1].removesuffix("_score")
    has_options = name == "accuracy" and shown != repr(metrics.get_scorer(name))
    return "score" if has_options else name


def score_range(name: str) -> tuple[float, float]:
    """The values that a scorer of this name can take, as far as they are known."""
    if re.match(_SHARES, name):
        return 0.0, 1.0
    if re.match("r2|d2|explained|matthews", name):
        return -np.inf, 1.0
    return -np.inf, 0.0 if name.startswith("neg_") else np.inf


def predict(model: Any, X: Any) -> np.ndarray:
    """In parts, as a pipeline's features may be far larger than the rows."""
    rows = np.arange(count_rows(X))
    parts = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
    return np.concatenate([np.ravel(model.predict(take_rows(X, p))) for p in parts])


def _try_score(scorer: Callable[..., float], model: Any, X: Any, y: Any) -> float:
    """The score, or NaN where these rows leave it undefined, as one class does AUC."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(scorer(model, X, y))
        except ValueError:
            return np.nan


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The source, and ``fits``: each a model, and the rows that it has not seen."""

    X: Any
    y: np.ndarray
    fits: list[tuple[Any, np.ndarray]]

    def split(self, rows: np.ndarray) -> Iterator[tuple[Any, Any, np.ndarray]]:
        """Each model, with those of the ``rows`` that are its own, and their labels."""
        for model, held_out in self.fits:
            if len(own := rows[np.isin(rows, held_out)]):
                yield model, take_rows(self.X, own), self.y[own]

    def score(self, scorer: Any, rows: np.ndarray) -> float:
        """The mean over the folds in which the score is defined."""
        parts = list(self.split(rows))
        scores = np.array([_try_score(scorer, *part) for part in parts])
        if (undefined := np.isnan(scores)).all():
            return float(scorer(*parts[0]))  # for its error or its warning
        sizes = np.array([len(labels) for *_, labels in parts])
        return float(np.average(scores[~undefined], weights=sizes[~undefined]))


def measure_score(
    scorer: Callable[..., float], name: str, model: Any, X: Any, y: Any, classes: Any
) -> Estimate:
    """Accuracy with an exact interval, or any other score with a jackknife's."""
    if name == "accuracy":
        return exact_share(int(np.sum(model.predict(X) == y)), len(y), CONFIDENCE)
    if np.isnan(value := _try_score(scorer, model, X, y)):
        return UNDEFINED
    (blocks,) = cut_into_blocks([np.arange(len(y))])
    kept = (np.flatnonzero(blocks != block) for block in np.unique(blocks))
    replicates = [_try_score(scorer, model, take_rows(X, r), y[r]) for r in kept]
    steps = [0.0]
    if classes is not None:
        # A few rows may all be right by luck, so allow for two labels being others.
        rng, steps = np.random.default_rng(0), []
        for row in rng.permutation(len(y))[:_CHANGED_LABELS]:
            changed = y.astype(np.result_type(y, classes))
            changed[row] = rng.choice(classes[classes != y[row]])
            steps.append(_try_score(scorer, model, X, changed) - value)
    floor = 2 * np.mean(np.nan_to_num(steps) ** 2)
    low, high = -np.inf, np.inf  # if one row decides whether there is a score at all
    if np.isfinite(replicates).all():
        _, low, high = jackknife(np.array([value, *replicates]), CONFIDENCE, floor)
    return around(value, *np.clip([low, high], *score_range(name)))
