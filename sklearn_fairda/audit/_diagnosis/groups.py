"""The audit of the groups in both domains."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._data.groups import encode_labels, read_groups
from ..._data.rows import column_labels, columns_at, positions_in
from ..._utils.params import check_number
from .._decisions.audit import audit_decisions
from .._decisions.groups import GroupSettings, check_limits
from .faults import ABSENT, EMPTY, target_position
from .inputs import Domains


@dataclass(frozen=True, eq=False)
class GroupCheck:
    """The groups of both domains, their columns' ``faults``, and the ``limits``."""

    names: list[Any]
    source: Any
    target: Any
    faults: dict[Any, str]
    threshold: float | None
    limits: dict[str, Any]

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
        limits = {"min_ratio": min_ratio if has_limit else 0.8, "max_gap": max_gap}
        own = positions_in(data.X, columns)
        names, source = [column_labels(data.X)[j] for j in own], columns_at(data.X, own)
        groups = read_groups(source, None, len(data.y), name="sensitive_columns")
        GroupSettings.check(
            groups, check_limits("demographic_parity", [0, 1], **limits)
        )

        other: list[Any] = [target_position(data.X, data.X_target, j) for j in own]
        faults = {
            name: fault
            for name, position in zip(names, other, strict=True)
            if (fault := _fault(data.X_target, position))
        }
        target = None if faults else columns_at(data.X_target, other)
        return cls(names, source, target, faults, threshold, limits)

    def audits(self, before: Any, after: Any, pos_label: Any) -> dict[str, Any]:
        """The audits of both domains' predictions, of which ``after`` may be None."""
        cut = self.threshold
        if pos_label is None and cut is None:
            cut = float(np.median(before))

        def audit(predicted: Any, groups: Any) -> Any:
            if predicted is None or groups is None:
                return None
            decisions = predicted if pos_label is None else predicted == pos_label
            found = audit_decisions(
                decisions, sensitive_features=groups, threshold=cut, **self.limits
            )
            return found if pos_label is None else replace(found, pos_label=pos_label)

        return {
            "source_audit": audit(before, self.source),
            "target_audit": audit(after, self.target),
        }


def _fault(X_target: Any, position: int | None) -> str | None:
    """Why a column of the target has no groups to compare, if it has none."""
    if position is None:
        return ABSENT
    column = columns_at(X_target, [position])
    found = encode_labels(column, len(column), allow_missing=True)
    if found.quantities:
        return "holds a quantity in place of groups"
    return {0: EMPTY, 1: "holds only one group"}.get(len(found.labels))
