"""The few array operations of an attack, in torch and in NumPy.

An attack makes hundreds of calls on small arrays. On a CPU their number sets the
cost, and a NumPy call costs a fraction of a torch call.
"""

from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

Array: TypeAlias = Any  # a tensor or an ndarray, as the operations in use have it
Operations: TypeAlias = Any  # one of the two classes below


class TorchOperations:
    """One kernel each, for a GPU, for large layers and for users' own modules."""

    view = staticmethod(Tensor.detach)
    sqrt = staticmethod(torch.sqrt)
    hstack = staticmethod(torch.hstack)
    zeros_like = staticmethod(torch.zeros_like)
    affine = staticmethod(torch.addmm)
    relu = staticmethod(torch.relu_)
    blend = staticmethod(Tensor.lerp_)

    @staticmethod
    def add_product(into: Array, a: Array, b: Array, factor: float) -> Array:
        return into.addcmul_(a, b, value=factor)

    @staticmethod
    def relu_backward(gradient: Array, output: Array) -> Array:
        return torch.ops.aten.threshold_backward.default(gradient, output, 0)

    @staticmethod
    def softmax(logits: Array) -> Array:
        return logits.softmax(dim=1)


class NumPyOperations:
    """The same on views of CPU tensors."""

    sqrt = staticmethod(np.sqrt)
    hstack = staticmethod(np.hstack)
    zeros_like = staticmethod(np.zeros_like)

    @staticmethod
    def view(tensor: Tensor) -> Array:
        return tensor.numpy(force=True)

    @staticmethod
    def affine(bias: Array, rows: Array, weights: Array) -> Array:
        result = rows @ weights
        result += bias
        return result

    @staticmethod
    def relu(values: Array) -> Array:
        return np.maximum(values, 0, out=values)

    @staticmethod
    def blend(into: Array, other: Array, share: float) -> None:
        into += share * (other - into)

    @staticmethod
    def add_product(into: Array, a: Array, b: Array, factor: float) -> Array:
        into += a * b * factor
        return into

    @staticmethod
    def relu_backward(gradient: Array, output: Array) -> Array:
        gradient *= output > 0
        return gradient

    @staticmethod
    def softmax(logits: Array) -> Array:
        by_class = logits.T.copy()  # NumPy is slow to reduce along short rows
        by_class -= by_class.max(axis=0)
        np.exp(by_class, out=by_class)
        by_class /= by_class.sum(axis=0)
        return by_class.T
