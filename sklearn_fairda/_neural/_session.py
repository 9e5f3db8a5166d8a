"""Setting one call's training up, and leaving nothing of it behind."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from inspect import signature
from typing import Any

import joblib
import numpy as np
import torch
from skorch.callbacks import Callback
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from ._net import Net

# Dropout and the adversaries draw from torch's global generator, one fit at a time.
_GENERATOR_LOCK = threading.RLock()


@contextmanager
def private_torch_state(device: str) -> Iterator[None]:
    """Autograd on, and torch's generators as they were afterwards."""
    gpus = [] if device == "cpu" else [torch.device(device)]
    with ExitStack() as stack:
        stack.enter_context(_GENERATOR_LOCK)
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for gpu in gpus:
            stack.enter_context(torch.cuda.device(gpu))
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds


@contextmanager
def quiet_numpy() -> Iterator[None]:
    """For the attacks that run in NumPy: one thread, and no word of an overflow.

    Its idle threads would spin against torch's, and divergence has its own error.
    """
    openblas = _thread_pools().select(internal_api="openblas")
    with openblas.limit(limits=1), np.errstate(all="ignore"):
        yield


def seed_torch(seed: int, device: str) -> None:
    """Seed only the generators that :func:`private_torch_state` puts back."""
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        torch.cuda.manual_seed(seed)


def optimizer_options(
    optimizer: Any, given: dict[str, Any], *, capture: bool
) -> dict[str, Any]:
    """``given``, and the settings that suit this training where it has none."""
    options: dict[str, Any] = {}
    accepted = signature(optimizer).parameters
    is_fusable = optimizer in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)
    if is_fusable and not given.keys() & {"foreach", "differentiable"}:
        options["fused"] = True
    if capture and "capturable" in accepted:
        options["capturable"] = True
    if "betas" in accepted and "betas" not in given:
        # With momentum, a discriminator and the encoder circle each other.
        options["param_groups"] = [("*.discriminator_.*", {"betas": (0.0, 0.999)})]
    return options | given


def own_callbacks(callbacks: Any) -> list[Any]:
    """Copies for skorch to write its state on; what they refer to stays shared."""
    if callbacks is not None and not isinstance(callbacks, list | tuple):
        raise ValueError(
            f"callbacks must be None or a list of skorch callbacks; got {callbacks!r}."
        )
    return [
        (item[0], copy(item[1])) if isinstance(item, tuple | list) else copy(item)
        for item in callbacks or ()
    ]


def fingerprint(penalty: Any) -> str:
    """A string that changes with the kind of ``penalty`` or any of its parameters."""
    params = {} if penalty is None else penalty.get_params()
    shown = {
        name: joblib.hash(value) if isinstance(value, np.ndarray) else repr(value)
        for name, value in params.items()
    }
    return f"{type(penalty).__name__}{shown}"


def carry_over(old: torch.optim.Optimizer, new: torch.optim.Optimizer) -> None:
    """Give ``new`` the moments of ``old``, and its place in a schedule."""
    if type(old) is type(new):
        parameters = [each for group in new.param_groups for each in group["params"]]
        state = {n: old.state[p] for n, p in enumerate(parameters) if p in old.state}
        new.load_state_dict(new.state_dict() | {"state": state})
    if "initial_lr" in (
        scheduled := old.param_groups[-1]
    ):  # an LRScheduler was at work
        for group in new.param_groups:
            group["initial_lr"] = group["lr"]
            group["lr"] *= scheduled["lr"] / scheduled["initial_lr"]


def put_to_rest(net: Net) -> None:
    """Move everything to the CPU, so that the fitted model opens on any machine."""
    net.optimizer_.zero_grad()
    net.module_.eval().cpu()
    net.criterion_.eval().cpu()
    for state in net.optimizer_.state.values():
        state.update({k: v.cpu() for k, v in state.items() if torch.is_tensor(v)})
    net.device = "cpu"
    # Left in this list they would go through plain pickle, which cannot take a
    # module defined in a notebook to a worker and back.
    net.cuda_dependent_attributes_ = []


class Annealing(Callback):
    """Lowers the learning rate linearly over the second half of the epochs."""

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.rates_ = [group["lr"] for group in net.optimizer_.param_groups]
        self.epochs_left_ = net.max_epochs

    def on_epoch_begin(self, net: Net, **kwargs: Any) -> None:
        self._scale(net, min(1, 2 * self.epochs_left_ / net.max_epochs))
        self.epochs_left_ -= 1

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self._scale(net, 1)

    def _scale(self, net: Net, factor: float) -> None:
        for group, rate in zip(net.optimizer_.param_groups, self.rates_, strict=True):
            group["lr"] = rate * factor


class EpochBar(Callback):
    """One progress bar for the whole fit."""

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, unit="epoch")

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        row = net.history[-1]
        shown = [key for key in ("label_loss", "penalty", "valid_loss") if key in row]
        self.bar_.set_postfix({key: row[key] for key in shown}, refresh=False)
        self.bar_.update()

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self.bar_.close()
        del self.bar_
