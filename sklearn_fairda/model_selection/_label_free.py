"""Scorers that estimate a score on the target domain without its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.utils import check_array

from .._data.rows import check_same_columns, column_names, count_rows, stack_rows
from .._data.side_data import target_domains
from .._data.table import TableView, needs_view
from .._shift.domains import column_scales, divide_columns
from .._shift.forecast import log_odds_of_best, thresholded_confidence
from .._utils.models import last_step, logits_of
from .._utils.params import check_number
from .._utils.warnings import warn
from ..metrics._scorers import Scorer

_FOLDS = 3
_FEWEST_EFFECTIVE_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class _TargetScorer(Scorer):
    """The mean, over the target domains, of an estimate for each."""

    domains: tuple[Any, ...]
    _weighted = False

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        estimates = [self._estimate(estimator, X, y, rows) for rows in self.domains]
        return float(np.mean(estimates))

    def _estimate(self, estimator: Any, X: Any, y: Any, X_target: Any) -> float:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class _ImportanceWeightedScorer(_TargetScorer):
    scorer: Any
    domain_classifier: Any
    flattening: float

    def _estimate(self, estimator: Any, X: Any, y: Any, X_target: Any) -> float:
        source, target = _features(
            last_step(estimator, X)[1], last_step(estimator, X_target)[1]
        )
        odds = _odds_of_target(self.domain_classifier, source, target)
        weights = odds**self.flattening
        effective = weights.sum() ** 2 / np.square(weights).sum()
        too_few = effective < min(_FEWEST_EFFECTIVE_ROWS, len(weights) / 2)
        # The default's odds add up to the number of target rows that the source covers.
        apart = self.domain_classifier is None and odds.sum() < 0.1 * count_rows(target)
        if self.flattening and (too_few or apart):
            warn(
                f"The importance weights leave only {effective:.1f} effective rows of "
                f"{len(weights)}{', all unlike the target' * bool(apart)}. X_target "
                "hardly overlaps X, so the score is unreliable. Lower flattening, or "
                "use make_confidence_scorer."
            )
        # A few rows must not decide. The cap grows with the rows, so its bias fades.
        weights = weights.clip(max=weights.mean() * np.cbrt(len(weights)))
        return self.scorer(estimator, X, y, sample_weight=weights / weights.mean())


def _features(source: Any, target: Any) -> tuple[Any, Any]:
    """Both domains as numbers; raw tables are taken in the source's measuring view."""
    if needs_view(source) or needs_view(target):
        view = TableView.fit(source)
        return view.encode(source), view.encode(target, "X_target")
    check_same_columns("X_target", column_names(target), column_names(source))
    source, target = (
        check_array(rows, accept_sparse="csr", dtype=np.float64, input_name=name)
        for name, rows in (("X", source), ("X_target", target))
    )
    if source.shape[1] != target.shape[1]:
        raise ValueError(
            f"X_target has {target.shape[1]} features, but X has {source.shape[1]}. "
            "Give both the same columns."
        )
    return source, target


def _rescaled(rows: Any) -> Any:
    """Standardise the features, except that columns of two values keep their scale.

    Scaling up a rare level would give its rows huge odds.
    """
    scales = column_scales(rows, of_two_values=1, least_range=0)
    centred = rows if sparse.issparse(rows) else rows - rows.mean(axis=0)
    return divide_columns(centred, scales)


def _odds_of_target(classifier: Any, source: Any, target: Any) -> np.ndarray:
    """The cross-fitted density ratio at each source row, up to a constant factor."""
    rows = stack_rows([source, target])
    if classifier is None:
        # Each feature adds noise to the odds, so many need a stronger penalty.
        strength = float(np.clip(50 / rows.shape[1], 0.1, 1))
        rows, classifier = (
            _rescaled(rows),
            LogisticRegression(C=strength, max_iter=1000),
        )
    is_target = np.arange(rows.shape[0]) >= source.shape[0]
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    chance = cross_val_predict(
        classifier, rows, is_target, cv=folds, method="predict_proba"
    )[~is_target, 1].clip(1e-12, 1 - 1e-6)
    return chance / (1 - chance)


class _ConfidenceScorer(_TargetScorer):
    def _estimate(self, estimator: Any, X: Any, y: Any, X_target: Any) -> float:
        source, target = (
            log_odds_of_best(logits_of(estimator, x)) for x in (X, X_target)
        )
        n_wrong = np.count_nonzero(estimator.predict(X) != np.ravel(y))
        return thresholded_confidence(source, int(n_wrong), target)


def _check_domains(X_target: Any) -> tuple[Any, ...]:
    domains = target_domains(X_target)
    if not domains or min(map(count_rows, domains)) < _FOLDS:
        raise ValueError(
            f"X_target must hold at least {_FOLDS} unlabelled rows of each target "
            "domain, in the form of X."
        )
    return domains


def make_importance_weighted_scorer(
    X_target: Any,
    scoring: Any = "accuracy",
    *,
    domain_classifier: Any = None,
    flattening: float = 1.0,
) -> Scorer:
    """Make a scorer that estimates a score on the target by importance weighting.

    The scorer gives more weight to the validation rows that look like target rows. A
    classifier is trained to tell target rows from validation rows. Each validation row
    is then weighted by its odds of being a target row, as predicted by a classifier
    that was fitted on other rows.

    The estimate is valid if only the distribution of ``X`` has changed (covariate
    shift), and if the source has rows wherever the target does.

    Parameters
    ----------
    X_target : array-like or tuple of them
        Unlabelled target rows, in the same form as ``X``. A tuple holds several target
        domains, whose scores are averaged.
    scoring : str or scorer, default="accuracy"
        The score to estimate. It can be any scikit-learn scorer that takes
        ``sample_weight``, for classification or regression.
    domain_classifier : classifier with ``predict_proba``, default=None
        The classifier that tells the domains apart. It gets the input of a pipeline's
        last step, with categories one-hot encoded and missing values marked. ``None``
        means a logistic regression, for which all features are standardised except
        those with only two values.
    flattening : float, default=1.0
        The power, between 0 and 1, to which the weights are raised. A lower value gives
        an estimate with less variance and more bias, and 0 gives ordinary validation.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. It warns if the domains hardly overlap.
    """
    check_number("flattening", flattening, at_least=0, at_most=1)
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be a name or a scorer; got {scoring!r}.")
    if not (domain_classifier is None or hasattr(domain_classifier, "predict_proba")):
        raise ValueError(
            f"domain_classifier must have predict_proba; got {domain_classifier!r}."
        )
    return _ImportanceWeightedScorer(
        _check_domains(X_target), get_scorer(scoring), domain_classifier, flattening
    )


def make_confidence_scorer(X_target: Any) -> Scorer:
    """Make a scorer that estimates target accuracy from a classifier's confidence.

    The method is average thresholded confidence (ATC). It picks a confidence threshold
    such that the share of validation rows above it equals the validation accuracy. The
    score is the share of target rows above that threshold.

    The domains need not overlap. However, a model that is confidently wrong on the
    target gets a high score.

    Parameters
    ----------
    X_target : array-like or tuple of them
        Unlabelled target rows, in the same form as ``X``. A tuple holds several target
        domains, whose scores are averaged.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. It works with classifiers that have
        ``predict_proba`` or ``decision_function``.
    """
    return _ConfidenceScorer(_check_domains(X_target))
