"""Cross-validating several models on the same folds, into one report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._data.groups import read_groups
from ..._data.rows import take_columns
from ..._utils.extras import import_extra
from ..._utils.params import check_flag, check_number
from ..._utils.randomness import draw_seed
from ..._utils.warnings import warn
from ...distances._fitting import is_metric
from ...metrics._variants import variants_to_score
from .._decisions.groups import GroupSettings, check_limits
from .._decisions.predictions import check_clusters
from .._page.table import Table
from .audits import AuditSettings
from .data import (
    ComparisonData,
    check_models,
    check_splits,
    check_target,
    check_task,
    check_threshold,
    jackknife_blocks,
)
from .evaluation import evaluate_folds
from .folds import frozen_parts, is_frozen
from .page import frozen_caution
from .pooling import PooledModel, all_scores, report_problems
from .protected import find_proxies
from .record import make_record
from .report import ComparisonReport
from .results import Results
from .scorers import OWN_SCORERS, brier_score, calibration_error, check_scoring


def compare_models(
    estimators: Mapping[str, Any],
    X: Any,
    y: ArrayLike,
    *,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    sensitive_columns: Any = None,
    X_counterfactual: Any = None,
    X_target: Any = None,
    y_target: ArrayLike | None = None,
    scoring: Any = None,
    baseline: str | None = None,
    threshold: float | str | None = None,
    pos_label: Any = None,
    constraint: str | list[str] = "demographic_parity",
    min_ratio: float | None = None,
    max_gap: float | None = None,
    reference_group: Any = None,
    min_group_size: int = 30,
    fair_metric: Any = None,
    audit: Mapping[str, Any] | None = None,
    certify: Mapping[str, Any] | None = None,
    max_audited: int = 1000,
    max_shuffled: int = 5000,
    params: Mapping[str, Mapping[str, Any]] | None = None,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    max_flips: int = 0,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = True,
) -> ComparisonReport:
    """Cross-validate models on the same folds, and report accuracy and fairness.

    The report holds each model's scores with confidence intervals, and can be written
    as one HTML page for a reviewer. If a model fails on a fold, the report lists its
    error and keeps the other models.

    Pass the groups once. A model whose ``fit`` takes ``sensitive_features`` or
    ``sensitive_proba`` gets those of its training rows, also inside a pipeline or a
    search, unless it names its own protected columns or has groups in ``params``. The
    variants and target rows are used only for scoring.

    Parameters
    ----------
    estimators : dict of str to estimator
        The models to compare, by name. They can be estimators, pipelines or searches
        from any library, and must be all classifiers or all regressors. They are cloned
        before fitting. A ``FrozenEstimator`` is scored once, on all tested rows, with a
        warning that it may have been trained on them.
    X : array-like, frame or list
        The rows, in the form that the estimators take.
    y : array-like of shape (n_samples,)
        The labels or regression targets.
    sensitive_features, sensitive_proba : array-like, default=None
        The group of each row, which may be missing, or its probabilities, as in
        :func:`audit_decisions`. Several attributes are reported each alone, and then in
        their combinations, of which there may be at most 100.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups, in place of ``sensitive_features``.
        A model whose ``predict`` takes groups then gets those of each variant and of
        each target row. The columns are not hidden from the models.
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
    threshold : float or "median", default=None
        A row gets the favourable label if its probability is at least this, or is above
        the median of the fold's test rows. ``None`` keeps each model's own decisions,
        as does a model without such scores. Audits and certificates always do.
    pos_label : label, default=None
        The favourable label, for the groups' rates and for named scorers such as
        ``"recall"``. It can be left out for 0 and 1, -1 and 1, or booleans. With two
        other labels, a limit or a scorer that depends on it raises an error, and the
        rates and ratios that do are left out. With more classes, ``None`` takes each as
        the favourable one in turn, and reports the worst result.
    constraint : str or list of str, default="demographic_parity"
        The rate or rates to compare between groups, as in
        :func:`~sklearn_fairda.metrics.group_gap`. For regressors, the groups' mean
        predictions are compared.
    min_ratio, max_gap : float, default=None
        Limits on the ratio and on the gap between groups. ``min_ratio=0.8`` is the
        four-fifths rule. Each limit gets the verdict pass, fail or undecided. A verdict
        holds for every fold's model, and for one more that is fitted on all rows. A
        model that gives everyone the same decision never passes.
    reference_group : group or dict, default=None
        The group with which the others are compared, as in :func:`audit_decisions`.
    min_group_size : int, default=30
        A group with fewer tested rows is shown, but left out of the ratios and gaps.
    fair_metric : fair metric, default=None
        If it is given, the report has an audit and certificates for each model, and the
        proxies of its ``columns`` or of ``sensitive_columns``. If the metric is not
        fitted, one clone is fitted on the table ``X`` and used for all models.
    audit : dict, default=None
        Keywords for :func:`audit_individual_fairness`, such as ``threshold``.
    certify : dict, default=None
        Keywords for :func:`certify_individual_fairness`. The defaults are ``eps=0.01``
        and ``reach=1.5``. Unless you set ``reach``, a certified row also keeps its
        prediction under every change of the protected columns. With ``changes``, as in
        ``{"changes": {"sex": "any"}}``, no ``fair_metric`` is needed.
    max_audited : int, default=1000
        The largest number of test rows to audit and certify. They are drawn at random.
    max_shuffled : int, default=5000
        The largest number of test rows whose columns are shuffled to find what drives a
        gap; 0 skips that. It needs a dense table of at most 100 columns.
    params : dict of str to dict, default=None
        Keywords for each model's ``fit``, by the model's name, as in
        ``{"DANN": {"X_target": (unlabelled_rows,)}}``. They are sliced with the folds,
        as in ``cross_validate``.
    cv : int, splitter or iterable of splits, default=5
        The splits. An integer gives that many shuffled folds, which are stratified for
        classifiers. These folds keep together the rows that have the same value of
        ``groups``. ``None`` means 5.
    groups : array-like of shape (n_samples,), default=None
        A label for each cluster of related rows, such as the rows of one person, as for
        ``GroupKFold``. The intervals then treat the clusters, and not the rows, as
        independent. The protected groups go in ``sensitive_features`` instead.
    confidence : float, default=0.95
        The level of the confidence intervals. They cover the sampling of the test rows.
        Only those of ratios and gaps also cover how the fits differ from each other.
    max_flips : int, default=0
        For each model, the number of rows to quote whose prediction changes in a
        variant. By default the report quotes no row of your data.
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
        The report. Read it with ``to_frame()``, ``plot()`` or ``to_html(path)``.
    """
    import_extra("pandas", extra="report", needed_by="compare_models")
    check_models(estimators, params := {} if params is None else params, baseline)
    check_number("confidence", confidence, above=0, below=1)
    check_number("max_flips", max_flips, at_least=0, integer=True)
    check_number("max_audited", max_audited, at_least=2, integer=True)
    check_number("max_shuffled", max_shuffled, at_least=0, integer=True)
    check_flag("verbose", verbose)
    if random_state is None:  # a drawn seed can be recorded
        random_state = draw_seed(None)
    baseline = next(iter(estimators)) if baseline is None else baseline
    arguments = dict(locals())  # for the record

    y, classes = check_task(estimators, X, y)
    check_threshold(threshold, classes, pos_label)
    limits = check_limits(
        constraint, classes, pos_label=pos_label, min_ratio=min_ratio, max_gap=max_gap
    )
    named = "sensitive_features" if sensitive_columns is None else "sensitive_columns"
    if sensitive_columns is not None:
        if sensitive_features is not None:
            raise ValueError("Pass sensitive_features or sensitive_columns, not both.")
        sensitive_features = take_columns(X, sensitive_columns, named)
    grouping, of_groups = None, (constraint, reference_group, min_group_size)
    if sensitive_features is not None or sensitive_proba is not None:
        given = read_groups(sensitive_features, sensitive_proba, len(y), name=named)
        grouping = GroupSettings.check(given, limits, reference_group, min_group_size)
    elif limits[0].is_set or of_groups != ("demographic_parity", None, 30):
        raise ValueError(
            "constraint, min_ratio, max_gap, reference_group and min_group_size are "
            "for comparing groups. Pass sensitive_features, sensitive_proba or "
            "sensitive_columns too."
        )
    clusters = check_clusters(groups, len(y))
    splits = check_splits(cv, X, y, groups, classes is not None, random_state)
    seed = draw_seed(random_state)
    data = ComparisonData(
        X=X,
        y=y,
        classes=classes,
        splits=splits,
        clusters=clusters,
        blocks=jackknife_blocks(splits, clusters, len(y)),
        sensitive_features=sensitive_features,
        sensitive_proba=sensitive_proba,
        sensitive_columns=sensitive_columns,
        grouping=grouping,
        limit=limits[0],
        X_target=X_target,
        y_target=check_target(X, classes, X_target, y_target),
        variants=variants_to_score(X_counterfactual, X, y, seed),
        threshold=threshold,
        confidence=confidence,
        max_shuffled=max_shuffled,
        max_flips=max_flips,
        seed=seed,
    )
    scorers = check_scoring(scoring, classes, pos_label, [*data.metrics, "fit_seconds"])
    data = replace(data, scorers=scorers)
    auditing = AuditSettings.check(data, fair_metric, audit, certify, max_audited)
    proxies = find_proxies(data, auditing.metric_keywords.get("fair_metric"))
    frozen = [
        k for k, m in estimators.items() if not all(map(is_metric, frozen_parts(m)))
    ]
    if frozen:
        warn(frozen_caution(list(map(repr, frozen))))
    arguments |= {"audit": auditing.audit, "certify": auditing.certify}
    record = make_record(arguments, data)

    once = data.for_frozen()
    own_data = {k: once if is_frozen(m) else data for k, m in estimators.items()}
    runs = evaluate_folds(estimators, params, own_data, auditing, n_jobs, verbose)
    models = {
        name: PooledModel(name, own_data[name], fits)
        for name, fits in runs.items()
        if not any(fit.error for fit in fits)
    }
    notes = {name: model.notes(auditing) for name, model in models.items()}
    errors, warnings = report_problems(runs, notes)
    results = Results(
        scores=Table(all_scores(models, baseline)),
        models=notes,
        errors={name: error.plain for name, error in errors.items()},
        warnings={
            name: list(dict.fromkeys(each.plain for each in raised))
            for name, raised in warnings.items()
        },
        proxies=proxies,
        record=record,
        baseline=baseline,
        n_varied=max((len(m.rows_that("varied")) for m in models.values()), default=0),
        **_describe_data(data, names_pos_label=pos_label is not None),
    )
    return ComparisonReport(
        results,
        errors={name: error.full for name, error in errors.items()},
        warnings={name: [each.full for each in own] for name, own in warnings.items()},
    )


def _describe_data(data: ComparisonData, names_pos_label: bool) -> dict[str, Any]:
    """Those fields of ``Results`` that do not depend on the models."""
    tested, clusters, limit = np.unique(data.tested), data.clusters, data.limit
    counts = np.unique(data.y[tested], return_counts=True)[1]
    uses_label = data.grouping or names_pos_label or data.threshold is not None
    knows_label = limit.pos_label is not None or len(limit.classes) > 2
    return {
        "remaining_auc": dict(getattr(data.generator, "remaining_auc_", {})),
        "confidence": data.confidence,
        "threshold": data.threshold,
        "custom": {
            name: scorer in (brier_score, calibration_error)
            for name, scorer in data.scorers.items()
            if scorer is not OWN_SCORERS.get(name)
        },
        "classes": None if data.classes is None else data.classes.tolist(),
        "positives": limit.positives if uses_label and knows_label else [],
        "names_pos_label": names_pos_label,
        "assumptions": data.grouping.assumptions if data.grouping else [],
        "clusters_leak": clusters is not None
        and any(np.isin(clusters[b], clusters[a]).any() for a, b in data.splits),
        "n_rows": len(data.y),
        "n_target": 0 if data.y_target is None else len(data.y_target),
        "n_folds": len(data.splits),
        "n_tested": len(tested),
        "n_clusters": 0 if clusters is None else len(np.unique(clusters[tested])),
        "n_tested_classes": len(counts),
        "majority": counts.max() / len(tested),
    }
