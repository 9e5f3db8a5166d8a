"""The ``device`` parameter."""

import re
from typing import Any


def resolve_device(device: Any) -> str:
    """Return ``"cpu"`` or a CUDA device's name; only ``"cpu"`` avoids loading torch."""
    name = str(device)
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}."
        )
    if name == "cpu":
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
