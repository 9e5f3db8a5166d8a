"""Reading a fitted model's formula from its attributes.

A formula's ``forward(X)`` gives the scores, and the map from weights on them to the
gradient in ``X``. A bounded formula also has ``lower_bounds`` on the winner's lead over
each class while each row moves, and a bound on the ``rounding`` of each score there.
A row takes about ``width`` numbers, and ``bound_width`` more while it is bounded.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from ..._data.rows import count_rows, dense, take_rows
from ..._utils.memory import row_blocks
from ..._utils.models import two_columns
from .checks import is_known_class, takes_ids
from .linearize import as_numbers, features_of, roundoff_in, roundoff_of
from .moves import BoxMoves, LinearMap
from .network import ReluNetwork
from .rbf import RbfMachine

if TYPE_CHECKING:
    from .module import TorchModule

BoundedFormula: TypeAlias = ReluNetwork | RbfMachine
Formula: TypeAlias = "BoundedFormula | TorchModule"

_ROWS_COMPARED = 200


def checked_formula(model: Any, inputs: Any, method: str) -> "Formula | None":
    """The formula of ``model``, if it gives what ``method`` does on ``inputs``."""
    if (formula := read_formula(model)) is None:
        return None
    n_rows = min(count_rows(inputs), _ROWS_COMPARED)
    first_block = next(row_blocks(n_rows, formula.width))
    inputs = take_rows(inputs, np.arange(n_rows)[first_block])
    own = np.asarray(getattr(model, method)(inputs))
    try:
        rows = features_of(model, inputs)
        scores = formula.forward(rows)[0]
    except (TypeError, ValueError):  # the model encodes its input itself
        return None
    tolerance = 1e-4 * np.abs(own).max()
    if isinstance(formula, BoundedFormula):
        error = LinearMap(roundoff=roundoff_in(inputs)).rounding(np.abs(rows), rows)
        unmoved = BoxMoves(np.zeros(0), LinearMap())
        tolerance += formula.rounding(rows, error, unmoved).max()
    if method == "predict_proba":
        scores = softmax(scores, axis=1)
    elif own.ndim == 1:
        scores = scores[:, -1] - scores[:, :-1].sum(axis=1)
    agrees = scores.shape == own.shape and np.allclose(scores, own, atol=tolerance)
    return formula if agrees else None


def bounded_formula(model: Any, inputs: Any) -> BoundedFormula | None:
    """The formula whose largest score is a classifier's label, if we can bound it."""
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            formula = checked_formula(model, inputs, method)
            return formula if isinstance(formula, BoundedFormula) else None
    return None


def read_formula(model: Any) -> "Formula | None":
    """What the attributes of ``model`` say that it computes, if we can read them."""
    is_svm = isinstance(model, SVC | NuSVC | SVR | NuSVR)
    if not is_known_class(model) or (is_svm and model.dual_coef_.shape[0] > 1):
        return None
    if (expansion := getattr(model, "expansion_", None)) is not None:
        kernel, coef = expansion.kernel, expansion.coef
        if kernel.is_named("linear"):
            return _network(model, [coef], [expansion.intercept])
        if not kernel.is_named("rbf"):
            return None
        basis, last = expansion.basis, _last_layer(model, coef, expansion.intercept)
        return RbfMachine(as_numbers(basis), *last, kernel.gamma, expansion.scale)
    if hasattr(model, "coefs_") and getattr(model, "activation", "relu") == "relu":
        return _network(model, model.coefs_, model.intercepts_)
    if hasattr(model, "coef_") and hasattr(model, "intercept_"):
        return _network(model, [dense(model.coef_).T], [model.intercept_])
    if is_svm and model.kernel == "rbf":
        last = _last_layer(model, dense(model.dual_coef_).T, model.intercept_)
        # SVC has no public attribute for what gamma="scale" came to, and a value that
        # was fitted to its outputs would not be exact enough for a proof.
        return RbfMachine(as_numbers(model.support_vectors_), *last, model._gamma)
    if hasattr(model, "net_") and not takes_ids(model):
        from .module import TorchModule

        units = getattr(model, "y_scale_", 1.0), getattr(model, "y_mean_", 0.0)
        return TorchModule(model.net_.module_, *units)
    return None


def _network(model: Any, weights: Any, biases: Any) -> ReluNetwork:
    weight, bias = _last_layer(model, weights[-1], biases[-1])
    return ReluNetwork(
        [*(np.asarray(hidden, np.float64) for hidden in weights[:-1]), weight],
        [*(np.asarray(hidden, np.float64) for hidden in biases[:-1]), bias],
        roundoff_of(weights[0].dtype),
    )


def _last_layer(model: Any, weight: Any, bias: Any) -> tuple[np.ndarray, np.ndarray]:
    """With an output for each class, or for each response."""
    weight = np.asarray(weight, np.float64).reshape(len(weight), -1)
    bias = np.broadcast_to(np.asarray(bias, np.float64), (1, weight.shape[1]))
    if is_classifier(model):
        weight, bias = two_columns(weight), two_columns(bias)
    return weight, bias[0]
