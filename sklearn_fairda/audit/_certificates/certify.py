"""Proofs that a row keeps its predicted class throughout a neighbourhood."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from ..._data.degenerate import is_constant, warn_if_constant
from ..._data.rows import take_rows
from ..._math.neighbourhood import Neighbourhood
from ...metrics._docs import with_shared_docs
from ...metrics._space import SideData
from ...metrics._stages import ColumnSelector, Stages, naming_rejected_columns
from .._models.checks import predictor_stages, takes
from .._models.perturbed import PerturbedModel
from .._settings import check_settings
from .by_changes import certify_changes
from .by_metric import certify_neighbourhood
from .result import Certificate

_PLAIN_PIPELINES = ("sklearn.pipeline", "imblearn.pipeline")
_ROWS_REPEATED = 200


@with_shared_docs
def certify_individual_fairness(
    estimator: Any,
    X: Any,
    *,
    changes: Any = None,
    fair_metric: Any = None,
    metric_input: str = "auto",
    standardize: bool = True,
    eps: float | None = None,
    reach: float | None = None,
    max_move: float | None = None,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
    budget: int = 100_000,
    verbose: bool = True,
) -> Certificate:
    """Prove, row by row, that changes which should not matter do not alter the class.

    The changed versions of a row form its neighbourhood. You can state the
    neighbourhood in one of two ways. The simpler is ``changes``, which says what each
    column of ``X`` may become.

    The other is ``fair_metric`` with ``eps`` and ``reach``. The neighbourhood of ``x``
    is then every ``x + a + b``, where ``a`` is a move along the metric's free
    directions with ``‖a‖ ≤ reach``, and ``b`` is a move orthogonal to them with
    ``d(x, x + b)² ≤ eps``. Here ``d`` is the fair distance. A soft
    ``CounterfactualMetric`` has no free direction, and for it ``a`` is at most
    ``reach`` standard deviations of the variants.

    Parameters
    ----------
    estimator : fitted classifier, pipeline or search
        The model. If every entry of ``changes`` can be checked by trying values or
        whole steps one by one, it can be any classifier that predicts from the row
        alone. Otherwise it must be linear, an RBF machine (an ``SVC`` must have two
        classes) or a ReLU network, of scikit-learn or of this library. With
        ``changes`` it may also be a tree, a forest or boosted trees of those two, of
        XGBoost or of LightGBM. The result is exact for linear models and for trees.
    X : array-like or frame of shape (n_samples, ...)
        The rows, in the form that ``estimator.predict`` takes. A frame may also hold
        columns that the model was not fitted on.
    changes : dict, default=None
        What each column may become, by its name or position, as in ``{"sex": "any",
        "age": 5, "region": ["north", "south"]}``. A number is the largest change in the
        column's own units. ``"any"`` means every value that occurs in ``X``, and every
        level that an encoder or a booster in the model knows, or else the column's
        dtype. If the model may know levels that cannot be read from it, an error asks
        for the list. All combinations of the changes are covered: for trees any number
        of them, and otherwise up to 10,000 for each row.
    fair_metric : fair metric or None, default=None
        The distance between rows, as in :func:`audit_individual_fairness`.
    {metric_input}
    {standardize}
    eps : float, default=None
        The largest squared fair distance of a move.
    reach : float, default=None
        The length of the longest move along the free directions, in the units of the
        features that the metric measures.
    max_move : float, default=None
        A cap on the length of ``b`` along a direction that is nearly free. To certify
        the neighbourhood that a network was trained against, pass its ``eps_``,
        ``reach_`` and ``max_move_``.
    sensitive_features, X_counterfactual : array-like, default=None
        The groups or the variants of the rows of ``X``, if ``fair_metric`` needs them
        to be fitted.
    budget : int, default=100_000
        The most parts of a row's neighbourhood that a search of trees examines. A row
        that needs more is left undecided.
    verbose : bool, default=True
        Whether to show a progress bar once ``changes`` has taken five seconds.

    Returns
    -------
    Certificate
        The masks ``certified`` and ``refuted``, the ``counterexamples``, and a
        description of what is covered in ``coverage``.
    """
    side_data = SideData(sensitive_features, X_counterfactual)
    check_settings(budget=budget)
    stages = predictor_stages(estimator, X)
    labels = _certifiable_labels(estimator, stages)
    warn_if_constant("share of certified rows", labels)
    if changes is not None:
        others = {"fair_metric": fair_metric, "eps": eps, "reach": reach}
        others |= {"max_move": max_move, **side_data.given}
        others["metric_input"] = None if metric_input == "auto" else metric_input
        others["standardize"] = None if standardize else standardize
        if given := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                f"changes defines the whole neighbourhood, so {' and '.join(given)} "
                "would not be used. Pass either changes, or a fair metric and its "
                "settings."
            )
        proof = certify_changes(stages, changes, labels, budget, verbose)
    elif eps is None or reach is None:
        raise ValueError(
            "State the neighbourhood to certify. Either pass changes, such as "
            "{'sex': 'any', 'age': 5}, or pass fair_metric with both eps and reach."
        )
    else:
        check_settings(eps=eps, reach=reach, max_move=max_move)
        model = PerturbedModel.of(
            stages, fair_metric, metric_input, standardize, side_data
        )
        around = Neighbourhood(model.space.geometry, eps, reach, max_move or math.inf)
        proof = certify_neighbourhood(stages, model, around)
    if not is_constant(labels):
        return proof
    # The proof for a constant model is true, but must not read as a pass.
    caution = "All these rows get the same class, so this is no evidence of fairness."
    return replace(proof, coverage=f"{proof.coverage} {caution}")


def _certifiable_labels(estimator: Any, stages: Stages) -> np.ndarray:
    """The labels of a classifier whose label depends on the row alone."""
    model, reason = stages.model, None
    advice = "Use audit_individual_fairness to test it."
    if takes(model, "predict", "sensitive_features"):
        reason = "its predictions depend on groups that are not in the row"
    elif takes(model, "predict", "random_state"):
        reason = "it draws its predictions at random"
    elif is_regressor(model) or not hasattr(model, "classes_"):
        reason = "it is not a classifier"
    else:
        with naming_rejected_columns(stages.tables[0]):
            labels = np.asarray(model.predict(stages.tables[-1]))
        own = stages.tables[type(stages.steps[0]) is ColumnSelector]
        is_overridden = isinstance(estimator, Pipeline) and (
            estimator.predict.__module__ not in _PLAIN_PIPELINES
        )
        if labels.ndim != 1:
            reason = "it predicts several labels for each row"
            advice = "Fit one classifier for each label, and certify each of them."
        elif is_overridden or np.any(labels != estimator.predict(own)):
            reason = "its predictions are random, or are not those of its last step"
        else:
            # A step that centres or ranks its batch splits the rows of one class.
            alike = np.flatnonzero(labels == labels[0])[:_ROWS_REPEATED]
            if np.any(labels[alike] != estimator.predict(take_rows(own, alike))):
                reason = "its prediction for a row depends on the other rows"
                advice = "Let each step learn what it needs of all rows in fit."
    if reason:
        raise ValueError(
            f"{type(estimator).__name__} cannot be certified, as {reason}. {advice}"
        )
    return labels
