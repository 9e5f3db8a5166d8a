"""Evaluating every model on every fold, and pooling the folds into one table."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from ..._data.degenerate import degeneracy, is_constant
from ..._data.verdict import can_pass
from ..._utils.intervals import Estimate, PairedEstimate
from ..._utils.warnings import warn
from ...exceptions import DegenerateModelWarning
from .._decisions.groups import group_scores
from .._decisions.predictions import Predictions
from .._decisions.table import Score, ScoreTable
from .audits import AuditSettings
from .data import ComparisonData
from .drivers import find_drivers, shuffle_columns
from .fits import Fits
from .flips import variant_effects
from .folds import FittedFold, fitted_parts, frozen_parts, is_frozen, predict_takes
from .messages import Message
from .results import ModelNotes
from .scorers import pool_scores, score_fold
from .scores import (
    accuracies,
    regression_errors,
    worst_recall,
)

_WHERE = ". Its text may quote your data; read it in report.errors."


@dataclass(eq=False)
class FoldResult:
    """All that is kept of one fit, or the ``error`` that stopped it.

    ``y_pred``, ``target_pred`` and ``training_pred`` are its predictions for the test,
    the target and the training rows. ``effects``, ``scores``, ``shuffles`` and
    ``audits`` come from the modules of those jobs.
    """

    seconds: float = 0.0
    y_pred: Any = None
    target_pred: Any = None
    training_pred: Any = None
    effects: Any = None
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    shuffles: dict[Any, np.ndarray] = field(default_factory=dict)
    audits: dict[str, Any] = field(default_factory=dict)
    notes: ModelNotes = field(default_factory=ModelNotes)
    warnings: list[Message] = field(default_factory=list)
    error: Message | None = None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's own form of the ``data`` and of the ``auditing``, and its ``fits``."""

    data: ComparisonData
    auditing: AuditSettings
    fits: list[FoldResult] = field(default_factory=list)


def evaluate_folds(
    estimators: Mapping[str, Any],
    params: Mapping[str, Mapping[str, Any]],
    data: ComparisonData,
    auditing: AuditSettings,
    n_jobs: int | None,
    verbose: bool,
) -> dict[str, Evaluation]:
    """Each model's result on each fold, and then on all rows if there is a limit."""
    once = data.for_frozen(), replace(auditing, rows=[np.concatenate(auditing.rows)])
    runs = {
        name: Evaluation(*once) if is_frozen(model) else Evaluation(data, auditing)
        for name, model in estimators.items()
    }
    jobs = [
        (name, run, index)
        for name, run in runs.items()
        for index in range(len(run.data.splits) + run.data.refits)
    ]
    # The "multiprocessing" backend hands over its results only at the end.
    streams = get_active_backend()[0].supports_return_generator
    # Threads that record warnings at once can leave the recorder in place: undo that.
    with warnings.catch_warnings():
        results = Parallel(n_jobs, return_as="generator" if streams else "list")(
            delayed(_evaluate_fold)(
                estimators[name], params.get(name, {}), run.data, index, run.auditing
            )
            for name, run, index in jobs
        )
        bar = tqdm(results, "Comparing", len(jobs), unit="fit", disable=not verbose)
        for result, (_, run, _) in zip(bar, jobs, strict=True):
            run.fits.append(result)
    return runs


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
            result = _test(fold, auditing) if index < len(data.splits) else FoldResult()
            if data.refits:
                result.training_pred = fold.predict_training_rows()
        except Exception as error:
            result = FoldResult(error=Message.of_error(error))
    result.warnings += map(Message.of_warning, caught)
    return result


def _test(fold: FittedFold, auditing: AuditSettings) -> FoldResult:
    result = FoldResult(fold.seconds, fold.y_pred, notes=_traits(fold))
    if fold.data.variants is not None:
        result.effects = variant_effects(fold)
    if fold.data.X_target is not None:
        result.target_pred = fold.predict(fold.data.X_target)
    result.scores = score_fold(fold)
    result.audits = auditing.examine(fold)
    try:
        result.shuffles = shuffle_columns(fold)
    except Exception as error:  # a model may refuse rows that cannot occur
        fold.problems.append(Message.of_error(error, "Shuffling its columns failed"))
    result.warnings = fold.problems
    return result


def _traits(fold: FittedFold) -> ModelNotes:
    notes = ModelNotes(
        by_group=any(
            getattr(each, "by_group_", False) for each in fitted_parts(fold.model)
        ),
        frozen=bool(frozen_parts(fold.model)),
        at_random=predict_takes(fold.model, "random_state"),
        uncut=fold.data.threshold is not None and fold.cut_method is None,
        trained_on_proba=fold.data.sensitive_proba is not None
        and any(key.endswith("sensitive_proba") for key in fold.keywords),
    )
    if fold.groups is not None:
        named = fold.group_columns is not None
        notes.predicts_with_groups = "of the variant" if named else "of the row"
    return notes


def take_notes(run: Evaluation, scores: ScoreTable) -> ModelNotes:
    """What the fits show of a model, besides its ``scores``."""
    data, folds = run.data, run.fits[: len(run.data.splits)]
    tested, fits = _predictions(run.fits, data)
    shuffles = [fold.shuffles for fold in folds]
    notes = replace(
        folds[0].notes,
        by_group=any(fold.notes.by_group for fold in folds),
        degenerate=_degeneracy(folds, data) or _constant_decisions(tested, fits, data),
        drivers=list(find_drivers(shuffles, tested, scores, data)),
        audit=run.auditing.pool([fold.audits for fold in folds]),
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


def _constant_decisions(
    pooled: Predictions, fits: Fits, data: ComparisonData
) -> str | None:
    """A phrase for what else keeps a model from passing, as ``can_pass`` judges it."""
    if not (limit := data.limits[0]).is_set:
        return None
    decided = [(pooled.y_true, pooled.y_pred), *fits.on_training_rows]
    if all(can_pass(limit, "gap", *pair) for pair in decided):
        return None
    return "gives all or nearly all rows the same decision in at least one fit"


def _predictions(
    fits: Sequence[FoldResult], data: ComparisonData
) -> tuple[Predictions, Fits]:
    """A model's predictions for the test rows of all folds, and those of each fit."""
    folds = list(zip(data.splits, fits, strict=False))
    of = partial(
        Predictions.of, data.y, confidence=data.confidence, clusters=data.clusters
    )
    pooled = of(data.tests, [fold.y_pred for _, fold in folds])
    pooled = replace(pooled, given_blocks=np.concatenate(data.blocks))
    tested = [of([test], [fold.y_pred]) for (_, test), fold in folds]
    if not data.refits:
        return pooled, Fits(tested, data.y)
    trained = [(train, fold.training_pred) for (train, _), fold in folds]
    return pooled, Fits(tested, data.y, trained, fits[-1].training_pred)


def report_problems(
    runs: Mapping[str, Evaluation], models: Mapping[str, ModelNotes]
) -> tuple[dict[str, Message], dict[str, list[Message]]]:
    """Warn of each model's first error and distinct warnings, and return both."""
    errors, raised = {}, {}
    for name, run in runs.items():
        own = run.fits
        if distinct := list(dict.fromkeys(w for fold in own for w in fold.warnings)):
            raised[name] = distinct
            kinds = " | ".join(list(dict.fromkeys(w.plain for w in distinct))[:3])
            warn(f"{name!r} warned: {kinds}. Read the texts in report.warnings.")
        if error := next((fold.error for fold in own if fold.error), None):
            errors[name] = error
            where = "" if error.plain == error.full else _WHERE
            warn(f"{name!r} failed. {error.plain}{where}", FitFailedWarning)
        elif fault := models[name].degenerate:
            message = (
                f"{name!r} {fault}, so its fairness scores are no evidence of a fair "
                "model. Weaken its penalty, scale its features or set class_weight."
            )
            text = f"DegenerateModelWarning: {message}"
            raised.setdefault(name, []).append(Message(text, text))
            warn(message, DegenerateModelWarning)
    return errors, raised


def score_table(runs: Mapping[str, Evaluation], baseline: str) -> ScoreTable:
    """All scores of the models, and their differences from the ``baseline``."""
    scores, overall = [], {}
    for name, run in runs.items():
        data, results = run.data, run.fits
        own, (tested, fits) = results[: len(data.splits)], _predictions(results, data)
        by_group = ScoreTable(
            group_scores(name, tested, data.grouping, fits) if data.grouping else ()
        )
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
    if data.grouping is not None:
        first = data.limits[0].constraint
        for measure, own in by_group.where(constraint=first).by("metric").items():
            # The worst attribute's. That is the crossing, unless it has small groups.
            worst_of = np.fmin if measure == "ratio" else np.fmax
            estimate = worst_of.reduce([(s.value, s.low, s.high) for s in own])
            found[f"group_{measure}"] = PairedEstimate(Estimate(*estimate))
        if "worst_group_accuracy" in data.metrics:
            worst = worst_recall(tested, data.groups, data.grouping.min_group_size)
            found["worst_group_accuracy"] = PairedEstimate(worst)
    return {metric: found[metric] for metric in data.metrics}
