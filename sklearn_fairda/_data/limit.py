"""A limit on how far groups may differ, and the rates that it compares.

An array of ``rates`` has a row for each compared rate and a column for each group.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.params import check_choice, check_number
from .groups import Groups

# The sets of rows within which each constraint compares a classifier's decisions.
CONSTRAINTS = {
    "demographic_parity": ("all",),
    "equal_opportunity": ("positive",),
    "equalized_odds": ("positive", "negative"),
    "error_rate": ("all",),
    "false_positive_rate": ("negative",),
    "false_negative_rate": ("positive",),
}
MEAN_PREDICTION = "mean_prediction"  # what demographic parity is to a regressor

# These count mistakes, and the others count positive decisions.
OF_ERRORS = ("error_rate", "false_negative_rate")
# Of two classes, either may be the positive one for the gap in these.
_SYMMETRIC = ("demographic_parity", "equalized_odds", "error_rate")


def check_pos_label(pos_label: Any, classes: ArrayLike, *, required: bool) -> Any:
    """The favourable label, or ``None`` if it is neither known nor ``required``.

    It is known without ``pos_label`` only for 0 and 1, -1 and 1, or booleans.
    """
    labels = np.asarray(classes, dtype=object).tolist()
    if pos_label is None and (set(labels) <= {0, 1} or set(labels) <= {-1, 1}):
        pos_label = 1
    if pos_label is None and not required:
        return None
    if pos_label is not None and not np.ndim(pos_label):
        if pos_label in labels:
            return labels[labels.index(pos_label)]
        if len(labels) == 1:  # a few rows may lack the favourable class
            return pos_label
    raise ValueError(
        f"Set pos_label to the favourable label among the classes {labels!s:.200}; got "
        f"{pos_label!r}. It can be left out only for 0 and 1, -1 and 1, or booleans, "
        "and where the result does not depend on it."
    )


@dataclass(frozen=True)
class GroupLimit:
    """Which rates are compared between groups, and how far apart they may be.

    Attributes
    ----------
    constraint : str
        One of ``CONSTRAINTS``, or ``MEAN_PREDICTION``.
    max_gap, min_ratio : float or None
        Both hold if both are given. With neither, rates are only measured.
    classes : tuple
        The labels; empty in a regression.
    pos_label : label or None
        The favourable label, if it is known.
    """

    constraint: str = "demographic_parity"
    max_gap: float | None = None
    min_ratio: float | None = None
    classes: tuple[Any, ...] = (0, 1)
    pos_label: Any = 1

    @classmethod
    def check(
        cls,
        constraint: Any,
        classes: ArrayLike | None,
        *,
        max_gap: Any = None,
        min_ratio: Any = None,
        pos_label: Any = None,
        needs_ratio: bool = False,
        supported: Collection[str] = CONSTRAINTS,
    ) -> Self:
        """Validate a user's arguments; ``classes`` is ``None`` in a regression.

        ``needs_ratio`` says that the ratio is asked for, even without ``min_ratio``.
        """
        if classes is None:
            parity = ("demographic_parity", MEAN_PREDICTION)
            check_choice("A regressor's constraint", constraint, parity)
            check_number("max_gap", max_gap, at_least=0, also=[None])
            if pos_label is not None or min_ratio is not None:
                raise ValueError(
                    "pos_label and min_ratio apply only to classifiers, but mean "
                    "predictions are being compared. Leave them out, or pass predicted "
                    "labels instead of scores. To limit the gap in means, use max_gap."
                )
            return cls(MEAN_PREDICTION, max_gap, None, (), None)

        check_choice("constraint", constraint, supported)
        check_number("max_gap", max_gap, at_least=0, at_most=1, also=[None])
        check_number("min_ratio", min_ratio, at_least=0, at_most=1, also=[None])
        labels = tuple(np.asarray(classes, dtype=object).tolist())
        by_ratio = (needs_ratio or min_ratio is not None) and constraint != "error_rate"
        required = len(labels) <= 2 and (by_ratio or constraint not in _SYMMETRIC)
        pos_label = check_pos_label(pos_label, labels, required=required)
        return cls(constraint, max_gap, min_ratio, labels, pos_label)

    @property
    def is_set(self) -> bool:
        """Whether there is anything to meet."""
        return self.max_gap is not None or self.min_ratio is not None

    @property
    def positives(self) -> list[Any]:
        """The classes whose rates are compared: the favourable one, or else each.

        The rates of two classes mirror each other, so the second stands for both.
        """
        if self.pos_label is not None:
            return [self.pos_label]
        return list(self.classes[1:] if len(self.classes) == 2 else self.classes)

    @property
    def positive_codes(self) -> list[int]:
        """The positions of ``positives`` among the ``classes``."""
        return [self.classes.index(label) for label in self.positives]

    @property
    def has_ratio(self) -> bool:
        """False if the ratio depends on a favourable label that is not known."""
        is_known = self.pos_label is not None or len(self.classes) not in (1, 2)
        return is_known or self.constraint == "error_rate"

    @property
    def needs_labels(self) -> bool:
        """Whether groups are compared within a class, and not on all rows."""
        return self._sets != ("all",)

    @property
    def _sets(self) -> tuple[str, ...]:
        return CONSTRAINTS.get(self.constraint, ("all",))

    def compared_rows(self, y_true: np.ndarray) -> np.ndarray:
        """Masks of the rows that are compared, by positive class, set and row."""
        everyone = np.ones(len(y_true), dtype=bool)
        if self.constraint == MEAN_PREDICTION:
            return np.array([[everyone]])
        masks = []
        for label in self.positives:
            is_positive = y_true == label
            rows = {"all": everyone, "positive": is_positive, "negative": ~is_positive}
            masks.append([rows[name] for name in self._sets])
        return np.array(masks)

    def compared(
        self, y_true: np.ndarray, y_pred: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each rate, the values that it averages and a mask of its rows."""
        masks = self.compared_rows(y_true)
        if self.constraint == MEAN_PREDICTION:
            yield y_pred, masks[0, 0]
        elif self.constraint == "error_rate" and len(self.positives) > 1:
            yield y_pred != y_true, masks[0, 0]
        else:
            for label, sets in zip(self.positives, masks, strict=True):
                events = y_pred == label
                if self.constraint in OF_ERRORS:
                    events = events != (y_true == label)
                for among in sets:
                    yield events, among

    def rates(
        self,
        y_true: np.ndarray,
        y_pred: np.ndarray,
        groups: Groups,
        weights: np.ndarray | float = 1.0,
    ) -> np.ndarray:
        """The compared rates; NaN where a group has none of a rate's rows."""
        compared = self.compared(y_true, y_pred)
        return np.array([groups.means(v, weights * among) for v, among in compared])

    def require_rows(
        self,
        y_true: np.ndarray,
        groups: Groups,
        weights: np.ndarray | float = 1.0,
        where: str = "sensitive_features",
    ) -> None:
        """Require two groups or more, each with rows in every set that is compared."""
        if len(groups.labels) < 2:
            raise ValueError(
                f"Only one group, {groups.labels[0]!r}, occurs in {where}, but "
                f"{self.constraint} compares at least two. Pass rows of two or more "
                "groups."
            )
        masks = self.compared_rows(y_true)
        for positive, side in np.ndindex(masks.shape[:2]):
            empty = groups.totals(weights * masks[positive, side]) <= 0
            if not empty.any():
                continue
            label, which = groups.labels[empty.argmax()], ""
            if self.needs_labels:
                sign = "!=" if self._sets[side] == "negative" else "=="
                which = f" with y {sign} {self.positives[positive]!r}"
            if groups.is_estimated:
                raise ValueError(
                    f"sensitive_proba cannot tell the rows{which} of group {label!r} "
                    "from the others. Merge it with another group, or use "
                    "probabilities that vary more."
                )
            raise ValueError(
                f"Group {label!r} has no rows{which} in {where}, so {self.constraint} "
                "is undefined for it. Merge it with another group, or add rows."
            )

    def gap(self, rates: np.ndarray) -> float:
        """The largest difference between two groups; NaN if no two rates are known."""
        lowest, highest = _extremes(rates)
        return float((highest - lowest).max()) if len(lowest) else np.nan

    def ratio(self, rates: np.ndarray) -> float:
        """The least ratio between two groups; NaN if there is none.

        A rate that is 0 in every group has no ratio: 1 would make a model that selects
        nobody look perfectly fair.
        """
        lowest, highest = _extremes(rates)
        ratios = lowest[highest > 0] / highest[highest > 0]
        return float(ratios.min()) if len(ratios) and self.has_ratio else np.nan

    def is_met(self, rates: np.ndarray) -> bool:
        """Whether these rates break neither limit; ``verdict`` allows for noise."""
        return bool(self.allows(rates.min(axis=-1), rates.max(axis=-1)).all())

    def allows(self, low: np.ndarray, top: np.ndarray) -> np.ndarray:
        """Whether each pair of rates is within the limit, rounded as ``ratio`` is.

        Two rates of 0 are, so that a solver always has a rule to fall back on.
        """
        gap = np.inf if self.max_gap is None else self.max_gap
        ratio = self.min_ratio or -np.inf  # means may be negative
        return (top - low <= gap) & (ratio_or_one(low, top) >= ratio)

    def usage(self, rates: np.ndarray) -> np.ndarray:
        """The share of the allowed disparity that each of a stack of ``rates`` uses.

        Over 1 is a breach. It is undefined for ``max_gap=0`` and ``min_ratio=1``.
        """
        low, top = rates.min(axis=-1), rates.max(axis=-1)
        usage = np.zeros_like(low)
        if self.max_gap is not None:
            usage = (top - low) / self.max_gap
        if self.min_ratio is not None:
            by_ratio = (1 - ratio_or_one(low, top)) / (1 - self.min_ratio)
            usage = np.maximum(usage, by_ratio)
        return usage.max(axis=-1)

    def scaled(self, share: float) -> Self:
        """The limit that allows this ``share`` of the disparity."""
        gap, ratio = self.max_gap, self.min_ratio
        return replace(
            self,
            max_gap=None if gap is None else share * gap,
            min_ratio=None if ratio is None else 1 - share * (1 - ratio),
        )

    @property
    def lines(self) -> list[tuple[float, float]]:
        """Each part as ``(slope, slack)``, for ``low >= slope * top - slack``."""
        by_gap = [] if self.max_gap is None else [(1.0, self.max_gap)]
        return by_gap + ([] if self.min_ratio is None else [(self.min_ratio, 0.0)])

    def floor(self, top: np.ndarray) -> np.ndarray:
        """The lowest rate allowed beside ``top``, to rounding."""
        return np.max([slope * top - slack for slope, slack in self.lines], axis=0)

    def ceiling(self, low: float) -> float:
        """The highest rate allowed beside ``low``, to rounding."""
        by_gap = np.inf if self.max_gap is None else low + self.max_gap
        return min(by_gap, max(low, 0) / self.min_ratio) if self.min_ratio else by_gap


def _extremes(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest of each rate that is known for two groups or more."""
    known = rates[np.isfinite(rates).sum(axis=1) > 1]
    return np.nanmin(known, axis=1), np.nanmax(known, axis=1)


def ratio_or_one(low: np.ndarray, top: np.ndarray) -> np.ndarray:
    """``low / top``, or 1 where ``top`` is not positive."""
    return np.divide(low, top, out=np.ones_like(low), where=top > 0)
