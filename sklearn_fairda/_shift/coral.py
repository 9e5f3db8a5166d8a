"""``CORALClassifier`` and ``CORALRegressor``."""

from collections.abc import Callable, Iterator
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.degenerate import warn_if_degenerate
from .._data.domains import (
    alignment_keyword,
    group_cells,
    refuse_within_class,
    reliability,
    target_cells,
)
from .._data.rows import in_form_of, take_rows, with_columns_at
from .._data.scaling import Scaling
from .._data.side_data import (
    FitData,
    check_fit_data,
    check_new_rows,
    encode_classes,
    warn_missing,
    warn_unused,
)
from .._data.table import TableView, needs_view
from .._data.used_columns import used_columns
from .._utils.estimator import FairEstimator, all_or_nothing, forget_fit, parameters
from .._utils.memory import require_memory
from .._utils.params import check_flag, check_number
from .._utils.routing import fit_keyword, fit_keywords
from .coral_moments import Moments
from .coral_tables import has_numbers, numbers_of, only_columns, with_numbers
from .domains import in_order_of

# Positions of labelled rows, and those rows moved to another domain.
Moved = tuple[np.ndarray, np.ndarray]


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self._inner()), method)


@parameters
class _CORAL(MetaEstimatorMixin, FairEstimator):
    _default: ClassVar[type]

    estimator: Any = field(default=None, kw_only=False)
    ridge: float = 1.0
    penalty_weight: float = 1.0
    align: str = "auto"
    within_class: bool = False
    standardize: bool = True

    def _inner(self) -> Any:
        return self._default() if self.estimator is None else self.estimator

    def _class_codes(self, y: np.ndarray) -> np.ndarray | None:
        raise NotImplementedError

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: Any = None,
        sensitive_features: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Align the rows' means and covariances, and fit a clone of ``estimator``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The labelled source rows. In a table that also has strings, categories or
            missing values, only the numeric columns are transformed.
        y : array-like
            Their labels or responses.
        X_target : array-like or tuple of them, default=None
            Unlabelled rows from the population on which the model will be used. A
            tuple holds several target domains.
        sensitive_features : array-like, default=None
            The group of each row. If there are several columns, each combination of
            their values is a group.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows, both in the means and covariances and in the
            estimator's fit.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        check_number("ridge", self.ridge, at_least=0)
        check_number("penalty_weight", self.penalty_weight, at_least=0, at_most=1)
        check_flag("standardize", self.standardize)
        self._check_inner(weighted=sample_weight is not None)
        forget_fit(self)
        view = TableView.fit(X) if needs_view(X) else None
        # The estimator judges the cells of new rows, so only the names are kept.
        self._view = view and view.only([])
        data = check_fit_data(
            self,
            X,
            y,
            X_target=in_order_of(X, X_target),
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
            view=view,
            expand=False,
            multi_output=get_tags(self).target_tags.multi_output,
        ).with_weight()
        codes = self._class_codes(data.y)
        keyword = alignment_keyword(self.align, self.within_class, data.given)
        warn_unused(self, data, [keyword])

        if self.penalty_weight and keyword in data.given:
            classes = codes if self.within_class else None
            rows, moved = self._fit_aligned(data, keyword, classes)
        else:
            if self.penalty_weight:
                warn_missing(self, keyword, "it fits the estimator on X as it is")
            rows, moved = np.arange(len(data.y)), data.raw.X
            if view is None:
                moved = in_form_of(X, data.X, "X")
            self._fit_estimator(data, rows, moved)
        warn_if_degenerate(
            self,
            # Check the aligned rows, since the estimator has not seen the originals.
            replace(data, X=data.X[rows], y=data.y[rows], sample_weight=None),
            lambda some: self.estimator_.predict(
                self._as_input(take_rows(moved, some))
            ),
        )
        return self

    def _fit_estimator(self, data: FitData, rows: np.ndarray, table: Any) -> None:
        """Fit a clone on ``table``, which was made of these labelled ``rows``."""
        weights = data.sample_weight
        self.estimator_ = clone(self._inner())
        weighting = fit_keywords(
            self.estimator_, sample_weight=None if weights is None else weights[rows]
        )
        self.estimator_.fit(self._as_input(table), data.y[rows], **weighting)

    def _fit_aligned(
        self, data: FitData, keyword: str, classes: np.ndarray | None
    ) -> Moved:
        """Fit on aligned rows; if that model ignores columns, again without them."""
        rows, moved = self._aligned(data, keyword, classes)
        self._fit_estimator(data, rows, moved)
        used = used_columns(self.estimator_, self._as_input(moved))
        if len(used) in (0, data.X.shape[1]):
            return rows, moved
        rows, moved = np.arange(len(data.y)), data.raw.X
        if has_numbers(part := only_columns(data, used)):
            rows, columns = self._aligned(part, keyword, classes)
            moved = with_columns_at(take_rows(data.raw.X, rows), used, columns)
        self._fit_estimator(data, rows, moved)
        return rows, moved

    def _aligned(
        self, data: FitData, keyword: str, classes: np.ndarray | None
    ) -> Moved:
        """All copies of the labelled rows, in the user's own form."""
        own = numbers_of(data)
        scale = Scaling.fit(own.X, own.sample_weight).scale if self.standardize else 1
        measured = replace(
            own, X=own.X / scale, targets=tuple(t / scale for t in own.targets)
        )
        copies = self._copies(measured, keyword, classes)
        rows, moved = map(np.concatenate, zip(*copies, strict=True))
        numbers = own.X[rows] + (moved - measured.X[rows]) * scale
        return rows, in_form_of(data.raw.X, with_numbers(data, rows, numbers), "X")

    def _check_inner(self, *, weighted: bool) -> None:
        inner = self._inner()
        if isinstance(inner, type | FrozenEstimator) or not hasattr(inner, "predict"):
            raise ValueError(
                "estimator must be an instance that has fit and predict. It cannot be "
                f"frozen, because it is trained on the aligned rows; got {inner!r}."
            )
        if weighted and not fit_keyword(inner, "sample_weight"):
            raise ValueError(
                f"sample_weight was passed, but {type(inner).__name__}.fit does not "
                "take it. Leave it out, or wrap an estimator that does."
            )

    def _copies(
        self, data: FitData, keyword: str, classes: np.ndarray | None
    ) -> Iterator[Moved]:
        """One copy of the labelled rows for each domain, aligned to that domain."""
        X, weights = data.X, data.sample_weight
        to_target = keyword == "X_target"
        cells = target_cells(data) if to_target else group_cells(data, classes)
        n_copies = len(np.unique(cells.domain)) - to_target
        n_matrices = 2 * len(cells.rows) + 4
        require_memory(
            8 * X.shape[1] * (2 * n_copies * len(X) + n_matrices * X.shape[1]),
            f"CORAL on {n_copies} copies of {len(X)} x {X.shape[1]} values",
            "Merge some groups, use fewer features, or use a DeepCORAL network.",
        )
        centred = X - np.average(X, axis=0, weights=weights)
        variance = np.average(np.mean(centred**2, axis=1), weights=weights)
        ridge = self.ridge * (variance or 1)
        trust = self.penalty_weight * reliability(cells.sizes)

        if to_target:
            source = Moments.of(X, weights, ridge)
            for target, share in zip(data.targets, trust[1:], strict=True):
                moved = source.move(X, Moments.of(target, None, ridge))
                yield cells.rows[0], X + share * (moved - X)
            return
        moments = [
            Moments.of(X[rows], None if weights is None else weights[rows], ridge)
            for rows in cells.rows
        ]
        n_made = np.zeros(len(X), dtype=int)
        for own, other in [*cells.pairs, *cells.pairs[:, ::-1]]:
            rows = cells.rows[own]
            moved = moments[own].move(X[rows], moments[other])
            yield rows, X[rows] + min(trust[own], trust[other]) * (moved - X[rows])
            n_made[rows] += 1
        # Each row as it is, and again for each group that lacks its class, so that
        # every row counts equally often.
        rest = np.repeat(np.arange(len(X)), n_copies - n_made)
        yield rest, X[rest]

    def _as_input(self, rows: Any) -> Any:
        """Convert complete numeric rows to an array, unless they have column names."""
        is_bare = self._view is None and not hasattr(self, "feature_names_in_")
        return np.asarray(rows, dtype=np.float64) if is_bare else rows

    def _ask(self, method: str, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = check_new_rows(self, X, self._view, expand=False, dtype=np.float64)
        given = in_form_of(X, rows, "X") if self._view is None else X
        return getattr(self.estimator_, method)(self._as_input(given))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(inner := self._inner(), "__sklearn_tags__"):
            tags.input_tags.allow_nan = get_tags(inner).input_tags.allow_nan
        return tags

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict for rows of the target, or of any group, without transforming them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray
            The estimator's predictions.
        """
        return self._ask("predict", X)


class CORALClassifier(ClassifierMixin, _CORAL):
    """Train any classifier on rows that have the target's mean and covariance.

    This is correlation alignment, or CORAL [1]_. It transforms the labelled source
    rows so that they resemble the unlabelled rows of ``X_target``, and fits the
    estimator on the result. It can also align the groups of ``sensitive_features``
    with each other.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to train on the aligned rows. ``None`` is ``LogisticRegression()``.
    ridge : float, default=1.0
        The regularisation that is added to the diagonal of each covariance matrix, as
        a multiple of the mean variance of the features.
    penalty_weight : float, default=1.0
        How far the rows are moved, from 0 to 1. A weight of 0 gives the plain
        estimator, and 1 gives the full alignment.
    align : {"auto", "target", "groups"}, default="auto"
        Which domains to align. ``"target"`` aligns the rows to ``X_target``, and
        ``"groups"`` aligns the groups of ``sensitive_features`` with each other.
        ``"auto"`` uses the target if it is given, and otherwise the groups.
    within_class : bool, default=False
        Whether to align the groups separately within each class.
    standardize : bool, default=True
        Whether to measure each number in its column's standard deviation. ``False``
        keeps your units, as for pixels.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone of ``estimator``.
    classes_ : ndarray of shape (n_classes,)
        The class labels.

    Notes
    -----
    A source row ``x`` becomes ``(x - m_S)(C_S + rI)^-½ (C_T + rI)^½ + m_T``. Here ``m``
    and ``C`` are the mean and the covariance matrix of the source (``S``) or the target
    (``T``), and ``r`` is set by ``ridge``. The paper matches only the covariances, and
    not the means.

    With several targets, or with groups, the estimator is trained on one copy of the
    rows for each of them. ``predict`` therefore does not need to know a row's domain.
    If a target or a group has fewer than 100 rows, its statistics are noisy, so the
    rows are moved only a part of the way.

    In a table with strings, categories or missing values, only the numeric columns that
    have more than two values are transformed.
    The new values are kept valid: whole numbers stay whole, and every value stays
    within the range seen across the domains. The estimator receives the table with its
    original dtypes.

    If the fitted estimator ignores some columns, such as an identifier that a pipeline
    drops, the rows are aligned again without them, and it is fitted a second time.

    References
    ----------
    .. [1] Sun, Feng and Saenko (2016). Return of frustratingly easy domain
       adaptation.
    """

    _default = LogisticRegression

    def _class_codes(self, y: np.ndarray) -> np.ndarray:
        self.classes_, codes = encode_classes(y)
        return codes

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the estimator's probabilities for the rows ``X``."""
        return self._ask("predict_proba", X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the estimator's scores for the rows ``X``."""
        return self._ask("decision_function", X)


class CORALRegressor(RegressorMixin, _CORAL):
    """Train any regressor on rows that have the target's mean and covariance.

    The method and the parameters are those of :class:`CORALClassifier`, with two
    differences. ``estimator=None`` is ``Ridge()``, and ``within_class`` must be
    ``False``.

    Attributes
    ----------
    estimator_ : regressor
        The fitted clone of ``estimator``.
    """

    _default = Ridge

    def _class_codes(self, y: np.ndarray) -> None:
        refuse_within_class(self.within_class)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self._inner()).target_tags.multi_output
        return tags
