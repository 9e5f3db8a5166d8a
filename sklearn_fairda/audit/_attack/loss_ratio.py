"""The loss-ratio test of individual fairness."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from ..._data.degenerate import warn_if_constant
from ..._data.rows import count_rows, take_rows
from ..._utils.memory import row_blocks
from ..._utils.models import response_method_of
from ..._utils.randomness import own_generator
from ..._utils.warnings import warn
from ...metrics._docs import with_shared_docs
from ...metrics._space import SideData
from .._models.checks import predictor_stages
from .._models.formulas import Formula, checked_formula
from .._models.linearize import map_of_features
from .._models.perturbed import MovedRows, PerturbedModel
from .._settings import check_settings
from .attacks import GradientAttack, SearchAttack, has_free_moves
from .losses import Loss, loss_for
from .result import AuditResult

_STANDARD_WEIGHT = 50  # the paper's price of d², on standardised features


@with_shared_docs
def audit_individual_fairness(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    fair_metric: Any,
    metric_input: str = "auto",
    standardize: bool = True,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
    threshold: float = 1.25,
    confidence: float = 0.95,
    method: str = "auto",
    distance_weight: float | str = "auto",
    attack_steps: int = 200,
    attack_lr: float | str = "auto",
    min_loss: float = 0.01,
    random_state: Any = 0,
) -> AuditResult:
    """Test whether a model does much worse on rows that are similar to the given ones.

    An attack moves each row so as to increase ``loss - distance_weight · d²``, where
    ``d`` is the fair distance from the original row. The row's loss ratio is its loss
    after the attack divided by its loss before. The model is rejected if the mean ratio
    is above ``threshold`` at the given confidence. This is the test of Maity, Xue,
    Yurochkin and Sun (2021).

    The loss of a classifier is the log loss. The loss of a regressor is 0.25 plus its
    absolute error, measured in standard deviations of ``y``.

    A model that is not rejected may still be unfair. A model can also be rejected only
    because its predictions are not smooth, so read the result's ``free`` too.

    Parameters
    ----------
    estimator : fitted classifier, regressor, pipeline or search
        The model. If a classifier has no ``predict_proba``, its ``decision_function``
        is read as logits. If it has neither, the predicted class gets a logit of 1.
    X : array-like or frame of shape (n_samples, ...)
        Independent held-out rows, in the form that ``estimator.predict`` takes. A frame
        may also hold columns that the model was not fitted on.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels or regression targets of those rows.
    fair_metric : fair metric or None
        The distance that says which rows are similar. A fitted metric is used as it is.
        Otherwise a clone is fitted on these rows. ``None`` means the Euclidean
        distance.
    {metric_input}
    {standardize}
    sensitive_features, X_counterfactual : array-like, default=None
        The groups or the variants of the rows of ``X``, if ``fair_metric`` needs them
        to be fitted. If the model's ``predict`` takes ``sensitive_features``, it gets
        them, and the attack may change a row's group. Groups that are named columns of
        ``X``, such as ``X["sex"]``, change together with those columns.
    threshold : float, default=1.25
        The largest mean loss ratio that counts as fair.
    confidence : float, default=0.95
        The confidence level of the test, which is one minus its significance level.
    method : {"auto", "gradient", "search"}, default="auto"
        The attack. ``"auto"`` uses gradient ascent for linear models, RBF machines and
        networks, provided that the metric measures the model's own input and that this
        is plain numbers. Otherwise it uses a random search, which mostly tries the
        directions that add little fair distance. In a raw table, the search tries only
        valid rows.
    distance_weight : float or "auto", default="auto"
        The weight of ``d²`` in the attack's objective. ``"auto"`` is 50 for
        standardised numbers and for raw tables. For other features, 50 is divided by
        the largest variance of any feature, rounded to a power of 10.
    attack_steps : int, default=200
        The number of gradient steps, or of random trials for each row. The product
        ``attack_steps · attack_lr`` is the only limit on how far a row moves along the
        free directions.
    attack_lr : float or "auto", default="auto"
        The step size. ``"auto"`` is the largest that is allowed, which is
        ``1 / (2 · distance_weight · λ)``, where ``λ`` is the largest eigenvalue of the
        metric's matrix.
    min_loss : float, default=0.01
        A floor under the losses before and after the attack. Without it, a predicted
        probability that falls from 99.99% to 99.9% would count as a tenfold loss.
    random_state : int, RandomState or None, default=0
        Controls the random search.

    Returns
    -------
    AuditResult
        The result, with ``rejected``, ``pvalue``, ``lower_bound``, ``free`` and
        ``worst_rows()``.
    """
    check_settings(threshold=threshold, confidence=confidence, method=method)
    check_settings(distance_weight=distance_weight, min_loss=min_loss)
    check_settings(attack_steps=attack_steps, attack_lr=attack_lr)
    rng = own_generator(random_state)
    stages = predictor_stages(estimator, X)
    loss = loss_for(stages.model, y, count_rows(X))
    side_data = SideData(sensitive_features, X_counterfactual)
    perturbed = PerturbedModel.of(
        stages, fair_metric, metric_input, standardize, side_data, y
    )
    weight, step = _resolve_steps(perturbed, distance_weight, attack_lr)
    attack: GradientAttack | SearchAttack
    start, width = perturbed.start, 8 * perturbed.start.features.shape[1]
    if (formula := _gradient_formula(perturbed, method)) is None:
        attack = SearchAttack(weight, attack_steps, step, rng)
        width += 4 * len(getattr(stages.model, "classes_", ()))
    else:
        to_input = map_of_features(perturbed)
        attack = GradientAttack(weight, attack_steps, step, formula, to_input)
        width = max(width, formula.width)
    # Blocks serve for all predictions, so a model that draws labels draws alike.
    parts = [
        (perturbed.take(block), replace(loss, truth=loss.truth[block]))
        for block in row_blocks(len(start.features), width)
    ]
    along_free, anywhere = zip(*(attack(*part) for part in parts), strict=True)
    before, predictions = _answers(parts, [part.start for part, _ in parts])
    warn_if_constant("loss ratio", predictions)

    is_table = perturbed.view is not None
    groups = perturbed.groups if perturbed.moves_groups else None

    def result_of(blocks: Sequence[MovedRows], free: AuditResult | None) -> AuditResult:
        after, answers = _answers(parts, blocks)
        rows = MovedRows(*map(np.concatenate, zip(*blocks, strict=True)))
        moves = perturbed.space.geometry.transform(rows.features - start.features)
        return AuditResult(
            ratios=after.clip(min=min_loss) / before.clip(min=min_loss),
            X=perturbed.numbers(start).copy(),
            X_attacked=perturbed.numbers(rows),
            feature_names=perturbed.space.feature_names,
            predictions=predictions,
            attacked_predictions=answers,
            distances=np.linalg.norm(moves, axis=1),
            method="search" if formula is None else "gradient",
            threshold=threshold,
            confidence=confidence,
            distance_weight=weight,
            attack_lr=step,
            free=free,
            table=take_rows(perturbed.table, start.groups) if is_table else None,
            attacked_table=perturbed.table_of(rows) if is_table else None,
            groups=None if groups is None else take_rows(groups, start.groups),
            attacked_groups=None if groups is None else take_rows(groups, rows.groups),
            _is_regression=is_regressor(stages.model),
        )

    free = result_of(along_free, None) if has_free_moves(perturbed) else None
    return result_of(anywhere, free)


def _answers(
    parts: list[tuple[PerturbedModel, Loss]], blocks: Sequence[MovedRows]
) -> tuple[np.ndarray, np.ndarray]:
    """The losses and predictions of all blocks of rows."""
    losses, predictions = [], []
    for (part, loss), rows in zip(parts, blocks, strict=True):
        losses.append(loss(part.scores(rows, loss.classes)))
        predictions.append(part.predict(rows))
    return np.concatenate(losses), np.concatenate(predictions)


def _resolve_steps(
    perturbed: PerturbedModel, weight: Any, step: Any
) -> tuple[float, float]:
    space = perturbed.space
    if weight == "auto" and (space.data.view or space.data.scaling):
        weight = _STANDARD_WEIGHT
    if weight == "auto":
        variances = perturbed.start.features.var(axis=0)
        if variances.max() > 100 * max(np.median(variances), 1):
            warn(
                f"The feature {space.feature_names[variances.argmax()]!r} varies far "
                "more than the others, so moves in the other features add almost no "
                "distance. Apply fair_metric to scaled features (in a pipeline, with "
                "metric_input='last_step'), or set distance_weight."
            )
        # Rounded, so that samples of one table get the same test.
        weight = _STANDARD_WEIGHT / 10 ** np.round(np.log10(variances.max() or 1))
    longest = 1 / (2 * weight * (space.geometry.largest_scale or 1) ** 2)
    if step == "auto":
        step = longest
    if step > longest * (1 + 1e-9):
        raise ValueError(
            f"attack_lr={step} is too large. With distance_weight={weight:g} and this "
            f"metric, it must be at most {longest:.4g}. For a stronger attack, raise "
            "attack_steps instead."
        )
    return float(weight), float(step)


def _gradient_formula(perturbed: PerturbedModel, method: str) -> "Formula | None":
    """What the gradient attack differentiates, or ``None`` for the search."""
    model, formula = perturbed.model, None
    output = response_method_of(model)
    if method != "search" and perturbed.view is None and perturbed.groups is None:
        formula = checked_formula(model, perturbed.inputs(perturbed.start), output)
    if formula is None and method == "gradient":
        raise ValueError(
            f"The gradient of {type(model).__name__}.{output} is not known"
            f"{' among the valid rows of a raw table' if perturbed.view else ''}. "
            "Use method='search'."
        )
    return formula
