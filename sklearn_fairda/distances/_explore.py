"""The fair metric that best tells comparable pairs from incomparable ones."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from .._data.groups import encode_labels
from .._data.numeric import check_rows_like
from .._data.rows import (
    Matrix,
    check_length,
    column_names,
    dense,
    in_form_of,
    join_rows,
    stack_rows,
)
from .._data.scaling import measured
from .._data.side_data import warn_missing
from .._math.geometry import Geometry
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, parameters
from .._utils.memory import require_memory
from .._utils.params import check_number
from .._utils.randomness import own_generator
from .._utils.warnings import warn
from ._evidence import find_evidence
from ._metric import DOCS, FairMetric


@documented(**DOCS)
@parameters
class ExploreMetric(FairMetric):
    """Fair metric that is learned from comparable and incomparable pairs (EXPLORE).

    Two rows are *comparable* if they should get the same prediction. This metric learns
    a full Mahalanobis matrix under which comparable pairs are close and other pairs are
    far apart [1]_. Use ``fit_pairs`` if someone has judged pairs of rows. Use ``fit``
    if you have variants, which are copies of rows that differ only in ways that should
    not matter.

    Parameters
    ----------
    max_pairs : int, default=10000
        The maximum number of comparable pairs that ``fit`` uses. It draws the same
        number of incomparable pairs.
    max_iter : int, default=500
        The maximum number of gradient steps.
    tol : float, default=1e-5
        Training stops when a step improves the mean log-likelihood by less than this.
    random_state : int, RandomState or None, default=0
        Controls which pairs ``fit`` draws.
    {standardize}

    Attributes
    ----------
    n_iter_ : int
        The number of gradient steps that were taken. It is at least 1.

    Notes
    -----
    The squared distance is ``D = (x - x')ᵀ Σ (x - x')``, and a pair is modelled as
    comparable with probability ``2 / (1 + exp(D))``. The log-likelihood is concave in
    ``Σ``, and is maximised by projected gradient steps. Each step needs an
    eigendecomposition of a square matrix with ``n_features`` rows.

    References
    ----------
    .. [1] Mukherjee, Yurochkin, Banerjee and Sun (2020). Two simple ways to learn
       individual fairness metrics from data.
    """

    max_pairs: int = 10_000
    max_iter: int = 500
    tol: float = 1e-5
    random_state: Any = 0
    standardize: bool = True

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, *, X_counterfactual: Any = None) -> Self:
        """Learn the metric from rows and their variants.

        A row and one of its variants are taken to be a comparable pair. Random pairs of
        rows are taken to be incomparable.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,), default=None
            The labels. If they are given, each incomparable pair is drawn from two
            different classes.
        {X_counterfactual}
            Without variants, the metric warns and is the Euclidean distance.

        Returns
        -------
        {self}
        """
        self._check_parameters()
        rng = own_generator(self.random_state)
        data = self._start_fit(X, X_counterfactual=X_counterfactual)
        variants = data.variants
        if variants is None or not (variants.values != data.X[variants.rows]).sum():
            lacking = "X_counterfactual that differs from X"
            warn_missing(self, lacking, "it is the Euclidean distance")
            self.geometry_, self.n_iter_ = Geometry.euclidean(data.X.shape[1]), 1
            return self
        if (n_rows := data.X.shape[0]) < 2:
            raise ValueError(
                "X has 1 sample, but ExploreMetric needs at least 2 to draw "
                "incomparable pairs. Pass more rows."
            )
        labels = np.arange(n_rows)
        if y is not None and (codes := encode_labels(y, n_rows, name="y").codes).any():
            labels = codes
        chosen = rng.permutation(len(variants.rows))[: self.max_pairs]
        first, second = _pairs_across(labels, len(chosen), rng)
        alike = variants.values[chosen] - data.X[variants.rows[chosen]]
        deltas = stack_rows([alike, data.X[first] - data.X[second]])
        return self._learn(deltas, np.arange(2 * len(chosen)) < len(chosen))

    @all_or_nothing
    def fit_pairs(self, X1: ArrayLike, X2: ArrayLike, comparable: ArrayLike) -> Self:
        """Learn the metric from pairs that have been judged comparable or not.

        An estimator refits its ``fair_metric``. To prevent that, wrap the fitted metric
        in ``FrozenEstimator`` before you pass it on. If the comparable pairs differ as
        the others do, up to chance, the metric warns and is the Euclidean distance.

        Parameters
        ----------
        X1, X2 : {array-like, sparse matrix} of shape (n_pairs, n_features)
            The first and the second row of each pair.
        comparable : array-like of shape (n_pairs,)
            1 if the two rows should get the same prediction, and 0 otherwise.

        Returns
        -------
        {self}
        """
        self._check_parameters()
        first = self._start_fit(X1).X
        if self.view_ is None:
            second = check_rows_like(first, column_names(X1), X2, "X2")
            second = measured(second, self.scaling_)
        else:
            self.view_.values(X2, "X2")  # it must have the same columns
            # A level may occur only in the second rows.
            both = self._start_fit(join_rows(X1, in_form_of(X1, X2, "X2"))).X
            first, second = np.split(both, [len(first)])
        check_length("X2", second.shape[0], first.shape[0], of="X1")
        verdicts = encode_labels(comparable, first.shape[0], name="comparable", of="X1")
        if verdicts.labels != [0, 1]:
            raise ValueError(
                "comparable must hold both 0 and 1, and nothing else; got the values "
                f"{verdicts.labels[:5]}."
            )
        return self._learn(first - second, verdicts.codes == 1, are_judged=True)

    def _check_parameters(self) -> None:
        check_number("max_pairs", self.max_pairs, at_least=1, integer=True)
        check_number("max_iter", self.max_iter, at_least=1, integer=True)
        check_number("tol", self.tol, at_least=0)

    def _learn(
        self, deltas: Matrix, comparable: np.ndarray, *, are_judged: bool = False
    ) -> Self:
        n_pairs, n_features = deltas.shape
        require_memory(
            8 * n_features * (3 * n_pairs + 6 * n_features),
            f"ExploreMetric on {n_pairs} pairs of {n_features} features",
            "Lower max_pairs, or use CounterfactualMetric, which needs less memory.",
        )
        deltas = dense(deltas).astype(np.float64)
        if are_judged and not _tell_pairs_apart(deltas, comparable):
            warn(
                "ExploreMetric found no evidence that the comparable pairs differ in "
                "other ways than the rest, so it is the Euclidean distance. Pass more "
                "pairs."
            )
            self.geometry_, self.n_iter_ = Geometry.euclidean(n_features), 1
            return self
        matrix, self.n_iter_ = maximise_likelihood(
            deltas, comparable, self.max_iter, self.tol
        )
        self.geometry_ = Geometry.from_matrix(matrix)
        return self


def _tell_pairs_apart(deltas: np.ndarray, comparable: np.ndarray) -> bool:
    """Whether the size of a difference, along a feature or a principal axis, does.

    Without such evidence the likelihood would still make some direction free.
    """
    values, axes = linalg.eigh(deltas.T @ deltas)
    along = deltas @ axes[:, values > 1e-10 * values[-1]]
    sizes = np.abs(np.hstack([deltas, along]))
    return len(find_evidence(sizes, comparable, 1)[0]) > 0


def _pairs_across(
    labels: np.ndarray, n_pairs: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs of rows whose ``labels`` (codes) differ."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    first = rng.randint(len(labels), size=n_pairs)
    own_end, own_size = np.cumsum(sizes)[labels[first]], sizes[labels[first]]
    # In sorted order, the other labels follow a row's own block, wrapping around.
    return first, order[(own_end + rng.randint(len(labels) - own_size)) % len(labels)]


def explore_objective(
    matrix: np.ndarray, deltas: np.ndarray, comparable: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean negative log-likelihood of the pairs, and its gradient in ``Σ``."""
    squared = np.maximum(np.einsum("ij,ij->i", deltas @ matrix, deltas), 1e-10)
    losses = np.where(
        comparable, np.logaddexp(0, squared) - np.log(2), -np.log(np.tanh(squared / 2))
    )
    slopes = np.where(comparable, expit(squared), -1 / np.sinh(squared.clip(max=700)))
    return losses.mean(), (deltas.T * slopes) @ deltas / len(deltas)


def maximise_likelihood(
    deltas: np.ndarray, comparable: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, int]:
    """``Σ`` and the steps taken, by projected gradient descent with backtracking."""
    scale = np.square(deltas).sum(axis=1).mean() or 1.0
    deltas = deltas / np.sqrt(scale)
    matrix, step = np.eye(deltas.shape[1]), 1.0
    loss, gradient = explore_objective(matrix, deltas, comparable)
    for n_iter in range(1, max_iter + 1):
        step *= 4
        while True:
            values, vectors = linalg.eigh(matrix - step * gradient)
            trial = (vectors * values.clip(min=0)) @ vectors.T
            trial_loss, trial_gradient = explore_objective(trial, deltas, comparable)
            move = trial - matrix
            promised = np.vdot(gradient, move) + np.vdot(move, move) / (2 * step)
            if trial_loss <= loss + promised + 1e-14 or step < 1e-12:
                break
            step /= 2
        gain = loss - trial_loss
        matrix, loss, gradient = trial, trial_loss, trial_gradient
        if gain <= tol:
            return matrix / scale, n_iter
    warn(
        f"ExploreMetric had not converged after max_iter={max_iter} steps. Raise "
        "max_iter or tol.",
        ConvergenceWarning,
    )
    return matrix / scale, max_iter
