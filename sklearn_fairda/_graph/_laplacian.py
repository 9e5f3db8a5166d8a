"""Linear and kernel models with a graph Laplacian penalty."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from .._data.side_data import FitData, encode_classes, warn_missing
from .._data.weights import label_weights
from .._math.expansion import NEW_ROWS, KernelClassifierMixin
from .._utils.docs import documented
from .._utils.estimator import parameters
from .._utils.models import two_columns
from .._utils.params import check_flag, check_number
from .._utils.warnings import warn
from ._estimator import DOCS
from ._features import require_room
from ._objective import solve_kernel_ridge, solve_logistic, solve_squared
from ._penalized import LaplacianModel
from ._within_class import align_classes

_PARAMETERS = """
    penalty_weight : float or "auto", default="auto"
        The weight of the graph penalty ``R``. At 0 the model has no such penalty.
        "auto" fits a linear pilot model, and chooses a weight at which that model keeps
        most of its fit. With only ``sensitive_columns`` to go by, it is at most 1.
    {sensitive_columns}
    {fair_metric}
    {standardize}
    {graph}
    normalize_graph : bool, default=True
        Whether to rescale the edge weights so that they average 1 over all pairs of
        rows. ``R`` is then about half the mean squared difference of ``f`` along an
        edge, for any number of rows. ``False`` gives the scale of the paper.
    device : str, default="cpu"
        Where the exact ``n_neighbors`` search runs: "cpu", "cuda", "cuda:N", or "auto"
        for a GPU if there is one.
    edges : {"all", "cross"}, default="all"
        Which rows may be joined. With "all", any two of the ``n`` rows may be, and
        ``R = fᵀLf / n²``. With "cross", edges run only between the ``n_s`` labelled
        rows and the ``n_t`` others, and ``R = fᵀLf / (2 n_s n_t)``. "auto" in
        ``neighbor_search`` then uses the index only if both exceed 100,000.
    alpha : float, default=1e-4
        The strength of the L2 regularisation. It multiplies ``‖f‖²``, the squared norm
        in the kernel's function space, which is for the linear kernel that of the
        coefficients of the measured columns.
    kernel : str or callable, default="linear"
        The kernel: a name or a callable as in ``SVC``, or a kernel from
        ``sklearn.gaussian_process.kernels``. Only a named kernel gets standardised
        numbers. With "precomputed", the graph uses the distance that the kernel
        defines, and rows of weight 0 serve as unlabelled rows.
    gamma : float, "scale" or "auto", default="scale"
        The coefficient of the kernel, as in ``SVC``. With ``standardize``, "scale"
        ignores the columns' means if the kernel does.
    degree : int, default=3
        The degree of the polynomial kernel, as in ``SVC``.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels, as in ``SVC``.
    n_components : int, default=None
        The number of landmark rows in a Nyström approximation of the kernel. ``None``
        uses the exact kernel.
    fit_intercept : bool or "auto"
        Whether to add an intercept, which ``alpha`` does not shrink. "auto" adds one
        only for the linear kernel. The default is ``True`` for the regressor, and
        "auto" for the classifier.
    random_state : int, RandomState or None, default=None
        The seed for choosing the Nyström landmarks. The graph does not depend on it.
"""
_ATTRIBUTES = """
    X_fit_ : ndarray or sparse matrix of shape (n_basis, n_features)
        The distinct rows given to ``fit``, or the Nyström landmarks among them, for
        any kernel but the linear one.
    view_ : TableView or None
        What encodes a raw table and leaves out ``sensitive_columns``. Its
        ``feature_names`` name the columns of ``X_fit_``, or a raw table's ``coef_``.
    scale_ : ndarray of shape (n_features,) or None
        What ``x`` is divided by before a kernel other than the linear one gets it, as
        ``X_fit_`` was. For complete numbers, ``coef_`` is in the units of your columns.
    gamma_ : float
        The value of the kernel's ``gamma`` that was used.
    fair_metric_ : object
        The fitted fair metric.
    penalty_weight_ : float
        The value of ``penalty_weight`` that was used. It is 0 if the fit needed no
        graph, and the graph's three attributes are then absent.
    {graph_attributes}
"""
_documented = documented(
    **DOCS | {"X": NEW_ROWS}, parameters=_PARAMETERS, attributes=_ATTRIBUTES
)


@_documented
@parameters
class LaplacianFairRegressor(MultiOutputMixin, RegressorMixin, LaplacianModel):
    """Ridge regression that gives similar rows similar predictions.

    ``fit`` builds a graph that joins the rows, labelled or not, that are near in the
    fair metric. It then finds the linear or kernel model ``f`` that minimises
    ``mean((f(X) - y)²) + penalty_weight * R(f) + alpha * ‖f‖²`` [1]_. The graph penalty
    ``R``, or roughness, is a weighted sum of the squared differences of ``f`` between
    joined rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        The coefficients of the features. Only the linear kernel has them.
    dual_coef_ : ndarray of shape (n_basis,) or (n_basis, n_outputs)
        The coefficients in ``f(x) = k(x, X_fit_) @ dual_coef_ + intercept_``, for the
        other kernels.
    intercept_ : float or ndarray of shape (n_outputs,)
        The intercept, or 0 if none is fitted.
    {attributes}

    References
    ----------
    .. [1] Mukherjee, Petersen, Yurochkin and Sun (2022). Domain adaptation meets
       individual fairness. And they get along.
    """

    def _fit_function(self, data: FitData) -> None:
        given = check_array(data.y, ensure_2d=False, dtype=np.float64, input_name="y")
        rows, kernel = self._fit_nodes(data), self._kernel_
        y, weights = rows.pool(given.reshape(len(given), -1), data.weights)
        # These kernels are surely valid, and such an alpha is far above their rounding.
        is_safe = kernel.is_named("rbf", "laplacian") and self.alpha >= 1e-8
        if is_safe and self.n_components is None:
            require_room(kernel, basis := self._inputs(rows.X), None, n_squares=0.5)
            penalties = self._penalties(rows, y, weights)
            coef, intercept = solve_kernel_ridge(kernel, basis, y, weights, penalties)
        else:
            problem, (_, basis, to_coef) = self._build_problem(rows, y, weights)
            theta, intercept = problem.split(solve_squared(problem, y))
            coef = to_coef(theta)
        if given.ndim == 1:
            coef, intercept = coef[:, 0], intercept[0]
        self._store_expansion(basis, coef, intercept)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the response of each row.

        {rows_to_responses}
        """
        return self._scores(X)


@_documented
@parameters
class LaplacianFairClassifier(ClassifierMixin, KernelClassifierMixin, LaplacianModel):
    """Logistic regression that gives similar rows similar logits.

    The linear or kernel model ``f`` minimises
    ``mean cross-entropy + penalty_weight * R(f) + alpha * ‖f‖²``, where ``R`` is the
    graph penalty of :class:`LaplacianFairRegressor`. For two classes, ``f`` is the
    log-odds. For more, it has one logit for each class, and both penalties are summed
    over the classes.

    Parameters
    ----------
    {parameters}
    within_class : bool, default=False
        Whether to also align each class between ``X`` and ``X_target``. The target rows
        get pseudo-labels, which assume the class proportions of ``y``. The objective
        gains the squared difference between a class's mean ``f`` in the two domains,
        averaged over the classes in those proportions.
    class_weight : dict or "balanced", default=None
        A weight for each class, which multiplies ``sample_weight``. "balanced" gives
        all classes the same total weight.
    tol : float, default=1e-6
        L-BFGS stops when no entry of the preconditioned gradient is larger than this.
    max_iter : int, default=1000
        The maximum number of L-BFGS iterations.

    Attributes
    ----------
    {classes_}
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients of the features. Only the linear kernel has them.
    dual_coef_ : ndarray of shape (n_basis, 1) or (n_basis, n_classes)
        The coefficients in ``f(x) = k(x, X_fit_) @ dual_coef_ + intercept_``, for the
        other kernels.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercept, or 0 if none is fitted.
    {attributes}
    pseudo_labels_ : ndarray of shape (n_target,)
        The class that each target row was aligned with, if ``within_class=True``.
    n_iter_ : int
        The number of iterations that L-BFGS took.
    """

    # Far from the labelled rows a kernel fades, and an intercept alone would decide.
    fit_intercept: bool | str = "auto"
    within_class: bool = False
    class_weight: Any = None
    tol: float = 1e-6
    max_iter: int = 1000

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("within_class", self.within_class)
        check_number("tol", self.tol, above=0)
        check_number("max_iter", self.max_iter, at_least=1, integer=True)

    def _fit_function(self, data: FitData) -> None:
        self.classes_, codes = encode_classes(data.y)
        classes, given = self.classes_.tolist(), data.sample_weight
        weights = label_weights(self.class_weight, classes, codes, given)
        weights = np.ones(len(codes)) if weights is None else weights
        if self.within_class:
            self._check_target(data)
        rows = self._fit_nodes(data)
        truth, weights = rows.pool(codes[:, None] == np.arange(len(classes)), weights)
        problem, features = self._build_problem(rows, truth, weights)
        if self.within_class and data.targets:
            problem, guessed = align_classes(
                problem, features.values, rows, self._own_data(data), codes
            )
            self.pseudo_labels_ = self.classes_[guessed]
        theta, self.n_iter_, left = solve_logistic(
            problem, truth, tol=self.tol, max_iter=self.max_iter
        )
        if left > self.tol:
            warn(
                f"L-BFGS stopped after {self.n_iter_} iterations with a gradient of "
                f"{left:.1e}, above tol={self.tol}. Raise max_iter, alpha or tol.",
                ConvergenceWarning,
            )
        theta, intercept = problem.split(theta)
        self._store_expansion(features.basis, features.to_coef(theta), intercept)

    def _check_target(self, data: FitData) -> None:
        n_rows = sum(rows.shape[0] for rows in data.targets)
        if not n_rows:
            warn_missing(self, "X_target", "within_class=True aligns nothing")
        elif n_rows < (fewest := 5 * len(self.classes_)):
            raise ValueError(
                f"within_class=True needs {fewest} rows of X_target, five for each "
                f"class; got {n_rows}. Pass more, or set within_class=False."
            )

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class.

        {rows_to_probabilities}
        """
        return softmax(two_columns(self._scores(X)), axis=1)
