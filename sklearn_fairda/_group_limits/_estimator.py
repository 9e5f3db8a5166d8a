"""What the classifier and the regressor share: data, folds and the two models."""

from dataclasses import field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.groups import check_length
from .._data.rows import as_array, count_rows, take_rows
from .._data.side_data import (
    FitData,
    check_fit_data,
    target_domains,
    used_elsewhere,
    warn_missing,
    warn_unused,
)
from .._data.variants import training_variants
from .._utils.estimator import FairEstimator, all_or_nothing, forget_fit, parameters
from .._utils.memory import require_memory
from .._utils.params import check_number
from .._utils.randomness import own_generator
from .._utils.routing import fit_keyword, fit_keywords, forwarding
from .._utils.warnings import warn
from ._columns import Columns
from ._membership import Splits, find_exact, fit_estimator, fit_logistic

_MOST_GROUPS = 200


@parameters
class GroupFair(MetaEstimatorMixin, FairEstimator):
    """Subclasses say which outputs are read, and how they are corrected."""

    estimator: Any = field(kw_only=False)
    group_estimator: Any = None
    cv: Any = 5
    random_state: Any = None

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _check_parameters(self) -> None:
        for name, method in (
            ("estimator", "predict"),
            ("group_estimator", "predict_proba"),
        ):
            given = getattr(self, name)
            has_all = all(
                hasattr(given, m) for m in ("fit", method, "__sklearn_tags__")
            )
            is_optional = given is None and name == "group_estimator"
            if not is_optional and (isinstance(given, type) or not has_all):
                raise ValueError(
                    f"{name} must be a scikit-learn estimator with fit and {method}; "
                    f"got {given!r}."
                )
        if isinstance(self.group_estimator, FrozenEstimator):
            raise ValueError(
                "group_estimator cannot be frozen, because fit trains it on its own "
                "codes for the groups. Pass it without FrozenEstimator."
            )
        tags = get_tags(self.estimator)
        if tags.estimator_type not in (None, get_tags(self).estimator_type):
            raise ValueError(
                f"estimator is a {tags.estimator_type}, which {type(self).__name__} "
                "cannot wrap. GroupFairClassifier takes a classifier, and "
                "GroupFairRegressor a regressor."
            )
        if tags.input_tags.pairwise:
            raise ValueError(
                "estimator takes a precomputed kernel or distances, but the groups are "
                "estimated from the features in X. Use an estimator that takes the "
                "features, for example with kernel='rbf'."
            )
        if isinstance(self.cv, Integral) or not np.iterable(self.cv):
            if not hasattr(self.cv, "split"):
                check_number("cv", self.cv, at_least=2, integer=True)
        elif isinstance(self.cv, str):
            raise ValueError(
                f"cv must be a number of folds, a splitter or splits; got {self.cv!r}. "
                "For a fitted model, wrap it in FrozenEstimator."
            )
        self._generator()

    def _generator(self) -> np.random.RandomState:
        return own_generator(0 if self.random_state is None else self.random_state)

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        *,
        sensitive_features: Any = None,
        sample_weight: ArrayLike | None = None,
        X_target: Any = None,
        X_counterfactual: Any = None,
    ) -> Self:
        """Fit the wrapped estimator, and then the rule that meets the limit.

        The wrapped estimator also gets any of the keywords that its ``fit`` accepts.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of str
            The training rows, in any format that the wrapped estimator accepts.
        y : array-like of shape (n_samples,), default=None
            The labels or target values. You can leave them out for a frozen estimator,
            unless the constraint compares true or false positive rates.
        sensitive_features : array-like or data frame, default=None
            The group of each row. If there are several columns, each combination of
            their values is a group.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. The weights apply to the groups' rates or means, to
            the accuracy or squared change that the rule optimises, and to the fits of
            the wrapped estimator and of the model of the groups.
        X_target, X_counterfactual : default=None
            These are only passed on to the wrapped estimator.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        self._check_parameters()
        forget_fit(self)
        side_data = {
            "sensitive_features": sensitive_features,
            "sample_weight": sample_weight,
            "X_target": X_target,
            "X_counterfactual": X_counterfactual,
        }
        data = self._check_data(X, y, side_data)
        self.groups_ = data.groups.labels if data.groups else []
        if data.groups is None:
            warn_missing(self, "sensitive_features", "it sets no limit between groups")
        self._fit(data)
        return self

    def _fit(self, data: FitData) -> None:
        """Fit everything on the checked ``data``."""
        raise NotImplementedError

    def _check_data(self, X: Any, y: Any, side_data: dict[str, Any]) -> FitData:
        """Validate the input, but leave the format of ``X`` to the estimator."""
        rows = X if hasattr(X, "shape") else as_array(X)
        if not rows.shape:
            raise ValueError(f"X must have an entry for each row; got {X!r:.60}.")
        if rows.shape[0] < 2:
            raise ValueError(
                f"X needs two rows or more; got n_samples={rows.shape[0]}."
            )
        if y is not None or not self._is_frozen:
            y = validate_data(self, y=y, y_numeric=is_regressor(self))
            check_length("y", len(y), rows.shape[0])
        data = check_fit_data(
            self,
            rows,
            sensitive_features=side_data["sensitive_features"],
            sample_weight=side_data["sample_weight"],
            skip_check_array=True,
        )
        variants = side_data["X_counterfactual"]
        data = replace(
            data,
            y=y,
            X_named=X if isinstance(X, list) else rows,
            targets=target_domains(side_data["X_target"]),
            variants=None if variants is None else training_variants(variants, X, y),
        )
        if data.groups and len(data.groups.labels) > _MOST_GROUPS:
            raise ValueError(
                f"sensitive_features has {len(data.groups.labels)} groups, and at most "
                f"{_MOST_GROUPS} can be compared. Bin a numeric attribute such as age, "
                "or merge small groups."
            )
        taken = {key for key in side_data if fit_keyword(self.estimator, key)}
        warn_unused(self, data, {"sensitive_features", *taken})
        if not (
            data.sample_weight is None or "sample_weight" in taken or self._is_frozen
        ):
            warn(
                f"{type(self.estimator).__name__} takes no sample_weight, so the "
                "weights apply to the rule but not to the wrapped model. To weight the "
                "model too, fit it yourself and wrap it in FrozenEstimator."
            )
        return data

    def _fit_estimator(self, data: FitData) -> Any:
        """A clone, fitted with the side data that it takes."""
        if self._is_frozen:
            return self.estimator
        keywords = fit_keywords(
            self.estimator,
            X_target=data.targets or None,
            sensitive_features=data.sensitive_features,
            X_counterfactual=data.variants,
            sample_weight=data.sample_weight,
        )
        with forwarding(keywords), used_elsewhere(["sensitive_features"]):
            return clone(self.estimator).fit(data.X_named, data.y, **keywords)

    def _splits(self, data: FitData, strata: np.ndarray) -> Splits:
        """Return the folds of ``cv``, stratified by ``strata`` if it is a number."""
        if not isinstance(self.cv, Integral):
            splits = list(check_cv(self.cv).split(data.X_named, data.y))
            tested = np.sort(np.concatenate([test for _, test in splits]))
            if not np.array_equal(tested, np.arange(len(strata))):
                raise ValueError(
                    f"cv must test each of the {len(strata)} rows that fit the rule "
                    "exactly once, as KFold does. For a single split, fit the model "
                    "on one part, and pass it in a FrozenEstimator with the other."
                )
            return [(np.asarray(train), np.asarray(test)) for train, test in splits]
        n_folds = min(int(self.cv), len(strata))
        folds = deal(strata, n_folds, self._generator())
        return [
            (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in range(n_folds)
        ]

    def _fit_outputs(self, data: FitData, splits: Splits) -> np.ndarray:
        """Set ``estimator_``; return outputs from models that had not seen the row."""
        self.estimator_ = self._fit_estimator(data)
        if self._is_frozen:
            return self._finite_outputs(self.estimator_, data.X_named)
        parts = [
            self._finite_outputs(
                self._fit_estimator(data.take(train)), take_rows(data.X_named, test)
            )
            for train, test in splits
        ]
        tested = np.concatenate([test for _, test in splits])
        return np.concatenate(parts)[tested.argsort()]

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        """What is read from a fitted estimator, with a row for each row of ``X``."""
        raise NotImplementedError

    def _finite_outputs(self, estimator: Any, X: Any) -> np.ndarray:
        outputs = self._outputs(estimator, X)
        if not np.isfinite(outputs).all():
            raise ValueError(
                "estimator returned NaN or infinite outputs. Check that its fit "
                "converged, and that X has no values that it cannot handle."
            )
        return outputs

    def _new_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        # Rows in any other form than a table are for the estimator to judge.
        if len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._finite_outputs(self.estimator_, X)

    def _read_columns(self, X: Any, n_groups: int) -> Columns | None:
        """Check the memory, and learn how the default group model encodes ``X``."""
        require_memory(
            8 * 8 * count_rows(X) * n_groups,
            f"Estimating {n_groups} groups for {count_rows(X)} rows",
            "Fit on a sample of the rows, or merge groups.",
        )
        try:
            return Columns.fit(X) if self.group_estimator is None else None
        except (TypeError, ValueError) as error:
            error.add_note(
                "The groups are estimated from all columns of X. Correct X, or pass a "
                "group_estimator that can read it."
            )
            raise

    def _fit_groups(
        self,
        columns: Columns | None,
        data: FitData,
        codes: np.ndarray,
        scores: np.ndarray,
        splits: Splits,
    ) -> list[np.ndarray]:
        """Fit the model of the groups, and return its probabilities for the rows.

        The list holds the out-of-fold probabilities and those of the final model. It
        has only one entry if the two do not differ.
        """
        X, weights = data.X_named, data.sample_weight
        if columns is None:
            keywords = fit_keywords(self.group_estimator, sample_weight=weights)
            self._groups: Any
            self._groups, versions = fit_estimator(
                self.group_estimator, X, codes, splits, keywords
            )
            return versions
        Z = columns.encode(X)
        if exact := find_exact(columns, Z, codes):
            self._groups = exact
            return [np.eye(len(exact.low))[codes]]
        self._groups, versions = fit_logistic(
            columns, Z, scores, codes, weights_of(data), splits
        )
        return versions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags = replace(inner, pairwise=False)
        return tags


def weights_of(data: FitData) -> np.ndarray:
    """The weight of each row."""
    given = data.sample_weight
    return np.ones(count_rows(data.X_named)) if given is None else given


def deal(strata: np.ndarray, n_parts: int, rng: np.random.RandomState) -> np.ndarray:
    """A random part for each row, with each stratum shared out evenly."""
    shuffled = rng.permutation(len(strata))
    parts = np.empty(len(strata), dtype=np.intp)
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    parts[order] = np.arange(len(strata)) % n_parts
    return parts
