"""Fitting one model on one fold, and collecting its answers."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn.model_selection import cross_validate
from sklearn.utils import column_or_1d
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._base.groups import Groups
from .._base.rows import count_rows, take_rows
from .._base.variants import Variants


@dataclass(frozen=True, eq=False)
class Trial:
    """What all models are compared on. Only ``X`` and ``y`` reach a ``fit``."""

    X: Any
    y: np.ndarray
    classes: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]
    groups: Groups | None
    variants: Variants | None
    X_target: Any
    y_target: np.ndarray | None


@dataclass(eq=False)
class Answers:
    """One fit's labels for its test rows, their variants and the target rows."""

    test: np.ndarray = field(default_factory=lambda: np.zeros(0))
    variants: np.ndarray = field(default_factory=lambda: np.zeros(0))
    target: np.ndarray = field(default_factory=lambda: np.zeros(0))
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def answer_all(
    estimators: Mapping[str, Any],
    params: Mapping[str, Any],
    trial: Trial,
    n_jobs: int | None,
    verbose: bool,
) -> dict[str, list[Answers]]:
    """Each model's answers on each fold."""
    jobs = list(product(estimators, trial.splits))
    # The "multiprocessing" backend hands over its results only at the end.
    streams = get_active_backend()[0].supports_return_generator
    answers: dict[str, list[Answers]] = {name: [] for name in estimators}
    # Threads that record warnings at once can leave the recorder in place: undo that.
    with warnings.catch_warnings():
        results = Parallel(n_jobs, return_as="generator" if streams else "list")(
            delayed(_answer)(estimators[name], params.get(name), trial, *split)
            for name, split in jobs
        )
        bar = tqdm(results, "Comparing", len(jobs), unit="fit", disable=not verbose)
        for result, (name, _) in zip(bar, jobs, strict=True):
            answers[name].append(result)
    return answers


def _answer(
    estimator: Any, params: Any, trial: Trial, train: np.ndarray, test: np.ndarray
) -> Answers:
    answers = Answers()
    # Nested work that a Dask worker submits to its own cluster can wait for ever.
    on_dask = hasattr(get_active_backend()[0], "client")
    nesting = parallel_config(backend="sequential") if on_dask else nullcontext()
    with warnings.catch_warnings(record=True) as caught, nesting:
        try:
            # cross_validate clones, and slices and routes params as a search does.
            fold = cross_validate(
                estimator,
                trial.X,
                trial.y,
                cv=[(train, test)],
                params=params,
                scoring=_no_score,
                return_estimator=True,
                error_score="raise",
                n_jobs=1,
            )
            (model,), (answers.seconds,) = fold["estimator"], fold["fit_time"]
            answers.test = _predict(model, take_rows(trial.X, test), trial.classes)
            if trial.variants is not None:
                rows = trial.variants[test].values
                answers.variants = _predict(model, rows, trial.classes)
            if trial.X_target is not None:
                answers.target = _predict(model, trial.X_target, trial.classes)
        except Exception as error:
            answers.error = f"{type(error).__name__}: {error}"
    answers.warnings = [f"{each.category.__name__}: {each.message}" for each in caught]
    return answers


def _no_score(estimator: Any, X: Any, y: Any) -> float:
    return 0.0


def _predict(model: Any, rows: Any, classes: np.ndarray) -> np.ndarray:
    if not count_rows(rows):
        return classes[:0]
    labels = column_or_1d(model.predict(rows))
    if not np.isin(labels, classes).all():
        raise ValueError(
            f"predict returned values such as {labels[:3].tolist()}, which are not "
            "all among the labels of y. compare_models compares classifiers."
        )
    return labels
