"""Evaluating every model on every fold, and pooling the folds into one table."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from ..._data.degenerate import degeneracy, is_constant
from ..._utils.intervals import Estimate, PairedEstimate
from ..._utils.warnings import warn
from ...exceptions import DegenerateModelWarning
from .audits import AuditSettings
from .data import ComparisonData
from .flips import variant_effects
from .folds import FittedFold, fitted_parts, frozen_parts, predict_takes
from .results import ModelNotes, Score, ScoreTable
from .scorers import pool_scores, score_fold
from .scores import (
    Predictions,
    accuracies,
    group_scores,
    regression_errors,
    worst_recall,
)


@dataclass(eq=False)
class FoldResult:
    """All that is kept of one fit, or the ``error`` that stopped it.

    ``y_pred`` and ``target_pred`` are its predictions for the test and the target
    rows. ``effects``, ``scores`` and ``audits`` come from the modules of those jobs.
    """

    seconds: float = 0.0
    y_pred: Any = None
    target_pred: Any = None
    effects: Any = None
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    audits: dict[str, Any] = field(default_factory=dict)
    notes: ModelNotes = field(default_factory=ModelNotes)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def evaluate_folds(
    estimators: Mapping[str, Any],
    params: Mapping[str, Mapping[str, Any]],
    data: ComparisonData,
    auditing: AuditSettings,
    n_jobs: int | None,
    verbose: bool,
) -> dict[str, list[FoldResult]]:
    """Each model's result on each fold."""
    jobs = list(product(estimators, range(len(data.splits))))
    # The "multiprocessing" backend hands over its results only at the end.
    streams = get_active_backend()[0].supports_return_generator
    folds: dict[str, list[FoldResult]] = {name: [] for name in estimators}
    # Threads that record warnings at once can leave the recorder in place: undo that.
    with warnings.catch_warnings():
        results = Parallel(n_jobs, return_as="generator" if streams else "list")(
            delayed(_evaluate_fold)(
                estimators[name], params.get(name, {}), data, index, auditing
            )
            for name, index in jobs
        )
        bar = tqdm(results, "Comparing", len(jobs), unit="fit", disable=not verbose)
        for result, (name, _) in zip(bar, jobs, strict=True):
            folds[name].append(result)
    return folds


def _evaluate_fold(
    estimator: Any,
    params: Mapping[str, Any],
    data: ComparisonData,
    index: int,
    auditing: AuditSettings,
) -> FoldResult:
    # Nested work that a Dask worker submits to its own cluster can wait for ever.
    on_dask = hasattr(get_active_backend()[0], "client")
    nesting = parallel_config(backend="sequential") if on_dask else nullcontext()
    with warnings.catch_warnings(record=True) as caught, nesting:
        try:
            fold = FittedFold.fit(estimator, params, data, index)
            result = FoldResult(fold.seconds, fold.y_pred, notes=_traits(fold))
            if data.variants is not None:
                result.effects = variant_effects(fold)
            if data.X_target is not None:
                result.target_pred = fold.predict(data.X_target)
            result.scores = score_fold(fold)
            result.audits = auditing.examine(fold)
        except Exception as error:
            result = FoldResult(error=f"{type(error).__name__}: {error}")
    result.warnings = [f"{each.category.__name__}: {each.message}" for each in caught]
    return result


def _traits(fold: FittedFold) -> ModelNotes:
    notes = ModelNotes(
        by_group=any(
            getattr(each, "by_group_", False) for each in fitted_parts(fold.model)
        ),
        frozen=bool(frozen_parts(fold.model)),
        at_random=predict_takes(fold.model, "random_state"),
    )
    if fold.groups is not None:
        named = fold.group_columns is not None
        notes.predicts_with_groups = "of the variant" if named else "of the row"
    return notes


def take_notes(
    folds: Sequence[FoldResult], data: ComparisonData, auditing: AuditSettings
) -> ModelNotes:
    """What the folds show of a model, besides its scores."""
    notes = replace(
        folds[0].notes,
        by_group=any(fold.notes.by_group for fold in folds),
        degenerate=_degeneracy(folds, data),
        audit=auditing.pool([fold.audits for fold in folds]),
    )
    if data.variants is not None:
        # A row that flips in several folds is quoted from the first.
        quoted = {
            flip.row: flip for fold in folds[::-1] for flip in fold.effects.quoted
        }
        notes.flips = [quoted[row] for row in sorted(quoted)[: data.max_flips]]
        flipped = np.concatenate([fold.effects.flipped for fold in folds])
        notes.flipped_rows = np.unique(np.concatenate(data.tests)[flipped])
    return notes


def _degeneracy(folds: Sequence[FoldResult], data: ComparisonData) -> str | None:
    """A phrase that says how the model is constant or nearly so, or ``None``."""
    y_true = data.y[np.concatenate(data.tests)]
    if (y_true == y_true[0]).all():
        return None
    y_pred = np.concatenate([fold.y_pred for fold in folds])
    if fault := degeneracy(y_true, y_pred, regression=data.classes is None):
        return f"{fault} on the test rows"
    n_constant = sum(
        is_constant(fold.y_pred) and not is_constant(data.y[test])
        for fold, test in zip(folds, data.tests, strict=True)
    )
    where = f"in {n_constant} of the {len(folds)} splits"
    return f"gives all test rows the same prediction {where}" if n_constant else None


def report_problems(
    folds: Mapping[str, Sequence[FoldResult]], models: Mapping[str, ModelNotes]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Warn of each model's first error and distinct warnings, and return both."""
    errors, raised = {}, {}
    for name, own in folds.items():
        if distinct := list(dict.fromkeys(w for fold in own for w in fold.warnings)):
            raised[name] = distinct
            warn(f"{name!r} warned: {' | '.join(distinct[:3])}")
        if error := next((fold.error for fold in own if fold.error), None):
            errors[name] = error
            warn(f"{name!r} failed. {error}", FitFailedWarning)
        elif fault := models[name].degenerate:
            message = (
                f"{name!r} {fault}, so its fairness scores are no evidence of a fair "
                "model. Weaken its penalty, scale its features or set class_weight."
            )
            raised.setdefault(name, []).append(f"DegenerateModelWarning: {message}")
            warn(message, DegenerateModelWarning)
    return errors, raised


def score_table(
    folds: Mapping[str, Sequence[FoldResult]], data: ComparisonData, baseline: str
) -> ScoreTable:
    """All scores of the models, and their differences from the ``baseline``."""
    scores, overall = [], {}
    for name, own in folds.items():
        y_pred = [fold.y_pred for fold in own]
        tested = Predictions.of(
            data.y, data.tests, y_pred, data.confidence, data.clusters
        )
        by_group = ScoreTable([])
        if data.groups is not None:
            by_group = ScoreTable(group_scores(name, tested, data.groups, data.limits))
        overall[name] = _overall(own, tested, by_group, data)
        for metric, scorer in data.scorers.items():
            replicates = [fold.scores[metric] for fold in own]
            overall[name][metric] = pool_scores(scorer, replicates, data)
        for metric, found in overall[name].items():
            scores.append(Score("overall", name, metric, *found.estimate))
        seconds = float(np.mean([fold.seconds for fold in own]))
        scores += [Score("time", name, "fit_seconds", seconds), *by_group]
    for name in overall:
        if name != baseline and baseline in overall:
            for metric, found in overall[name].items():
                change = found.minus(overall[baseline][metric], data.confidence)
                scores.append(
                    Score("difference", name, metric, *change, baseline=baseline)
                )
    return ScoreTable(scores)


def _overall(
    folds: Sequence[FoldResult],
    tested: Predictions,
    by_group: ScoreTable,
    data: ComparisonData,
) -> dict[str, PairedEstimate]:
    """A model's ``data.metrics``."""
    basic_scores = regression_errors if data.classes is None else accuracies
    found = basic_scores(tested)
    if data.variants is not None:
        varied = np.concatenate([fold.effects.varied for fold in folds])
        flipped = np.concatenate([fold.effects.flipped for fold in folds])
        gaps = tested.replicates(np.concatenate([f.effects.gap for f in folds]), varied)
        found["consistency"] = tested.share(~flipped, varied)
        found["counterfactual_gap"] = PairedEstimate.smooth(gaps, data.confidence, 0)
    if data.y_target is not None:
        rows = [np.arange(len(data.y_target))] * len(folds)
        y_pred = [fold.target_pred for fold in folds]
        target = Predictions.of(data.y_target, rows, y_pred, data.confidence)
        found |= {f"target_{k}": each for k, each in basic_scores(target).items()}
    if data.groups is not None:
        first = data.limits[0].constraint
        for score in by_group.where(attribute=data.groups.name, constraint=first):
            estimate = Estimate(score.value, score.low, score.high)
            found[f"group_{score.metric}"] = PairedEstimate(estimate)
        if data.classes is not None:
            worst = worst_recall(tested, data.groups)
            found["worst_group_accuracy"] = PairedEstimate(worst)
    return {metric: found[metric] for metric in data.metrics}
