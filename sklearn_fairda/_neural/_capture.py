"""Replaying a whole training step as one CUDA graph.

On a GPU a small network spends its time launching kernels, not running them.
"""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import torch
from torch import Tensor

from ..penalties import Batch
from ._net import Net, Step, overrides

_WARM_UP_STEPS = 3


def warn_eager(reason: str) -> None:
    """Say why ``cuda_graph=True`` has no effect."""
    warnings.warn(
        f"cuda_graph=True, but training runs eagerly, because {reason}.", stacklevel=2
    )


def obstacle(net: Net) -> str | None:
    """Why the steps of this net cannot be captured, if that is known beforehand."""
    for name, callback in net.callbacks_:
        if overrides(callback, "on_grad_computed"):
            return f"the callback {name!r} runs in the middle of a step"
    if not net.device.startswith("cuda"):
        return "the device is not a GPU"
    if not net.optimizer_.defaults.get("capturable"):
        return f"{type(net.optimizer_).__name__} is not capturable; use Adam or AdamW"
    return None


def captured(net: Net, eager: Callable[[Batch], Step]) -> Callable[[Batch], Step]:
    """A step that replays ``eager``, or ``eager`` itself with the reason why."""
    if (reason := obstacle(net)) is None:
        return CapturedStep(net, eager)
    warn_eager(reason)
    return eager


def _tensors(batch: Batch) -> list[Tensor]:
    values = (getattr(batch, field.name) for field in fields(batch))
    return [value for value in values if isinstance(value, Tensor)] + list(batch.draws)


def _copy_of(batch: Batch) -> Batch:
    values = {field.name: getattr(batch, field.name) for field in fields(batch)}
    copies: Any = {k: v.clone() for k, v in values.items() if isinstance(v, Tensor)}
    return replace(batch, **copies, draws=tuple(draw.clone() for draw in batch.draws))


def run_aside(work: Callable[[], Step]) -> Step:
    """Run ``work`` on a side stream, as CUDA asks of the steps before a capture."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        step = work()
    torch.cuda.synchronize()
    return step


def record(work: Callable[[], Step]) -> tuple[Callable[[], None], Step]:
    """Capture ``work`` without running it: how to replay it, and where it writes."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = work()
    return graph.replay, outputs


class CapturedStep:
    """A training step that captures itself after a few eager calls.

    The warm-up calls are real steps, so no update is added or lost.
    """

    def __init__(self, net: Net, eager: Callable[[Batch], Step]) -> None:
        self.net, self.eager = net, eager
        self.n_calls, self.is_eager = 0, False
        self.settings: list[dict[str, Any]] | None = None
        self.captures: list[int] = []

    def __call__(self, batch: Batch) -> Step:
        self.n_calls += 1
        if self.n_calls <= _WARM_UP_STEPS:
            return run_aside(lambda: self.eager(batch))
        # The learning rate and its like are constants of the graph.
        settings = [
            {key: value for key, value in group.items() if key != "params"}
            for group in self.net.optimizer_.param_groups
        ]
        if not self.is_eager and settings != self.settings:
            self.settings = settings
            self._capture(batch)
        if self.is_eager:
            return self.eager(batch)
        for static, fresh in zip(self.inputs, _tensors(batch), strict=True):
            static.copy_(fresh)
        self.replay()
        values, names, logits = self.outputs
        return Step(values.clone(), names, logits.clone())

    def _capture(self, batch: Batch) -> None:
        self.captures.append(self.n_calls)
        if self.captures[-3:] == [self.n_calls - 2, self.n_calls - 1, self.n_calls]:
            self._give_up("the optimiser's settings change at every step")
            return
        static = _copy_of(batch)
        self.inputs = _tensors(static)
        try:
            self.replay, self.outputs = record(lambda: self.eager(static))
        except RuntimeError as error:
            self._give_up(f"the step could not be captured ({error!s:.200})")

    def _give_up(self, reason: str) -> None:
        self.is_eager = True
        warn_eager(reason)
