"""Networks: one core that takes any penalty, and its presets."""

from ._alignment_presets import (
    DANNClassifier,
    DANNRegressor,
    DeepCORALClassifier,
    DeepCORALRegressor,
    DeepJDOTClassifier,
    DeepJDOTRegressor,
    VADAClassifier,
    WDAClassifier,
    WDARegressor,
)
from ._core import RegularizedClassifier, RegularizedRegressor
from ._fairness_presets import (
    CLPClassifier,
    CLPRegressor,
    SenSeIClassifier,
    SenSeIRegressor,
    SenSRClassifier,
    SenSRRegressor,
)

__all__ = [
    "CLPClassifier",
    "CLPRegressor",
    "DANNClassifier",
    "DANNRegressor",
    "DeepCORALClassifier",
    "DeepCORALRegressor",
    "DeepJDOTClassifier",
    "DeepJDOTRegressor",
    "RegularizedClassifier",
    "RegularizedRegressor",
    "SenSRClassifier",
    "SenSRRegressor",
    "SenSeIClassifier",
    "SenSeIRegressor",
    "VADAClassifier",
    "WDAClassifier",
    "WDARegressor",
]
