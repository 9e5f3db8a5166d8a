"""The warnings of a fit whose rule falls short of what was asked for."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.degenerate import warn_if_degenerate
from .._data.side_data import FitData
from .._utils.warnings import warn
from ..exceptions import DegenerateModelWarning
from ._scored_rows import ScoredRows


def warn_of_overfit(figures: str) -> None:
    """Say that the final model of the groups breaks the limit on its own rows."""
    warn(
        f"The limit holds out of fold, but the same rows have {figures} with the final "
        "model of the groups, which was fitted on them. That model overfits, because "
        "some groups have few rows for the number of features. Measure the gap on new "
        "rows. If it is too large, add rows or merge groups."
    )


def warn_of_no_promise(model: Any, tested: ScoredRows, label: int) -> None:
    """Say that ``model`` always predicts ``label``, because no rule passed the test."""
    smallest = model.groups_[tested.sizes.min(axis=0).argmin()]
    warn(
        f"No rule passed the test of the limit at confidence={model.confidence}, so "
        f"the model always predicts {model.classes_.tolist()[label]!r}. The rows may "
        f"be too few: a rate of group {smallest!r} was tested on "
        f"{tested.sizes.min():.0f} rows, and a max_gap of g can need 6 / g**2 rows or "
        "more. Add rows, merge small groups, loosen max_gap or min_ratio, or leave "
        "confidence out. If many rows share one score, no rule can separate them, so "
        "use an estimator with more distinct scores.",
        DegenerateModelWarning,
    )


def warn_if_useless(
    model: Any, rows: ScoredRows, decisions: np.ndarray, data: FitData
) -> None:
    """Warn if ``decisions`` miss the selection rate, or are constant or nearly."""
    own, fix = rows.scores.argmax(axis=1), None
    is_bound = model.monotone_columns_ and not model.rule_columns_
    if is_bound and not rows.limit.is_met(rows.rates(own)):
        warn(
            "The estimator is monotone in every column that it uses, so the rule can "
            "only move one threshold for everyone, which may cost much accuracy. Use "
            "by_group=True, or set the limit on FairBoostingClassifier."
        )
    if (target := rows.selection_rate) is not None:
        # Allow for sampling noise on the testing half, or rounding to whole rows.
        n_rows = len(decisions)
        noise = 2 / np.sqrt(n_rows) if model.promised_ else 2 / n_rows
        if abs(model.selection_rate_ - target) > np.clip(
            noise, target / 20, target / 2
        ):
            warn(
                f"The rule selects {model.selection_rate_:.1%} of the rows, not the "
                f"selection_rate of {target:.1%}. No nearer share was found that meets "
                "the limit and gives rows with equal scores the same decision. Loosen "
                "max_gap or min_ratio, merge small groups, or use an estimator with "
                "more distinct scores."
            )
        return
    if (own != decisions).any():
        fix = (
            f"The estimator's own decisions have {rows.describe(rows.rates(own))}, "
            "and no better rule was found within the limit. Loosen max_gap or "
            "min_ratio, merge small groups, or use an estimator with more distinct "
            "scores."
        )
    truth = model.classes_[own] if data.y is None else data.y
    predict = model.classes_[decisions].__getitem__
    warn_if_degenerate(
        model, replace(data, y=truth), predict, fix=fix, scale_matters=False
    )
