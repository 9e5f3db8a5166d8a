"""Replaying a whole training step as one CUDA graph.

On a GPU a small network spends its time launching kernels, not running them.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import torch
from torch import Tensor

from .._utils.warnings import warn
from ..penalties import Batch
from ._callbacks import overrides
from ._net import Net, Step

_WARM_UP_STEPS = 3


def _warn_eager(reason: str) -> None:
    warn(
        "cuda_graph=True, but training runs eagerly, without a CUDA graph, because "
        f"{reason}."
    )


def captured(net: Net, eager: Callable[[Batch], Step]) -> Callable[[Batch], Step]:
    """A step that replays ``eager``, or ``eager`` itself with the reason why."""
    if names := [n for n, c in net.callbacks_ if overrides(c, "on_grad_computed")]:
        _warn_eager(f"the callback {names[0]!r} runs in the middle of a step")
    elif not net.device.startswith("cuda"):
        _warn_eager("the device is not a GPU")
    elif not net.optimizer_.defaults.get("capturable"):
        kind = type(net.optimizer_).__name__
        _warn_eager(f"{kind} is not capturable. Use Adam or AdamW")
    else:
        return CapturedStep(net, eager)
    return eager


def _named_tensors(batch: Batch) -> dict[str, Any]:
    values = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return {name: each for name, each in values.items() if isinstance(each, Tensor)}


def _tensors(batch: Batch) -> list[Tensor]:
    return [*_named_tensors(batch).values(), *batch.draws]


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Raise at any call that waits for the GPU, which would spoil a capture."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls it a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _generator_restored_on_failure() -> Iterator[None]:
    """A failed capture leaves the generator capturing, and then no draw works."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    before = generator.clone_state()
    try:
        yield
    except BaseException:
        generator.graphsafe_set_state(before)
        raise


class CapturedStep:
    """A training step that captures itself after a few eager calls.

    The warm-up calls are real steps, so no update is added or lost.
    """

    def __init__(self, net: Net, eager: Callable[[Batch], Step]) -> None:
        self.net, self.eager = net, eager
        # torch's default stream for captures belongs to the GPU that first used it.
        self.stream = torch.cuda.Stream()
        self.rates = [torch.zeros((), device=net.device).float() for _ in self.groups]
        self.n_calls, self.is_eager, self.epoch = 0, False, 0
        self.constants: Any = None
        self.captures: list[int] = []

    @property
    def groups(self) -> list[dict[str, Any]]:
        return self.net.optimizer_.param_groups

    def __call__(self, batch: Batch) -> Step:
        self.n_calls += 1
        if self.is_eager:
            return self.eager(batch)
        for rate, group in zip(self.rates, self.groups, strict=True):
            rate.fill_(group["lr"])
        if self.n_calls <= _WARM_UP_STEPS:
            return self._warm_up(batch)
        if (constants := self._constants()) != self.constants:
            self.constants = constants
            self._capture(batch)
            if self.is_eager:
                return self.eager(batch)
        for static, fresh in zip(self.inputs, _tensors(batch), strict=True):
            static.copy_(fresh)
        self.graph.replay()
        values, names, logits = self.outputs
        return Step(values.clone(), names, logits.clone())

    def _constants(self) -> Any:
        """What is fixed in a graph: settings, numbers, buffers and frozen layers."""
        if self.epoch != len(self.net.history):  # hooks change modules between epochs
            self.epoch = len(self.net.history)
            self.modules = [
                [v for v in vars(part).values() if isinstance(v, int | float)]
                + [(t.data_ptr(), t.shape) for t in part.buffers(recurse=False)]
                for part in self.net.criterion_.modules()
            ]
            self.modules.append(
                [p.requires_grad for p in self.net.module_.parameters()]
            )
        return self.modules, [group | {"params": 0, "lr": 0} for group in self.groups]

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """On our own stream, with the learning rates as tensors that a graph reads."""
        numbers = [group["lr"] for group in self.groups]
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            for group, rate in zip(self.groups, self.rates, strict=True):
                group["lr"] = rate
            with torch.cuda.stream(self.stream):  # it leaves even if a capture fails
                yield
        finally:
            for group, number in zip(self.groups, numbers, strict=True):
                group["lr"] = number
            torch.cuda.synchronize()

    def _warm_up(self, batch: Batch) -> Step:
        if self.n_calls < _WARM_UP_STEPS:  # these may wait, to set things up
            with self._aside():
                return self.eager(batch)
        try:
            with self._aside(), _refusing_to_wait():
                return self.eager(batch)
        except RuntimeError as error:
            self._give_up(
                f"the step waits for the GPU, as .item() does ({error!s:.200})"
            )
        return self.eager(batch)

    def _capture(self, batch: Batch) -> None:
        self.captures.append(self.n_calls)
        if self.captures[-3:] == [self.n_calls - 2, self.n_calls - 1, self.n_calls]:
            self._give_up("the settings change at every step")
            return
        copies = {name: each.clone() for name, each in _named_tensors(batch).items()}
        static = replace(batch, **copies, draws=tuple(d.clone() for d in batch.draws))
        self.inputs, self.graph = _tensors(static), torch.cuda.CUDAGraph()
        try:
            with (
                self._aside(),
                _generator_restored_on_failure(),
                torch.cuda.graph(self.graph, stream=self.stream),
            ):
                self.outputs = self.eager(static)
        except RuntimeError as error:
            self._give_up(f"the step could not be captured ({error!s:.200})")

    def _give_up(self, reason: str) -> None:
        self.is_eager = True
        _warn_eager(reason)
