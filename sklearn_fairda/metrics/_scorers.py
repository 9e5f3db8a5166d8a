"""The metrics as scorers, which work with metadata routing on and off."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.groups import check_groups
from .._data.rows import count_rows, take_columns
from .._data.variants import check_generator, fit_generator
from .._utils.models import RESPONSE_METHODS, is_fitted, require_method
from .._utils.params import check_choice, check_number
from .._utils.versioned import Versioned
from ._disparity import CONSTRAINTS, MEAN_PREDICTION, group_gap, group_ratio
from ._groups import group_true_negative_rate, worst_group_accuracy
from ._individual import counterfactual_gap, prediction_consistency
from ._leakage import subspace_leakage
from ._lipschitz import lipschitz_ratio
from ._variants import kind_of


class Scorer(Versioned):
    """A callable ``(estimator, X, y)`` to which a search can route metadata.

    A plain function would silently receive no metadata. Subclasses implement
    ``__call__``, and list the keywords that it needs in ``_requested``.
    """

    _weighted: ClassVar[bool] = True

    def _requested(self) -> tuple[str, ...]:
        return ()

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for this scorer's metadata."""
        request = MetadataRequest(owner=type(self).__name__)
        for keyword in (*self._requested(), *["sample_weight"] * self._weighted):
            request.score.add_request(param=keyword, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this when routing is off."""
        return self._weighted


def _require(value: Any, keyword: str, parameter: str) -> Any:
    if value is None:
        raise ValueError(
            f"The scorer got no {keyword}. Pass {parameter}= when you make the scorer, "
            f"or switch on metadata routing and pass {keyword} to the search's fit."
        )
    return value


@dataclass(frozen=True)
class VariantScorer(Scorer):
    counterfactuals: Any

    def _requested(self) -> tuple[str, ...]:
        return ("X_counterfactual",) if self.counterfactuals is None else ()

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> float:
        given = self.counterfactuals if X_counterfactual is None else X_counterfactual
        _require(given, "X_counterfactual", "counterfactuals")
        if hasattr(given, "generate"):
            given = fit_generator(given, X, y)
        return self._measure(estimator, X, given, sample_weight=sample_weight)

    def _measure(self, *arguments: Any, **weights: Any) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class ConsistencyScorer(VariantScorer):
    tolerance: float | None

    def _measure(self, *arguments: Any, **weights: Any) -> float:
        return prediction_consistency(*arguments, tolerance=self.tolerance, **weights)


@dataclass(frozen=True)
class CounterfactualGapScorer(VariantScorer):
    response_method: str

    def _measure(self, *arguments: Any, **weights: Any) -> float:
        method = self.response_method
        return -counterfactual_gap(*arguments, response_method=method, **weights)


@dataclass(frozen=True)
class GroupScorer(Scorer):
    sensitive_columns: Any

    def _requested(self) -> tuple[str, ...]:
        return ("sensitive_features",) if self.sensitive_columns is None else ()

    def _groups(self, X: Any, routed: Any) -> Any:
        if routed is None and self.sensitive_columns is not None:
            return take_columns(X, self.sensitive_columns, "sensitive_columns")
        return _require(routed, "sensitive_features", "sensitive_columns")


class WorstGroupScorer(GroupScorer):
    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        groups = self._groups(X, sensitive_features)
        predict = require_method(estimator, ("predict",), "worst_group_accuracy")
        return worst_group_accuracy(
            y, predict(X), sensitive_features=groups, sample_weight=sample_weight
        )


@dataclass(frozen=True)
class DisparityScorer(GroupScorer):
    as_ratio: bool
    constraint: str
    pos_label: Any

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        groups = self._groups(X, sensitive_features)
        metric, sign = (group_ratio, 1) if self.as_ratio else (group_gap, -1)
        predict = require_method(estimator, ("predict",), metric.__name__)
        constraint = self.constraint
        # A tree's whole-number predictions would otherwise be read as classes.
        if kind_of(estimator) == "regressor" and constraint != MEAN_PREDICTION:
            check_choice("A regressor's constraint", constraint, ["demographic_parity"])
            constraint = MEAN_PREDICTION
        return sign * metric(
            y,
            predict(X),
            sensitive_features=groups,
            constraint=constraint,
            pos_label=self.pos_label,
            sample_weight=sample_weight,
        )


class LeakageScorer(GroupScorer):
    _weighted = False

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, *, sensitive_features: Any = None
    ) -> float:
        groups = self._groups(X, sensitive_features)
        return -subspace_leakage(estimator, X, sensitive_features=groups)


@dataclass(frozen=True)
class TrueNegativeScorer(GroupScorer):
    words: Any
    pos_label: Any

    def _requested(self) -> tuple[str, ...]:
        own = self.words is not None or self.sensitive_columns is not None
        return () if own else ("membership",)

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        membership: Any = None,
        sample_weight: Any = None,
    ) -> float:
        if membership is None and self.words is not None:
            swap = self.words if is_fitted(self.words) else clone(self.words).fit(X)
            membership = swap.membership(X)
        elif membership is None and self.sensitive_columns is not None:
            groups = self._groups(X, None)
            membership = check_groups(groups, count_rows(X)).codes
        _require(membership, "membership", "words= or sensitive_columns")
        predict = require_method(estimator, ("predict",), "group_true_negative_rate")
        return group_true_negative_rate(
            y,
            predict(X),
            membership=membership,
            pos_label=self.pos_label,
            sample_weight=sample_weight,
        )


@dataclass(frozen=True)
class LipschitzScorer(Scorer):
    fair_metric: Any
    quantile: float
    _weighted = False

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        ratios = lipschitz_ratio(estimator, X, fair_metric=self.fair_metric).ratios
        if not len(ratios):
            raise ValueError(
                "fair_metric puts all rows at distance 0 from each other, so there is "
                "no Lipschitz ratio. Use a metric that ignores fewer directions."
            )
        return -float(np.quantile(ratios, self.quantile))


def make_consistency_scorer(
    counterfactuals: Any = None, *, tolerance: float | None = None
) -> Scorer:
    """Make a scorer that computes :func:`prediction_consistency`.

    Parameters
    ----------
    counterfactuals : generator, default=None
        A generator such as ``ColumnSwap``, which makes variants from the raw rows of
        each fold. With ``None``, the scorer requests ``X_counterfactual`` through
        metadata routing, which must then be switched on.
    tolerance : float, default=None
        For a regressor, the largest change that still counts as the same prediction.
        ``None`` means a tenth of the standard deviation of its predictions.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    if counterfactuals is not None:
        check_generator(counterfactuals, "counterfactuals")
    check_number("tolerance", tolerance, at_least=0, also=[None])
    return ConsistencyScorer(counterfactuals, tolerance)


def make_counterfactual_gap_scorer(
    counterfactuals: Any = None, *, response_method: str = "auto"
) -> Scorer:
    """Make a scorer that computes :func:`counterfactual_gap` and negates it.

    Parameters
    ----------
    counterfactuals : generator, default=None
        A generator such as ``ColumnSwap``, which makes variants from the raw rows of
        each fold. With ``None``, the scorer requests ``X_counterfactual`` through
        metadata routing, which must then be switched on.
    response_method : str, default="auto"
        The method that gives the model's score, as in :func:`counterfactual_gap`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 0.
    """
    if counterfactuals is not None:
        check_generator(counterfactuals, "counterfactuals")
    check_choice("response_method", response_method, ("auto", *RESPONSE_METHODS))
    return CounterfactualGapScorer(counterfactuals, response_method)


def make_group_gap_scorer(
    *,
    sensitive_columns: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
) -> Scorer:
    """Make a scorer that computes :func:`group_gap` and negates it.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer requests
        ``sensitive_features`` through metadata routing, which must then be switched on.
    constraint : str, default="demographic_parity"
        The rate to compare, as in :func:`group_gap`. For a regressor, the default
        compares mean predictions.
    pos_label : label, default=None
        The favourable class, as in :func:`group_gap`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 0.
    """
    check_choice("constraint", constraint, CONSTRAINTS)
    return DisparityScorer(sensitive_columns, False, constraint, pos_label)


def make_group_ratio_scorer(
    *,
    sensitive_columns: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
) -> Scorer:
    """Make a scorer that computes :func:`group_ratio`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer requests
        ``sensitive_features`` through metadata routing, which must then be switched on.
    constraint : str, default="demographic_parity"
        The rate to compare, as in :func:`group_gap`. For a regressor, the default
        compares mean predictions.
    pos_label : label, default=None
        The favourable class, as in :func:`group_gap`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    check_choice("constraint", constraint, CONSTRAINTS)
    return DisparityScorer(sensitive_columns, True, constraint, pos_label)


def make_worst_group_accuracy_scorer(*, sensitive_columns: Any = None) -> Scorer:
    """Make a scorer that computes :func:`worst_group_accuracy`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer requests
        ``sensitive_features`` through metadata routing, which must then be switched on.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    return WorstGroupScorer(sensitive_columns)


def make_group_true_negative_rate_scorer(
    words: Any = None, *, sensitive_columns: Any = None, pos_label: Any = None
) -> Scorer:
    """Make a scorer that computes :func:`group_true_negative_rate`.

    Give the groups by either ``words`` or ``sensitive_columns``. With neither, the
    scorer requests ``membership`` through metadata routing, which must then be switched
    on.

    Parameters
    ----------
    words : WordSwap, default=None
        Each of its terms defines a group, which consists of the texts that contain that
        term.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With several columns, each
        combination of their values is a group.
    pos_label : label, default=None
        The positive class. It is required unless the labels are 0 and 1, or -1 and 1.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    if words is not None and (
        sensitive_columns is not None or not hasattr(words, "membership")
    ):
        raise ValueError(
            "words must be a WordSwap, and cannot be combined with sensitive_columns. "
            "Pass only one of the two."
        )
    return TrueNegativeScorer(sensitive_columns, words, pos_label)


def make_lipschitz_ratio_scorer(
    fair_metric: Any = None, *, quantile: float = 0.99
) -> Scorer:
    """Make a scorer that negates a quantile of :func:`lipschitz_ratio`.

    The ratios are computed over pairs of validation rows.

    Parameters
    ----------
    fair_metric : fair metric, default=None
        The distance between rows. ``None`` uses each model's own metric. If the search
        varies that metric, pass one here so that the scores are comparable.
    quantile : float, default=0.99
        The quantile of the ratios to use. A quantile of 1 is their maximum.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. A higher score means a smoother model.
    """
    check_number("quantile", quantile, at_least=0, at_most=1)
    return LipschitzScorer(fair_metric, quantile)


def make_subspace_leakage_scorer(*, sensitive_columns: Any = None) -> Scorer:
    """Make a scorer that computes :func:`subspace_leakage` and negates it.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer requests
        ``sensitive_features`` through metadata routing, which must then be switched on.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 0.
    """
    return LeakageScorer(sensitive_columns)
