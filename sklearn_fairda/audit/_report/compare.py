"""Cross-validating several models on the same folds, into one report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import FitFailedWarning

from ..._data.side_data import encode_classes
from ..._utils.extras import import_extra
from ..._utils.intervals import cut_into_blocks
from ..._utils.params import check_flag, check_number
from ..._utils.randomness import own_generator
from ..._utils.warnings import warn
from ...exceptions import DegenerateModelWarning
from ...metrics._stages import is_metric
from ...metrics._variants import repeatable_variants
from .entrants import frozen_parts, predict_takes
from .examination import Examination, pool_findings
from .folds import Answers, Entry, answer_all
from .record import make_record
from .report import ComparisonReport
from .results import measured_anyway, summarise
from .scoring import OWN_SCORERS, check_scoring
from .trial import (
    GroupCheck,
    Trial,
    as_quantities,
    check_clusters,
    check_group_limits,
    check_labels,
    check_models,
    check_splits,
    check_target,
    is_regression,
)


def compare_models(
    estimators: Mapping[str, Any],
    X: Any,
    y: ArrayLike,
    *,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
    X_target: Any = None,
    y_target: ArrayLike | None = None,
    scoring: Any = None,
    baseline: str | None = None,
    pos_label: Any = None,
    constraint: str | list[str] = "demographic_parity",
    min_ratio: float | None = None,
    max_gap: float | None = None,
    fair_metric: Any = None,
    audit: Mapping[str, Any] | None = None,
    certify: Mapping[str, Any] | None = None,
    max_audited: int = 1000,
    params: Mapping[str, Mapping[str, Any]] | None = None,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    max_flips: int = 5,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = True,
) -> ComparisonReport:
    """Cross-validate models on the same folds, and report accuracy and fairness.

    The report holds each model's scores with confidence intervals, and can be written
    as one HTML page for a reviewer. If a model fails on a fold, the report lists its
    error and keeps the other models.

    The groups, variants and target rows that you pass here are used only for scoring. A
    model that needs them for training gets them from its own ``FairPipeline``, or from
    ``params``. The exception is a model whose ``predict`` takes ``sensitive_features``,
    which gets them in both ``fit`` and ``predict``.

    Parameters
    ----------
    estimators : dict of str to estimator
        The models to compare, by name. They can be estimators, pipelines or searches
        from any library, and must be all classifiers or all regressors. They are cloned
        before fitting. A ``FrozenEstimator`` is scored as it is, with a warning that it
        may have been trained on these rows.
    X : array-like, frame or list
        The rows, in the form that the estimators take.
    y : array-like of shape (n_samples,)
        The labels or regression targets.
    sensitive_features : array-like, default=None
        The group of each row. The report then has each group's rates, and the gap and
        the ratio between groups. With several columns, it reports each column alone and
        also their combinations, of which there may be at most 100.
    X_counterfactual : array-like, list or generator, default=None
        The variants of each row. The report then has the consistency, the
        counterfactual gap, and the rows whose prediction changes in a variant.
    X_target, y_target : array-like, default=None
        Labelled rows from the population on which the model will be used. The model of
        each fold is scored on all of them.
    scoring : str, scorer, list or dict, default=None
        Further scores, as in ``cross_validate``. For classifiers, ``None`` means
        ``["roc_auc", "brier_score", "calibration_error"]``. Here these three names work
        for any number of classes. The accuracy, or R² and the errors for regressors,
        are always reported.
    baseline : str, default=None
        The name of the model with which the others are compared, by paired differences.
        ``None`` means the first model.
    pos_label : label, default=None
        The favourable class. It is used for the groups' rates, and for named scorers
        such as ``"recall"``. With two classes, ``None`` compares the rates of the class
        that sorts last, but ``min_ratio`` requires ``pos_label`` unless the labels are
        0 and 1, or -1 and 1. With more classes, ``None`` takes each as the favourable
        one in turn, and reports the worst result.
    constraint : str or list of str, default="demographic_parity"
        The rate or rates to compare between groups, as in
        :func:`~sklearn_fairda.metrics.group_gap`. For regressors, the groups' mean
        predictions are compared.
    min_ratio, max_gap : float, default=None
        Limits on the ratio and on the gap between groups. ``min_ratio=0.8`` is the
        four-fifths rule. Each limit gets the verdict pass, fail or undecided.
    fair_metric : fair metric, default=None
        If it is given, the report has an audit and certificates for each model, and the
        proxies of the protected columns. If the metric is not fitted, one clone is
        fitted on the table ``X`` and used for all models.
    audit : dict, default=None
        Keywords for :func:`audit_individual_fairness`, such as ``threshold``.
    certify : dict, default=None
        Keywords for :func:`certify_individual_fairness`. The defaults are ``eps=0.01``
        and ``reach=1.5``. With ``changes``, as in ``{"changes": {"sex": "any"}}``, no
        ``fair_metric`` is needed.
    max_audited : int, default=1000
        The largest number of test rows to audit and certify. They are drawn at random.
    params : dict of str to dict, default=None
        Keywords for each model's ``fit``, by the model's name, as in
        ``{"DANN": {"X_target": (unlabelled_rows,)}}``. They are sliced with the folds,
        as in ``cross_validate``.
    cv : int, splitter or iterable of splits, default=5
        The splits. An integer gives that many shuffled folds, which are stratified for
        classifiers. These folds keep together the rows that have the same value of
        ``groups``.
    groups : array-like of shape (n_samples,), default=None
        A label for each cluster of related rows, such as the rows of one person, as for
        ``GroupKFold``. The intervals then treat the clusters, and not the rows, as
        independent. The protected groups go in ``sensitive_features`` instead.
    confidence : float, default=0.95
        The level of the confidence intervals. They cover the sampling of the test rows,
        but not the variation from one training set or seed to another.
    max_flips : int, default=5
        For each model, the number of rows to quote whose prediction changes in a
        variant. With 0, the report quotes no row of your data.
    n_jobs : int, default=None
        The number of fits to run in parallel, on joblib's active backend.
    random_state : int, RandomState or None, default=0
        Controls the shuffling of the folds when ``cv`` is an integer. It also seeds the
        audit, a generator of variants that has no seed of its own, and any model that
        predicts at random.
    verbose : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    ComparisonReport
        The report. Read it with ``to_frame()``, ``plot()`` or ``to_html(path)``, or
        display it in a notebook.
    """
    import_extra("pandas", extra="report", needed_by="compare_models")
    check_models(estimators, params := {} if params is None else params, baseline)
    check_number("confidence", confidence, above=0, below=1)
    check_number("max_flips", max_flips, at_least=0, integer=True)
    check_number("max_audited", max_audited, at_least=2, integer=True)
    check_flag("verbose", verbose)
    if random_state is None:  # a drawn seed can be recorded
        random_state = int(own_generator(None).randint(2**31))
    labels = check_labels(y, "y", X, "X")
    if regression := is_regression(estimators, labels):
        labels, classes = as_quantities(labels, "y"), None
    else:
        classes = encode_classes(labels)[0]
    limits = {
        "pos_label": pos_label,
        "constraint": constraint,
        "min_ratio": min_ratio,
        "max_gap": max_gap,
    }
    check = check_group_limits(sensitive_features, len(labels), classes, **limits)
    taken = measured_anyway(
        regression,
        variants=X_counterfactual is not None,
        groups=check is not None,
        target=X_target is not None,
    )
    clusters = check_clusters(groups, len(labels))
    splits = check_splits(cv, X, labels, groups, not regression, random_state)
    seed = int(own_generator(random_state).randint(2**31))
    trial = Trial(
        X=X,
        y=labels,
        classes=classes,
        splits=splits,
        blocks=cut_into_blocks(
            [test if clusters is None else clusters[test] for _, test in splits]
        ),
        clusters=clusters,
        y_target=check_target(X, classes, X_target, y_target),
        X_target=X_target,
        scorers=check_scoring(scoring, regression, pos_label, [*taken, "fit_seconds"]),
        variants=repeatable_variants(X_counterfactual, X, labels, seed),
        max_flips=max_flips,
        seed=seed,
    )
    examination = Examination.of(
        trial, fair_metric, sensitive_features, audit, certify, max_audited, confidence
    )
    proxies = getattr(trial.variants, "proxies_", None)
    if proxies is None and examination is not None:
        proxies = examination.proxies(trial, sensitive_features)
    entries = {
        name: Entry.of(estimator, params.get(name, {}), X, sensitive_features)
        for name, estimator in estimators.items()
    }
    facts = _facts(trial, check, entries) | {
        "confidence": confidence,
        "baseline": next(iter(estimators)) if baseline is None else baseline,
        "named_positive": pos_label is not None,
        "proxies": proxies,
    }
    settings = limits | {
        "scoring": scoring,
        "X_counterfactual": X_counterfactual
        if hasattr(X_counterfactual, "generate")
        else X_counterfactual is not None or None,
        "fair_metric": fair_metric,
        "audit": examination and examination.audit,
        "certify": examination and examination.certify,
        "params": {name: list(keywords) for name, keywords in params.items()} or None,
        "cv": cv if hasattr(cv, "split") or np.isscalar(cv) else "given splits",
        "confidence": confidence,
        "random_state": random_state,
    }
    data = {
        "X": X,
        "y": labels,
        "sensitive_features": sensitive_features,
        "X_counterfactual": getattr(trial.variants, "values", None),
        "X_target": X_target,
        "y_target": trial.y_target,
        "groups": groups,
        "splits": np.concatenate([np.append(r, -1) for pair in splits for r in pair]),
    }
    facts["record"] = make_record(estimators, settings, data)
    answers = answer_all(entries, trial, examination, n_jobs, verbose)
    return _report(trial, check, examination, answers, facts)


def _facts(
    trial: Trial, check: GroupCheck | None, entries: Mapping[str, Entry]
) -> dict[str, Any]:
    """What the page says of the data and of the way in which each model was run."""
    tested = np.unique(np.concatenate([test for _, test in trial.splits]))
    counts = np.unique(trial.y[tested], return_counts=True)[1]
    frozen = {name: frozen_parts(entry.estimator) for name, entry in entries.items()}
    for name, parts in frozen.items():
        if not all(map(is_metric, parts)):
            warn(
                f"{name!r} is frozen, or has a frozen part, which is not refitted on "
                "the folds. If it was trained on any row of X, its scores are too "
                "optimistic. Pass only rows that it was not trained on."
            )
    clusters = trial.clusters
    return {
        "n_rows": len(trial.y),
        "n_tested": len(tested),
        "n_folds": len(trial.splits),
        "n_target": 0 if trial.y_target is None else len(trial.y_target),
        "n_clusters": 0 if clusters is None else len(np.unique(clusters[tested])),
        "clusters_leak": clusters is not None
        and any(np.isin(clusters[b], clusters[a]).any() for a, b in trial.splits),
        "classes": None if trial.classes is None else trial.classes.tolist(),
        "n_tested_classes": len(counts),
        "majority": counts.max() / len(tested),
        "positives": check and check.positives,
        "custom": [k for k, v in trial.scorers.items() if OWN_SCORERS.get(k) is not v],
        "frozen": [name for name, parts in frozen.items() if parts],
        "needs_groups": {
            name: None not in entry.groups.sources
            for name, entry in entries.items()
            if entry.groups is not None
        },
        "at_random": [
            name
            for name, entry in entries.items()
            if predict_takes(entry.estimator, "random_state")
        ],
    }


def _report(
    trial: Trial,
    check: GroupCheck | None,
    examination: Examination | None,
    answers: Mapping[str, list[Answers]],
    facts: dict[str, Any],
) -> ComparisonReport:
    """Summarise each model, and pass on its warnings and its error."""
    results, figures, errors, cautions = {}, {}, {}, {}
    confidence, baseline = facts["confidence"], facts["baseline"]
    for name, folds in answers.items():
        if raised := list(dict.fromkeys(w for fold in folds for w in fold.warnings)):
            cautions[name] = raised
            warn(f"{name!r} warned: {' | '.join(raised[:3])}")
        if error := next((fold.error for fold in folds if fold.error), None):
            errors[name] = error
            warn(f"{name!r} failed. {error}", FitFailedWarning)
            continue
        result, figures[name] = summarise(trial, check, folds, confidence)
        results[name], facts["n_varied"] = result, result.n_varied
        if examination is not None:
            result.audit = pool_findings(examination, [f.findings for f in folds])
        if result.degenerate:
            message = (
                f"{name!r} {result.degenerate}, so its fairness scores are no evidence "
                "of a fair model. Weaken its penalty, scale its features or set "
                "class_weight."
            )
            cautions.setdefault(name, []).append(f"DegenerateModelWarning: {message}")
            warn(message, DegenerateModelWarning)
    for name, result in results.items():
        if name != baseline and baseline in figures:
            result.differences = {
                metric: figure.minus(figures[baseline][metric], confidence)
                for metric, figure in figures[name].items()
            }
    return ComparisonReport(results, errors, cautions, facts)
