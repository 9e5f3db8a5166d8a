"""Proofs that no fairly similar input changes a row's label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.memory import row_blocks
from .._base.params import check_number
from ._neighbourhood import Neighbourhood
from ._subject import Subject

# The proof is about exact arithmetic, and a model may predict in float32.
_ROUNDING = 1e-5
_ATTACK_STEPS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """What :func:`certify_individual_fairness` proved; ``print`` it for a summary.

    A row that is neither certified nor refuted is undecided.

    Attributes
    ----------
    certified : ndarray of bool, shape (n_samples,)
        Where no input in the neighbourhood has another label.
    refuted : ndarray of bool, shape (n_samples,)
        Where an attack found one that has.
    counterexamples : ndarray of shape (n_refuted, n_features)
        Those inputs, in the metric's space and in the order of the rows.
    feature_names : list of str
        The columns of that space.
    margins : ndarray of shape (n_samples,)
        A lower bound, over the neighbourhood, on the lead of the predicted class's
        score over every other class's.
    eps, reach : float
        The neighbourhood.
    """

    certified: np.ndarray
    refuted: np.ndarray
    counterexamples: np.ndarray
    feature_names: list[str]
    margins: np.ndarray
    eps: float
    reach: float

    def __repr__(self) -> str:
        undecided = ~(self.certified | self.refuted)
        return (
            f"Of {len(undecided)} rows, within eps={self.eps:g} and "
            f"reach={self.reach:g}: {self.certified.mean():.1%} certified, "
            f"{self.refuted.mean():.1%} refuted, {undecided.mean():.1%} undecided."
        )


def certify_individual_fairness(
    estimator: Any,
    X: Any,
    *,
    fair_metric: Any,
    eps: float,
    reach: float,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
) -> Certificate:
    """Prove, row by row, that no input in a fair neighbourhood changes the label.

    The neighbourhood of ``x`` is every ``x + a + b`` in which ``a`` lies along the
    metric's free directions with ``‖a‖ ≤ reach``, and ``b`` is orthogonal to them
    with ``d(x, x + b)² ≤ eps``. For a soft ``CounterfactualMetric``, which has no
    free direction, ``a`` is at most ``reach`` standard deviations of the variants.

    Parameters
    ----------
    estimator : fitted classifier, pipeline or search
        The model, of this library or of scikit-learn, must be linear (the result is
        exact), an RBF machine (bounded through its RKHS norm) or a ReLU network
        (bounded by linear relaxation). ``SVC`` must be binary.
    X : array-like of shape (n_samples, ...)
        Rows, as ``estimator.predict`` takes them.
    fair_metric : fair metric or None
        As in :func:`audit_individual_fairness`.
    eps : float
        The budget of squared fair distance.
    reach : float
        The longest move along free directions, in the units of the features.
    sensitive_features, X_counterfactual : array-like, default=None
        Side data of ``X`` for fitting ``fair_metric``.

    Returns
    -------
    Certificate
        With the masks ``certified`` and ``refuted``.
    """
    check_number("eps", eps, at_least=0)
    check_number("reach", reach, at_least=0)
    subject = Subject.of(
        estimator, X, fair_metric, sensitive_features, X_counterfactual
    )
    _check_certifiable(subject)
    rows, formula = subject.rows, subject.formula
    around = Neighbourhood(subject.geometry, eps, reach, subject.maps)
    classes, labels = np.asarray(subject.model.classes_), subject.predict(rows)
    margins, certified = np.empty(len(rows)), np.empty(len(rows), dtype=bool)
    for block in row_blocks(len(rows), formula.width + formula.bound_width):
        inputs = subject.project(rows[block])
        scores = formula.forward(inputs)[0]
        bounds = formula.lower_bounds(inputs, _contrasts(scores), around)
        margins[block] = bounds.min(axis=1)
        clear = margins[block] > _ROUNDING * np.abs(scores).max(axis=1)
        certified[block] = clear & (classes[scores.argmax(axis=1)] == labels[block])

    attacked, refuted = rows[~certified], np.zeros_like(certified)
    if len(attacked):
        for block in row_blocks(len(attacked), formula.width):
            attacked[block] = _attack(subject, attacked[block], around)
        refuted[~certified] = subject.predict(attacked) != labels[~certified]
    found = attacked[refuted[~certified]]
    names = subject.feature_names
    return Certificate(certified, refuted, found, names, margins, eps, reach)


def _check_certifiable(subject: Subject) -> None:
    has_decision = hasattr(subject.model, "decision_function")
    output = "decision_function" if has_decision else "predict_proba"
    if not (hasattr(subject.formula, "lower_bounds") and subject.formula_gives(output)):
        raise ValueError(
            f"{type(subject.model).__name__} cannot be certified. Certificates cover "
            "linear classifiers, RBF machines (SVC with two classes) and ReLU "
            "networks (without a module of your own), of scikit-learn or of this "
            "library. audit_individual_fairness takes any classifier."
        )


def _contrasts(scores: np.ndarray) -> np.ndarray:
    """For each row and each rival class, the weights that give the winner's lead."""
    n_classes = scores.shape[1]
    winners = scores.argmax(axis=1)[:, np.newaxis]
    rivals = (winners + np.arange(1, n_classes)) % n_classes
    return np.eye(n_classes)[winners] - np.eye(n_classes)[rivals]


def _attack(subject: Subject, rows: np.ndarray, around: Neighbourhood) -> np.ndarray:
    """The neighbour with the least lead that Frank–Wolfe steps find for each row.

    The first step goes all the way to the boundary, which solves a linear model.
    """
    forward = subject.formula.forward
    best, least = rows.copy(), np.full(len(rows), np.inf)
    for contrast in _contrasts(subject.forward(rows)[0]).transpose(1, 0, 2):
        moves = np.zeros_like(rows)
        for turn in range(_ATTACK_STEPS + 1):
            scores, gradient = forward(subject.project(rows + moves))
            lead = np.sum(scores * contrast, axis=1)
            lower = lead < least
            best[lower], least[lower] = (rows + moves)[lower], lead[lower]
            moves += (around.best_move(-gradient(contrast)) - moves) * 2 / (turn + 2)
    return best
