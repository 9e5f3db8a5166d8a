"""Fitting one model on one fold, and collecting its answers."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context
from sklearn.model_selection import cross_validate
from sklearn.utils import column_or_1d
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from ..._data.rows import take_columns, take_rows
from ..._utils.routing import fit_keyword
from ...metrics._variants import kind_of
from .entrants import Entrant, GroupReader, predict_takes
from .examination import Examination, Findings
from .flips import Changes, changes_of
from .scoring import score_fold
from .trial import Trial, as_quantities


@dataclass(frozen=True, eq=False)
class Entry:
    """A model to fit, its keywords, and the ``groups`` that it needs at prediction.

    ``is_told`` says that these are the comparison's own ``sensitive_features``.
    """

    estimator: Any
    params: Mapping[str, Any]
    groups: GroupReader | None = None
    is_told: bool = False

    @classmethod
    def of(
        cls, estimator: Any, params: Any, X: Any, sensitive_features: Any
    ) -> "Entry":
        """Take the groups from ``params``, or a ``FairPipeline``, or the comparison."""
        if not predict_takes(estimator, "sensitive_features"):
            return cls(estimator, params)
        own = [v for key, v in params.items() if key.endswith("sensitive_features")]
        if (columns := getattr(estimator, "sensitive_columns", None)) is not None:
            own.append(take_columns(X, columns, "sensitive_columns"))
        if own:
            return cls(estimator, params, GroupReader.of(own[0], X))
        if sensitive_features is None:
            return cls(estimator, params)
        return cls(estimator, params, GroupReader.of(sensitive_features, X), True)


@dataclass(eq=False)
class Answers:
    """What one fit made of its test rows, their variants and the target rows."""

    test: np.ndarray = field(default_factory=lambda: np.zeros(0))
    target: np.ndarray = field(default_factory=lambda: np.zeros(0))
    changes: Changes = field(default_factory=Changes)
    scores: dict[str, dict[int, Any]] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def answer_all(
    entries: Mapping[str, Entry],
    trial: Trial,
    examination: Examination | None,
    n_jobs: int | None,
    verbose: bool,
) -> dict[str, list[Answers]]:
    """Each model's answers on each fold."""
    jobs = list(product(entries, range(len(trial.splits))))
    # The "multiprocessing" backend hands over its results only at the end.
    streams = get_active_backend()[0].supports_return_generator
    answers: dict[str, list[Answers]] = {name: [] for name in entries}
    # Threads that record warnings at once can leave the recorder in place: undo that.
    with warnings.catch_warnings():
        results = Parallel(n_jobs, return_as="generator" if streams else "list")(
            delayed(_try)(entries[name], trial, examination, fold)
            for name, fold in jobs
        )
        bar = tqdm(results, "Comparing", len(jobs), unit="fit", disable=not verbose)
        for result, (name, _) in zip(bar, jobs, strict=True):
            answers[name].append(result)
    return answers


def _try(*job: Any) -> Answers:
    """The answers, or the error that stopped them, and all warnings."""
    # Nested work that a Dask worker submits to its own cluster can wait for ever.
    on_dask = hasattr(get_active_backend()[0], "client")
    nesting = parallel_config(backend="sequential") if on_dask else nullcontext()
    with warnings.catch_warnings(record=True) as caught, nesting:
        try:
            answers = _answer(*job)
        except Exception as error:
            answers = Answers(error=f"{type(error).__name__}: {error}")
    answers.warnings = [f"{each.category.__name__}: {each.message}" for each in caught]
    return answers


def _answer(
    entry: Entry, trial: Trial, examination: Examination | None, fold: int
) -> Answers:
    test = trial.splits[fold][1]
    model, seconds = _fit(entry, trial, fold)
    entrant = Entrant(model, entry.groups, np.random.RandomState([trial.seed, fold]))
    predict = partial(_predict, entrant, trial.classes)
    X, y = take_rows(trial.X, test), trial.y[test]
    answers = Answers(predict(X, test), seconds=seconds)
    if trial.variants is not None:
        answers.changes = changes_of(entrant, predict, trial, X, test, answers.test)
    if trial.X_target is not None:
        answers.target = predict(trial.X_target, None)
    answers.scores = score_fold(
        trial.scorers, entrant, X, y, test, trial.blocks[fold], answers.test
    )
    if examination is not None:
        answers.findings = examination.examine(entrant, trial, fold)
    return answers


def _fit(entry: Entry, trial: Trial, fold: int) -> tuple[Any, float]:
    """The model of a fold, and the seconds that its fit took."""
    kind = "regressor" if trial.classes is None else "classifier"
    if kind_of(entry.estimator) not in (kind, None):
        raise ValueError(
            f"This model is not a {kind}, but this call compares {kind}s. Compare "
            "classifiers and regressors in separate calls."
        )
    params = dict(entry.params)
    # Without routing, the groups reach a model that has not requested them.
    with config_context(enable_metadata_routing=False if entry.is_told else None):
        if entry.groups is not None and entry.is_told:
            keyword = fit_keyword(entry.estimator, "sensitive_features")
            params |= {keyword: entry.groups.given} if keyword else {}
        # cross_validate clones, and slices and routes params as a search does.
        result = cross_validate(
            entry.estimator,
            trial.X,
            trial.y,
            cv=[trial.splits[fold]],
            params=params,
            scoring=_no_score,
            return_estimator=True,
            error_score="raise",
            n_jobs=1,
        )
    return result["estimator"][0], result["fit_time"][0]


def _no_score(estimator: Any, X: Any, y: Any) -> float:
    return 0.0


def _predict(entrant: Entrant, classes: Any, rows: Any, positions: Any) -> np.ndarray:
    labels = column_or_1d(entrant.answer("predict", rows, positions))
    if classes is None:
        return as_quantities(labels, "predict's output")
    if not np.isin(labels, classes).all():
        raise ValueError(
            f"predict returned values such as {labels[:3].tolist()}, which are not all "
            "labels of y, but this call compares classifiers. Compare regressors in a "
            "separate call."
        )
    return labels
