"""Proofs that a row keeps its predicted class throughout a neighbourhood."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor

from ..._data.cells import check_table
from ..._data.rows import column_names, dense
from ..._math.neighbourhood import Neighbourhood
from ..._utils.memory import require_memory
from ..._utils.versioned import Versioned
from ...metrics._constant import warn_if_constant
from ...metrics._stages import ColumnSelector, Stages, naming_rejected_columns
from .._models.examined import ExaminedModel, stages_of, takes
from .._models.paths import Paths
from .._settings import check_settings
from .changes import Changes
from .coverage import describe
from .proof import provable_formula
from .verdicts import under_changes, within_metric


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Versioned):
    """The result of :func:`certify_individual_fairness`. Print it for a summary.

    Each row is certified, refuted or, if it is neither, undecided.

    Attributes
    ----------
    certified : ndarray of bool, shape (n_samples,)
        True for the rows for which it is proved that every input in the neighbourhood
        gets the same class.
    refuted : ndarray of bool, shape (n_samples,)
        True for the rows for which an input in the neighbourhood was found that gets
        another class.
    counterexamples : ndarray or frame of shape (n_refuted, n_features)
        One such input for each refuted row, in the order of the rows. With ``changes``,
        or with a metric on a raw table, they have the same type and dtypes as that
        table. Otherwise they are an array of the features that the metric measures.
    feature_names : list of str
        The names of the columns of ``counterexamples``.
    margins : ndarray of shape (n_samples,)
        For each row, a lower bound over its neighbourhood on the margin. The margin is
        the score of the predicted class minus the best score of any other class.
    eps, reach : float or None
        The size of the neighbourhood, if a fair metric defined it.
    covered : dict
        What the certificate covers for each column of ``X``. The value is the largest
        covered change in the column's own units, or a list of values among which every
        change is covered. With ``changes``, the columns may all change together. With a
        metric, each entry applies while the other columns stay as they are.
    coverage : str
        A description of the neighbourhood in words.
    """

    certified: np.ndarray
    refuted: np.ndarray
    counterexamples: Any
    feature_names: list[str]
    margins: np.ndarray
    eps: float | None
    reach: float | None
    covered: dict[Any, Any] | None
    coverage: str

    def __repr__(self) -> str:
        undecided = ~(self.certified | self.refuted)
        within = ""
        if self.eps is not None:
            within = f", within eps={self.eps:g} and reach={self.reach:g}"
        return (
            f"Of {len(undecided)} rows{within}: {self.certified.mean():.1%} certified, "
            f"{self.refuted.mean():.1%} refuted, {undecided.mean():.1%} undecided.\n"
            f"{self.coverage}"
        ).rstrip()


def certify_individual_fairness(
    estimator: Any,
    X: Any,
    *,
    changes: Any = None,
    fair_metric: Any = None,
    metric_input: str = "auto",
    eps: float | None = None,
    reach: float | None = None,
    max_move: float | None = None,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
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
        alone. Otherwise it must be a model of scikit-learn or of this library that is
        linear, has an RBF kernel, or is a ReLU network. The result is exact for a
        linear model. An RBF machine is bounded through its RKHS norm, and a network by
        linear relaxation. An ``SVC`` must have two classes.
    X : array-like or frame of shape (n_samples, ...)
        The rows, in the form that ``estimator.predict`` takes. A frame may also hold
        columns that the model was not fitted on.
    changes : dict, default=None
        What each column may become, by its name or position, as in ``{"sex": "any",
        "age": 5, "region": ["north", "south"]}``. A number is the largest change in the
        column's own units. ``"any"`` means every value that occurs in ``X``, or that
        the column's dtype or the pipeline's encoder knows. All combinations of the
        changes are covered. More than 10,000 combinations for each row are refused.
    fair_metric : fair metric or None, default=None
        The distance between rows, as in :func:`audit_individual_fairness`.
    metric_input : {"auto", "X", "last_step"}, default="auto"
        Which columns ``fair_metric`` describes, as in
        :func:`audit_individual_fairness`.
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

    Returns
    -------
    Certificate
        The masks ``certified`` and ``refuted``, the ``counterexamples``, and a
        description of what is covered in ``coverage``.
    """
    side_data = {
        "sensitive_features": sensitive_features,
        "X_counterfactual": X_counterfactual,
    }
    stages, labels = _certifiable_stages(estimator, X)
    warn_if_constant("share of certified rows", labels)
    if changes is not None:
        others = {"fair_metric": fair_metric, "eps": eps, "reach": reach}
        others |= {"max_move": max_move, **side_data}
        others["metric_input"] = None if metric_input == "auto" else metric_input
        if given := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                f"changes defines the whole neighbourhood, so {' and '.join(given)} "
                "would not be used. Pass either changes, or a fair metric and its "
                "settings."
            )
        return _certify_changes(stages, changes)
    if eps is None or reach is None:
        raise ValueError(
            "State the neighbourhood to certify. Either pass changes, such as "
            "{'sex': 'any', 'age': 5}, or pass fair_metric with both eps and reach."
        )
    check_settings(eps=eps, reach=reach, max_move=max_move)
    examined = ExaminedModel.of(stages, fair_metric, metric_input, **side_data)
    if (formula := provable_formula(examined.model, stages.tables[-1])) is None:
        raise ValueError(
            f"{type(examined.model).__name__} cannot be certified under a fair metric. "
            "That needs a linear classifier, an RBF machine (an SVC must have two "
            "classes) or a ReLU network without a custom module, from scikit-learn or "
            "from this library. For other classifiers, state the neighbourhood with "
            "changes=, or use audit_individual_fairness."
        )
    space = examined.space
    around = Neighbourhood(space.geometry, eps, reach, max_move or math.inf)
    certified, refuted, found, margins = within_metric(examined, formula, around)
    names = space.feature_names
    if space.data.view is not None:
        names = [str(column.name) for column in space.data.view.columns]
    covered, words = describe(stages, space, around)
    return Certificate(
        certified, refuted, found, names, margins, eps, reach, covered, words
    )


def _certify_changes(stages: Stages, given: Any) -> Certificate:
    X = stages.tables[0]
    if stages.width(0) is None:
        raise ValueError(
            "changes needs X to be a table with columns. For texts, use "
            "prediction_consistency with a WordSwap."
        )
    if sparse.issparse(X):
        require_memory(
            8 * X.shape[0] * X.shape[1], "Making X dense", "Pass fewer rows."
        )
        X = dense(X)
    table, (*transformers, model) = check_table(X), stages.steps
    formula = provable_formula(model, stages.tables[-1])
    paths = Paths.through(transformers, table.shape[1], column_names(table))
    changes = Changes.read(table, given, paths, bounded=formula is not None)
    certified, refuted, found, margins = under_changes(changes, stages.steps, formula)
    names = column_names(table) or [f"x{j}" for j in range(table.shape[1])]
    return Certificate(
        *(certified, refuted, found, list(map(str, names)), margins),
        *(None, None, changes.covered, str(changes)),
    )


def _certifiable_stages(estimator: Any, X: Any) -> tuple[Stages, np.ndarray]:
    """The stages and labels of a classifier whose label depends on the row alone."""
    stages = stages_of(estimator, X)
    model, reason = stages.steps[-1], None
    advice = "Use audit_individual_fairness to test it."
    if takes(model, "predict", "sensitive_features"):
        reason = "its predictions depend on groups that are not in the row"
    elif takes(model, "predict", "random_state"):
        reason = "it draws its predictions at random"
    elif is_regressor(model) or not hasattr(model, "classes_"):
        reason = "it is not a classifier"
    else:
        with naming_rejected_columns(X):
            labels = np.asarray(model.predict(stages.tables[-1]))
        own = stages.tables[type(stages.steps[0]) is ColumnSelector]
        if labels.ndim != 1:
            reason = "it predicts several labels for each row"
            advice = "Fit one classifier for each label, and certify each of them."
        elif not np.array_equal(labels, estimator.predict(own)):
            reason = "its predictions are random, or are not those of its last step"
    if reason:
        raise ValueError(
            f"{type(estimator).__name__} cannot be certified, as {reason}. {advice}"
        )
    return stages, labels
