"""The ``scoring`` of a comparison: scorers on each fold, and their intervals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.frozen import FrozenEstimator

from ..._data.rows import take_rows
from ..._utils.intervals import PairedEstimate, absolute_sum
from ..._utils.models import RESPONSE_METHODS, scores_of, two_columns
from .._decisions.details import N_BINS
from .._settings import check_scorer
from .data import ComparisonData
from .folds import FittedFold
from .messages import Message


def _scores(model: Any, X: Any, y: np.ndarray, *methods: str) -> Any:
    """The scores for each class, and which class each row has; or ``None``."""
    method = next((name for name in methods if hasattr(model, name)), None)
    if method is None or not hasattr(model, "classes_"):
        return None
    actual = y[:, np.newaxis] == np.asarray(model.classes_)
    return two_columns(scores_of(model, X, method)), actual


def roc_auc(model: Any, X: Any, y: np.ndarray) -> float:
    """The mean AUC of each class that occurs against the rest, from any scores."""
    if (found := _scores(model, X, y, "predict_proba", "decision_function")) is None:
        return np.nan
    scores, actual = (v[:, 1:] if v.shape[1] == 2 else v for v in found)
    n_actual = actual.sum(axis=0)
    n_pairs = n_actual * (len(y) - n_actual)
    if not (defined := n_pairs > 0).any():
        return np.nan
    # Mann and Whitney's statistic. The jackknife makes some 50 calls for each model,
    # and roc_auc_score, with its checks, takes up to 20 times as long.
    rank_sums = (rankdata(scores, axis=0) * actual).sum(axis=0)
    wins = rank_sums - n_actual * (n_actual + 1) / 2
    return np.mean(wins[defined] / n_pairs[defined])


def brier_score(model: Any, X: Any, y: np.ndarray) -> float:
    """The mean squared error of the probabilities, halved for two classes."""
    if (found := _scores(model, X, y, "predict_proba")) is None:
        return np.nan
    # scikit-learn's brier_score_loss refuses a label that the model never saw.
    chances, actual = found
    squares = np.square(chances - actual).sum(axis=1) + ~actual.any(axis=1)
    return squares.mean() / (2 if chances.shape[1] == 2 else 1)


def calibration_error(model: Any, X: Any, y: np.ndarray) -> Any:
    """The signed error of each bin, in a form that can be averaged over folds."""
    if (found := _scores(model, X, y, "predict_proba")) is None:
        return np.full(N_BINS, np.nan)
    column = 1 if found[0].shape[1] == 2 else found[0].argmax(axis=1)
    chance, event = (v[np.arange(len(y)), column] for v in found)
    bins = (chance * N_BINS).astype(int).clip(0, N_BINS - 1)
    return np.bincount(bins, event - chance, N_BINS) / len(y)


OWN_SCORERS: dict[str, Callable] = {
    scorer.__name__: scorer for scorer in (roc_auc, brier_score, calibration_error)
}


def check_scoring(
    scoring: Any, classes: np.ndarray | None, pos_label: Any, taken: Collection[str]
) -> dict[str, Callable]:
    """The scorers by column; ``taken`` are the columns that are measured anyway."""
    own = {} if classes is None else OWN_SCORERS
    if scoring is None:
        return dict(own)
    if callable(scoring):
        scoring = {"score": scoring}
    elif not isinstance(scoring, Mapping):
        names = scoring if isinstance(scoring, list | tuple | set) else [scoring]
        scoring = {str(name): name for name in names}
    scorers = {}
    for name, given in scoring.items():
        is_name = isinstance(given, str)
        if is_name and given == name and name in taken:
            continue
        if not isinstance(name, str):
            raise ValueError(f"The keys of scoring must be strings; got {name!r:.80}.")
        is_own = is_name and given in own
        scorer = own[given] if is_own else check_scorer(given, classes, pos_label)
        scorers[f"{name}_scorer" if name in taken else name] = scorer
    return scorers


class _CachedModel(FrozenEstimator):
    """A fold's model that predicts its test rows once, for any number of subsets."""

    def __init__(self, fold: FittedFold) -> None:
        super().__init__(fold.model)
        self._fold, self._outputs = fold, {"predict": fold.y_pred}

    def subset(self, kept: np.ndarray) -> Any:
        """Some test rows; the outputs for this very object come from the cache."""
        self._kept, self._rows = kept, take_rows(self._fold.X_test, kept)
        return self._rows

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name not in RESPONSE_METHODS:
            return found

        @wraps(found)
        def respond(X: Any) -> np.ndarray:
            fold = self._fold
            if X is not self._rows:
                return fold.predict(X) if name == "predict" else fold.call(name, X)
            if name not in self._outputs:
                self._outputs[name] = fold.call(name, fold.X_test, fold.test)
            return self._outputs[name][self._kept]

        return respond


def score_fold(fold: FittedFold) -> dict[str, Any]:
    """Each scorer's replicates: its value on the test rows, and without each block.

    They have a column for each number that the scorer returns, and NaN where it fails.
    """
    model, y = _CachedModel(fold), fold.data.y[fold.test]
    blocks = fold.data.blocks[fold.test]
    X, replicates, working = model.subset(np.arange(len(y))), {}, {}
    for name, scorer in fold.data.scorers.items():
        width = N_BINS if scorer is calibration_error else 1
        replicates[name] = np.full((2 + fold.data.blocks.max(), width), np.nan)
        try:
            # This is also the value without any block that the fold does not test.
            replicates[name][:] = _score(scorer, model, X, y)
            working[name] = scorer
        except Exception as error:
            fold.problems.append(Message.of_error(error, f"The scorer {name!r} failed"))
    for block in np.unique(blocks) if working else ():
        kept = np.flatnonzero(blocks != block)
        X = model.subset(kept)
        for name, scorer in working.items():
            replicates[name][1 + block] = np.nan
            if len(kept):
                with suppress(Exception):  # as when the block held all rows of a class
                    replicates[name][1 + block] = _score(scorer, model, X, y[kept])
    return replicates


def _score(scorer: Callable, model: Any, X: Any, y: np.ndarray) -> Any:
    score = scorer(model, X, y)
    return score if scorer is calibration_error else float(score)


def pool_scores(
    scorer: Callable, folds: Sequence[np.ndarray], data: ComparisonData
) -> PairedEstimate:
    """The mean over the folds in which the score is defined, weighted by their rows."""
    totals, sizes = np.zeros((2, *folds[0].shape))
    for scores, test in zip(folds, data.tests, strict=True):
        left_out = np.bincount(1 + data.blocks[test], minlength=len(scores))
        n_rows = (len(test) - left_out)[:, np.newaxis]
        is_defined = ~np.isnan(scores).any(axis=1, keepdims=True)
        totals += n_rows * np.where(is_defined, scores, 0)
        sizes += n_rows * is_defined
    replicates = totals / np.where(sizes > 0, sizes, np.nan)
    if scorer is calibration_error:
        rows = data.tested
        units = np.unique(rows if data.clusters is None else data.clusters[rows])
        return PairedEstimate(absolute_sum(replicates, data.confidence, len(units)))
    least = 0 if scorer in (roc_auc, brier_score) else -np.inf
    most = 1 if scorer is roc_auc else np.inf
    return PairedEstimate.smooth(replicates[:, 0], data.confidence, least, most)
