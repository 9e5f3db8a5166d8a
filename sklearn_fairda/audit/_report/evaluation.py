"""Fitting and testing every model on every fold."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .audits import AuditSettings
from .data import ComparisonData
from .drivers import shuffle_columns
from .flips import variant_effects
from .folds import FittedFold
from .messages import Message
from .results import Flip
from .scorers import score_fold


@dataclass(eq=False)
class FoldResult:
    """All that is kept of one fit, or the ``error`` that stopped it.

    ``y_pred``, ``target_pred`` and ``training_pred`` are its predictions for the test,
    the target and the training rows. The rest comes from the functions in ``_test``.
    """

    seconds: float = 0.0
    y_pred: Any = None
    target_pred: Any = None
    training_pred: Any = None
    traits: list[str] = field(default_factory=list)
    effects: Any = None
    flips: list[Flip] = field(default_factory=list)
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    audits: dict[str, Any] = field(default_factory=dict)
    shuffles: dict[Any, np.ndarray] = field(default_factory=dict)
    warnings: list[Message] = field(default_factory=list)
    error: Message | None = None


def evaluate_folds(
    estimators: Mapping[str, Any],
    params: Mapping[str, Mapping[str, Any]],
    data: Mapping[str, ComparisonData],
    auditing: AuditSettings,
    n_jobs: int | None,
    verbose: bool,
) -> dict[str, list[FoldResult]]:
    """Each model's result on each fold, and then on all rows if there is a limit."""
    n_fits = {name: len(own.splits) + own.refits for name, own in data.items()}
    jobs = [
        delayed(_evaluate)(model, params.get(name, {}), data[name], index, auditing)
        for name, model in estimators.items()
        for index in range(n_fits[name])
    ]
    # The "multiprocessing" backend hands over its results only at the end.
    streams = get_active_backend()[0].supports_return_generator
    # Threads that record warnings at once can leave the recorder in place: undo that.
    with warnings.catch_warnings():
        found = Parallel(n_jobs, return_as="generator" if streams else "list")(jobs)
        bar = tqdm(found, "Comparing", len(jobs), unit="fit", disable=not verbose)
        results = iter(list(bar))
    return {name: list(islice(results, n_fits[name])) for name in estimators}


def _evaluate(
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
            fold = FittedFold(estimator, params, data, index)
            result = _test(fold, auditing) if index < len(data.splits) else FoldResult()
            if data.refits:
                result.training_pred = fold.predict_training_rows()
        except Exception as error:
            result = FoldResult(error=Message.of_error(error))
    result.warnings += map(Message.of_warning, caught)
    return result


def _test(fold: FittedFold, auditing: AuditSettings) -> FoldResult:
    result = FoldResult(fold.seconds, fold.y_pred, traits=fold.traits())
    if fold.data.variants is not None:
        result.effects, result.flips = variant_effects(fold)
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
