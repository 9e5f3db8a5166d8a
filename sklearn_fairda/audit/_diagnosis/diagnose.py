"""``diagnose_shift``: what is known of a model on new rows, with labels or without."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from ..._data.limit import check_pos_label
from ..._data.rows import column_names, count_rows, join_rows, take_rows
from ..._data.used_columns import used_columns
from ..._shift.domains import DomainSample, Measure, sample_positions
from ..._shift.overlap import Separation, compare_samples
from ..._shift.scores import check_model, fit_clone, fit_folds
from ..._utils.models import scores_of
from ..._utils.randomness import own_generator
from .columns import (
    ABSENT,
    OTHER_TYPE,
    comparable,
    compare_column,
    compare_sparse,
    find_fault,
    read_pair,
)
from .inputs import Domains, GroupCheck, as_table
from .result import LEVEL, ShiftDiagnosis
from .scores import measure_score, try_score

# These bound the cost. Faults, predictions and groups' rates come from all rows.
_SCORED_ROWS, _TESTED_ROWS, _SHUFFLED_ROWS, _CLASSIFIED_ROWS = (
    100_000,
    20_000,
    5000,
    2000,
)
_COPIES = 5  # of an average row, where repeated rows stand for weights


def diagnose_shift(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    X_target: Any,
    labeled_target: tuple[Any, ArrayLike] | None = None,
    scoring: Any = None,
    sensitive_columns: Any = None,
    pos_label: Any = None,
    threshold: float | None = None,
    min_ratio: float | None = None,
    max_gap: float | None = None,
    random_state: Any = 0,
) -> ShiftDiagnosis:
    """Say what is known of a model on new rows.

    Without labels, that is which columns are broken or have moved, how the predictions
    have changed, and how groups fare. Only labels can show the score there. Of a table,
    only the columns whose shuffling changes the model's scores are compared.

    Parameters
    ----------
    estimator : classifier, regressor or pipeline
        Clones of it are fitted on ``X``, and on three folds of it. To examine a fitted
        model, wrap it in ``FrozenEstimator``, and pass rows that it was not trained on.
    X : frame, array, sparse matrix or list of texts
        The labelled source rows, in the form that ``estimator`` takes.
    y : array-like of shape (n_samples,)
        Their labels or responses.
    X_target : rows like X, or a tuple of them
        Rows on which the model will be used. The sets in a tuple are pooled, and a
        frame's columns are found by name.
    labeled_target : pair (X, y), default=None
        Target rows drawn at random, with their labels. The model must not have been
        trained or updated on them.
    scoring : str or scorer, default=None
        The score, as in scikit-learn. ``None`` is accuracy, or for a regressor R².
    sensitive_columns : str, int or list of them, default=None
        The columns that hold the groups, whose selection rates are audited in both
        domains as by :func:`audit_decisions`. The model still receives them, unless it
        is frozen and was fitted without them.
    pos_label : label, default=None
        The favourable label. It may be left out for 0 and 1, -1 and 1, or booleans, and
        without ``sensitive_columns``.
    threshold : float, default=None
        For a regressor's groups, the least prediction that selects a row. ``None`` is
        the median prediction for the source.
    min_ratio, max_gap : float, default=None
        The limits between groups. Without either, ``min_ratio`` is 0.8.
    random_state : int, RandomState or None, default=0
        Controls the folds and the subsampling of rows.

    Returns
    -------
    ShiftDiagnosis
        The findings. Print the result for a summary in plain words.
    """
    check_model(estimator)
    scorer, name = _check_scoring(scoring, estimator)
    rng = own_generator(random_state)
    data = Domains.check(estimator, X, y, X_target, labeled_target)
    if data.classes is not None:
        required = sensitive_columns is not None
        pos_label = check_pos_label(pos_label, data.classes, required=required)
    elif pos_label is not None:
        raise ValueError("A regressor has no pos_label. Set threshold instead.")
    groups = GroupCheck.check(data, sensitive_columns, threshold, min_ratio, max_gap)
    data = data.as_taken_by(estimator, groups)
    X, y, X_target = data.X, data.y, data.X_target

    held_out = _HeldOut.fit(estimator, X, y, rng.randint(2**31))
    scored = sample_positions(len(y), _SCORED_ROWS, rng)
    source_score = held_out.score(scorer, scored)
    model, refusal = fit_clone(estimator, X, y, None), None
    try:
        predicted = _predict(model, X_target, np.arange(count_rows(X_target)))
    except Exception as error:  # a model may raise anything for a broken column
        refusal = error

    own, other = (
        sample_positions(count_rows(r), _TESTED_ROWS, rng) for r in (X, X_target)
    )
    found, features = _compare_columns(model, data, own, other, refusal)
    sample = DomainSample.draw(*features, _CLASSIFIED_ROWS, rng)
    separation = Separation.fit(sample.source, sample.target, rng.randint(2**31))
    # Bonferroni's correction shares the level between the columns and the classifier.
    found["pvalue"] = min(found["pvalue"], 2 * separation.pvalue, 1.0)

    if groups is not None:
        found["source_audit"] = audit = groups.audit(held_out.predicted, 0, pos_label)
        if refusal is None:
            groups = replace(groups, threshold=audit.threshold)
            found["target_audit"] = groups.audit(predicted, 1, pos_label)
        found["broken_columns"] |= groups.faults
    if refusal is None:
        before = [
            _outputs(fitted, take_rows(X, rows), pos_label)
            for fitted, rows in held_out.split(own)
        ]
        after = _outputs(model, take_rows(X_target, other), pos_label)
        outputs = np.concatenate(before), after
        found["mean_outputs"] = tuple(float(each.mean()) for each in outputs)
        found["output_change"] = compare_samples(*outputs)[0]
        if data.classes is not None:
            both = held_out.predicted, predicted
            shares = [[np.mean(each == c) for c in data.classes] for each in both]
            found["predicted_shares"] = np.array(shares)

    if data.few is not None and refusal is None:
        fitted, (rows, labels) = model, data.few
    else:  # the source's labels show how much the score varies
        fitted, some = next(held_out.split(own[sample.source_rows]))
        rows, labels = take_rows(X, some), y[some]
    value, low, high = measure_score(scorer, name, fitted, rows, labels, data.classes)
    if data.few is not None and refusal is None:
        found |= {"target_score": value, "score_interval": (low, high)}
    elif not found["broken_columns"] and separation.overlap >= 0.5:
        some = own[sample.source_rows]
        copies = np.diff(np.round(np.cumsum(_COPIES * separation.weights)), prepend=0)
        weighted = held_out.score(scorer, some.repeat(copies.astype(int)))
        if np.isfinite(change := weighted - held_out.score(scorer, some)):
            found["estimated_score"] = source_score + min(change, 0)
    return ShiftDiagnosis(
        **found,
        domain_auc=separation.auc,
        overlap=separation.overlap,
        classes=data.classes,
        pos_label=pos_label,
        scoring=name,
        source_score=source_score,
        n_source=len(y),
        n_target=count_rows(X_target),
        n_labeled=0 if data.few is None else len(data.few[1]),
        _width_of_one=float((high - low) * np.sqrt(len(labels))),
    )


def _check_scoring(scoring: Any, estimator: Any) -> tuple[Any, str]:
    """The scorer, and its name."""
    if scoring is None:
        scoring = "accuracy" if is_classifier(estimator) else "r2"
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one name or one scorer; got {scoring!r}.")
    name = scoring
    if not isinstance(scoring, str):  # make_scorer names its function only in its repr
        made = re.match(
            r"make_scorer\((\w+)(, greater_is_better=False)?", repr(scoring)
        )
        name = "score"
        if made and made[1] in metrics.__all__:
            name = "neg_" * bool(made[2]) + made[1].removesuffix("_score")
        if name == "accuracy" and repr(scoring) != repr(metrics.get_scorer(name)):
            name = "score"  # it has options
    if name == "accuracy" and not is_classifier(estimator):
        raise ValueError("scoring='accuracy' needs a classifier. Use 'r2', for one.")
    return metrics.get_scorer(scoring), name


def _predict(model: Any, X: Any, rows: np.ndarray) -> np.ndarray:
    """In parts, as a pipeline's features may be far larger than the rows."""
    parts = np.array_split(rows, 1 + len(rows) // _SCORED_ROWS)
    return np.concatenate([np.ravel(model.predict(take_rows(X, p))) for p in parts])


def _outputs(model: Any, X: Any, pos_label: Any) -> np.ndarray:
    """One score for each row."""
    if not is_classifier(model):
        return scores_of(model, X, "predict").ravel()
    scores = scores_of(model, X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if pos_label is None:
        return scores.max(axis=1)
    return scores @ (np.asarray(model.classes_) == pos_label)


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """For each source row, the number of a model that was not trained on it."""

    X: Any
    y: np.ndarray
    models: list[Any]
    numbers: np.ndarray
    predicted: np.ndarray

    @classmethod
    def fit(cls, estimator: Any, X: Any, y: np.ndarray, seed: int) -> Self:
        def read(model: Any, rows: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
            return model, rows, _predict(model, X, rows)

        if isinstance(estimator, FrozenEstimator):
            folds = [read(estimator, np.arange(len(y)))]
        else:
            folds = fit_folds(estimator, X, y, seed, read)
        models, rows, predicted = zip(*folds, strict=True)
        order = np.concatenate(rows).argsort()
        numbers = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return cls(X, y, list(models), numbers[order], np.concatenate(predicted)[order])

    def split(self, rows: np.ndarray) -> Any:
        """Each model, with those of the ``rows`` that are its own."""
        for number, model in enumerate(self.models):
            if len(own := rows[self.numbers[rows] == number]):
                yield model, own

    def score(self, scorer: Any, rows: np.ndarray) -> float:
        """The mean over the folds in which the score is defined."""
        parts = [(m, take_rows(self.X, r), self.y[r]) for m, r in self.split(rows)]
        scores = np.array([try_score(scorer, *part) for part in parts])
        if (undefined := np.isnan(scores)).all():
            return float(scorer(*parts[0]))  # for its error or its warning
        sizes = np.array([len(labels) for *_, labels in parts])
        return float(np.average(scores[~undefined], weights=sizes[~undefined]))


def _compare_columns(
    model: Any,
    data: Domains,
    own: np.ndarray,
    other: np.ndarray,
    refusal: Exception | None,
) -> tuple[dict[str, Any], tuple[Measure, Any, Any]]:
    """The findings on the used columns, and their cells for the domain classifier."""
    source, target = take_rows(data.X, own), take_rows(data.X_target, other)
    tables = as_table(data.X), as_table(data.X_target)
    names = column_names(data.X) or [f"x{j}" for j in range(tables[0].shape[1])]
    broken = {}
    if sparse.issparse(source):
        tests = dict(
            zip(names, np.transpose(compare_sparse(source, target)), strict=True)
        )
        features = Measure(None), source, target
    else:
        names, tests, kept = ["text"] if data.is_text else names, {}, []
        for j in [0] if data.is_text else _used(model, source, target):
            first, second = read_pair(*tables, j)
            fault = find_fault(first, second, strict=False)
            if fault and not (data.is_text and "unseen" in fault):
                broken[names[j]] = fault
            if second is None or fault in (ABSENT, OTHER_TYPE):
                tests[names[j]] = 1.0, 0.0
                kept.append(np.repeat([0.0, 1.0], [len(own), len(other)]))
                continue
            cells = comparable(first.at(own), second.at(other))
            tests[names[j]] = compare_column(cells, len(own))
            # Dates nearly always differ, and would hide every other difference.
            kept += [cells] * (cells.dtype.kind not in "mM")
        both = np.column_stack(kept or [np.zeros(len(own) + len(other))])
        measure = Measure(list(range(both.shape[1])))
        features = measure, both[: len(own)], both[len(own) :]
        if refusal is not None and not broken:
            for j, name in enumerate(names):
                if fault := find_fault(*read_pair(*tables, j), strict=True):
                    broken[name] = fault
    if refusal is not None and not broken:
        raise refusal
    order = sorted(tests, key=lambda name: -tests[name][0])
    pvalues = {name: 2 * len(tests) * float(tests[name][1]) for name in order}
    return {
        "broken_columns": broken,
        "moved_features": [name for name in order if pvalues[name] <= LEVEL],
        "feature_changes": {name: float(tests[name][0]) for name in order},
        "pvalue": min(pvalues.values(), default=1.0),
    }, features


def _used(model: Any, source: Any, target: Any) -> list[int]:
    rng = np.random.RandomState(0)
    source, target = (
        take_rows(rows, sample_positions(count_rows(rows), _SHUFFLED_ROWS, rng))
        for rows in (source, target)
    )
    # With the target's rows if the model takes them, as a year is constant in each.
    with suppress(Exception):
        return used_columns(model, join_rows(source, target))
    return used_columns(model, source)
