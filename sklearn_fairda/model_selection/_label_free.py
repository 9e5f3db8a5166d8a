"""Scorers that estimate a score on the target domain without its labels."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.metrics import get_scorer

from .._data.encoder import RowEncoder
from .._data.rows import Matrix, count_rows
from .._data.side_data import target_domains
from .._shift.domains import rows_like
from .._shift.overlap import capped, source_log_odds
from .._shift.scores import N_FOLDS
from .._utils.models import last_step, logits_of
from .._utils.params import check_model, check_number
from .._utils.scorer import Scorer
from .._utils.warnings import warn

_FEWEST_EFFECTIVE_ROWS = 10
_LOG_ODDS_RANGE = np.log([1e-12, 1e6])


def importance_weighted_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    domains: tuple[Any, ...],
    scorer: Any,
    domain_classifier: Any,
    flattening: float,
) -> float:
    """The mean, over the target ``domains``, of the score with importance weights."""
    seen, scores = last_step(estimator, X)[1], []
    for X_target in domains:
        source, target = _features(seen, last_step(estimator, X_target)[1])
        weights = _weights(source, target, domain_classifier, flattening)
        scores.append(scorer(estimator, X, y, sample_weight=weights))
    return float(np.mean(scores))


def _features(X: Any, X_target: Any) -> list[Matrix]:
    """Both domains as numbers.

    Columns that the model ignores count too: the labels may depend on them, and a
    candidate must not look better for being blind to the shift.
    """
    X = rows_like(X, X, "X")
    X_target = rows_like(X, X_target, "X_target")
    if sparse.issparse(X):
        return [X.astype(np.float64), X_target.astype(np.float64)]
    encoder = RowEncoder.fit(X)
    return [encoder.encode(X), encoder.encode(X_target, "X_target")]


def _weights(
    source: Matrix, target: Matrix, classifier: Any, flattening: float
) -> np.ndarray:
    """The importance weight of each source row; warns if they cannot be trusted."""
    odds = np.exp(source_log_odds(source, target, classifier).clip(*_LOG_ODDS_RANGE))
    weights = odds**flattening
    effective = weights.sum() ** 2 / np.square(weights).sum()
    too_few = effective < min(_FEWEST_EFFECTIVE_ROWS, len(weights) / 2)
    # The default's odds add up to the number of target rows that the source covers.
    apart = classifier is None and odds.sum() < 0.1 * count_rows(target)
    if flattening and (too_few or apart):
        warn(
            f"The importance weights leave only {effective:.1f} effective rows of "
            f"{len(weights)}{', all unlike the target' * bool(apart)}. X_target "
            "hardly overlaps X, so the score is unreliable. Lower flattening, or "
            "use make_confidence_scorer."
        )
    return capped(weights)


def confidence_score(
    estimator: Any, X: Any, y: Any, *, domains: tuple[Any, ...]
) -> float:
    """The mean, over the target ``domains``, of the thresholded confidence."""
    if y is None:
        raise ValueError("This scorer needs the labels y of the validation rows X.")
    source, *targets = (
        _log_odds_of_best(logits_of(estimator, rows)) for rows in (X, *domains)
    )
    n_wrong = int(np.count_nonzero(estimator.predict(X) != np.ravel(y)))
    scores = [_share_above(source, n_wrong, target) for target in targets]
    return float(np.mean(scores))


def _log_odds_of_best(logits: np.ndarray) -> np.ndarray:
    """The log-odds of the likeliest class, which keep apart probabilities near 1."""
    logits = np.sort(logits, axis=1)
    return logits[:, -1] - logsumexp(logits[:, :-1], axis=1)


def _share_above(source: np.ndarray, n_wrong: int, target: np.ndarray) -> float:
    """The share of ``target`` confidences above the source's ``n_wrong`` lowest."""
    if n_wrong == len(source):
        return 0.0
    threshold = np.sort(source)[n_wrong]
    # Rows at the threshold count as right in the share that they do in the source;
    # trees and constant models have many such ties.
    n_right_ties = np.count_nonzero(source <= threshold) - n_wrong
    share = n_right_ties / np.count_nonzero(source == threshold)
    return float(np.mean(target > threshold) + share * np.mean(target == threshold))


def _check_domains(X_target: Any) -> tuple[Any, ...]:
    domains = target_domains(X_target)
    if not domains or min(map(count_rows, domains)) < N_FOLDS:
        raise ValueError(
            f"X_target must hold at least {N_FOLDS} unlabelled rows of each target "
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
    that was fitted on other rows. The weights are capped at their mean times the cube
    root of the number of rows.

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
        last step. In a table, numbers are standardised, categories are one-hot encoded,
        missing values are marked and identifiers are left out. ``None`` means a
        logistic regression.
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
    if domain_classifier is not None:
        check_model("domain_classifier", domain_classifier, "predict_proba")
    options = {
        "domains": _check_domains(X_target),
        "scorer": get_scorer(scoring),
        "domain_classifier": domain_classifier,
        "flattening": flattening,
    }
    return Scorer(importance_weighted_score, options, weighted=False)


def make_confidence_scorer(X_target: Any) -> Scorer:
    """Make a scorer that estimates target accuracy from a classifier's confidence.

    The method is average thresholded confidence (ATC). It picks a confidence threshold
    such that the share of validation rows above it equals the validation accuracy. The
    score is the share of target rows above that threshold.

    It assumes that confidence means the same in both domains, so a model that is
    confidently wrong on the target gets a high score. Use it to rank candidates, and
    never as the target's accuracy, which ``diagnose_shift`` measures from a few labels.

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
    options = {"domains": _check_domains(X_target)}
    return Scorer(confidence_score, options, weighted=False)
