"""``diagnose_shift``: whether the rows have moved, how, and what to try."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier

from .._data.rows import count_rows, is_text, join_rows, take_rows
from .._data.table import TableView
from .._utils.models import feature_names_after, steps_of
from .._utils.randomness import own_generator
from .._utils.versioned import Versioned
from .column_tests import compare_columns
from .domains import check_shift_data, sample_positions
from .evidence import FEWEST_ROWS, REASONS, Shift
from .forecast import forecast, source_score
from .scores import check_model

_LEVEL = 0.05
_COLUMN_ROWS = 20_000
_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class ShiftDiagnosis(Versioned):
    """The result of :func:`diagnose_shift`. Print it for a summary in plain words.

    Attributes
    ----------
    pvalue : float
        The p-value of the hypothesis that the source and target rows have the same
        distribution.
    domain_auc : float
        The AUC, on held-out rows, of a classifier that tells source rows from target
        rows. An AUC of 0.5 means that it cannot tell them apart.
    overlap : float
        Twice that classifier's balanced error rate. It is 1 for identical domains, and
        0 for domains that can be separated completely.
    moved_features : list
        The columns whose distribution has changed significantly, with the largest
        change first. If there is no shift, the chance that this list names any column
        is at most 5%.
    feature_changes : dict of column to float
        The size of each used column's change, from 0 to 1, largest first. For a
        numeric column it is the largest gap between the two cumulative distribution
        functions. For a categorical column it is the total variation distance.
    classes, source_shares, class_shares : ndarray of shape (n_classes,) or None
        The class labels, their shares in the source, and their estimated shares in the
        target. The estimate is valid if nothing but the class shares has changed. All
        three are ``None`` for a regressor.
    source_score, estimated_score : float
        The model's held-out accuracy on the source, and the estimate of its accuracy on
        the target. For a regressor, both are R².
    score_interval : tuple of float
        A plausible range for the score on the target. It is a guide, and not a
        guarantee.
    correction : str
        The correction that the adaptive estimators choose from this evidence with
        ``correction="auto"``.
    reason : str
        A sentence that explains that choice.
    n_source, n_target : int
        The numbers of source rows and of target rows.
    """

    pvalue: float
    domain_auc: float
    overlap: float
    moved_features: list[Any]
    feature_changes: dict[Any, float]
    classes: np.ndarray | None
    source_shares: np.ndarray | None
    class_shares: np.ndarray | None
    source_score: float
    estimated_score: float
    score_interval: tuple[float, float]
    correction: str
    reason: str
    n_source: int
    n_target: int

    def __repr__(self) -> str:
        parts = [self._verdict(), self._columns(), self._shares(), self._score()]
        parts += [
            self._advice(),
            "Without labels from the target, nothing can show whether similar rows "
            "have different outcomes there. A few dozen labelled target rows would let "
            "you check the estimated score.",
        ]
        return "\n".join(
            textwrap.fill(part, 88, subsequent_indent="  ") for part in parts if part
        )

    def _verdict(self) -> str:
        pvalue = "p < 0.001" if self.pvalue < 0.001 else f"p = {self.pvalue:.3f}"
        sizes = f"{self.n_source:,} source and {self.n_target:,} target rows"
        if self.pvalue > _LEVEL:
            few = " With so few target rows, only a large shift would be detected."
            few *= self.n_target < 100
            return f"No shift was found in the columns of {sizes} ({pvalue}).{few}"
        return (
            f"There is a shift ({pvalue}; {sizes}). A classifier tells source from "
            f"target rows with an AUC of {self.domain_auc:.2f}, and the two overlap by "
            f"{self.overlap:.0%}."
        )

    def _columns(self) -> str:
        moved = self.moved_features
        if self.pvalue > _LEVEL:
            return ""
        if not moved:
            return "No single column has changed significantly."
        shown = [
            f"{name!r} ({self.feature_changes[name]:.2f})" for name in moved[:_SHOWN]
        ]
        return (
            f"{len(moved)} of {len(self.feature_changes)} columns moved. Their "
            "changes, on a scale from 0 to 1, are: "
            f"{', '.join(shown)}{' and others' * (len(moved) > _SHOWN)}."
        )

    def _shares(self) -> str:
        if self.classes is None or self.source_shares is None:
            return ""
        assert self.class_shares is not None
        changed = np.argsort(-np.abs(self.class_shares - self.source_shares))[:_SHOWN]
        shown = ", ".join(
            f"{self.classes.tolist()[k]!r} from {self.source_shares[k]:.0%} to "
            f"{self.class_shares[k]:.0%}"
            for k in np.sort(changed)
        )
        if self.correction == "class_shares":
            return f"The class shares are estimated to have moved: {shown}."
        if self.pvalue > _LEVEL:
            return ""
        return (
            "The data does not show that only the class shares moved. If that were so, "
            f"the estimate would be: {shown}."
        )

    def _score(self) -> str:
        name, style = ("R²", ".2f") if self.classes is None else ("accuracy", ".1%")
        low, high = self.score_interval
        limits = f"likely {low:{style}} to {high:{style}}"
        if np.isinf(low):
            limits = "but the domains overlap so little that it may be any amount lower"
        return (
            f"The model's held-out {name} is {self.source_score:{style}} on the "
            f"source. The estimate for the target is {self.estimated_score:{style}}, "
            f"{limits}."
        )

    def _advice(self) -> str:
        wrapper = "AdaptiveRegressor" if self.classes is None else "AdaptiveClassifier"
        if self.correction != "none":
            return f"Try {wrapper}(correction={self.correction!r}). {self.reason}"
        if self.pvalue > _LEVEL:
            return "Keep the model as it is."
        return (
            f"{self.reason} Keep the model, or label about 30 target rows and pass "
            f"them to {wrapper} as labeled_target. If you know that only the way of "
            "measuring the columns has changed, use correction='align'."
        )


class _Regressor(RegressorMixin, BaseEstimator):
    """Stands in for the estimator in validation, which would leave marks on it."""


def diagnose_shift(
    estimator: Any, X: Any, y: ArrayLike, *, X_target: Any, random_state: Any = 0
) -> ShiftDiagnosis:
    """Test whether new rows differ from the training rows, and estimate the effect.

    The result says whether the distribution has shifted, which columns moved, what
    score the model is likely to get on the new rows, and which correction to try. It
    needs no labels for the new rows. For that reason, it cannot detect a change in how
    the label depends on the row. Of a table, only the columns that the model uses are
    compared: those whose shuffling changes its scores.

    Parameters
    ----------
    estimator : classifier, regressor or pipeline
        The model. Clones of it are cross-validated on three folds of ``X``, and the
        model itself is not changed. To examine a model that is already fitted, wrap it
        in ``FrozenEstimator``, and pass rows that it was not trained on.
    X : frame, array, sparse matrix or list of texts
        The labelled source rows, in the form that ``estimator`` takes.
    y : array-like of shape (n_samples,)
        The labels or regression targets of those rows.
    X_target : rows like X, or a tuple of them
        Unlabelled rows from the population on which the model will be used. The sets in
        a tuple are pooled.
    random_state : int, RandomState or None, default=0
        Controls the folds and the subsampling of rows.

    Returns
    -------
    ShiftDiagnosis
        The findings. Print the result for a summary in plain words.
    """
    check_model(estimator)
    seed = own_generator(random_state).randint(2**31)
    stand_in = BaseEstimator() if is_classifier(estimator) else _Regressor()
    data = check_shift_data(stand_in, X, y, X_target)
    sizes = len(data.y), sum(map(count_rows, data.targets))
    if min(sizes) < FEWEST_ROWS:
        raise ValueError(
            f"diagnose_shift needs at least {FEWEST_ROWS} rows of X and of X_target; "
            f"got {sizes[0]} and {sizes[1]}."
        )
    shift = Shift(estimator, data, join_rows(*data.raw.targets), seed)
    names, changes, pvalues = _test_columns(shift)
    order = np.argsort(-changes, kind="stable")
    pvalues = pvalues * len(pvalues)  # Bonferroni's correction, as between the tests
    pvalue = min(2 * pvalues.min(initial=1), 2 * shift.separation.pvalue, 1)
    estimate, *interval = forecast(shift, moved=pvalue <= _LEVEL)
    reason = REASONS[shift.finding]
    if shift.finding == "no_shift" and pvalue <= _LEVEL:
        reason = REASONS["no_evidence"]
    has_classes = shift.is_classifier
    return ShiftDiagnosis(
        pvalue=float(pvalue),
        domain_auc=shift.separation.auc,
        overlap=shift.separation.overlap,
        moved_features=[names[j] for j in order if 2 * pvalues[j] <= _LEVEL],
        feature_changes={names[j]: float(changes[j]) for j in order},
        classes=shift.classes if has_classes else None,
        source_shares=np.bincount(shift.codes) / sizes[0] if has_classes else None,
        class_shares=shift.target_shares if has_classes else None,
        source_score=source_score(shift),
        estimated_score=estimate,
        score_interval=(interval[0], interval[1]),
        correction=shift.correction,
        reason=reason,
        n_source=sizes[0],
        n_target=sizes[1],
    )


def _test_columns(shift: Shift) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The names of the columns, their changes and their p-values."""
    X, view = shift.data.raw.X, None
    X = take_rows(X, sample_positions(count_rows(X), _COLUMN_ROWS, shift.rng))
    if shift.measure.is_table:
        both = join_rows(X, shift.X_target)
        view = TableView.fit(both, shift.measure.columns)
        values = view.values(both)[:, list(view.read)]
        source, target = np.split(values, [count_rows(X)])
        names = [column.name for column in view.read.values()]
    else:
        source, target = map(shift.measure.numbers, (X, shift.X_target))
        steps = steps_of(shift.model)[:-1] if is_text(X) else []
        names = feature_names_after(steps, None, source.shape[1])
    return names, *compare_columns(view, source, target)
