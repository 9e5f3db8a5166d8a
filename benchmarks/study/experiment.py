"""Fitting, choosing settings on validation rows, and scoring on test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score

from sklearn_fairda import GLIFClassifier
from sklearn_fairda.metrics import (
    group_true_negative_rate,
    prediction_consistency,
    worst_group_accuracy,
)

from .methods import DOMAINS, VARIANTS, Method
from .protocol import Part, Protocol

VALIDATION_SEEDS = (0, 1)  # one for each half of the identity terms
ACCURACY_TO_SPARE = 0.01


def _fit(model: Any, train: Part, keyword: str | None) -> Any:
    side = {VARIANTS: train.X_counterfactual, DOMAINS: train.domain}
    side = {name: value for name, value in side.items() if name == keyword}
    return clone(model).fit(train.X, train.y, **side)


def _answers(model: Any, part: Part) -> tuple[np.ndarray, float]:
    """The labels of a part's rows, and their consistency."""
    variants = (part.variants, part.owner)
    return model.predict(part.X), prediction_consistency(model, part.X, variants)


def _glif_answers(glif: Any, train: Part, part: Part) -> tuple[np.ndarray, float]:
    """As in GLIF's paper, the graph holds the rows to predict and their variants."""
    glif = clone(glif).set_params(
        estimator=FrozenEstimator(_fit(glif.estimator, train, None)),
        fair_metric=FrozenEstimator(_fit(glif.fair_metric, train, VARIANTS)),
    )
    smoothed = glif.fit(part.X, X_counterfactual=part.X_counterfactual).transduction_
    labels, swapped = np.split(glif.classes_[smoothed.argmax(axis=1)], [len(part.X)])
    changed = pd.Series(swapped != labels[part.owner]).groupby(part.owner).any()
    return labels, 1 - changed.mean()


@dataclass(frozen=True)
class Experiment:
    """The runs on one corpus; ``memory`` keeps every finished fit.

    Consistency is also tested on the corpus of ``elsewhere``, if there is one.
    """

    protocol: Protocol
    elsewhere: Protocol | None
    memory: Memory

    def predictor(self, method: Method, setting: dict, seed: int) -> Callable:
        """A function from a part to its labels and their consistency."""
        model = method.build(setting, seed)
        train = self.protocol.part(method.trains_on, seed)
        if method.metric_sees_elsewhere:
            other = self.elsewhere.part("train", seed)
            metric = model.fair_metric.fit(
                np.vstack([train.X, other.X]),
                X_counterfactual=train.X_counterfactual + other.X_counterfactual,
            )
            model.set_params(fair_metric=FrozenEstimator(metric))
        if isinstance(model, GLIFClassifier):
            return partial(self.memory.cache(_glif_answers), model, train)
        return partial(_answers, self.memory.cache(_fit)(model, train, method.keyword))

    def validate(self, method: Method) -> pd.DataFrame:
        """Balanced accuracy and consistency of each setting on the validation rows."""
        runs = []
        for number, setting in enumerate(method.settings):
            for seed in VALIDATION_SEEDS:
                part = self.protocol.part("validation", seed)
                labels, consistency = self.predictor(method, setting, seed)(part)
                accuracy = balanced_accuracy_score(part.y, labels)
                runs.append({"setting": number, "BA": accuracy, "PC": consistency})
        return pd.DataFrame(runs).groupby("setting").mean()

    def test(self, method: Method, setting: dict, seed: int) -> dict[str, float]:
        """The paper's metrics, and consistency on the corpus of ``elsewhere``."""
        corpus, part = self.protocol.corpus, self.protocol.part("test", seed)
        predict = self.predictor(method, setting, seed)
        labels, consistency = predict(part)
        scores = {"BA": balanced_accuracy_score(part.y, labels)}
        if corpus.is_bios:
            scores["worst gender"] = worst_group_accuracy(
                part.y, labels, sensitive_features=part.domain
            )
        else:
            masks = {"annotated": corpus.annotated, "terms": self.protocol.terms}
            for kind, mask in masks.items():
                scores[f"TNR {kind}"] = group_true_negative_rate(
                    part.y, labels, membership=mask[part.rows]
                )
        scores["PC"] = consistency
        if self.elsewhere and not isinstance(method.estimator, GLIFClassifier):
            scores["PC elsewhere"] = predict(self.elsewhere.part("test", seed))[1]
        return scores


def most_consistent(validation: pd.DataFrame, plain_accuracy: float) -> int:
    """The most consistent setting that is accurate enough, else the most accurate."""
    enough = validation[validation["BA"] >= plain_accuracy - ACCURACY_TO_SPARE]
    return enough["PC"].idxmax() if len(enough) else validation["BA"].idxmax()
