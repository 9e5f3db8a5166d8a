"""Fitting and predicting, for any of the three losses."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from .._data.degenerate import warn_if_degenerate
from .._data.limit import GroupLimit
from .._data.rows import take_columns
from .._data.side_data import check_fit_data, encode_classes, warn_missing
from .._data.withheld import Withheld
from .._math.kernels import Kernel
from .._utils.estimator import all_or_nothing, forget_fit
from .._utils.warnings import warn
from ._basis import Basis, build_basis
from ._constraints import (
    MISTREATMENT,
    check_population,
    covariance_limits,
    covariance_rows,
    covariances,
)
from ._margin import meet_with_margin
from ._mistreatment import limit_mistreatment
from ._parameters import MachineParameters
from ._theory import check_domain, stability_bounds
from ._training import TrainingRows, assemble, join_attributes
from .dual.ascent import AscentSolver
from .dual.problem import DualPoint, Limits, MarginObjective, Solution, Solver

ATTRIBUTES = """classes_ : ndarray of shape (n_classes,)
        The class labels. With two classes the model has one output, which is positive
        for the second class. With more, it has a one-vs-rest output for each class.
    pos_label_ : label or None
        The favourable class. It is ``None`` if ``pos_label`` was left out, and the
        labels are not 0 and 1, -1 and 1, or booleans.
    coef_ : ndarray of shape (n_outputs, n_features)
        The coefficients, for the linear kernel only. The score is
        ``f(x) = coef_ @ x + intercept_``. Those of ``sensitive_columns`` are 0.
    X_fit_ : {ndarray, sparse matrix} of shape (n_basis, n_features)
        The rows that the kernel compares a new row with, unless the kernel is linear or
        precomputed. They are the training rows followed by those of ``reference``, or
        the landmarks of a Nyström approximation, without ``sensitive_columns``.
    dual_coef_ : ndarray of shape (n_outputs, n_basis)
        The coefficients of those rows, for any kernel but the linear one. The score is
        ``f(x) = dual_coef_ @ k(X_fit_, x) + intercept_``.
    intercept_ : ndarray of shape (n_outputs,)
        The constant term of the score.
    gamma_ : float
        The value of ``gamma`` that was used.
    constraint_values_ : ndarray of shape (n_outputs, n_constraints)
        The covariances that ``constraint`` refers to. There is one for each continuous
        attribute, or for each group in sorted order. If there are two groups, only the
        second is listed. For ``"equalized_odds"``, the values on the positive rows come
        before those on the negative rows; without a ``pos_label_``, the positive rows
        are those of the output's class. With more than two classes and a
        ``pos_label``, only that class's output is listed.
    gap_ : float
        The largest difference between two groups' rates on the training rows. The rates
        are those of ``constraint``, or the positive rates if it is ``None``. It is NaN
        if it is undefined, for example because no groups were passed.
    ratio_ : float
        The smallest ratio between two groups' rates, on the same rows. It is also NaN
        if all of the rates are 0, or if it depends on a ``pos_label`` that is missing.
    gap_range_, ratio_range_ : (float, float)
        The 95% ranges of the gap and the ratio, on as many new rows or more. They are
        NaN unless ``max_gap`` or ``min_ratio`` was met with ``margin=True``.
    stability_ : StabilityBounds
        Its attribute ``beta`` bounds how much replacing one training row can change the
        loss. It also gives the bounds that follow from ``beta``, or the reason why
        there are none. Print it for a summary.
    objective_ : ndarray of shape (n_outputs,)
        The value of the objective at the solution. With ``max_gap`` or ``min_ratio``,
        it includes only the loss and the regularisation term.
    dual_gap_ : ndarray of shape (n_outputs,)
        The duality gap of the last convex problem that was solved.
    n_iter_ : ndarray of shape (n_outputs,)
        The number of rounds of the solver, summed over all convex problems.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features, if ``X`` had names."""


class Machine(ClassifierMixin, MachineParameters):
    """A margin loss and a squared norm, under a constraint on groups."""

    _loss: ClassVar[str]
    _dual_coef_by_output = True

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sensitive_features: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier under its fairness constraint.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or their kernel matrix if ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            Their labels.
        sensitive_features : array-like, default=None
            Protected attributes beside ``sensitive_columns``, in one column or several.
            With neither, and no ``reference``, ``fit`` warns and applies no constraint.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows in the loss, the covariances and the rates. A weight
            of 2 acts like a repeated row.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        self._check_parameters()
        earlier = getattr(self, "_warm_", []) if self.warm_start else []
        forget_fit(self)
        self._withheld = Withheld.find(self.sensitive_columns, X)
        if self._withheld is not None:
            own = take_columns(X, self.sensitive_columns, "sensitive_columns")
            sensitive_features = join_attributes(own, sensitive_features)
            X = self._withheld.blanked(X, 0.0)
        data = check_fit_data(
            self,
            X,
            y,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
            continuous=self.sensitive_type == "continuous",
            accept_sparse="csr",
        )
        self.classes_, codes = encode_classes(data.y)
        limit = self._check_limit(self.classes_)
        self.pos_label_ = limit.pos_label
        training = assemble(self, data, limit, codes)
        data = self._own_data(data)
        training = replace(training, X=self._inputs(training.X))
        kernel = self._fit_kernel(data)
        check_domain(self, kernel, training)
        if self.constraint is not None and training.constrained is None:
            warn_missing(self, "sensitive_features", "it fits without the constraint")
        elif self.constraint is not None and training.constrained is not None:
            check_population(training.constrained)

        objective = MarginObjective(self._loss, training.loss_weights, self.alpha)
        basis, solve = self._prepare(kernel, training, objective)
        fits = np.shape([duals for duals, _ in earlier]) == training.signs.shape
        starts = (
            [DualPoint(*e) for e in earlier] if fits else [None] * len(training.signs)
        )
        self.gap_range_ = self.ratio_range_ = (np.nan, np.nan)
        solutions, shift = self._solve(solve, training, starts)
        scores = np.array([solution.scores for solution in solutions]) + shift
        if shift:
            margins = training.signs[0] * scores[0]
            solutions = [basis.shifted(solutions[0], shift, objective.risk(margins))]
        self.gap_ = self.ratio_ = np.nan
        if training.own is not None:
            self._measure_rates(limit, training.own.rates(scores))
        self.constraint_values_ = self._constraint_values(training, scores)
        self._store(basis, training, solutions)
        self.intercept_ += shift
        self._warn_unless_converged(solutions)
        answers, fix = self._answers_as_new(data, scores.T)
        fix = fix or "Lower alpha, or loosen any limit between groups."
        warn_if_degenerate(self, data, answers, fix=fix)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the scores ``f(X)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict. With ``kernel="precomputed"``, pass the kernel matrix
            between them and the training rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores. With two classes, a positive score predicts the second class.
        """
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class with the highest score. The groups are not needed.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict. With ``kernel="precomputed"``, pass the kernel matrix
            between them and the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        scores = self.decision_function(X)
        return self.classes_[1 * (scores > 0) if scores.ndim == 1 else scores.argmax(1)]

    def _prepare(
        self, kernel: Kernel, training: TrainingRows, objective: MarginObjective
    ) -> tuple[Basis, Solver]:
        basis = build_basis(self, kernel, training, "cpu", n_matrices=1.1)
        return basis, AscentSolver(basis.space, objective, self.tol, self.max_iter)

    def _solve(
        self, solve: Solver, training: TrainingRows, starts: list[Any]
    ) -> tuple[list[Solution], float]:
        """A solution for each output, and a number to add to their intercept."""
        constraint, population = self.constraint, training.constrained
        signs, threshold = training.signs, self.covariance_threshold
        by_rates = population is not None and training.limit.is_set
        rows: dict[int, np.ndarray] = {}
        if constraint is not None and population is not None and not by_rates:
            by_class = covariance_rows(population, signs.shape[1])
            rows = dict(zip(population.outputs, by_class, strict=True))

        def solve_output(output: int, y: np.ndarray, start: Any) -> Solution:
            if population is None or (a := rows.get(output)) is None:
                return solve(y, Limits.none(len(y)), start)
            if constraint in MISTREATMENT:
                return limit_mistreatment(solve, y, a, threshold, self.tol, start)
            penalty = self.covariance_penalty
            return solve(y, covariance_limits(a, population, threshold, penalty), start)

        solutions = list(map(solve_output, range(len(signs)), signs, starts))
        if not by_rates:
            return solutions, 0.0
        solutions, shift, forecast = meet_with_margin(self, solve, training, solutions)
        if forecast is not None:
            self.gap_range_, self.ratio_range_ = forecast.ranges()
            forecast.warn_if_unsafe()
        return solutions, shift

    def _constraint_values(
        self, training: TrainingRows, scores: np.ndarray
    ) -> np.ndarray:
        constraint, population = self.constraint, training.constrained
        if constraint is None or population is None:
            return np.zeros((len(scores), 0))
        rows = covariance_rows(population, scores.shape[1])
        return np.array(
            [
                covariances(constraint, a, training.signs[output], scores[output])
                for a, output in zip(rows, population.outputs, strict=True)
            ]
        )

    def _store(
        self, basis: Basis, training: TrainingRows, solutions: list[Solution]
    ) -> None:
        self._store_expansion(*basis.expand(np.array([s.coef for s in solutions]).T))
        self.objective_ = np.array(
            [
                s.risk + self.alpha * s.norm**2
                if training.limit.is_set
                else s.objective
                for s in solutions
            ]
        )
        self.dual_gap_ = np.array([s.dual_gap for s in solutions])
        self.n_iter_ = np.array([s.n_iter for s in solutions])
        self.stability_ = stability_bounds(self, self._loss, basis, training, solutions)
        if self.warm_start:
            self._warm_ = [(s.start.duals, s.start.multipliers) for s in solutions]

    def _warn_unless_converged(self, solutions: list[Solution]) -> None:
        name = type(self).__name__
        if short := [s for s in solutions if not s.is_within(self.tol)]:
            warn(
                f"{name} did not converge to tol={self.tol}: the relative duality gap "
                f"is {max(s.dual_gap / s.objective for s in short):.2g} and the "
                f"constraint is violated by {max(s.violation for s in short):.2g}. "
                "Standardise the features, or raise alpha, tol or max_iter.",
                ConvergenceWarning,
            )

    def _measure_rates(self, limit: GroupLimit, rates: np.ndarray) -> None:
        self.gap_, self.ratio_ = limit.gap(rates), limit.ratio(rates)
        if limit.usage(rates) > 1:
            name = type(self).__name__
            asked = {"max_gap": self.max_gap, "min_ratio": self.min_ratio}
            limits = " and ".join(f"{k}={v}" for k, v in asked.items() if v is not None)
            warn(
                f"{name} did not meet {limits}. It kept the model that came nearest, "
                f"which has a gap of {self.gap_:.3g} and a ratio of {self.ratio_:.3g}. "
                "Loosen the limit, merge small groups, or give the model features "
                "that tell the groups apart.",
                ConvergenceWarning,
            )
