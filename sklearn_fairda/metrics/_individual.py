"""How much a model's answer changes between rows that are alike."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.degenerate import warn_if_constant
from .._data.rows import count_rows
from .._data.weights import check_sample_weight
from .._utils.models import require_method, scores_of
from .._utils.params import check_number
from .._utils.warnings import warn
from ._docs import with_shared_docs
from ._variants import blocks_to_score, kind_of, method_to_score, outputs_of


def default_tolerance(predictions: np.ndarray, weights: Any = None) -> np.ndarray:
    """The largest change in a regressor's prediction that counts as no change."""
    centred = predictions - np.average(predictions.astype(np.float64), 0, weights)
    return 0.1 * np.sqrt(np.average(centred**2, 0, weights))


def answers_differ(before: np.ndarray, after: np.ndarray, tolerance: Any) -> np.ndarray:
    """For each pair of rows, whether the prediction differs in any output."""
    if tolerance is None:
        same = after == before
    else:
        same = np.abs(after.astype(np.float64) - before) <= tolerance
    return ~same.reshape(len(same), -1).all(axis=1)


def score_changes(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each pair of rows, the largest change in any score."""
    return np.abs(after - before).reshape(len(after), -1).max(axis=1)


def _mean_of_largest(
    change: Callable[[np.ndarray, Any], np.ndarray],
    estimator: Any,
    X: Any,
    X_counterfactual: Any,
    weights: np.ndarray | None,
) -> float:
    """The mean, over rows with variants, of the largest ``change(rows, variants)``."""
    largest = np.full(count_rows(X), -np.inf)
    for rows, variants in blocks_to_score(X_counterfactual, X, estimator):
        np.maximum.at(largest, rows, change(rows, variants))
    varied = largest != -np.inf
    if not varied.all():
        warn(
            f"Only {varied.sum()} of {len(varied)} rows ({varied.mean():.1%}) have a "
            "variant, and the result describes only those."
        )
    if weights is not None and not (varied := varied & (weights > 0)).any():
        raise ValueError(
            "sample_weight is zero for every row that has a variant. Give at least one "
            "of those rows a positive weight."
        )
    counted = None if weights is None else weights[varied]
    return float(np.average(largest[varied], weights=counted))


@with_shared_docs
def prediction_consistency(
    estimator: Any,
    X: Any,
    X_counterfactual: Any,
    *,
    tolerance: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the share of rows that get the same prediction as all their variants.

    A variant is a copy of a row that differs only in ways that should not matter, such
    as a person's sex. Rows without variants are left out.

    A model that always gives the same prediction scores 1, and raises a
    ``DegenerateModelWarning``. So always report accuracy together with this metric.
    Under a ``ProxySwap``, also report its ``remaining_auc_``: the better the unchanged
    columns predict the group, the less consistency proves. :func:`proxy_effect` covers
    those columns too.

    Parameters
    ----------
    {estimator}
    {X}
    {X_counterfactual}
    {tolerance}
        To measure the change in a classifier's scores, use :func:`counterfactual_gap`.
    {sample_weight}

    Returns
    -------
    float
        The share, between 0 and 1, where 1 is best.
    """
    predict = require_method(estimator, ("predict",), "prediction_consistency")
    check_number("tolerance", tolerance, at_least=0, also=[None])
    weights = check_sample_weight(sample_weight, count_rows(X))
    before, kind = outputs_of(predict, X), kind_of(estimator)
    advice = "To measure the change in a classifier's scores, use counterfactual_gap."
    if tolerance is not None and before.dtype.kind not in "biuf":
        raise ValueError(
            "tolerance applies only to numeric predictions, so leave it out for a "
            f"model that predicts labels. {advice}"
        )
    if tolerance is not None and kind == "classifier":
        warn(
            "tolerance is applied to the labels that this classifier predicts, not "
            f"to its probabilities. {advice}"
        )
    by_default = tolerance is None and kind == "regressor"
    allowed = default_tolerance(before, weights) if by_default else tolerance

    def flips(rows: np.ndarray, variants: Any) -> np.ndarray:
        return answers_differ(before[rows], outputs_of(predict, variants), allowed)

    flipped = _mean_of_largest(flips, estimator, X, X_counterfactual, weights)
    if not flipped:
        warn_if_constant("consistency", before)
    return 1 - flipped


@with_shared_docs
def counterfactual_gap(
    estimator: Any,
    X: Any,
    X_counterfactual: Any,
    *,
    response_method: str = "auto",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Measure how much a model's score changes between rows and their variants.

    For each row, this takes the largest change in score between the row and any of its
    variants. It then averages over the rows. With several classes or outputs, it uses
    the one whose score changes most. Rows without variants are left out.

    Unlike :func:`prediction_consistency`, the result does not depend on a decision
    threshold. A model that gives every row the same prediction raises a
    ``DegenerateModelWarning``.

    Parameters
    ----------
    {estimator}
    {X}
    {X_counterfactual}
    {response_method}
    {sample_weight}

    Returns
    -------
    float
        The mean change, in the units of the score, where 0 is best.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn_fairda.counterfactuals import ColumnSwap
    >>> from sklearn_fairda.metrics import counterfactual_gap
    >>> X, pay = [[0, 1], [1, 1], [0, 2], [1, 2]], [10, 13, 20, 23]
    >>> round(counterfactual_gap(LinearRegression().fit(X, pay), X, ColumnSwap([0])), 6)
    3.0
    """
    method = method_to_score(estimator, response_method, "counterfactual_gap")
    weights = check_sample_weight(sample_weight, count_rows(X))
    respond = partial(scores_of, estimator, method=method)
    before = respond(X)

    def changes(rows: np.ndarray, variants: Any) -> np.ndarray:
        return score_changes(before[rows], respond(variants))

    gap = _mean_of_largest(changes, estimator, X, X_counterfactual, weights)
    has_labels = method != "predict" and hasattr(estimator, "predict")
    answers = outputs_of(estimator.predict, X) if has_labels else before
    warn_if_constant("counterfactual_gap", answers)
    return gap
