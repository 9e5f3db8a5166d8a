"""The probability of each group given a row, so that predictions need no groups."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .._data.rows import Matrix, dense, take_rows
from .._utils.memory import row_blocks
from .._utils.models import two_columns
from .._utils.versioned import Versioned
from ._columns import Columns

Splits: TypeAlias = Sequence[tuple[np.ndarray, np.ndarray]]

_MOST_ROWS = 30_000
_MOST_BENT_COLUMNS = 50
_STRENGTHS = (0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True)
class ExactGroups(Versioned):
    """Groups in disjoint ranges of a few columns; a new row gets the nearest."""

    columns: Columns
    positions: list[int]
    low: np.ndarray
    high: np.ndarray

    def predict(self, X: Any, scores: np.ndarray) -> np.ndarray:
        """A 1 for each row's group. A level unseen in the fit is shared out."""
        values = dense(self.columns.encode(X)[:, self.positions])
        distances = np.column_stack(
            [
                np.abs(values - values.clip(low, high)).sum(axis=1)
                for low, high in zip(self.low, self.high, strict=True)
            ]
        )
        nearest = distances <= distances.min(axis=1, keepdims=True)
        return nearest / nearest.sum(axis=1, keepdims=True)


def find_exact(columns: Columns, Z: Matrix, codes: np.ndarray) -> ExactGroups | None:
    """The columns of ``Z`` that tell every two groups apart, if there are such.

    This finds a group that is a column, one-hot or scaled, a band of a column such as
    age, or several of these crossed.
    """
    low, high = [], []
    for code in range(codes.max() + 1):
        rows = Z[np.flatnonzero(codes == code)]
        low.append(dense(rows.min(axis=0)).ravel())
        high.append(dense(rows.max(axis=0)).ravel())
    lows, highs = np.array(low), np.array(high)
    (useful,) = np.nonzero(lows.max(axis=0) > highs.min(axis=0))
    # Small groups can lie apart in any column by chance, so codes are preferred.
    useful = useful[np.argsort((highs - lows)[:, useful].sum(axis=0), kind="stable")]
    first, second = np.triu_indices(len(lows), 1)
    below, above = lows[:, useful], highs[:, useful]
    apart = (below[first] > above[second]) | (below[second] > above[first])
    if not apart.any(axis=1).all():
        return None
    positions = []
    while len(apart):
        best = apart.sum(axis=0).argmax()
        positions.append(int(useful[best]))
        apart = apart[~apart[:, best]]
    return ExactGroups(columns, positions, lows[:, positions], highs[:, positions])


@dataclass(frozen=True)
class LogisticGroups(Versioned):
    """A logistic regression on the columns and on the wrapped model's scores.

    Its weights are piecewise linear in the quantities ``bent``, with these ``knots``.
    """

    columns: Columns
    center: np.ndarray
    scale: np.ndarray
    bent: np.ndarray
    knots: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    def design(self, Z: Matrix, scores: np.ndarray) -> Matrix:
        """The regression's inputs."""
        scores = (scores - self.center) / self.scale
        quantities = np.hstack([dense(Z[:, self.bent]), scores])
        hinges = [np.maximum(quantities - knots, 0) for knots in self.knots]
        if sparse.issparse(Z):
            return sparse.hstack([Z, np.hstack([scores, *hinges])], format="csr")
        return np.hstack([Z, scores, *hinges])

    def probabilities(self, Z: Matrix, scores: np.ndarray) -> np.ndarray:
        """As ``predict``, from encoded rows."""
        found = np.empty((len(scores), len(self.intercept)))
        width = scores.shape[1] * 4 if sparse.issparse(Z) else len(self.coef)
        for rows in row_blocks(len(scores), 8 * width):
            logits = self.design(Z[rows], scores[rows]) @ self.coef + self.intercept
            found[rows] = softmax(logits, axis=1)
        return found

    def predict(self, X: Any, scores: np.ndarray) -> np.ndarray:
        """The probability of each group."""
        return self.probabilities(self.columns.encode(X), scores)


def fit_logistic(
    columns: Columns,
    Z: Matrix,
    scores: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    folds: Splits,
) -> tuple[LogisticGroups, list[np.ndarray]]:
    """The model, and its probabilities out of fold and from the final fit."""
    rng, n_groups = np.random.default_rng(0), codes.max() + 1
    weights = weights + 1e-12 * weights.max()  # so that no fold is without weight

    def some(rows: np.ndarray) -> np.ndarray:
        is_few = len(rows) <= _MOST_ROWS
        return rows if is_few else rng.choice(rows, _MOST_ROWS, replace=False)

    sample = some(np.arange(len(codes)))
    center, scale = scores.mean(axis=0), scores.std(axis=0)
    scale[scale == 0] = 1
    bent = _quantities(Z[sample])
    values = np.hstack([dense(Z[sample][:, bent]), (scores[sample] - center) / scale])
    knots = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    blank = LogisticGroups(
        columns, center, scale, bent, knots, np.empty(0), np.empty(0)
    )

    def fitted(rows: np.ndarray, strength: float) -> LogisticGroups:
        design = blank.design(Z[rows], scores[rows])
        coef = np.zeros((design.shape[1], n_groups))
        intercept = np.full(n_groups, -30.0)  # of a group that these rows lack
        intercept[present := np.unique(codes[rows])] = 0
        if len(present) > 1:
            # Centred and in single precision, the fit takes a fraction of the time.
            mean = 0 * coef[:, 0] if sparse.issparse(design) else design.mean(axis=0)
            design = design if sparse.issparse(design) else np.float32(design - mean)
            model = LogisticRegression(C=strength, tol=3e-4)
            with warnings.catch_warnings():
                # A rough fit is enough: the limit is checked on the true groups.
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.fit(design, codes[rows], weights[rows] / weights[rows].mean())
            coef[:, present] = two_columns(model.coef_.T)
            intercept[present] = two_columns(model.intercept_[np.newaxis])[0]
            intercept -= mean @ coef
        return replace(blank, coef=coef, intercept=intercept)

    train, test = map(some, folds[0])
    least = np.inf
    for trial in _STRENGTHS:
        model = fitted(train, trial)
        own = model.probabilities(Z[test], scores[test])[
            np.arange(len(test)), codes[test]
        ]
        loss = -np.average(np.log(own + 1e-12), weights=weights[test])
        if loss < least:
            first, strength = model, trial
        if loss > 0.99 * least:
            break
        least = loss
    if len(codes) > 5 * _MOST_ROWS:  # nearly all rows are new to the first model
        return first, [first.probabilities(Z, scores)]

    final = fitted(sample, strength)
    as_it_is = final.probabilities(Z, scores)
    out_of_fold = as_it_is.copy()
    for number, (train, test) in enumerate(folds):
        model = fitted(some(train), strength) if number else first
        out_of_fold[test] = model.probabilities(Z[test], scores[test])
    return final, [out_of_fold, as_it_is]


def _quantities(Z: Matrix) -> np.ndarray:
    """The columns with more than two values, unless they are very many."""
    if not sparse.issparse(Z):
        (found,) = np.nonzero(((Z.min(axis=0) < Z) & (Z.max(axis=0) > Z)).any(axis=0))
        if len(found) <= _MOST_BENT_COLUMNS:
            return found
    return np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class EstimatedGroups(Versioned):
    """The user's ``group_estimator``, fitted on the groups' codes."""

    estimator: Any
    n_groups: int

    def predict(self, X: Any, scores: np.ndarray) -> np.ndarray:
        """The probability of each group."""
        found = np.zeros((len(scores), self.n_groups))
        found[:, self.estimator.classes_] = self.estimator.predict_proba(X)
        return found


def fit_estimator(
    estimator: Any, X: Any, codes: np.ndarray, folds: Splits, weights: dict[str, Any]
) -> tuple[EstimatedGroups, list[np.ndarray]]:
    """As ``fit_logistic``; ``weights`` are keywords for the estimator's ``fit``."""

    def fitted(rows: np.ndarray) -> EstimatedGroups:
        own = {keyword: values[rows] for keyword, values in weights.items()}
        model = clone(estimator).fit(take_rows(X, rows), codes[rows], **own)
        return EstimatedGroups(model, int(codes.max()) + 1)

    final = fitted(np.arange(len(codes)))
    as_it_is = final.predict(X, codes)
    out_of_fold = as_it_is.copy()
    for train, test in folds:
        out_of_fold[test] = fitted(train).predict(take_rows(X, test), test)
    return final, [out_of_fold, as_it_is]
