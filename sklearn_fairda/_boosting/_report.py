"""What a fit tells its user about the limit between groups."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from .._data.limit import GroupLimit
from .._data.margin import RISK, joint_risk
from .._utils.warnings import warn
from ._init import was_trained
from ._rows import Task
from ._training import Trained


def report_limit(
    model: Any, limit: GroupLimit, names: list[str], task: Task, trained: Trained
) -> None:
    """Give the model its figures for the attributes of these ``names``, and warn."""
    forecasts = trained.forecasts
    if task.classes is None:
        forecasts = [
            replace(
                each,
                limit=limit,
                rates=task.centre + task.scale * each.rates,
                spreads=task.scale * np.asarray(each.spreads),
            )
            for each in forecasts
        ]
    is_met = all(limit.is_met(each.rates) for each in forecasts)
    is_known = model.rows_new_to_init or not was_trained(model.init)
    rates = [each.rates if is_known else each.rates * np.nan for each in forecasts]
    model.limit_risk_ = joint_risk(forecasts) if is_known else np.nan
    # Where noise exceeds the limit, training can settle on a lucky measurement.
    is_luck = is_met and model.limit_risk_ > 0.5
    model.limit_met_ = is_met if is_known and not is_luck else None
    model.gap_ = max(map(limit.gap, rates))
    model.group_rates_ = {
        name: dict(zip(each.labels, own.T, strict=True))
        for name, each, own in zip(names, forecasts, rates, strict=True)
    }
    if task.classes is not None:
        model.pos_label_ = limit.pos_label
        model.ratio_ = float(np.min(list(map(limit.ratio, rates))))
    if trained.cutoffs is not None:
        model.threshold_ = float(expit(np.clip(0, *trained.cutoffs[[-1, 0]])))

    if not is_known:
        warn(
            "It is not known whether the limit holds, so limit_met_ is None: init was "
            "fitted already, and its scores of rows that it has seen say little about "
            "new ones. If it has seen no row of X, set rows_new_to_init=True; the "
            f"limit is then {'met' if is_met else 'not met'}. Otherwise fit on other "
            "rows, or pass init unfitted, so that it is scored out of fold."
        )
        return
    worst = max(range(len(names)), key=lambda j: forecasts[j].risk)
    if not is_met:
        reached = f"a gap of {model.gap_:.3g}"
        if limit.min_ratio is not None:
            reached += f" and a ratio of {model.ratio_:.3g}"
        warn(
            f"The limit was not met: new rows will have {reached}, and the worst "
            f"attribute is {names[worst]!r}. Raise n_estimators, merge small "
            "groups, or loosen the limit.",
            ConvergenceWarning,
        )
    if is_met and model.limit_risk_ > 2 * RISK:
        forecasts[worst].warn_if_unsafe()
    else:
        forecasts[worst].warn_if_too_few()
