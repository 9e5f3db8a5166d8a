"""What is measured or assumed about the model and the true function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array

from .._data.rows import check_length, count_rows, in_form_of
from .._utils.params import check_number
from ._result import TargetErrorBound

_TERMS = ("source_error", "model_roughness", "true_roughness")


@dataclass(frozen=True, eq=False)
class Evidence:
    """Values of shape (n_rows, n_outputs), for the source and then the other rows.

    Exactly one of ``truth`` and ``assumed_roughness`` is set.
    """

    model: np.ndarray
    truth: np.ndarray | None
    assumed_roughness: float
    source_mse: float

    def quantities(self, roughness: Callable[[np.ndarray], float]) -> dict[str, float]:
        """``E_S``, ``R(f)`` and ``R(f₀)`` for one definition of ``R``."""
        truth = self.assumed_roughness if self.truth is None else roughness(self.truth)
        model = roughness(self.model)
        return {"source_mse": self.source_mse, "R_model": model, "R_true": truth}

    def bound(
        self, terms: Any, details: dict[str, float], reason: str | None = None
    ) -> TargetErrorBound:
        """The result whose root is the sum of the three ``terms``."""
        named = dict(zip(_TERMS, map(float, terms), strict=True))
        n_measured = 2 if self.truth is None else 3
        total = sum(named.values())
        return TargetErrorBound(
            value=total * total,
            terms=named,
            measured=_TERMS[:n_measured],
            assumed=_TERMS[n_measured:],
            details={name: float(value) for name, value in details.items()},
            reason=reason,
        )


def gather_evidence(
    estimator: Any,
    X: Any,
    y: Any,
    others: tuple[Any, ...],
    name: str,
    true_function: Any,
    assumed_roughness: Any,
) -> Evidence:
    """Evaluate the functions on ``X`` and on the ``others``, passed as ``name``."""
    if (true_function is None) == (assumed_roughness is None):
        raise ValueError(
            "Pass exactly one of assumed_roughness and true_function. "
            "assumed_roughness is your upper limit on how much the true function "
            "varies between similar rows. true_function is only for simulations."
        )
    check_number("assumed_roughness", assumed_roughness, at_least=0, also=[None])
    if true_function is not None and not callable(true_function):
        raise ValueError(
            "true_function must be a function that maps rows to their responses; got "
            f"{true_function!r:.60}."
        )
    if not hasattr(estimator, "predict") or (
        hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    ):
        raise ValueError(
            "estimator must be a fitted regressor, as the bounds are on squared "
            f"error; got {estimator!r:.80}."
        )
    parts = [("X", X), *((name, in_form_of(X, rows, name)) for rows in others)]
    model = _evaluate(estimator.predict, "estimator.predict", parts)
    n_source, truth = count_rows(X), None
    if y is None and true_function is None:
        raise ValueError(
            "y is needed to measure the source error, but it is None. Pass the "
            "responses of the rows of X."
        )
    if y is not None:
        expected = _as_columns(y, "y", n_source, "X")
    if true_function is not None:
        truth = _evaluate(true_function, "true_function", parts)
        expected = truth[:n_source]
    if expected.shape[1] != model.shape[1]:
        raise ValueError(
            f"estimator has {model.shape[1]} output(s), but "
            f"{'y' if truth is None else 'true_function'} has {expected.shape[1]}. "
            "Pass one column of responses for each output."
        )
    source_mse = float(np.mean(np.square(model[:n_source] - expected)))
    return Evidence(model, truth, assumed_roughness, source_mse)


def _evaluate(function: Any, label: str, parts: list[tuple[str, Any]]) -> np.ndarray:
    columns = []
    for name, rows in parts:
        try:
            values = function(rows)
        except ValueError as error:
            error.add_note(f"This error was raised by {label}({name}).")
            raise
        columns.append(_as_columns(values, f"{label}({name})", count_rows(rows), name))
    return np.concatenate(columns)


def _as_columns(values: Any, name: str, n_rows: int, of: str) -> np.ndarray:
    array = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    check_length(name, len(array), n_rows, of)
    return array.reshape(n_rows, -1)
