"""The methods of the study, and the settings from which validation chooses."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

import sklearn_fairda as fairda
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.penalties import CLPPenalty, PenaltySum, SenSeIPenalty
from sklearn_fairda.pipeline import FairPipeline

VARIANTS, DOMAINS = "X_counterfactual", "sensitive_features"
# The columns of an embedding share one unit.
metric = partial(CounterfactualMetric, standardize=False)


@dataclass(frozen=True)
class Method:
    """An estimator, the side data that it takes, and its candidate settings.

    With ``metric_sees_elsewhere``, the fair metric also learns from the variants of
    the other corpus's training rows, without their labels.
    """

    estimator: BaseEstimator
    keyword: str | None = None
    grid: Any = field(default_factory=dict)
    trains_on: str = "train"
    metric_sees_elsewhere: bool = False

    @property
    def settings(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(self.grid))

    def build(self, setting: dict[str, Any], seed: int) -> BaseEstimator:
        model = clone(self.estimator).set_params(**setting)
        seeds = [name for name in model.get_params() if name.endswith("random_state")]
        units = [name for name in model.get_params() if name.endswith("standardize")]
        model.set_params(**dict.fromkeys(units, False))
        return model.set_params(**dict.fromkeys(seeds, seed))


def plain_method(network: dict[str, Any]) -> Method:
    """The baseline, whose most accurate learning rate all other methods then take."""
    rates = {"lr": [0.001, 0.003, 0.01]}
    return Method(fairda.RegularizedClassifier(**network), grid=rates)


def fair_methods(network: dict[str, Any]) -> dict[str, Method]:
    """The other rows of the tables, all on the plain model's ``network``."""
    plain = fairda.RegularizedClassifier(**network)
    projected = FairPipeline([("metric", metric()), ("clf", plain)])
    attack = {"fair_metric": metric(), "attack_steps": 1, **network}

    def aligning(preset: type) -> Method:
        model = preset(penalty_weight=1, target_shares="source", **network)
        return Method(model, DOMAINS, {"within_class": [False, True]})

    return {
        "projected": Method(projected, VARIANTS, {"metric__n_components": [5, 25, 75]}),
        "GLIF": Method(
            fairda.GLIFClassifier(plain, fair_metric=metric(25), standardize=False),
            VARIANTS,
            {"penalty_weight": [1, 10, 100]},
        ),
        "SenSeI": Method(
            fairda.SenSeIClassifier(reach=3, **attack),
            VARIANTS,
            {"penalty_weight": [1, 10], "eps": [1e-6, 1e-3]},
        ),
        "SenSR": Method(
            fairda.SenSRClassifier(eps=1e-6, **attack), VARIANTS, {"reach": [1, 3, 10]}
        ),
        "CLP": Method(
            fairda.CLPClassifier(**network),
            VARIANTS,
            {"penalty_weight": [1, 3, 10, 20]},
        ),
        "DANN": aligning(fairda.DANNClassifier),
        "VADA": aligning(fairda.VADAClassifier),
        "WDA": aligning(fairda.WDAClassifier),
    }


def further_methods(network: dict[str, Any]) -> dict[str, Method]:
    """Attempts to carry consistency further, to other terms and to another corpus."""
    usual = fair_methods(network)
    sensei = SenSeIPenalty(fair_metric=metric(), attack_steps=1, reach=3, eps=1e-3)
    both = PenaltySum([("sensei", sensei), ("clp", CLPPenalty())])
    summed = Method(
        fairda.RegularizedClassifier(penalty=both, **network),
        VARIANTS,
        {"penalty__weights__clp": [3, 10]},
    )
    return {
        "SenSeI + CLP": summed,
        "SenSeI + CLP, loose": replace(summed, trains_on="loose"),
        "CLP, loose": replace(usual["CLP"], trains_on="loose"),
        "SenSeI, metric from both corpora": replace(
            usual["SenSeI"], keyword=None, metric_sees_elsewhere=True
        ),
    }
