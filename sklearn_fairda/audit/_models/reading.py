"""Reading a fitted model's formula from its attributes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from ..._data.rows import dense
from ..._utils.models import two_columns
from .network import ReluNetwork
from .rbf import RbfMachine


def is_known_class(estimator: Any) -> bool:
    """Another package's class may do anything with attributes of the usual names."""
    return type(estimator).__module__.partition(".")[0] in ("sklearn", "sklearn_fairda")


def takes_ids(model: Any) -> bool:
    """Whether ``model`` is a network that reads its input as token ids."""
    module = getattr(getattr(model, "net_", None), "module_", None)
    return bool(getattr(module, "takes_ids", False))


def roundoff_of(*dtypes: Any) -> float:
    """The relative error of one operation in the coarsest of these precisions.

    That of the proof, in float64, is added.
    """
    floats = [np.float64, *(each for each in dtypes if np.dtype(each).kind == "f")]
    return float(max(np.finfo(each).eps for each in floats)) / 2 + 2.0**-53


def read_formula(model: Any) -> Any:
    """The scores of ``model`` as a function that we can differentiate, or ``None``.

    Callers must still check the result against the model's own outputs.
    """
    is_svm = isinstance(model, SVC | NuSVC | SVR | NuSVR)
    if not is_known_class(model) or (is_svm and model.dual_coef_.shape[0] > 1):
        return None
    if (expansion := getattr(model, "expansion_", None)) is not None:
        kernel, coef = expansion.kernel, expansion.coef
        if kernel.is_named("linear"):
            return _network(model, [coef], [expansion.intercept])
        if not kernel.is_named("rbf"):
            return None
        return _rbf(model, expansion.basis, coef, expansion.intercept, kernel.gamma)
    if hasattr(model, "coefs_") and getattr(model, "activation", "relu") == "relu":
        return _network(model, model.coefs_, model.intercepts_)
    if hasattr(model, "coef_") and hasattr(model, "intercept_"):
        return _network(model, [dense(model.coef_).T], [model.intercept_])
    if is_svm and model.kernel == "rbf":
        basis, coef = model.support_vectors_, dense(model.dual_coef_).T
        # SVC has no public attribute for what gamma="scale" came to.
        return _rbf(model, basis, coef, model.intercept_, model._gamma)
    if hasattr(model, "net_") and not takes_ids(model):
        from .module import TorchModule

        units = getattr(model, "y_scale_", 1.0), getattr(model, "y_mean_", 0.0)
        return TorchModule(model.net_.module_, *units)
    return None


def _network(model: Any, weights: Any, biases: Any) -> ReluNetwork:
    weight, bias = _last_layer(model, weights[-1], biases[-1])
    # Our networks compute in float32, whatever their attributes hold.
    precision = np.float32 if hasattr(model, "net_") else weights[0].dtype
    return ReluNetwork(
        [*(np.asarray(hidden, np.float64) for hidden in weights[:-1]), weight],
        [*(np.asarray(hidden, np.float64) for hidden in biases[:-1]), bias],
        roundoff_of(precision),
    )


def _rbf(model: Any, basis: Any, coef: Any, intercept: Any, gamma: Any) -> RbfMachine:
    last = _last_layer(model, coef, intercept)
    return RbfMachine(dense(basis).astype(np.float64), *last, gamma)


def _last_layer(model: Any, weight: Any, bias: Any) -> tuple[np.ndarray, np.ndarray]:
    """With an output for each class, or for each response."""
    weight = np.asarray(weight, np.float64).reshape(len(weight), -1)
    bias = np.broadcast_to(np.asarray(bias, np.float64), (1, weight.shape[1]))
    if is_classifier(model):
        weight, bias = two_columns(weight), two_columns(bias)
    return weight, bias[0]
