"""The ``scoring`` of a comparison: scorers on each fold, and their intervals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from ..._data.rows import take_rows
from ..._utils.intervals import Figure, around, deviations
from ..._utils.models import RESPONSE_METHODS, scores_of, two_columns
from ..._utils.warnings import warn
from .entrants import Entrant

_N_BINS = 10
# The named scorers of one class, and what each reads of the model.
_OF_ONE_CLASS = dict.fromkeys(
    ["f1", "jaccard", "precision", "recall"], ("predict",)
) | {"average_precision": ("decision_function", "predict_proba")}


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
    wins = (rankdata(scores, axis=0) * actual).sum(axis=0) - n_actual * (
        n_actual + 1
    ) / 2
    return (
        np.mean(wins[n_pairs > 0] / n_pairs[n_pairs > 0]) if n_pairs.any() else np.nan
    )


def brier_score(model: Any, X: Any, y: np.ndarray) -> float:
    """The mean squared error of the probabilities, halved for two classes."""
    if (found := _scores(model, X, y, "predict_proba")) is None:
        return np.nan
    chances, actual = found
    squares = np.square(chances - actual).sum(axis=1) + ~actual.any(axis=1)
    return squares.mean() / (2 if chances.shape[1] == 2 else 1)


def calibration_error(model: Any, X: Any, y: np.ndarray) -> Any:
    """The signed error of each bin, in a form that can be averaged over folds."""
    if (found := _scores(model, X, y, "predict_proba")) is None:
        return np.full(_N_BINS, np.nan)
    column = 1 if found[0].shape[1] == 2 else found[0].argmax(axis=1)
    chance, event = (v[np.arange(len(y)), column] for v in found)
    bins = (chance * _N_BINS).astype(int).clip(0, _N_BINS - 1)
    return np.bincount(bins, event - chance, _N_BINS) / len(y)


OWN_SCORERS: dict[str, Callable] = {
    scorer.__name__: scorer for scorer in (roc_auc, brier_score, calibration_error)
}


def check_scoring(
    scoring: Any, regression: bool, pos_label: Any, taken: Collection[str]
) -> dict[str, Callable]:
    """The scorers by column; ``taken`` are the columns that are measured anyway."""
    if scoring is None:
        return {} if regression else dict(OWN_SCORERS)
    if callable(scoring):
        scoring = {"score": scoring}
    elif not isinstance(scoring, Mapping):
        names = scoring if isinstance(scoring, list | tuple | set) else [scoring]
        scoring = {str(name): name for name in names}
    own = {} if regression else OWN_SCORERS
    scorers = {}
    for name, given in scoring.items():
        is_name = isinstance(given, str)
        if is_name and given == name and name in taken:
            continue
        is_metric = getattr(given, "__module__", "").startswith("sklearn.metrics._")
        if not isinstance(name, str) or not (
            given in [*own, *get_scorer_names()]
            if is_name
            else callable(given) and not (is_metric and hasattr(given, "__name__"))
        ):
            raise ValueError(
                "scoring must be a scorer, a list of names or a dict of names to "
                f"scorers; got {given!r:.80}. The valid names are {list(own)} and "
                "those in sklearn.metrics.get_scorer_names(). To use a metric "
                "function, wrap it in make_scorer."
            )
        scorer = own[given] if is_name and given in own else get_scorer(given)
        if is_name and given in _OF_ONE_CLASS and pos_label is not None:
            scorer = make_scorer(
                getattr(metrics, f"{given}_score"),
                response_method=_OF_ONE_CLASS[given],
                pos_label=pos_label,
            )
        scorers[f"{name}_scorer" if name in taken else name] = scorer
    return scorers


class _Remembering(FrozenEstimator):
    """A fold's model that predicts its test rows once, for any number of subsets."""

    def __init__(self, entrant: Entrant, X: Any, positions: np.ndarray) -> None:
        super().__init__(entrant.model)
        self._entrant, self._test = entrant, (X, positions)
        self._answers: dict[str, np.ndarray] = {}

    def _subset(self, kept: np.ndarray) -> Any:
        """Select some test rows; predictions for this very object come from a cache."""
        self._kept, self._rows = kept, take_rows(self._test[0], kept)
        return self._rows

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name not in RESPONSE_METHODS:
            return found

        @wraps(found)
        def respond(X: Any) -> np.ndarray:
            if X is not self._rows:
                return self._entrant.answer(name, X)
            if name not in self._answers:
                self._answers[name] = self._entrant.answer(name, *self._test)
            return self._answers[name][self._kept]

        return respond


def score_fold(
    scorers: Mapping[str, Callable],
    entrant: Entrant,
    X: Any,
    y: np.ndarray,
    positions: np.ndarray,
    blocks: np.ndarray,
    labels: np.ndarray,
) -> dict[str, dict[int, Any]]:
    """Each score on the test rows (at -1), and without each of their blocks."""
    model = _Remembering(entrant, X, positions)
    model._answers["predict"] = labels
    scores: dict[str, dict[int, Any]] = {name: {} for name in scorers}
    live = dict(scorers)
    for block in (-1, *np.unique(blocks).tolist()):
        if not live or not len(kept := np.flatnonzero(blocks != block)):
            continue
        rows = model._subset(kept)
        for name, scorer in list(live.items()):
            try:
                score = scorer(model, rows, y[kept])
                scores[name][block] = (
                    score if scorer is calibration_error else float(score)
                )
            except Exception as error:
                if block == -1:
                    message = f"The scorer {name!r} failed on a split: {error}"
                    warn(message)
                    del live[name]
    return scores


def pool_scores(
    scorer: Callable,
    scores: Sequence[Mapping[int, Any]],
    blocks: Sequence[np.ndarray],
    confidence: float,
) -> Figure:
    """The mean over the folds in which the score is defined, weighted by their rows."""
    n_blocks = max(fold.max() for fold in blocks) + 1
    width = _N_BINS if scorer is calibration_error else 1
    totals, sizes = np.zeros((2, 1 + n_blocks, width))
    for found, fold in zip(scores, blocks, strict=True):
        counts = np.append(0, np.bincount(fold, minlength=n_blocks))
        for block, count in enumerate(counts, start=-1):
            score = found.get(block if count else -1, np.nan)
            if not np.isnan(score).any():
                totals[block + 1] += (len(fold) - count) * score
                sizes[block + 1] += len(fold) - count
    replicates = totals / np.where(sizes > 0, sizes, np.nan)
    if scorer is not calibration_error:
        least = 0 if scorer in (roc_auc, brier_score) else -np.inf
        most = 1 if scorer is roc_auc else np.inf
        return Figure.smooth(replicates[:, 0], confidence, least, most)
    # Noise alone adds to a sum of absolute values, but by no more than its own sum.
    noise = np.random.default_rng(0).normal(size=(2000, n_blocks)) @ deviations(
        replicates
    )
    margin = np.quantile(np.abs(noise).sum(axis=1), confidence)
    value = np.abs(replicates[0]).sum()
    return Figure(around(value, *np.clip([value - margin, value + margin], 0, 1)))
