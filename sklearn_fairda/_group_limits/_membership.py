"""The probability of each group given a row, so that predictions need only ``X``."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .._data.encoder import RowEncoder
from .._data.groups import Groups, encode_labels
from .._data.rows import Matrix, count_rows, dense, take_rows
from .._utils.logistic import logistic_regression
from .._utils.memory import row_blocks
from .._utils.models import two_columns
from .._utils.out_of_fold import Folds, out_of_fold
from .._utils.routing import fit_keywords
from .._utils.versioned import Versioned

_MOST_ROWS = 30_000
_MOST_DENSE_COLUMNS = 100
_MOST_BENT_COLUMNS = 50
_STRENGTHS = (0.01, 0.1, 1.0, 10.0)
_N_COPIES = 4  # of a row with probabilities; rounding to quarters adds little noise


def _labeller(groups: Groups) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from rows to those that a classifier can learn from, and their codes.

    A row with probabilities is repeated, with groups in about those proportions.
    """
    codes = groups.codes[:, np.newaxis]
    if groups.is_estimated:
        ends = groups.shares.cumsum(axis=1)
        start = np.random.default_rng(0).random((len(ends), 1))
        points = [(start + copy) / _N_COPIES for copy in range(_N_COPIES)]
        codes = np.column_stack([(ends[:, :-1] <= p).sum(axis=1) for p in points])
        codes[ends[:, -1] == 0] = -1

    def labelled(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = codes[rows].ravel()
        return rows.repeat(codes.shape[1])[own >= 0], own[own >= 0]

    return labelled


def fit_group_estimator(
    estimator: Any, X: Any, groups: Groups, weights: np.ndarray | None, folds: Folds
) -> tuple[Any, list[np.ndarray]]:
    """A fitted clone, and its probabilities out of fold and from the final fit."""
    labelled, n_groups = _labeller(groups), len(groups.labels)

    def fitted(rows: np.ndarray) -> Any:
        rows, codes = labelled(rows)
        own_weights = None if weights is None else weights[rows]
        keywords = fit_keywords(estimator, sample_weight=own_weights)
        return clone(estimator).fit(take_rows(X, rows), codes, **keywords)

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return _probabilities_of(fitted(train), take_rows(X, test), n_groups)

    final = fitted(np.arange(len(groups.codes)))
    held_out = out_of_fold(fit_predict, folds)
    return final, [held_out, _probabilities_of(final, X, n_groups)]


def group_probabilities(
    model: Any, X: Any, scores: np.ndarray, groups: list[Any]
) -> np.ndarray:
    """A column for each of the ``groups``, which ``X`` holds if there is no model."""
    if isinstance(model, LogisticGroups):
        return model.probabilities(model.encoder.encode(X), scores)
    if model is not None:
        return _probabilities_of(model, X, len(groups))
    X = dense(X) if sparse.issparse(X) else X
    found = encode_labels(X, len(scores), allow_missing=True)
    known = {group: code for code, group in enumerate(groups)}
    codes = np.array([*(known.get(each, -1) for each in found.labels), -1])[found.codes]
    if len(rows := np.flatnonzero(codes < 0)):
        cells = tuple(np.asarray(take_rows(X, rows[:1]))[0].tolist())
        raise ValueError(
            f"sensitive_columns holds {cells if len(cells) > 1 else cells[0]!r} in row "
            f"{rows[0]} of X, but the rule knows only the groups {groups!s:.200}. "
            "Correct the value, or fit on rows that include this group."
        )
    return np.eye(len(groups))[codes]


def _probabilities_of(model: Any, X: Any, n_groups: int) -> np.ndarray:
    """A column for every group, also for those that ``model`` has not seen."""
    found = np.zeros((count_rows(X), n_groups))
    found[:, model.classes_] = model.predict_proba(X)
    return found


@dataclass(frozen=True)
class LogisticGroups(Versioned):
    """A logistic regression on the columns and on the wrapped model's scores.

    Its weights are piecewise linear in the quantities ``bent``, with these ``knots``.
    With ``holds_scores`` it answers for the mean score, whatever a row's own is.
    """

    encoder: RowEncoder
    center: np.ndarray
    scale: np.ndarray
    bent: np.ndarray
    knots: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    holds_scores: bool = False

    def design(self, Z: Matrix, scores: np.ndarray) -> Matrix:
        """The regression's inputs."""
        scores = (scores - self.center) / self.scale
        quantities = np.hstack([dense(Z[:, self.bent]), scores])
        hinges = [np.maximum(quantities - knots, 0) for knots in self.knots]
        if sparse.issparse(Z):
            return sparse.hstack([Z, np.hstack([scores, *hinges])], format="csr")
        return np.hstack([Z, scores, *hinges])

    def probabilities(self, Z: Matrix, scores: np.ndarray) -> np.ndarray:
        """The probability of each group, from encoded rows."""
        if self.holds_scores:
            scores = np.broadcast_to(self.center, scores.shape)
        found = np.empty((len(scores), len(self.intercept)))
        width = scores.shape[1] * 4 if sparse.issparse(Z) else len(self.coef)
        for rows in row_blocks(len(scores), 8 * width):
            logits = self.design(Z[rows], scores[rows]) @ self.coef + self.intercept
            found[rows] = softmax(logits, axis=1)
        return found


def fit_logistic(
    X: Any,
    scores: np.ndarray,
    groups: Groups,
    weights: np.ndarray,
    folds: Folds,
    holds_scores: bool,
) -> tuple[LogisticGroups, list[np.ndarray]]:
    """The model, and its probabilities out of fold and from the final fit."""
    is_narrow = sparse.issparse(X) and X.shape[1] <= _MOST_DENSE_COLUMNS
    try:
        encoder = RowEncoder.fit(dense(X) if is_narrow else X, words=True)
        Z = encoder.encode(X)
    except (TypeError, ValueError) as error:
        error.add_note(
            "The groups are estimated from the columns of X that estimator uses. "
            "Correct X, or pass a group_estimator that can read it."
        )
        raise
    rng, n_groups = np.random.default_rng(0), len(groups.labels)
    labelled, is_told = _labeller(groups), groups.known | groups.has_proba
    weights = weights + 1e-12 * weights.max()  # so that no fold is without weight

    def some(rows: np.ndarray) -> np.ndarray:
        rows = rows[is_told[rows]]
        is_few = len(rows) <= _MOST_ROWS
        return rows if is_few else rng.choice(rows, _MOST_ROWS, replace=False)

    sample = some(np.arange(len(scores)))
    center, scale = scores.mean(axis=0), scores.std(axis=0)
    scale[scale == 0] = 1
    bent = _quantities(Z[sample])
    values = np.hstack([dense(Z[sample][:, bent]), (scores[sample] - center) / scale])
    knots = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    blank = LogisticGroups(encoder, center, scale, bent, knots, *np.empty((2, 0)))

    def fitted(rows: np.ndarray, C: float) -> LogisticGroups:
        rows, codes = labelled(rows)
        design = blank.design(Z[rows], scores[rows])
        coef, intercept = _regress(design, codes, weights[rows], n_groups, C)
        return replace(blank, coef=coef, intercept=intercept)

    # The penalty is weakened for as long as that helps on the first fold.
    train, test = map(some, folds[0])
    test, codes = labelled(test if len(test) else train)
    least = np.inf
    for trial in _STRENGTHS:
        model = fitted(train, trial)
        found = model.probabilities(Z[test], scores[test])
        own = found[np.arange(len(test)), codes]
        loss = -np.average(np.log(own + 1e-12), weights=weights[test])
        if loss < least:
            first, strength = model, trial
        if loss > 0.99 * least:
            break
        least = loss
    blank, first = (replace(m, holds_scores=holds_scores) for m in (blank, first))
    if is_told.sum() > 5 * _MOST_ROWS:  # nearly all rows are new to the first model
        return first, [first.probabilities(Z, scores)]

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        model = first if train is folds[0][0] else fitted(some(train), strength)
        return model.probabilities(Z[test], scores[test])

    final = fitted(sample, strength)
    return final, [out_of_fold(fit_predict, folds), final.probabilities(Z, scores)]


def _regress(
    design: Matrix, codes: np.ndarray, weights: np.ndarray, n_groups: int, C: float
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and the intercept of each group."""
    coef = np.zeros((design.shape[1], n_groups))
    intercept = np.full(n_groups, -30.0)  # of a group that these rows lack
    present = np.unique(codes)
    if len(present) == 1:
        intercept[present] = 0
        return coef, intercept
    mean = np.zeros(len(coef))
    if not sparse.issparse(design):
        # Centred and in single precision, the fit takes a fraction of the time.
        mean = design.mean(axis=0)
        design = np.float32(design - mean)
    model = logistic_regression(C, tol=3e-4)
    with warnings.catch_warnings():
        # A rough fit is enough: the limit is checked on the true groups.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(design, codes, weights / weights.mean())
    coef[:, present] = two_columns(model.coef_.T)
    intercept[present] = two_columns(model.intercept_[np.newaxis])[0]
    return coef, intercept - mean @ coef


def _quantities(Z: Matrix) -> np.ndarray:
    """The columns with more than two values, unless they are very many."""
    if not sparse.issparse(Z):
        (found,) = np.nonzero(((Z.min(axis=0) < Z) & (Z.max(axis=0) > Z)).any(axis=0))
        if len(found) <= _MOST_BENT_COLUMNS:
            return found
    return np.empty(0, dtype=np.intp)
