"""scikit-learn estimators for individual fairness and domain adaptation."""

from importlib import import_module
from typing import Any

from ._migrations import serve_old_paths as _serve_old_paths

__version__ = "0.3.0"

_serve_old_paths()

# A family loads on first use, so that a kernel model never pays for torch.
_FAMILIES = {
    "_graph": (
        "GLIFClassifier",
        "GLIFRegressor",
        "LaplacianFairClassifier",
        "LaplacianFairRegressor",
        "glif_smooth",
    ),
    "_kernel": (
        "StableFairLogisticRegression",
        "StableFairRidgeClassifier",
        "StableFairSVC",
    ),
    "_boosting": ("FairBoostingClassifier", "FairBoostingRegressor"),
    "_group_limits": ("GroupFairClassifier", "GroupFairRegressor"),
    "_shift.adaptive": ("AdaptiveClassifier", "AdaptiveRegressor"),
    "_shift.coral": ("CORALClassifier", "CORALRegressor"),
    "text._fine_tuning.classifier": ("FineTunedTextClassifier",),
    "_neural._core": ("RegularizedClassifier", "RegularizedRegressor"),
    "_neural._fairness_presets": (
        "CLPClassifier",
        "CLPRegressor",
        "SenSRClassifier",
        "SenSRRegressor",
        "SenSeIClassifier",
        "SenSeIRegressor",
    ),
    "_neural._alignment_presets": (
        "DANNClassifier",
        "DANNRegressor",
        "DeepCORALClassifier",
        "DeepCORALRegressor",
        "DeepJDOTClassifier",
        "DeepJDOTRegressor",
        "VADAClassifier",
        "WDAClassifier",
        "WDARegressor",
    ),
}
_HOME = {name: family for family, names in _FAMILIES.items() for name in names}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
