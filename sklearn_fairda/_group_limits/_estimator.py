"""What the classifier and the regressor share: data, folds and the two models."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.groups import check_groups, read_groups, warn_if_proba_follows_features
from .._data.rows import (
    as_table,
    check_same_columns,
    column_names,
    columns_at,
    count_rows,
    positions_in,
    take_rows,
)
from .._data.side_data import (
    FitData,
    any_rows,
    check_fit_data,
    check_wrapped_rows,
    used_elsewhere,
    warn_missing,
    warn_unused,
)
from .._data.wrapped import Wrapper, check_finite_outputs
from .._utils.docs import documented
from .._utils.estimator import GROUP_KEYWORDS, all_or_nothing, forget_fit, parameters
from .._utils.memory import require_memory
from .._utils.out_of_fold import Folds, check_folds, out_of_fold
from .._utils.params import check_flag, check_model, check_number
from .._utils.randomness import own_generator
from .._utils.routing import fit_keyword, fit_keywords, forwarding
from .._utils.warnings import warn
from ._membership import fit_group_estimator, fit_logistic, group_probabilities
from ._rule_columns import (
    levels_of_groups,
    name_columns,
    readable_columns,
    require_known_levels,
    select_columns,
)

_MOST_GROUPS = 200


@documented()
@parameters
class GroupFair(Wrapper):
    """Subclasses say which outputs are read, and how they are corrected."""

    estimator: Any = field(kw_only=False)
    sensitive_columns: Any = None
    by_group: bool = False
    margin: bool = True
    monotone_columns: Any = None
    group_estimator: Any = None
    cv: Any = 5
    random_state: Any = None

    @property
    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    @property
    def _groups_argument(self) -> str:
        has_columns = self.sensitive_columns is not None
        return "sensitive_columns" if has_columns else "sensitive_features"

    def _check_parameters(self) -> None:
        self._check_estimator()
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError(
                "estimator takes a precomputed kernel or distances, but the groups are "
                "estimated from the features in X. Use an estimator that takes the "
                "features, for example with kernel='rbf'."
            )
        check_flag("by_group", self.by_group)
        check_flag("margin", self.margin)
        if self.by_group and self.sensitive_columns is None:
            raise ValueError(
                "by_group=True reads each row's group from X. Name the columns that "
                "hold the groups in sensitive_columns."
            )
        if self.group_estimator is not None:
            self._check_group_estimator()
        if isinstance(self.cv, str):
            raise ValueError(
                f"cv must be a number of folds, a splitter or splits; got {self.cv!r}. "
                "For a fitted model, wrap it in FrozenEstimator."
            )
        if not (hasattr(self.cv, "split") or np.iterable(self.cv)):
            check_number("cv", self.cv, at_least=2, integer=True)
        self._generator()

    def _check_group_estimator(self) -> None:
        check_model("group_estimator", self.group_estimator, "predict_proba")
        if isinstance(self.group_estimator, FrozenEstimator):
            raise ValueError(
                "group_estimator cannot be frozen, because fit trains it on its own "
                "codes for the groups. Pass it without FrozenEstimator."
            )
        if self.by_group:
            raise ValueError(
                "by_group=True reads the groups, so group_estimator has nothing to "
                "estimate. Leave out one of the two."
            )

    def _generator(self) -> np.random.RandomState:
        return own_generator(0 if self.random_state is None else self.random_state)

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        *,
        sensitive_features: Any = None,
        sensitive_proba: Any = None,
        sample_weight: ArrayLike | None = None,
        X_target: Any = None,
        X_counterfactual: Any = None,
    ) -> Self:
        """Fit the wrapped estimator, and then the rule that meets the limit.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of str
            The training rows, in any format that the wrapped estimator accepts.
        y : array-like of shape (n_samples,), default=None
            A frozen estimator needs none, unless the constraint depends on the labels.
        {sensitive_features}
            Where some are missing, the rows that have one must be a random sample.
        {sensitive_proba}
        {sample_weight}
            It counts in the rates, the accuracy and both models.
        X_target, X_counterfactual : default=None
            These, and the other keywords, go to an estimator whose ``fit`` takes them.
        """
        self._check_parameters()
        forget_fit(self)
        data = self._check_data(
            X,
            y,
            sensitive_features=sensitive_features,
            sensitive_proba=sensitive_proba,
            sample_weight=sample_weight,
            X_target=X_target,
            X_counterfactual=X_counterfactual,
        )
        self.groups_ = data.groups.labels if data.groups else []
        self.by_group_ = bool(self.by_group)
        self.rule_columns_: list[Any] | None = []
        self.monotone_columns_: list[Any] = []
        self.group_accuracy_ = np.nan
        self.gap_range_ = (np.nan, np.nan)
        self._group_model: Any = None
        self._group_levels: dict[int, list[Any]] = {}
        if data.groups is None:
            warn_missing(self, "sensitive_features", "it sets no limit between groups")
        self._fit(data)
        return self

    def _fit(self, data: FitData) -> None:
        """Fit everything on the checked ``data``."""
        raise NotImplementedError

    def _check_data(self, X: Any, y: Any, **side_data: Any) -> FitData:
        """Validate the input, but leave the format of ``X`` to the estimator."""
        has_labels = y is not None or not self._is_frozen
        data = check_fit_data(
            self,
            X,
            y if has_labels else "no_validation",
            read_rows=any_rows,
            uncertain_groups=True,
            y_numeric=is_regressor(self),
            **side_data,
        )
        if (n_rows := count_rows(data.X)) < 2:
            raise ValueError(f"X needs two rows or more; got n_samples={n_rows}.")
        taken = {key for key in side_data if fit_keyword(self.estimator, key)}
        used = {*GROUP_KEYWORDS, *taken}
        self._monotone = positions_in(data.X, self.monotone_columns, "monotone_columns")
        sensitive = positions_in(data.X, self.sensitive_columns)
        self._sensitive = name_columns(sensitive, self._names)
        warn_unused(self, data, used - {"sensitive_features"} if sensitive else used)
        if sensitive:
            columns = columns_at(as_table(data.X, "sensitive_columns"), sensitive)
            data = self._with_groups_of(data, columns)
        n_groups = len(data.groups.discrete().labels) if data.groups else 0
        if n_groups > _MOST_GROUPS:
            raise ValueError(
                f"{self._groups_argument} has {n_groups} groups, and at most "
                f"{_MOST_GROUPS} can be compared. Merge small groups."
            )
        require_memory(
            8 * 8 * n_rows * n_groups,
            f"Estimating {n_groups} groups for {n_rows} rows",
            "Fit on a sample of the rows, or merge groups.",
        )
        takes_weights = "sample_weight" in taken or self._is_frozen
        if data.sample_weight is not None and not takes_weights:
            warn(
                f"{type(self.estimator).__name__} takes no sample_weight, so the "
                "weights apply to the rule but not to the wrapped model. To weight the "
                "model too, fit it yourself and wrap it in FrozenEstimator."
            )
        return data

    def _with_groups_of(self, data: FitData, columns: Any) -> FitData:
        name, n_rows = "sensitive_columns", count_rows(columns)
        if not self.by_group:
            groups = read_groups(columns, data.sensitive_proba, n_rows, name=name)
        elif data.sensitive_proba is None:
            groups = check_groups(columns, n_rows, name=name)
        else:
            raise ValueError(
                "by_group=True needs every row's group, and cannot use "
                "sensitive_proba. Leave out one of the two."
            )
        return replace(data, groups=groups, sensitive_features=columns)

    def _fit_estimator(self, data: FitData) -> Any:
        """A clone, fitted with the side data that it takes."""
        if self._is_frozen:
            return self.estimator
        side_data = data.side_data
        own_columns = getattr(self.estimator, "sensitive_columns", None)
        if self._sensitive and own_columns is not None:
            del side_data["sensitive_features"]  # it reads its own groups from X
        keywords = fit_keywords(self.estimator, **side_data)
        with forwarding(keywords), used_elsewhere(GROUP_KEYWORDS):
            return clone(self.estimator).fit(data.X, data.y, **keywords)

    def _folds(self, data: FitData, strata: np.ndarray) -> Folds:
        return check_folds(self.cv, data.X, data.y, strata, self._generator())

    def _fit_outputs(self, data: FitData, folds: Folds) -> np.ndarray:
        """Set ``estimator_``; return outputs from models that had not seen the row."""

        def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            estimator = self._fit_estimator(data.take(train))
            return self._outputs(estimator, take_rows(data.X, test))

        self.estimator_ = self._fit_estimator(data)
        if self._is_frozen or not folds:
            return check_finite_outputs(self._outputs(self.estimator_, data.X))
        return check_finite_outputs(out_of_fold(fit_predict, folds))

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        """What is read from a fitted estimator, with a row for each row of ``X``."""
        raise NotImplementedError

    def _new_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        self._check_new_columns(X)
        check_wrapped_rows(self, X)
        return check_finite_outputs(self._outputs(self.estimator_, X))

    def _check_new_columns(self, X: Any) -> None:
        """Require the columns of ``fit``, but for sensitive ones that nothing needs."""
        names = column_names(X)
        omitted = set(self._sensitive).difference(names) if names else set()
        # A model that goes by positions would misread a frame with fewer columns.
        may_omit = hasattr(self.estimator_, "feature_names_in_") and not self.by_group
        if omitted and may_omit and self._names is not None:
            expected = [name for name in self._names if name not in omitted]
            check_same_columns("The frame to predict", names, expected)
        elif len(getattr(X, "shape", ())) == 2:  # the estimator judges any other form
            validate_data(self, X, reset=False, skip_check_array=True)

    def _fit_groups(
        self, data: FitData, scores: np.ndarray, folds: Folds
    ) -> list[np.ndarray]:
        """Return the groups' probabilities out of fold and from the final model."""
        groups, weights = data.groups, data.weights
        if groups is None:
            return [np.empty((len(scores), 0))]
        if self.by_group:
            self.rule_columns_, self.group_accuracy_ = self._sensitive, 1.0
            return [groups.shares]
        self.rule_columns_, self.monotone_columns_ = readable_columns(
            self.estimator_,
            data.X,
            self._names,
            sensitive=self._sensitive,
            monotone=self._monotone,
            only_used=self.group_estimator is None,
        )
        X = select_columns(data.X, self.rule_columns_, self._names)
        if self.group_estimator is None:
            self._group_model, versions = fit_logistic(
                X, scores, groups, weights, folds, bool(self.monotone_columns_)
            )
        else:
            self._group_model, versions = fit_group_estimator(
                self.group_estimator, X, groups, data.sample_weight, folds
            )
        if self.rule_columns_:
            self._group_levels = levels_of_groups(X, groups)
            self.by_group_ = bool(self._group_levels)
        warn_if_proba_follows_features(groups, versions[0])
        if (weights := weights * groups.known).any():
            is_right = versions[0].argmax(axis=1) == groups.codes
            self.group_accuracy_ = float(np.average(is_right, weights=weights))
        return versions

    def _group_probabilities(self, X: Any, scores: np.ndarray) -> np.ndarray:
        """A column for each group; ``scores`` are as in ``_fit_groups``."""
        if not self.groups_:
            return np.empty((len(scores), 0))
        rows = select_columns(X, self.rule_columns_, self._names)
        require_known_levels(rows, self._group_levels, self.rule_columns_ or [])
        return group_probabilities(self._group_model, rows, scores, self.groups_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags = replace(inner, pairwise=False)
        return tags
