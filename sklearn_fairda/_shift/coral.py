"""``CORALClassifier`` and ``CORALRegressor``."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.degenerate import warn_if_degenerate
from .._data.domains import (
    alignment_keyword,
    group_cells,
    refuse_within_class,
    target_cells,
)
from .._data.rows import columns_at, in_form_of, take_rows, with_columns_at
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
from .._data.wrapped import Wrapper, inner_has
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.models import response_method_of
from .._utils.params import check_flag, check_number
from .coral_moments import Alignment
from .coral_tables import align_table
from .domains import in_order_of
from .scores import fit_clone


@documented()
@parameters
class _CORAL(Wrapper):
    _default: ClassVar[type]

    estimator: Any = field(default=None, kw_only=False)
    ridge: float = 1.0
    penalty_weight: float = 1.0
    align: str = "auto"
    within_class: bool = False
    standardize: bool = True

    @property
    def _inner(self) -> Any:
        return self._default() if self.estimator is None else self.estimator

    def _class_codes(self, y: np.ndarray) -> np.ndarray | None:
        refuse_within_class(self.within_class)  # only a classifier has classes
        return None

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
        {y}
        {X_target}
        {sensitive_features}
        {sample_weight}
            It counts in the means and covariances, and in the estimator's fit.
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
            rows, moved = self._fit_aligned(data, keyword, codes)
        else:
            if self.penalty_weight:
                warn_missing(self, keyword, "it fits the estimator on X as it is")
            rows = np.arange(len(data.y))
            moved = data.raw.X if view else in_form_of(X, data.X, "X")
            self._fit_estimator(data, rows, moved)
        warn_if_degenerate(
            self,
            # Check the aligned rows, since the estimator has not seen the originals.
            replace(data, X=data.X[rows], y=data.y[rows], sample_weight=None),
            lambda at: self.estimator_.predict(self._as_input(take_rows(moved, at))),
        )
        return self

    def _fit_estimator(self, data: FitData, rows: np.ndarray, table: Any) -> None:
        """Fit a clone on ``table``, which was made of these labelled ``rows``."""
        weights = None if data.sample_weight is None else data.sample_weight[rows]
        X, y = self._as_input(table), data.y[rows]
        self.estimator_ = fit_clone(self._inner, X, y, weights)

    def _fit_aligned(
        self, data: FitData, keyword: str, codes: np.ndarray | None
    ) -> tuple[np.ndarray, Any]:
        """Fit on aligned rows; if that model ignores columns, again without them."""
        X = data.raw.X
        if keyword == "X_target":
            cells, tables = target_cells(data), [X, *data.raw.targets]
        else:
            cells, tables = group_cells(data, codes if self.within_class else None), [X]
        alignment = Alignment(
            cells, data.weights, self.ridge, self.penalty_weight, self.standardize
        )
        if (aligned := align_table(alignment, tables)) is None:
            raise ValueError(
                "CORAL aligns numeric columns, but every column of X is categorical or "
                "binary. Encode the columns as numbers first, in a FairPipeline."
            )
        self._fit_estimator(data, *aligned)
        model = self.estimator_
        if codes is not None and response_method_of(model) == "predict":
            model = self._predict_codes  # labels may be strings
        used = used_columns(model, self._as_input(aligned[1]))
        if len(used) in (0, data.X.shape[1]):
            return aligned
        rows, moved = np.arange(len(data.y)), X
        if part := align_table(alignment, [columns_at(each, used) for each in tables]):
            rows, moved = part[0], with_columns_at(take_rows(X, part[0]), used, part[1])
        self._fit_estimator(data, rows, moved)
        return rows, moved

    def _predict_codes(self, rows: Any) -> np.ndarray:
        return np.searchsorted(self.classes_, self.estimator_.predict(rows))

    def _check_inner(self, *, weighted: bool) -> None:
        # CORAL only fits and predicts, so a model without scikit-learn's tags serves.
        if hasattr(self._inner, "__sklearn_tags__") or not hasattr(self._inner, "fit"):
            self._check_estimator()
        if self._is_frozen:
            raise ValueError(
                "estimator cannot be frozen, because it is trained on the aligned "
                "rows. Pass it without FrozenEstimator."
            )
        if weighted:
            self._require_weighted_fit()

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
        tags.input_tags.sparse = False
        return tags

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict for rows of the target or of any group, which are not moved."""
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
    have more than two values are transformed. The new values are kept valid: whole
    numbers stay whole, and every value stays within the range seen across the domains.
    The estimator receives the table with its original dtypes.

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

    @available_if(inner_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the estimator's probabilities for the rows ``X``."""
        return self._ask("predict_proba", X)

    @available_if(inner_has("decision_function"))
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(inner := self._inner, "__sklearn_tags__"):
            tags.target_tags.multi_output = get_tags(inner).target_tags.multi_output
        return tags
