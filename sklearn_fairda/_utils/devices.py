"""The ``device`` parameter, and running torch code alike on any device."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any


def check_device(device: Any) -> str:
    """The name of ``device``, whether or not this machine has it."""
    name = str(device)
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}."
        )
    return name


def resolve_device(device: Any) -> str:
    """Return ``"cpu"`` or a CUDA device's name; only ``"cpu"`` avoids loading torch."""
    if (name := check_device(device)) == "cpu":
        return name

    import torch

    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return "cuda" if n_gpus else "cpu"
    if int(name.partition(":")[2] or 0) >= n_gpus:
        raise ValueError(
            f"device={name!r} is not available: torch sees {n_gpus} GPU(s). "
            "Use device='auto' or device='cpu'."
        )
    return name


def device_for_prediction(device: Any) -> str:
    """As :func:`resolve_device`, but a fitted model makes do with this machine."""
    try:
        return resolve_device(device)
    except ValueError:
        if not re.fullmatch(r"cuda(:\d+)?", str(device)):
            raise
        return resolve_device("auto")


def cpu_by_default() -> AbstractContextManager[Any]:
    """Make new tensors on the CPU, whatever ``torch.set_default_device`` was told."""
    import torch

    # The context slows every call into torch, so it is entered only if needed.
    is_cpu = torch.get_default_device().type == "cpu"
    return nullcontext() if is_cpu else torch.device("cpu")


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Switch dropout and batch-norm updates off for a while, and allow a backward pass.

    cuDNN refuses the backward pass of a recurrent layer that ran in evaluation mode,
    so such a layer runs in training mode, without its dropout.
    """
    from torch import nn

    modes = {part: part.training for part in module.modules()}
    rates = {part: part.dropout for part in modes if isinstance(part, nn.RNNBase)}
    for part in modes:
        part.training = part in rates
    for part in rates:
        part.dropout = 0.0
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
        for part, rate in rates.items():
            part.dropout = rate
