"""The ``device`` parameter, and running torch code alike on any device."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any


def check_device(device: Any) -> str:
    """The name of a ``device`` for XGBoost, whether or not this machine has it."""
    name = str(device)
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}."
        )
    return name


def resolve_device(device: Any, *, float64: bool = True) -> str:
    """The name of a device that torch has; only ``"cpu"`` avoids loading torch.

    ``float64`` says whether the caller computes in that type.
    """
    if (name := str(device)) == "cpu":
        return name
    if name == "auto":
        return "cuda" if _count_devices("cuda") else "cpu"
    count = _count_devices(name)
    if int(name.partition(":")[2] or 0) >= count:
        raise ValueError(
            f"device={name!r} is not available: torch sees {count} GPU(s) of that "
            "kind. Use device='auto' or device='cpu'."
        )
    if float64 and not has_float64(name):
        raise ValueError(
            f"device={name!r} cannot compute in float64, as this estimator must. Use "
            "device='auto' or device='cpu'."
        )
    return name


def device_for_prediction(device: Any, *, float64: bool = True) -> str:
    """As :func:`resolve_device`, but a fitted model makes do with this machine."""
    try:
        return resolve_device(device, float64=float64)
    except ValueError:
        _count_devices(str(device))  # raises if it is the name of no device
        return resolve_device("auto")


def _count_devices(name: str) -> int:
    """How many accelerators torch sees of the kind that ``name`` gives."""
    import torch

    parts = re.fullmatch(r"(?!cpu)([a-z]+)(:\d+)?", name)
    backend: Any = parts and getattr(torch, parts[1], None)
    if not hasattr(backend, "device_count"):
        raise ValueError(
            "device must be 'auto', 'cpu', or torch's name for an accelerator, such "
            f"as 'cuda', 'cuda:N', 'mps' or 'xpu'; got {name!r}."
        )
    return backend.device_count() if backend.is_available() else 0


def has_float64(device: str) -> bool:
    """Whether ``device`` has that type. Apple's GPUs and some of Intel's lack it."""
    import torch

    if device.startswith(("cpu", "cuda")):
        return True
    try:
        torch.ones(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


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
