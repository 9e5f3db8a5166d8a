"""The rounds of boosting, on one machine or on each worker of a cluster.

Trees overfit the groups of their own rows, so a limit must be measured on other rows.
Beside the model, two more grow on halves of its rows, and each scores the other half.
Each is steered by its own rates, plus the amount by which the halves' rates are worse
on other rows than on their own. No limit is claimed that those other rows break.

A table so large that a fifth of it measures every group well needs no such pair: its
model just leaves that fifth out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from .._data.margin import Forecast
from .._math.control import Control, Reduce
from ._calibration import Calibration
from ._limit import LimitPenalty
from ._nodes import N_FOLDS, VALIDATION, Nodes
from ._objective import (
    LOGISTIC,
    SOFTMAX,
    SQUARED,
    Derivatives,
    TiePenalty,
    loss_values,
    weighted_derivatives,
)
from ._plan import Plan
from ._xgboost import xgboost

_LARGE_TABLE, _LARGE_GROUP = 250_000, 5000  # rows, of which a fifth can be spared
# The sum of learning rates between two measurements of a limit, in which the scores
# move little enough for its gradient to hold.
_LIMIT_STEP = 0.2
_STEEPEST = 10.0  # the slope of a calibration, which separable classes make endless
_TRIAL_SHARE = 0.1  # of a step, for an unpruned tree that is mostly noise


@dataclass(frozen=True, eq=False)
class Trained:
    """The trees, the map of their scores, and what a limit reached.

    ``cutoffs`` are the log-odds that select each share of rows, from the least on.
    """

    booster: Any
    calibration: Calibration
    forecasts: list[Forecast]
    cutoffs: np.ndarray | None
    n_grown: int


def _total(reduce: Reduce, own: Any) -> Any:
    """The sum of a number over all processes."""
    return reduce(np.array([own]))[0]


class _Pruning:
    """The least gain of a split, by which trees do not fit the noise in proxies.

    A split of noise gains a chi-squared multiple of the noise's variance, and the best
    of ``n`` gains about ``2 ln n``. But an interaction without main effects starts with
    such a split. So where pruned trees find nothing, a free one is tried at ever longer
    intervals, and more follow while they gain far more than noise. The trial is mostly
    noise, so it takes only a ``share`` of the usual step.
    """

    def __init__(self, plan: Plan) -> None:
        # Even a single column offers several nearly independent splits.
        self.least = 2 * np.log(plan.columns.n_varying + 5)
        # Labels say less than responses, so all of it would drop weak real effects.
        self.least *= 1 if plan.loss == SQUARED else 0.6
        self.least /= 2 if plan.loss == SOFTMAX else 1  # its Hessian is doubled
        self.n_trees = plan.n_outputs
        self.n_splits = 2 ** (min(plan.params["max_depth"], 6) - 1)
        self.rate = plan.params["learning_rate"]
        self.is_free, self.n_barren, self.share = False, 0, 1.0
        self.gain = np.inf  # the fall of the loss in the last round, to first order
        self.params: dict[str, float] = {}

    def prepare(self, booster: Any, variance: float) -> None:
        """Set XGBoost's ``gamma`` and its step for the next round."""
        least, gain = self.least * variance, self.gain / self.rate / self.share
        self.share = 1.0
        if self.is_free:
            self.is_free = gain > least * self.n_splits * self.n_trees
        elif gain < least * self.n_trees:
            self.n_barren += 1
            self.is_free = self.n_barren.bit_count() == 1
            self.share = _TRIAL_SHARE if self.is_free else 1.0
        # Each change makes XGBoost configure itself again, so gamma is rounded.
        gamma = 0.0 if self.is_free else float(f"{least:.2g}")
        params = {"gamma": gamma, "learning_rate": self.rate * self.share}
        if params != self.params:
            booster.set_param(params)
            self.params = params


class _Learner:
    """One booster on its ``nodes``, with their ``scores`` and its own control."""

    def __init__(
        self, plan: Plan, nodes: Nodes, reduce: Reduce, like: Any = None
    ) -> None:
        self.plan, self.nodes, self.reduce = plan, nodes, reduce
        params = plan.params
        self.matrix = nodes.matrix(plan.columns, params["nthread"], like)
        self.booster = xgboost().Booster(params, [self.matrix])
        self.weights = None if (nodes.weights == 1).all() else nodes.weights
        self.weight = _total(reduce, nodes.weights.sum(dtype=np.float64))
        self.control = self.ties = None
        if plan.control is not None:
            shape = plan.control.precision(), plan.n_outputs
            self.control = Control(nodes.cells, *shape, reduce)
        if nodes.edges is not None:
            self.ties = TiePenalty.of(nodes.edges, params["learning_rate"])
        self.pruning = _Pruning(plan) if plan.prunes else None
        self.push: Derivatives | None = None  # that of a limit
        if not plan.is_plain:  # XGBoost 3.5 does not predict before a first tree
            base = np.float32(params["base_score"])
            base = logit(base) if plan.loss == LOGISTIC else base
            self.scores = np.full((len(nodes.positions), plan.n_outputs), base)
            if nodes.start is not None:
                self.scores = self.scores + nodes.start

    @property
    def labelled(self) -> np.ndarray:
        """The scores of the labelled rows."""
        return self.scores[: len(self.nodes.labels)]

    def predict(self, nodes: Nodes, matrix: Any) -> np.ndarray:
        """The scores so far; XGBoost remembers those of the earlier trees."""
        scores = self.booster.predict(
            matrix, output_margin=True, validate_features=False
        ).reshape(len(nodes.positions), -1)
        return scores if nodes.start is None else scores + nodes.start

    def loss_of(self, nodes: Nodes, matrix: Any) -> float:
        """The total loss of other rows, with the offsets that training gives them."""
        scores = self.predict(nodes, matrix).astype(np.float64)
        if self.control is not None:
            scores += nodes.cells @ self.control.offsets
        losses = loss_values(self.plan.loss, scores, nodes.labels)
        return _total(self.reduce, losses @ nodes.weights)

    def grow(self, number: int) -> None:
        """Add the trees of one round."""
        if self.plan.is_plain:
            self.booster.update(self.matrix, number)
            return
        gradient, hessian = self._derivatives()
        self.booster.boost(self.matrix, number, grad=gradient, hess=hessian)
        moves, self.scores = self.scores, self.predict(self.nodes, self.matrix)
        if self.pruning is not None:
            moves -= self.scores
            self.pruning.gain = _total(self.reduce, np.vdot(gradient, moves))

    def _derivatives(self) -> Derivatives:
        loss, scores, labels = self.plan.loss, self.labelled, self.nodes.labels
        if self.control is not None:
            scores = self.control.cells @ self.control.offsets
            scores += self.labelled
        gradient, hessian = weighted_derivatives(loss, scores, labels, self.weights)
        if self.control is not None:
            self.control.absorb(gradient, hessian)
            if loss != SQUARED:
                self.control.level(gradient, hessian, self.labelled)
        # Where the columns cannot tell the groups apart, a limit's push is noise too.
        if self.push is not None:
            gradient += self.push[0]
            hessian += self.push[1]
        if self.pruning is not None:
            variance = 1.0
            if loss == SQUARED:
                squares = np.vdot(gradient, gradient / np.maximum(hessian, 1e-30))
                variance = _total(self.reduce, squares) / self.weight
            self.pruning.prepare(self.booster, variance)
        if self.ties is not None:
            return self.ties.added_to((gradient, hessian), self.scores)
        return gradient, hessian


class _Limited:
    """The ``learners`` of a fit with a limit, of which the first is the model."""

    def __init__(self, plan: Plan, nodes: Nodes, reduce: Reduce) -> None:
        assert plan.limit is not None
        self.plan, self.reduce = plan, reduce
        counts = np.bincount(nodes.members.indices, minlength=nodes.members.shape[1])
        counts = reduce(counts)
        if counts[-1] >= _LARGE_TABLE and counts.min() >= _LARGE_GROUP:
            is_held = nodes.folds < N_FOLDS // 5
            model = _Learner(plan, nodes.take(~is_held), reduce)
            held = nodes.take(is_held, with_ties=False)
            matrix = held.matrix(plan.columns, plan.params["nthread"], model.matrix)
            self.learners, self.held_out = [model], [(model, held, matrix)]
        else:
            model = _Learner(plan, nodes, reduce)
            halves = [nodes.take(nodes.folds % 2 == half) for half in (0, 1)]
            a, b = (_Learner(plan, half, reduce, model.matrix) for half in halves)
            self.learners = [model, a, b]
            self.held_out = [(a, b.nodes, b.matrix), (b, a.nodes, a.matrix)]
        held_nodes = [each for _, each, _ in self.held_out]
        members = [each.nodes.members for each in self.learners]
        held_members = [each.members for each in held_nodes]
        self.penalty = LimitPenalty(plan.limit, members, held_members, reduce)
        self.labels = np.concatenate([each.labels for each in held_nodes])
        self.weights = np.concatenate([each.weights for each in held_nodes])
        self.calibration = Calibration(1.0, np.zeros(plan.n_outputs))
        # init may have been fitted on the held-out rows, and so look too timid on them.
        self.steepest = _STEEPEST if nodes.start is None else 1.0
        rate = plan.params["learning_rate"]
        self.interval = max(1, min(int(_LIMIT_STEP / rate), plan.n_rounds // 50))

    def steer(self, n_steps: int) -> None:
        """Move the calibration by some steps, measure the rates, and set the pushes."""
        plan, reduce = self.plan, self.reduce
        scores = [
            learner.predict(nodes, matrix)[: len(nodes.labels)]
            for learner, nodes, matrix in self.held_out
        ]
        rows = np.concatenate(scores), self.labels, self.weights
        self.calibration = calibration = self.calibration.refitted(
            plan.loss, rows, reduce, steepest=self.steepest, n_steps=n_steps
        )
        own = [calibration(learner.labelled) for learner in self.learners]
        self.penalty.measure(own, list(map(calibration, scores)))

        hessian = weighted_derivatives(plan.loss, *rows)[1]
        total = _total(reduce, hessian.mean(axis=1).sum())
        curvature = max(total / self.penalty.sizes[-1], 1e-3)
        progress = self.interval * plan.params["learning_rate"]
        mobility = progress * calibration.slope / curvature
        mobility *= 2 if plan.loss == SOFTMAX else 1  # the rivals move too
        steps = self.penalty.step(own, calibration.slope, mobility)
        for learner, derivatives in zip(self.learners, steps, strict=True):
            learner.push = derivatives


def train(
    plan: Plan,
    nodes: Nodes,
    validation: Nodes | None,
    reduce: Reduce,
    after_round: Callable[[], Any],
) -> Trained:
    """Grow the trees. Without ``validation``, its fold of the nodes stops them."""
    if plan.patience and validation is None:
        validation = nodes.take(nodes.folds == VALIDATION, with_ties=False)
        nodes = nodes.take(nodes.folds != VALIDATION)
    limited = _Limited(plan, nodes, reduce) if plan.limit else None
    learners = limited.learners if limited else [_Learner(plan, nodes, reduce)]
    model, interval = learners[0], limited.interval if limited else 1
    if validation is not None:
        matrix = validation.matrix(plan.columns, plan.params["nthread"], model.matrix)

    best, least, kept = plan.n_rounds, np.inf, None
    for done in range(1, plan.n_rounds + 1):
        for learner in learners:
            learner.grow(done - 1)
        after_round()
        if done % interval and done < plan.n_rounds:
            continue
        if limited:
            limited.steer(n_steps=1 if done < plan.n_rounds else 10)
        if validation is None or (limited and not limited.penalty.is_nearly_safe):
            continue
        if (loss := model.loss_of(validation, matrix)) < least:
            best, least = done, loss
            kept = limited and (limited.calibration, limited.penalty.evidence)
        elif done - best >= (plan.patience or 0):
            break
    if limited and kept:
        limited.calibration, limited.penalty.evidence = kept
    if best < done:
        model.booster = model.booster[:best]
    return _finished(model, limited, done)


def _finished(model: _Learner, limited: _Limited | None, n_grown: int) -> Trained:
    """Replace the offsets by the constant that keeps the mean prediction."""
    plan, nodes, reduce = model.plan, model.nodes, model.reduce
    calibration = Calibration(1.0, np.zeros(plan.n_outputs))
    if model.control is not None or limited is not None:
        scores = model.predict(nodes, model.matrix)[: len(nodes.labels)]
        calibration = (limited.calibration if limited else calibration).refitted(
            plan.loss, (scores, nodes.labels, nodes.weights), reduce
        )
    cutoffs = limited.penalty.recount(calibration(scores)) if limited else None
    forecasts = limited.penalty.forecasts() if limited else []
    return Trained(model.booster, calibration, forecasts, cutoffs, n_grown)
