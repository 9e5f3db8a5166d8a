"""Sharing torch's global generator with other threads, and with forked processes."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from .._utils.devices import cpu_by_default

_MOST_SECONDS_BEFORE_FORK = 5


class _Locks:
    def __init__(self) -> None:
        # Dropout and the adversaries draw from one generator, so fits take turns.
        self.fit = threading.RLock()
        # In a step torch takes locks of its own, which a child would inherit as held.
        self.step = threading.RLock()

    def before_fork(self) -> None:
        self.step.acquire(timeout=_MOST_SECONDS_BEFORE_FORK)

    def after_fork(self) -> None:
        with suppress(RuntimeError):  # the wait was given up
            self.step.release()


_LOCKS = _Locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCKS.before_fork,
        after_in_parent=_LOCKS.after_fork,
        after_in_child=_LOCKS.__init__,  # type: ignore[misc]
    )


def between_forks() -> "threading.RLock":
    """A context that makes a fork in another thread wait until it ends."""
    return _LOCKS.step


@contextmanager
def private_torch_state(device: str) -> Iterator[None]:
    """Switch autograd on, and restore torch's generators afterwards."""
    gpus = [] if device == "cpu" else [torch.device(device)]
    with ExitStack() as stack:
        stack.enter_context(_LOCKS.fit)
        stack.enter_context(cpu_by_default())
        stack.enter_context(torch.random.fork_rng(devices=gpus, device_type="cuda"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for gpu in gpus:
            stack.enter_context(torch.cuda.device(gpu))
        yield


def seed_torch(seed: int, device: str) -> None:
    """Seed only the generators that :func:`private_torch_state` puts back."""
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        torch.cuda.manual_seed(seed)
