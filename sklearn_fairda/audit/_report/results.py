"""One model's part of a report, from its answers on all folds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._data.degenerate import judge_labels, judge_responses
from ..._utils.intervals import Figure
from ...metrics._constant import is_constant
from ...metrics._disparity import compared_rates
from .figures import Pooled, accuracies, errors, group_rates, worst_recall
from .folds import Answers
from .limits import gap_of, ratio_of, verdict
from .report import ModelResult
from .scoring import pool_scores
from .trial import GroupCheck, Trial


def measured_anyway(
    regression: bool, *, variants: bool, groups: bool, target: bool
) -> list[str]:
    """The columns of ``to_frame`` that do not come from ``scoring``, in their order."""
    basic = ["accuracy", "balanced_accuracy"]
    if regression:
        basic = ["r2", "mean_absolute_error", "root_mean_squared_error"]
    return [
        *basic,
        *["consistency"] * variants,
        *["worst_group_accuracy"] * (groups and not regression),
        *[f"target_{name}" for name in basic if target],
        *["counterfactual_gap"] * variants,
        *["group_ratio"] * (groups and not regression),
        *["group_gap"] * groups,
    ]


def summarise(
    trial: Trial, check: GroupCheck | None, folds: Sequence[Answers], confidence: float
) -> tuple[ModelResult, dict[str, Figure]]:
    """The result, and its figures in the form that can be paired with others."""
    tests = [test for _, test in trial.splits]
    pooled = Pooled.of(tests, [fold.test for fold in folds], trial.y, trial.clusters)
    basic = errors if trial.classes is None else accuracies
    figures = basic(pooled, confidence)
    result = ModelResult({}, float(np.mean([fold.seconds for fold in folds])))
    result.degenerate = _degeneracy(trial, pooled, folds)
    if trial.variants is not None:
        varied, flipped, gap = (
            np.concatenate([getattr(fold.changes, name) for fold in folds])
            for name in ("varied", "flipped", "gap")
        )
        figures["consistency"] = pooled.share(~flipped, varied, confidence)
        gaps = pooled.replicates(gap, varied)
        figures["counterfactual_gap"] = Figure.smooth(gaps, confidence, least=0)
        result.n_varied = len(np.unique(pooled.rows[varied]))
        result.flipped_rows = np.unique(pooled.rows[flipped])
        quoted = {row[0]: row for fold in folds[::-1] for row in fold.changes.quoted}
        result.flips = [quoted[row] for row in sorted(quoted)[: trial.max_flips]]
    if check is not None:
        figures |= _compare_groups(result, pooled, check, confidence)
    if trial.y_target is not None:
        everyone = [np.arange(len(trial.y_target))] * len(folds)
        target = Pooled.of(everyone, [fold.target for fold in folds], trial.y_target)
        figures |= {f"target_{k}": v for k, v in basic(target, confidence).items()}
    order = measured_anyway(
        trial.classes is None,
        variants=trial.variants is not None,
        groups=check is not None,
        target=trial.y_target is not None,
    )
    figures = {name: figures[name] for name in order}
    for name, scorer in trial.scorers.items():
        scores = [fold.scores[name] for fold in folds]
        figures[name] = pool_scores(scorer, scores, trial.blocks, confidence)
    result.figures = {name: figure.estimate for name, figure in figures.items()}
    return result, figures


def _degeneracy(trial: Trial, pooled: Pooled, folds: Sequence[Answers]) -> str | None:
    """A phrase that says how the model is constant or nearly so, or ``None``."""
    if (pooled.truth == pooled.truth[0]).all():
        return None
    judge = judge_responses if trial.classes is None else judge_labels
    if fault := judge(pooled.truth, pooled.labels)[0]:
        return f"{fault} on the test rows"
    n_constant = sum(
        is_constant(fold.test) and not is_constant(trial.y[test])
        for fold, (_, test) in zip(folds, trial.splits, strict=True)
    )
    where = f"in {n_constant} of the {len(folds)} splits"
    return f"gives all test rows the same prediction {where}" if n_constant else None


def _compare_groups(
    result: ModelResult, pooled: Pooled, check: GroupCheck, confidence: float
) -> dict[str, Figure]:
    """Fill in the tables by group, and return the figures of the crossed groups."""
    result.attribute_rates = tuple(
        (name, group_rates(pooled, groups, check.positives, confidence))
        for name, groups in check.attributes.items()
    )
    result.disparities = tuple(_disparities(pooled, check, confidence))
    crossed, result.group_rates = result.attribute_rates[-1]
    figures = {
        f"group_{measure}": Figure((value, low, high))
        for attribute, constraint, measure, value, low, high, *_ in result.disparities
        if (attribute, constraint) == (crossed, check.constraints[0])
    }
    if check.positives is not None:
        codes = check.attributes[crossed].codes
        figures["worst_group_accuracy"] = Figure(
            worst_recall(pooled, codes, confidence)
        )
    return figures


def _disparities(
    pooled: Pooled, check: GroupCheck, confidence: float
) -> Iterator[tuple[Any, ...]]:
    """The rows of ``ComparisonReport.disparities``."""
    answers = pooled.truth, pooled.labels, check.positives or []
    for constraint in check.constraints:
        for attribute, groups in check.attributes.items():
            rates = [
                pooled.means(values, among, confidence, groups)
                for values, among in compared_rates(constraint, *answers)
            ]
            for measure, limit in check.limits.items():
                found = (ratio_of if measure == "ratio" else gap_of)(rates, confidence)
                ruling = verdict(measure, found, limit)
                yield attribute, constraint, measure, *found, limit, ruling
