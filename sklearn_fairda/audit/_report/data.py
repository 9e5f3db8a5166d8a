"""What all models are compared on, and the checks of those arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from ..._data.groups import encode_labels
from ..._data.limit import GroupLimit, check_pos_label
from ..._data.rows import (
    as_array,
    check_same_columns,
    column_names,
    count_rows,
    is_frame,
)
from ..._data.side_data import encode_classes
from ..._shift.domains import check_labels
from ..._utils.intervals import cut_into_blocks
from ..._utils.params import check_number
from ..._utils.randomness import own_generator
from ...metrics._variants import kind_of
from .._decisions.groups import GroupSettings


@dataclass(frozen=True, eq=False, kw_only=True)
class ComparisonData:
    """What every model is fitted and scored on."""

    X: Any
    y: np.ndarray
    classes: np.ndarray | None  # None in a regression
    splits: list[tuple[np.ndarray, np.ndarray]]
    clusters: np.ndarray | None  # the codes of the argument groups
    blocks: np.ndarray  # of the jackknife, which pair the scores of all models
    sensitive_features: Any
    sensitive_proba: Any
    sensitive_columns: Any
    grouping: GroupSettings | None
    limit: GroupLimit  # that of the first constraint
    variants: Any  # they are the same whenever they are read
    X_target: Any
    y_target: np.ndarray | None
    threshold: float | str | None
    confidence: float
    max_flips: int
    max_shuffled: int
    seed: int
    scorers: Mapping[str, Callable] = field(default_factory=dict)
    frozen: bool = False

    def for_frozen(self) -> Self:
        """The data of a frozen model: one split that tests all rows that any does."""
        rows = np.unique(self.tested)
        return replace(self, splits=[(rows[:0], rows)], frozen=True)

    @property
    def tests(self) -> list[np.ndarray]:
        """The positions of each split's test rows."""
        return [test for _, test in self.splits]

    @property
    def tested(self) -> np.ndarray:
        return np.concatenate(self.tests)

    def training_rows(self, index: int) -> np.ndarray:
        """Those of a split; after the last split, all rows."""
        is_split = index < len(self.splits)
        return self.splits[index][0] if is_split else np.arange(len(self.y))

    @property
    def refits(self) -> bool:
        """Whether a verdict needs one more fit, on all rows."""
        return self.limit.is_set and not self.frozen

    @property
    def generator(self) -> Any:
        """What makes the variants, unless they were given."""
        return None if self.variants is None else self.variants.generator

    @property
    def metrics(self) -> list[str]:
        """The scores that do not come from ``scoring``, in the report's order."""
        basic = ["accuracy", "balanced_accuracy"]
        if self.classes is None:
            basic = ["r2", "mean_absolute_error", "root_mean_squared_error"]
        has_variants, has_groups = self.variants is not None, self.grouping is not None
        has_classes = has_groups and self.classes is not None
        is_measured = {
            "consistency": has_variants,
            "worst_group_accuracy": has_classes and self.sensitive_proba is None,
            **{f"target_{metric}": self.y_target is not None for metric in basic},
            "counterfactual_gap": has_variants,
            "group_ratio": has_classes and self.limit.has_ratio,
            "group_gap": has_groups,
        }
        return basic + [metric for metric, measured in is_measured.items() if measured]


def is_table(X: Any) -> bool:
    """Whether ``X`` has columns, as a list of texts has not."""
    return is_frame(X) or len((X if hasattr(X, "shape") else as_array(X)).shape) == 2


def check_models(estimators: Any, params: Any, baseline: Any) -> None:
    """Require named models, and ``params`` and ``baseline`` that name some of them."""
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError(
            "estimators must be a dict of names to models, such as "
            f"{{'plain': LogisticRegression()}}; got {estimators!r:.80}."
        )
    if not isinstance(params, Mapping) or not all(
        name in estimators and isinstance(keywords, Mapping)
        for name, keywords in params.items()
    ):
        raise ValueError(
            f"params must map names among {list(estimators)} to dicts of keywords "
            f"for fit; got {params!r:.80}."
        )
    if baseline is not None and baseline not in list(estimators):
        raise ValueError(
            f"baseline must be a name among {list(estimators)}; got {baseline!r:.80}."
        )


def check_task(estimators: Mapping[str, Any], X: Any, y: Any) -> tuple[np.ndarray, Any]:
    """``y``, and its classes unless the models are regressors or it holds no labels."""
    y = _one_for_each_row(y, "y", X, "X")
    kinds = {kind_of(estimator) for estimator in estimators.values()}
    is_continuous = y.dtype.kind == "f" and type_of_target(y) == "continuous"
    if kinds == {"regressor"} or (is_continuous and kinds != {"classifier"}):
        return check_labels(y, "y", None), None
    return y, encode_classes(y)[0]


def _one_for_each_row(y: Any, name: str, X: Any, of: str) -> np.ndarray:
    """One label for each row, and none missing."""
    encode_labels(y, count_rows(X), name=name, of=of)
    return column_or_1d(y)


def check_splits(
    cv: Any, X: Any, y: np.ndarray, groups: Any, stratify: bool, random_state: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions of each split's training rows, and of its sorted test rows."""
    if cv is None or isinstance(cv, Real):
        check_number("cv", cv, at_least=2, integer=True, also=[None])
        if groups is None:
            splitter = StratifiedKFold if stratify else KFold
        else:
            splitter = StratifiedGroupKFold if stratify else GroupKFold
        cv = splitter(cv or 5, shuffle=True, random_state=own_generator(random_state))
    rows = np.arange(len(y))  # turns masks into positions
    splits = [
        (rows[train], np.unique(rows[test]))
        for train, test in check_cv(cv).split(X, y, groups)
    ]
    if not splits or any(
        not len(test) or np.isin(test, train).any() for train, test in splits
    ):
        raise ValueError(
            "cv must give at least one split. Every split must have test rows, and "
            "none of them may also be among its training rows."
        )
    return splits


def jackknife_blocks(splits: list[Any], clusters: Any, n_rows: int) -> np.ndarray:
    """The block of each row that is tested."""
    tests, blocks = [test for _, test in splits], np.zeros(n_rows, int)
    units = tests if clusters is None else [clusters[test] for test in tests]
    blocks[np.concatenate(tests)] = np.concatenate(cut_into_blocks(units))
    return blocks


def check_target(X: Any, classes: Any, X_target: Any, y_target: Any) -> Any:
    """The labels of the target rows, if there are any."""
    if X_target is None and y_target is None:
        return None
    if X_target is None or y_target is None or isinstance(X_target, tuple):
        raise ValueError(
            "X_target and y_target go together: pass both, as one labelled set of rows "
            "for scoring, and not as a tuple. To train a model on target rows, pass "
            "params={name: {'X_target': ...}} instead."
        )
    check_same_columns("X_target", column_names(X_target), column_names(X))
    labels = _one_for_each_row(y_target, "y_target", X_target, "X_target")
    return check_labels(labels, "y_target", classes)


def check_threshold(threshold: Any, classes: Any, pos_label: Any) -> None:
    """Require a probability or ``"median"``, and a favourable one of two classes."""
    check_number("threshold", threshold, at_least=0, at_most=1, also=[None, "median"])
    if threshold is not None and (classes is None or len(classes) != 2):
        raise ValueError(
            "threshold cuts the probabilities of classifiers of two classes. Leave it "
            "out, or pass the scores of cross_val_predict to audit_decisions."
        )
    if threshold is not None:
        check_pos_label(pos_label, classes, required=True)
