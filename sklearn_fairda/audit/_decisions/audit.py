"""``audit_decisions``, and the checks of its arguments."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..._data.groups import encode_labels, read_groups
from ..._data.limit import check_pos_label
from ..._data.rows import as_array, check_length, is_frame, is_series
from ..._utils.extras import import_extra
from ..._utils.params import check_number
from .._page.formats import now
from .details import details
from .figures import group_scores
from .fits import Fits
from .groups import GroupSettings, check_limits
from .predictions import Predictions, check_clusters
from .result import DecisionAudit


def audit_decisions(
    decisions: Any,
    *,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    y_true: Any = None,
    threshold: float | str | None = None,
    pos_label: Any = None,
    constraint: str | list[str] = "demographic_parity",
    min_ratio: float | None = None,
    max_gap: float | None = None,
    reference_group: Any = None,
    min_group_size: int = 30,
    groups: Any = None,
    confidence: float = 0.95,
) -> DecisionAudit:
    """Measure how groups fare under decisions or scores from any source.

    Each attribute is examined alone, and then all are crossed.

    Parameters
    ----------
    decisions : array-like of shape (n_samples,)
        Labels or, with a ``threshold``, scores. A higher score is more favourable, so
        negate a score of risk.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The groups. A missing value is an unknown group, which is counted and shown.
    sensitive_proba : array-like of shape (n_samples, n_groups), default=None
        The probability of each group, named by a frame's columns. If
        ``sensitive_features`` has those groups for some rows, they must be a random
        sample, and they correct the probabilities.
    y_true : array-like of shape (n_samples,), default=None
        The true outcomes. They add each group's error rates and, with scores, its AUC.
        Scores between 0 and 1 are also checked for calibration.
    threshold : float or "median", default=None
        Selects the scores that are at least this number, or above the median.
    pos_label : label, default=None
        The favourable label in ``decisions`` and ``y_true``. It may be left out for 0
        and 1, -1 and 1, or booleans.
    constraint : str or list of str, default="demographic_parity"
        The rates that are compared, as in :func:`compare_models`. All but the default
        need ``y_true``.
    min_ratio, max_gap : float, default=None
        The limits. Without either, there is no verdict.
    reference_group : label or dict, default=None
        The group that the others are compared with, or ``{attribute: group}``. The
        limits then hold between it and each other group, in both directions. By default
        they hold between all groups, and ratios are to the highest selection rate.
    min_group_size : int, default=30
        A group with fewer rows is shown, but left out of the ratios and gaps. If its
        whole interval is beyond a limit, a pass becomes undecided.
    groups : array-like of shape (n_samples,), default=None
        Clusters of rows that are not independent, such as one person's applications.
    confidence : float, default=0.95
        The level of the intervals. In each row of ``disparities``, a wrong pass and a
        wrong fail each have a chance of at most half of ``1 - confidence``.

    Returns
    -------
    DecisionAudit
        The verdict and the figures, which ``to_html`` makes into a page.

    Examples
    --------
    >>> from sklearn_fairda.audit import audit_decisions
    >>> hired, sex = [1, 1, 0, 0, 1, 0] * 100, ["m", "f"] * 300
    >>> audit_decisions(hired, sensitive_features=sex, min_ratio=0.8).verdict
    'fail'
    """
    import_extra("pandas", extra="report", needed_by="audit_decisions")
    check_number("confidence", confidence, above=0, below=1)
    check_number("threshold", threshold, also=["median", None])
    decisions, scores = _column(decisions, "decisions"), None
    n_rows, cut_off, label = len(decisions), None, pos_label
    if threshold is None:
        selected, label = _is_favourable(decisions, "decisions", pos_label)
    else:
        if y_true is None and pos_label not in (None, 1):
            raise ValueError(
                "With a threshold, pos_label names a label of y_true, which was not "
                "passed. Higher scores are favourable; if lower ones are, negate them."
            )
        scores = _check_scores(decisions)
        cut_off = float(np.median(scores) if threshold == "median" else threshold)
        # Floats keep their type, as a float32 score of 0.7 is under the float64 0.7.
        own = decisions if decisions.dtype.kind == "f" else scores
        selected = scores > cut_off if threshold == "median" else own >= cut_off
    if y_true is not None:
        y_true = _column(y_true, "y_true")
        check_length("y_true", len(y_true), n_rows, "decisions")
        y_true, label = _is_favourable(y_true, "y_true", pos_label)
    limits = check_limits(constraint, [0, 1], min_ratio=min_ratio, max_gap=max_gap)
    for limit in limits:
        if y_true is None and limit.constraint != "demographic_parity":
            raise ValueError(
                f"constraint={limit.constraint!r} compares the decisions with the true "
                "outcomes. Pass y_true, or use 'demographic_parity'."
            )
    given = read_groups(sensitive_features, sensitive_proba, n_rows, of="decisions")
    settings = GroupSettings.check(given, limits, reference_group, min_group_size)
    clusters = check_clusters(groups, n_rows, of="decisions")

    predictions = Predictions(y_true, np.arange(n_rows), selected, confidence, clusters)
    audit = audit_of(predictions, settings, Fits(), scores, label, cut_off)
    return replace(audit, _is_median=threshold == "median")


def audit_of(
    decided: Predictions,
    settings: GroupSettings,
    fits: Fits,
    scores: np.ndarray | None,
    pos_label: Any,
    threshold: float | None,
) -> DecisionAudit:
    """The audit of checked selections, with a verdict that holds for all ``fits``."""
    further = partial(details, scores=scores)
    return DecisionAudit(
        _scores=group_scores("decisions", decided, settings, fits, further),
        n_rows=len(decided.rows),
        n_selected=int(decided.y_pred.sum()),
        pos_label=pos_label,
        threshold=threshold,
        assumptions=settings.assumptions,
        _n_clusters=int(decided.units.max()) + 1 if decided.clustered else 0,
        _min_group_size=settings.min_group_size,
        _confidence=decided.confidence,
        _time=now(),
    )


def _column(values: Any, name: str) -> np.ndarray:
    array = values.to_numpy() if is_frame(values) or is_series(values) else values
    array = as_array(array)
    if not array.size or array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise ValueError(
            f"{name} must hold one value for each person; got shape {array.shape}. Of "
            "predict_proba, pass only the column of the favourable class."
        )
    return array.ravel()


def _check_scores(values: np.ndarray) -> np.ndarray:
    try:
        return check_array(values, ensure_2d=False, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "With a threshold, decisions must be finite numbers, with none missing. "
            "Drop the rows without a score, or leave out threshold for labels."
        ) from error


def _is_favourable(values: np.ndarray, name: str, pos_label: Any) -> tuple[Any, Any]:
    """Whether each of the ``values`` is the favourable label, and that label."""
    found = encode_labels(values, len(values), name=name)
    if found.quantities or any(isinstance(v, float) and v % 1 for v in found.labels):
        fix = "Set threshold to a number or 'median'" if name == "decisions" else ""
        raise ValueError(
            f"{name} must hold labels, but holds {len(found.labels)} different "
            f"numbers. {fix or 'Pass whether each outcome was favourable'}."
        )
    label = check_pos_label(pos_label, found.labels, required=True)
    return np.array([each == label for each in found.labels])[found.codes], label
