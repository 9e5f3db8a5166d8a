"""Setting up the optimiser and callbacks of one call, and cleaning up afterwards."""

from collections.abc import Iterable
from copy import copy
from inspect import signature
from typing import Any

import joblib
import numpy as np
import torch
from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from .._utils.versioned import Versioned
from ._net import Net


def optimizer_options(
    optimizer: Any, given: dict[str, Any], *, capture: bool
) -> dict[str, Any]:
    """``given``, and the settings that suit this training where it has none."""
    options: dict[str, Any] = {}
    is_fusable = optimizer in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)
    if is_fusable and not given.keys() & {"foreach", "differentiable"}:
        options["fused"] = True
    if capture and "capturable" in signature(optimizer).parameters:
        options["capturable"] = True
    return options | given


def settings_by_parameter(
    optimizer: Any, groups: Iterable[tuple[Iterable[Tensor], Any]]
) -> dict[Tensor, dict[str, Any]]:
    """The settings of ``groups`` that ``optimizer`` has; later ones take precedence."""
    accepted = {"lr", *signature(optimizer).parameters}
    settings: dict[Tensor, dict[str, Any]] = {}
    for parameters, options in groups:
        known = {key: value for key, value in options.items() if key in accepted}
        settings |= {each: settings.get(each, {}) | known for each in parameters}
    return settings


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
    scheduled = old.param_groups[-1]
    if "initial_lr" in scheduled:  # an LRScheduler was at work
        for group in new.param_groups:
            group["initial_lr"] = group["lr"]
            group["lr"] *= scheduled["lr"] / scheduled["initial_lr"]


def _bring_to_cpu(held: dict | list) -> None:
    """Replace the tensors in ``held``, at any depth, by copies on the CPU."""
    for key, value in list(held.items() if isinstance(held, dict) else enumerate(held)):
        if isinstance(value, Tensor) and not value.is_cpu:
            held[key] = value.detach().cpu()
        elif isinstance(value, dict | list):
            _bring_to_cpu(value)


def move_to_cpu(net: Net) -> None:
    """Leave nothing on a GPU, so that the fitted model opens on any machine."""
    net.optimizer_.zero_grad()
    net.module_.eval().cpu()
    net.criterion_.eval().cpu()
    callbacks = [callback for _, callback in net.callbacks_]
    holders = (*net.module_.modules(), *net.criterion_.modules(), *callbacks)
    _bring_to_cpu([net.optimizer_.state, net.history, *map(vars, holders)])
    net.device = "cpu"
    # Left in this list they would go through plain pickle, which cannot take a
    # module defined in a notebook to a worker and back.
    net.cuda_dependent_attributes_ = []


class Annealing(Versioned, Callback):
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


class EpochBar(Versioned, Callback):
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
