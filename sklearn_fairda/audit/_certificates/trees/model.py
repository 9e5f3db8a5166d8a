"""A whole model that ends in trees: its steps, its ``init`` and its threshold."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import logit, softmax
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from ...._data.rows import is_frame, take_rows
from ...._utils.models import (
    LEAST_LOGIT,
    clipped_logits,
    logits_of,
    transform_through,
    two_columns,
)
from ....metrics._stages import Stages
from ..._models.checks import is_known_class
from ..._models.lineage import Lineage, Splits
from ..._models.linearize import roundoff_of
from ..margins import LEAST_LEAD
from .nodes import Nodes, UnreadableTrees, add_leaves, join
from .readers import Ensemble, reader_of

_THRESHOLDS = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_DIFFERENT = "the trees that were read from it do not give its own {} on X"


class Rule(NamedTuple):
    """How the outputs decide: there is one for each class, and again for ``init``.

    The class with the greatest output wins, after ``init_weight`` times the logits of
    ``init`` have been added, each at most ``-least_logit`` below the greatest.

    Attributes
    ----------
    start : ndarray
        The outputs before any leaf is added; it includes a threshold.
    noise, init_noise : float
        What rounding may do to a lead, and to an output of ``init``.
    init_roundoff : float
        The error of the probabilities of ``init``.
    """

    start: np.ndarray
    n_classes: int
    noise: float
    init_weight: float = 0.0
    init_is_mean: bool = False
    init_noise: float = 0.0
    init_roundoff: float = 0.0
    least_logit: float = LEAST_LOGIT


@dataclass(frozen=True, eq=False)
class _Part:
    """The ``steps`` from ``X`` to a ``model`` of trees."""

    steps: list[Any]
    model: Any
    ensemble: Ensemble
    n_features: int

    @classmethod
    def read(cls, before: list[Any], stages: Stages) -> Self:
        model, inputs = stages.model, stages.tables[-1]
        if (reader := reader_of(model)) is None:
            raise UnreadableTrees(f"it starts from a {type(model).__name__}")
        if not (ensemble := reader(model, inputs)).trees:
            raise UnreadableTrees("it has no trees")
        n_features = ensemble.encode(inputs).shape[1]
        part = cls([*before, *stages.transformers], model, ensemble, n_features)
        scores = part.scores(inputs)[0]
        shares = scores if ensemble.is_mean else softmax(scores, axis=1)
        if not np.allclose(shares, model.predict_proba(inputs), atol=1e-6):
            raise UnreadableTrees(_DIFFERENT.format("probabilities"))
        return part

    @property
    def init(self) -> Any:
        """The model from which fair boosting starts, if any."""
        return self.model.init_ if hasattr(self.model, "init_weight_") else None

    def scores(self, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The model's own logits or probabilities, and those less ``init``'s part."""
        scores = self.ensemble.slope * two_columns(self.ensemble.scores(inputs))
        if self.init is None:
            return scores, scores
        stages = Stages.of(self.init, inputs)
        start = clipped_logits(logits_of(stages.model, stages.tables[-1]))
        start = two_columns(np.diff(start)) if start.shape[1] == 2 else start
        return scores, scores - self.model.init_weight_ * start

    def noise(self, start: np.ndarray) -> float:
        """Twice what rounding may do to a sum, as ``start`` was measured with it."""
        sizes, counts = np.abs(start) + 1, np.full(len(start), 4)
        for tree in self.ensemble.trees:
            own = slice(tree.output, tree.output + tree.values.shape[1])
            leaves = np.abs(tree.values[tree.feature < 0])
            sizes[own] += self.ensemble.slope * leaves.max(axis=0)
            counts[own] += 1
        return 2 * roundoff_of(self.ensemble.precision) * float(max(sizes * counts))


class TreeModel:
    """The trees of a model, on features that follow from the rows of ``X``.

    Attributes
    ----------
    nodes : Nodes
        The trees. The features and outputs of ``init`` follow the model's own.
    row : array or frame
        One row of ``X``.
    lineage : Lineage
        How the columns of ``X`` become features.
    blanks : ndarray
        For each feature, a number that may have become NaN.
    """

    def __init__(
        self, parts: list[_Part], row: Any, threshold: tuple[np.ndarray, float]
    ) -> None:
        self._parts, self.row, (self._shift, self._blur) = parts, row, threshold
        self.is_repeatable = all(part.ensemble.is_repeatable for part in parts)
        self.lineage = Lineage()
        for part in parts:
            # Only a model that we know picks its columns from a frame by their names.
            named = part.model if is_known_class(part.model) else None
            names = getattr(named, "feature_names_in_", None)
            splits = Splits(names, part.n_features, part.ensemble.coded)
            self.lineage.follow([*part.steps, splits], row)
        widths = [part.n_features for part in parts]
        self.blanks = np.repeat([part.ensemble.blank for part in parts], widths)
        self.nodes: Nodes = join(
            [
                replace(
                    tree,
                    feature=tree.feature + k * widths[0] * (tree.feature >= 0),
                    values=tree.values * part.ensemble.slope,
                    output=tree.output + k * len(self._shift),
                )
                for k, part in enumerate(parts)
                for tree in part.ensemble.trees
            ]
        )

    def features(self, table: Any) -> np.ndarray:
        """What the trees compare, for rows like those of ``X``."""
        made = [
            part.ensemble.encode(transform_through(part.steps, table))
            for part in self._parts
        ]
        return np.ascontiguousarray(np.hstack(made, dtype=np.float64))

    def _rests(self, table: Any, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the leaves leave of each part's own scores, and the model's scores."""
        sums = np.zeros((len(features), len(self._parts) * len(self._shift)))
        add_leaves(self.nodes, features, sums)
        pairs = [p.scores(transform_through(p.steps, table)) for p in self._parts]
        return np.hstack([own for _, own in pairs]) - sums, pairs[0][0]

    @cached_property
    def _start(self) -> np.ndarray:
        """The constants, which not every library shows; ``check`` tests them."""
        return self._rests(self.row, self.features(self.row))[0][0]

    @cached_property
    def _noises(self) -> list[float]:
        starts = np.split(self._start, len(self._parts))
        return list(map(_Part.noise, self._parts, starts))

    @cached_property
    def rule(self) -> Rule:
        """How the outputs decide."""
        main, *others = self._parts
        start, n_classes = self._start.copy(), len(self._shift)
        start[:n_classes] -= self._shift
        noise = 2 * self._noises[0] + self._blur + LEAST_LEAD
        if not others:
            return Rule(start, n_classes, noise)
        return Rule(
            start,
            n_classes,
            noise,
            init_weight=float(main.model.init_weight_),
            init_is_mean=others[0].ensemble.is_mean,
            init_noise=self._noises[1] + LEAST_LEAD * (not others[0].ensemble.is_mean),
            init_roundoff=roundoff_of(others[0].ensemble.precision),
        )

    def check(self, table: Any, winners: np.ndarray | None = None) -> np.ndarray:
        """The features, if the trees give the model's scores, and its ``winners``."""
        features = self.features(table)
        rests, scores = self._rests(table, features)
        tolerance = np.repeat(self._noises, len(self._shift))
        if not (np.abs(rests - self._start) <= tolerance).all():
            raise UnreadableTrees(_DIFFERENT.format("scores"))
        if winners is not None:
            scores = scores - self._shift
            leads = scores[np.arange(len(scores)), winners] - scores.max(axis=1)
            if leads.min() < -self.rule.noise:
                raise UnreadableTrees(_DIFFERENT.format("classes"))
        return features


def read_trees(stages: Stages, X: Any) -> TreeModel | None:
    """The model of ``stages``, if it ends in trees. ``X`` is their dense input."""
    model = stages.model
    wrapper = model if type(model) in _THRESHOLDS else None
    if wrapper is None and reader_of(model) is None:
        return None
    row = stages.inputs(first := _fullest_row(X))
    inner = Stages([model], [row])
    if wrapper is not None:
        inner = Stages.of(getattr(model, "estimator_", model.estimator), row)
    if reader_of(inner.model) is None or len(model.classes_) < 2:
        return None
    parts = [main := _Part.read(stages.transformers, inner)]
    if main.init is not None:
        init = _Part.read(main.steps, Stages.of(main.init, inner.tables[-1]))
        is_same = np.array_equal(init.model.classes_, main.model.classes_)
        if init.init is not None or not is_same:
            raise UnreadableTrees("its init has an init, or other classes")
        parts.append(init)
    return TreeModel(parts, first, _threshold(main, wrapper, row))


def _fullest_row(X: Any) -> Any:
    """XGBoost rejects a polars column of categories that are all missing."""
    n_missing = np.zeros(X.shape[0])
    if is_frame(X):
        for column in nw.from_native(X).iter_columns():
            n_missing += column.is_null().to_numpy()
    return take_rows(X, n_missing.argmin(0, keepdims=True))


def _threshold(main: _Part, wrapper: Any, row: Any) -> tuple[np.ndarray, float]:
    """What a threshold takes from each class's score, and the rounding that it adds."""
    model, ensemble = main.model, main.ensemble
    shift, method = np.zeros(len(model.classes_)), "predict_proba"
    if wrapper is not None:
        name = "best_threshold_" if hasattr(wrapper, "scoring") else "threshold"
        threshold, method = getattr(wrapper, name), wrapper.response_method
        # A tuned wrapper does not show its positive label, except by predicting it.
        setattr(lenient := copy(wrapper), name, -np.inf)
        label = lenient.predict(row)[0]
    else:
        threshold = getattr(model, "threshold_", "auto")
        label = getattr(model, "pos_label_", None)
    if threshold == "auto":
        return shift, 0.0
    positive = model.classes_.tolist().index(label)
    if method == "decision_function":
        shift[positive] = ensemble.slope * threshold
    elif ensemble.is_mean:
        shift[positive] = 2 * threshold - 1
    elif 0 < threshold < 1 and len(shift) == 2:
        shift[positive] = logit(float(threshold))
        return shift, 8 * roundoff_of(ensemble.precision) / threshold / (1 - threshold)
    else:
        raise UnreadableTrees(f"its threshold is {threshold}")
    return shift, LEAST_LEAD * abs(shift[positive])
