"""Setting up torch and the optimiser for one call, and cleaning up afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from inspect import signature
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor

from .._utils.devices import cpu_by_default
from .._utils.locks import TRAINING_LOCK
from ._net import Net


@contextmanager
def private_torch_state(device: str) -> Iterator[None]:
    """Switch autograd on, and restore torch's generators afterwards."""
    gpus = [] if device == "cpu" else [torch.device(device)]
    kind = gpus[0].type if gpus else "cuda"
    with ExitStack() as stack:
        stack.enter_context(TRAINING_LOCK.hold())
        stack.enter_context(cpu_by_default())
        stack.enter_context(torch.random.fork_rng(devices=gpus, device_type=kind))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        # A backend that has only one device, such as mps, cannot select any.
        if gpus and (select := getattr(getattr(torch, kind), "device", None)):
            stack.enter_context(select(gpus[0]))
        yield


def seed_torch(seed: int, device: str) -> None:
    """Seed only the generators that :func:`private_torch_state` puts back."""
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        getattr(torch, torch.device(device).type).manual_seed(seed)


def optimizer_options(
    optimizer: Any, given: dict[str, Any], device: str, *, cuda_graph: bool
) -> dict[str, Any]:
    """``given``, and the settings that suit this training where it has none."""
    options: dict[str, Any] = {}
    is_cuda = device.startswith("cuda")
    # Not SGD, whose fused form refuses sparse gradients.
    is_adam = optimizer in (torch.optim.Adam, torch.optim.AdamW)
    is_fusable = is_adam and (is_cuda or device == "cpu")
    if is_fusable and not given.keys() & {"foreach", "differentiable"}:
        options["fused"] = True
    if cuda_graph and is_cuda and "capturable" in signature(optimizer).parameters:
        options["capturable"] = True
    return options | given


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


def replace_parameters(optimizer: torch.optim.Optimizer, new: dict[Any, Any]) -> None:
    """Put ``new[parameter]`` in the place of each parameter that ``new`` has."""
    for group in optimizer.param_groups:
        group["params"] = [new.get(each, each) for each in group["params"]]
    for each in optimizer.state.keys() & new.keys():
        optimizer.state[new[each]] = optimizer.state.pop(each)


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
