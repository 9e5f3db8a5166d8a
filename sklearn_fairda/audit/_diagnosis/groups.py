"""The audit of the groups in both domains."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..._data.groups import encode_labels, read_groups
from ..._data.rows import column_labels, columns_at, positions_in, take_rows
from ..._utils.params import check_number
from .._decisions.audit import audit_of
from .._decisions.fits import Fits
from .._decisions.groups import GroupSettings, check_limits
from .._decisions.predictions import Predictions
from .faults import ABSENT, EMPTY, target_position
from .inputs import Domains
from .scores import CONFIDENCE, HeldOut, predict


@dataclass(frozen=True, eq=False)
class GroupCheck:
    """The groups of both domains, their columns' ``faults``, and the limits."""

    names: list[Any]
    source: GroupSettings
    target: GroupSettings | None
    faults: dict[Any, str]
    threshold: float | None

    @classmethod
    def check(
        cls, data: Domains, columns: Any, threshold: Any, min_ratio: Any, max_gap: Any
    ) -> Self | None:
        """Validate a user's arguments; ``None`` without ``columns``."""
        check_number("threshold", threshold, also=[None])
        if threshold is not None and data.classes is not None:
            raise ValueError(
                "threshold is for regressors. Wrap a classifier in "
                "FixedThresholdClassifier to give it another cut-off."
            )
        has_limit = min_ratio is not None or max_gap is not None
        if columns is None:
            if has_limit or threshold is not None:
                raise ValueError(
                    "threshold, min_ratio and max_gap need sensitive_columns."
                )
            return None
        bounds = {"min_ratio": min_ratio if has_limit else 0.8, "max_gap": max_gap}
        limits = check_limits("demographic_parity", [0, 1], **bounds)

        def settings(rows: Any, positions: list[int]) -> GroupSettings:
            cells = columns_at(rows, positions)
            groups = read_groups(cells, None, len(cells), name="sensitive_columns")
            return GroupSettings.check(groups, limits)

        own = positions_in(data.X, columns)
        names, source = [column_labels(data.X)[j] for j in own], settings(data.X, own)
        other: list[Any] = [target_position(data.X, data.X_target, j) for j in own]
        faults = {
            name: fault
            for name, position in zip(names, other, strict=True)
            if (fault := _fault(data.X_target, position))
        }
        target = None if faults else settings(data.X_target, other)
        return cls(names, source, target, faults, threshold)

    def audits(
        self, held_out: HeldOut, model: Any, before: Any, after: Any, pos_label: Any
    ) -> dict[str, Any]:
        """The audits of both domains' predictions, of which ``after`` may be None.

        Those ``before`` mix the folds' models, whose biases can cancel. So the source's
        verdict must hold for each of them, and for the ``model`` of all rows.
        """
        cut, everyone = self.threshold, np.arange(len(before))
        if pos_label is None and cut is None:
            cut = float(np.median(before))

        def decided(rows: np.ndarray, predicted: np.ndarray) -> Predictions:
            selected = predicted == pos_label if cut is None else predicted >= cut
            return Predictions(None, rows, selected, CONFIDENCE)

        def audit(predicted: np.ndarray, groups: GroupSettings, fits: Fits) -> Any:
            scores = None if cut is None else predicted.astype(float)
            own = decided(np.arange(len(predicted)), predicted)
            return audit_of(own, groups, fits, scores, pos_label, cut)

        tested, trained = [], []
        if not isinstance(model, FrozenEstimator):
            tested = [decided(test, before[test]) for _, test in held_out.fits]
            for fit, test in [*held_out.fits, (model, everyone[:0])]:
                rows = np.delete(everyone, test)
                trained.append(decided(rows, predict(fit, take_rows(held_out.X, rows))))
        found = {"source_audit": audit(before, self.source, Fits(tested, trained))}
        if after is not None and self.target is not None:
            found["target_audit"] = audit(after, self.target, Fits())
        return found


def _fault(X_target: Any, position: int | None) -> str | None:
    """Why a column of the target has no groups to compare, if it has none."""
    if position is None:
        return ABSENT
    column = columns_at(X_target, [position])
    found = encode_labels(column, len(column), allow_missing=True)
    if found.quantities:
        return "holds a quantity in place of groups"
    return {0: EMPTY, 1: "holds only one group"}.get(len(found.labels))
