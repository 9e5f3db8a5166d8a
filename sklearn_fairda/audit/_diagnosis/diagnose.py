"""``diagnose_shift``: what is known of a model on new rows, with labels or without."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier

from ..._data.limit import check_pos_label
from ..._data.rows import columns_at, count_rows, take_rows, with_columns_at
from ..._shift.domains import sample_positions, sample_rows
from ..._shift.features import features_of
from ..._shift.overlap import Separation
from ..._shift.scores import cross_fit, fit_clone, repeated
from ..._utils.models import scores_of
from ..._utils.params import check_model
from ..._utils.randomness import own_generator
from .columns import Changes, as_tables, compare_samples
from .faults import find_fault, read_pair, target_position
from .groups import GroupCheck
from .inputs import Domains
from .result import LEVEL, ShiftDiagnosis
from .scores import HeldOut, check_scoring, measure_score, predict

# These bound the cost. Faults, predictions and groups' rates come from all rows.
_SCORED_ROWS, _TESTED_ROWS, _CLASSIFIED_ROWS = 100_000, 20_000, 2000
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
    labeled_target : tuple (X, y), default=None
        Target rows drawn at random, with their labels. The model must not have been
        trained or updated on them.
    scoring : str or scorer, default=None
        The score, as in scikit-learn. ``None`` is accuracy, or for a regressor R².
    sensitive_columns : str, int or list of them, default=None
        The columns that hold the groups, whose selection rates are audited in both
        domains as by :func:`audit_decisions`. The model still receives them, unless it
        is frozen and was fitted without them. The source's verdict holds for every fit.
    pos_label : label, default=None
        The favourable label, for the groups' rates and for named scorers such as
        ``"recall"``. It may be left out for 0 and 1, -1 and 1, or booleans.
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
    check_model("estimator", estimator, "predict")
    rng = own_generator(random_state)
    data = Domains.check(estimator, X, y, X_target, labeled_target)
    if data.classes is not None:
        required = sensitive_columns is not None
        pos_label = check_pos_label(pos_label, data.classes, required=required)
    elif pos_label is not None:
        raise ValueError("A regressor has no pos_label. Set threshold instead.")
    scorer, name = check_scoring(scoring, data.classes, pos_label)
    groups = GroupCheck.check(data, sensitive_columns, threshold, min_ratio, max_gap)
    data = data.as_taken_by(estimator, groups.names if groups else [])
    X, y, X_target = data.X, data.y, data.X_target

    fits, before = cross_fit(estimator, X, y, rng.randint(2**31), predict)
    held_out, model = HeldOut(X, y, fits), fit_clone(estimator, X, y)
    source_score = held_out.score(scorer, sample_positions(X, _SCORED_ROWS, rng))
    own, other = (sample_positions(rows, _TESTED_ROWS, rng) for rows in (X, X_target))
    changes = Changes.find(model, data, own, other)
    broken, after = changes.faults, None
    try:
        after = predict(model, X_target)
    except Exception:  # a model may raise anything for a broken column
        if not (broken := broken or _refused_columns(model, data)):
            raise
    separation, classified = _separate(changes, rng)

    found = _moved_columns(changes.tests, separation.pvalue)
    if groups is not None:
        found |= groups.audits(held_out, model, before, after, pos_label)
        broken |= groups.faults
    if after is not None:
        parts = held_out.split(own)
        old = np.hstack([_outputs(fit, rows, pos_label) for fit, rows, _ in parts])
        new = _outputs(model, take_rows(X_target, other), pos_label)
        found["mean_outputs"] = float(old.mean()), float(new.mean())
        found["output_change"] = compare_samples(old, new)[0]
        if data.classes is not None:
            shares = [[np.mean(x == c) for c in data.classes] for x in (before, after)]
            found["predicted_shares"] = np.array(shares)

    some, few = own[classified], None if after is None else data.few
    if few:
        fitted, (rows, labels) = model, few
        try:  # a scorer's error for broken rows would pass for an undefined score
            predict(model, rows)
        except Exception as error:
            error.add_note("The model refuses only the rows of labeled_target.")
            raise
    else:  # the source's labels show how much the score varies
        fitted, rows, labels = next(held_out.split(some))
    value, low, high = measure_score(scorer, name, fitted, rows, labels, data.classes)
    if few:
        found |= {"target_score": value, "score_interval": (low, high)}
    elif not broken and separation.overlap >= 0.5:
        weighted = held_out.score(scorer, some[repeated(_COPIES * separation.weights)])
        if np.isfinite(change := weighted - held_out.score(scorer, some)):
            found["estimated_score"] = source_score + min(change, 0)
    return ShiftDiagnosis(
        **found,
        broken_columns=broken,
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


def _refused_columns(model: Any, data: Domains) -> dict[Any, str]:
    """The faults, however slight, for which ``model`` refuses the target."""
    if sparse.issparse(X := data.X):
        return {}
    (names, tables), faults = as_tables(data), {}
    for j, name in enumerate(names):
        if not (fault := find_fault(*read_pair(*tables, j), strict=True)):
            continue
        faults[name], position = fault, target_position(*tables, j)
        if position is not None and len(names) > 1:
            # The column is innocent if the model takes its cells in a source row.
            cells = columns_at(data.X_target, [position])
            rows = take_rows(X, np.zeros(len(cells), int))
            with suppress(Exception):
                predict(model, with_columns_at(rows, [j], cells))
                del faults[name]
    return faults


def _separate(changes: Changes, rng: Any) -> tuple[Separation, np.ndarray]:
    """A domain classifier's findings, and which of the compared source rows it got."""
    rows = sample_positions(changes.source, _CLASSIFIED_ROWS, rng)
    target = sample_rows(changes.target, _CLASSIFIED_ROWS, rng)
    columns = None if sparse.issparse(target) else list(range(target.shape[1]))
    source, target = features_of(changes.source[rows], target, columns)
    return Separation.fit(source, target, rng.randint(2**31)), rows


def _moved_columns(tests: dict[Any, Any], of_classifier: float) -> dict[str, Any]:
    """By Bonferroni's correction, the columns and the classifier share the level."""
    order = sorted(tests, key=lambda name: -tests[name][0])
    pvalues = {name: 2 * len(tests) * float(tests[name][1]) for name in order}
    return {
        "moved_features": [name for name in order if pvalues[name] <= LEVEL],
        "feature_changes": {name: float(tests[name][0]) for name in order},
        "pvalue": min(*pvalues.values(), 2 * of_classifier, 1.0),
    }


def _outputs(model: Any, X: Any, pos_label: Any) -> np.ndarray:
    """One score for each row."""
    if not is_classifier(model):
        return scores_of(model, X, "predict").ravel()
    scores = scores_of(model, X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if pos_label is None:
        return scores.max(axis=1)
    return scores @ (np.asarray(model.classes_) == pos_label)
