"""The pass through a ReLU network and back, alike for arrays and for tensors."""

from collections.abc import Callable, Sequence
from typing import Any


def relu_pass(values: Any, layers: Sequence[tuple[Any, Any]]) -> tuple[Any, Callable]:
    """Apply a ReLU and then ``@ weight + bias``, for each ``(weight, bias)``.

    Returns the scores, and the map from weights on them to the gradient in ``values``.
    On small batches this is faster than torch's autograd. ``values`` is overwritten.
    """
    outputs, is_tensor = [], hasattr(values, "relu_")
    for weight, bias in layers:
        outputs.append(values.relu_() if is_tensor else values.clip(min=0, out=values))
        values = outputs[-1] @ weight
        values += bias

    def gradient(slopes: Any) -> Any:
        for (weight, _), output in zip(layers[::-1], outputs[::-1], strict=True):
            slopes = slopes @ weight.T
            # torch multiplies by booleans slowly, and NumPy's arrays have no sign().
            slopes *= output.sign_() if is_tensor else output > 0
        return slopes

    return values, gradient
