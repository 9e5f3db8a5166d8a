"""Reading a fitted classifier's formula from its attributes."""

from typing import Any

import numpy as np
from sklearn.svm import SVC, NuSVC

from .._base.models import two_columns
from .._base.rows import dense
from ._network import Network
from ._rbf import RbfMachine


def read_formula(model: Any) -> Any:
    """The scores of ``model`` as a function that we can differentiate, or ``None``.

    Callers must still check the result against the model's own outputs.
    """
    # Another package's class may do anything with attributes of these names.
    home = type(model).__module__.partition(".")[0]
    is_svc = isinstance(model, SVC | NuSVC)
    if home not in ("sklearn", "sklearn_fairda") or (
        is_svc and len(model.classes_) > 2
    ):
        return None
    if hasattr(model, "coefs_") and getattr(model, "activation", "relu") == "relu":
        return _network(model.coefs_, model.intercepts_)
    if hasattr(model, "coef_"):
        return _network([np.atleast_2d(dense(model.coef_)).T], [model.intercept_])
    if hasattr(model, "dual_coef_") and model.kernel == "rbf":
        # SVC has no public attribute for what gamma="scale" came to.
        basis, gamma = (
            (model.support_vectors_, model._gamma)
            if is_svc
            else (model.X_fit_, model.gamma_)
        )
        # The Laplacian models follow KernelRidge, and the machines SVC.
        coef = dense(model.dual_coef_)
        coef = coef if len(coef) == basis.shape[0] else coef.T
        last = _last_layer(coef, model.intercept_)
        return RbfMachine(dense(basis).astype(np.float64), *last, gamma)
    if hasattr(model, "net_"):
        from ._module import TorchModule

        return TorchModule(model.net_.module_)
    return None


def _network(weights: Any, biases: Any) -> Network:
    weight, bias = _last_layer(weights[-1], biases[-1])
    return Network(
        [*(np.asarray(hidden, np.float64) for hidden in weights[:-1]), weight],
        [*(np.asarray(hidden, np.float64) for hidden in biases[:-1]), bias],
    )


def _last_layer(weight: np.ndarray, bias: Any) -> tuple[np.ndarray, np.ndarray]:
    """With an output for each class."""
    bias = np.broadcast_to(bias, (1, weight.shape[1]))
    return two_columns(weight), two_columns(bias)[0]
