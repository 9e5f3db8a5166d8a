"""Fitting a machine, for any of the three losses."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from .._data.degenerate import warn_if_degenerate
from .._data.side_data import check_fit_data, encode_classes, warn_missing
from .._data.withheld import Withheld
from .._math.losses import MARGIN_LOSSES
from .._utils.docs import documented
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
from ._rate_search import Fit
from ._theory import check_domain, stability_bounds
from ._training import TrainingRows, assemble, join_attributes
from .dual.problem import DualPoint, Solution
from .dual.solver import Solver

ATTRIBUTES = """
    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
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
    {n_features_in_}
    {feature_names_in_}
"""


@documented()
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
        {y}
        sensitive_features : array-like, default=None
            Protected attributes beside ``sensitive_columns``, in one column or several.
            With neither, and no ``reference``, ``fit`` warns and applies no constraint.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows in the loss, the covariances and the rates. A weight
            of 2 acts like a repeated row.

        Returns
        -------
        {self}
        """
        self._check_parameters()
        earlier = getattr(self, "_warm_", []) if self.warm_start else []
        forget_fit(self)
        self._withheld = Withheld.find(self.sensitive_columns, X)
        if self._withheld is not None:
            sensitive_features = join_attributes(self, X, sensitive_features)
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
        training, seen = assemble(self, data, limit, codes), self._own_data(data)
        kernel = self._fit_kernel(seen)
        check_domain(self, kernel, training)
        rows = self._covariance_rows(training)
        basis = build_basis(self, kernel, training)

        fit = self._solve(basis, training, rows, earlier)
        self._store(basis, training, fit)
        values = [
            covariances(str(self.constraint), a, training.signs[k], fit.scores[k])
            for k, a in rows.items()
        ]
        self.constraint_values_ = np.array(values or np.zeros((len(fit.solutions), 0)))
        self._measure_rates(training, fit)
        self._warn_unless_converged(fit.solutions)
        answers, fix = self._answers_as_new(seen, fit.scores.T)
        fix = fix or "Lower alpha, or loosen any limit between groups."
        warn_if_degenerate(self, data, answers, fix=fix)
        return self

    def _covariance_rows(self, training: TrainingRows) -> dict[int, np.ndarray]:
        if self.constraint is None:
            return {}
        if training.constrained is None:
            warn_missing(self, "sensitive_features", "it fits without the constraint")
            return {}
        check_population(training.constrained)
        return covariance_rows(training.constrained, training.signs.shape[1])

    def _solve(
        self,
        basis: Basis,
        training: TrainingRows,
        rows: dict[int, np.ndarray],
        earlier: list[tuple[np.ndarray, np.ndarray]],
    ) -> Fit:
        """Solve each output under its covariance ``rows``, from ``earlier`` duals."""
        stop = self.tol, self.max_iter
        solve = Solver(
            basis.space, self._loss, training.loss_weights, self.alpha, *stop
        )
        population, threshold = training.constrained, self.covariance_threshold
        is_warm = np.shape([duals for duals, _ in earlier]) == training.signs.shape

        def solve_output(output: int) -> Solution:
            signs, a = training.signs[output], rows.get(output)
            start = DualPoint(*earlier[output]) if is_warm else None
            if a is None or population is None or training.limit.is_set:
                return solve(signs, None, start)
            if self.constraint in MISTREATMENT:
                return limit_mistreatment(solve, signs, a, threshold, start)
            limits = covariance_limits(
                a, population, threshold, self.covariance_penalty
            )
            return solve(signs, limits, start)

        fit = Fit([solve_output(output) for output in range(len(training.signs))])
        self.gap_range_ = self.ratio_range_ = (np.nan, np.nan)
        if population is not None and training.limit.is_set:
            fit, forecast = meet_with_margin(
                self, solve, training.signs, population, fit
            )
            if forecast is not None:
                self.gap_range_, self.ratio_range_ = forecast.ranges()
                forecast.warn_if_unsafe()
        return fit

    def _store(self, basis: Basis, training: TrainingRows, fit: Fit) -> None:
        solutions = fit.solutions
        rows, coef, intercept = basis.expand(np.array([s.coef for s in solutions]).T)
        self._store_expansion(rows, coef, intercept + fit.shift)
        if fit.shift:  # the intercept counts in the norm
            (solution,) = solutions
            growth = (self.intercept_[0] ** 2 - intercept[0] ** 2) / basis.constant**2
            losses = MARGIN_LOSSES[self._loss](training.signs[0] * fit.scores[0])
            risk = float(training.loss_weights @ losses)
            norm = max(solution.norm**2 + growth, 0) ** 0.5
            solutions = [replace(solution, risk=risk, norm=norm)]
        objectives = [s.objective for s in solutions]
        if training.limit.is_set:  # without the terms that steered the search
            objectives = [s.risk + self.alpha * s.norm**2 for s in solutions]
        self.objective_ = np.array(objectives)
        self.dual_gap_ = np.array([s.dual_gap for s in solutions])
        self.n_iter_ = np.array([s.n_iter for s in solutions])
        self.stability_ = stability_bounds(self, basis, training, solutions)
        if self.warm_start:
            self._warm_ = [(s.start.duals, s.start.multipliers) for s in solutions]

    def _measure_rates(self, training: TrainingRows, fit: Fit) -> None:
        self.gap_ = self.ratio_ = np.nan
        if training.own is None:
            return
        limit, rates = training.limit, training.own.rates(fit.scores)
        self.gap_, self.ratio_ = limit.gap(rates), limit.ratio(rates)
        if limit.usage(rates) > 1:
            asked = {"max_gap": self.max_gap, "min_ratio": self.min_ratio}
            limits = " and ".join(f"{k}={v}" for k, v in asked.items() if v is not None)
            warn(
                f"{type(self).__name__} did not meet {limits}. It kept the model that "
                f"came nearest, which has a gap of {self.gap_:.3g} and a ratio of "
                f"{self.ratio_:.3g}. Loosen the limit, merge small groups, or give the "
                "model features that tell the groups apart.",
                ConvergenceWarning,
            )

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
