"""What all models are compared on, and the checks of those arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from ..._data.groups import Groups, check_groups
from ..._data.rates import CRITERIA
from ..._data.rows import check_same_columns, column_names, count_rows
from ..._utils.params import check_choice, check_number
from ..._utils.randomness import own_generator
from ...metrics._disparity import MEAN_PREDICTION
from ...metrics._groups import check_pos_label
from ...metrics._variants import kind_of
from .entrants import attribute_names

_MOST_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Trial:
    """What each fold's model is scored on; ``classes`` is ``None`` in a regression.

    ``variants`` is a fitted generator or ``Variants``. ``clusters`` are the codes of
    the cross-validation's ``groups``.
    """

    X: Any
    y: np.ndarray
    classes: np.ndarray | None
    splits: list[tuple[np.ndarray, np.ndarray]]
    blocks: list[np.ndarray]
    clusters: np.ndarray | None
    variants: Any
    X_target: Any
    y_target: np.ndarray | None
    scorers: Mapping[str, Callable]
    max_flips: int
    seed: int


@dataclass(frozen=True, eq=False)
class GroupCheck:
    """How groups are compared; ``positives`` is ``None`` in a regression.

    ``attributes`` holds each attribute alone, and last all of them crossed.
    """

    attributes: dict[str, Groups]
    constraints: list[str]
    positives: list[Any] | None
    limits: dict[str, float | None]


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


def is_regression(estimators: Mapping[str, Any], y: np.ndarray) -> bool:
    """Whether all the models are regressors, or ``y`` cannot be labels."""
    kinds = {kind_of(estimator) for estimator in estimators.values()}
    is_continuous = y.dtype.kind == "f" and type_of_target(y) == "continuous"
    return kinds == {"regressor"} or (is_continuous and kinds != {"classifier"})


def check_labels(y: Any, name: str, X: Any, of: str) -> np.ndarray:
    """One label for each row, and none missing."""
    check_groups(y, count_rows(X), name=name, of=of)
    return column_or_1d(y)


def as_quantities(y: np.ndarray, name: str) -> np.ndarray:
    """The finite targets of a regression."""
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name=name)


def check_clusters(groups: Any, n_rows: int) -> np.ndarray | None:
    """The codes of the cross-validation's ``groups``."""
    if groups is None:
        return None
    clusters = check_groups(groups, n_rows, name="groups")
    if len(clusters.labels) < 2:
        raise ValueError("groups must hold at least two different values.")
    return clusters.codes


def check_splits(
    cv: Any, X: Any, y: np.ndarray, groups: Any, stratify: bool, random_state: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions of each split's training rows, and of its sorted test rows."""
    if isinstance(cv, int | np.integer):
        kinds = (KFold, StratifiedKFold)
        kind = (kinds if groups is None else (GroupKFold, StratifiedGroupKFold))[
            stratify
        ]
        cv = kind(cv, shuffle=True, random_state=own_generator(random_state))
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
    labels = check_labels(y_target, "y_target", X_target, "X_target")
    if classes is None:
        return as_quantities(labels, "y_target")
    if unknown := set(labels.tolist()) - set(classes.tolist()):
        raise ValueError(
            f"y_target has labels that y does not have: {list(unknown)[:5]}. Use the "
            "same labels in both."
        )
    return labels


def check_group_limits(
    sensitive_features: Any,
    n_rows: int,
    classes: np.ndarray | None,
    *,
    pos_label: Any,
    constraint: Any,
    min_ratio: float | None,
    max_gap: float | None,
) -> GroupCheck | None:
    """Validate the arguments that say how groups are compared."""
    check_number("min_ratio", min_ratio, above=0, at_most=1, also=[None])
    most = None if classes is None else 1
    check_number("max_gap", max_gap, at_least=0, at_most=most, also=[None])
    constraints = list(constraint) if isinstance(constraint, list | tuple) else []
    for each in (constraints := constraints or [constraint]):
        known = (
            CRITERIA if classes is not None else ("demographic_parity", MEAN_PREDICTION)
        )
        check_choice("constraint", each, known)
    has_limit = min_ratio is not None or max_gap is not None
    positives = None
    if classes is None:
        if pos_label is not None or min_ratio is not None:
            raise ValueError(
                "pos_label and min_ratio apply only to classifiers. To limit the gap "
                "between a regressor's mean predictions for the groups, use max_gap."
            )
        constraints = [MEAN_PREDICTION]
    elif pos_label is not None or (len(classes) == 2 and min_ratio is not None):
        positives = classes[
            classes == check_pos_label(pos_label, classes.tolist())
        ].tolist()
    else:
        positives = classes[1 if len(classes) == 2 else 0 :].tolist()

    if sensitive_features is None:
        if has_limit or constraint != "demographic_parity":
            raise ValueError(
                "constraint, min_ratio and max_gap compare groups. Pass "
                "sensitive_features too."
            )
        return None
    limits = (
        {"gap": max_gap} if classes is None else {"ratio": min_ratio, "gap": max_gap}
    )
    attributes = _attributes(sensitive_features, n_rows)
    if has_limit and (few := [n for n, g in attributes.items() if len(g.labels) < 2]):
        raise ValueError(
            f"sensitive_features has only one group in {few[0]!r}, so no limit between "
            "its groups can be checked. Leave that column out."
        )
    return GroupCheck(attributes, list(dict.fromkeys(constraints)), positives, limits)


def _attributes(sensitive_features: Any, n_rows: int) -> dict[str, Groups]:
    crossed = check_groups(sensitive_features, n_rows)
    if len(crossed.labels) > _MOST_GROUPS:
        raise ValueError(
            f"sensitive_features has {len(crossed.labels)} groups; the limit is "
            f"{_MOST_GROUPS}. Merge groups, or put a continuous attribute into bins."
        )
    names = attribute_names(sensitive_features, crossed.attribute_codes.shape[1])
    attributes = {}
    for index, codes in enumerate(crossed.attribute_codes.T if names[1:] else []):
        cells = crossed.codes[np.unique(codes, return_index=True)[1]]
        labels = [crossed.labels[cell][index] for cell in cells]
        attributes[names[index]] = Groups(codes, labels, codes[:, np.newaxis])
    return attributes | {" × ".join(names): crossed}
