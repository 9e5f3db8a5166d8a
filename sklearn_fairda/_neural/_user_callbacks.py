"""The skorch callbacks that a user passes, and what they need of a fit."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from skorch import NeuralNet
from skorch.callbacks import (
    InputShapeSetter,
    LoadInitState,
    ParamMapper,
    PassthroughScoring,
    WandbLogger,
)
from skorch.callbacks.scoring import ScoringBase


def copy_callbacks(callbacks: Any) -> list[Any]:
    """Copies for skorch to write its state on; what they refer to stays shared."""
    if callbacks is not None and not isinstance(callbacks, list | tuple):
        raise ValueError(
            f"callbacks must be None or a list of skorch callbacks; got {callbacks!r}."
        )
    return [
        (item[0], _copy(item[1])) if isinstance(item, tuple | list) else _copy(item)
        for item in callbacks or ()
    ]


def _copy(callback: Any) -> Any:
    if callback is not None and not hasattr(callback, "on_epoch_end"):
        raise ValueError(
            f"callbacks holds {callback!r}, which is not a skorch callback. Pass a "
            "schedule of the learning rate as LRScheduler(policy=...)."
        )
    callback = copy(callback)
    if isinstance(callback, LoadInitState):  # only a copy of it has been initialised
        callback.checkpoint = copy(callback.checkpoint).initialize()
    return callback


def read_callbacks(callbacks: Any, settings: dict[str, Any]) -> list[Any]:
    """The callbacks as skorch will make them, with their ``callbacks__x`` settings."""
    if not (copies := copy_callbacks(callbacks)):
        return []
    prefixed = {f"callbacks__{name}": value for name, value in settings.items()}
    net = NeuralNet(None, None, callbacks=copies, **prefixed)
    net.get_default_callbacks = list
    made = [each for _, each in net.initialize_callbacks().callbacks_]
    if any(isinstance(each, InputShapeSetter) for each in made):
        raise ValueError(
            "callbacks holds InputShapeSetter, but the network is built before any "
            "callback runs. Leave it out, and use torch.nn.LazyLinear in the module, "
            "or set the width with set_params(module__input_dim=...)."
        )
    return made


def reads_validation(callback: Any) -> bool:
    """Whether ``callback`` needs held-out rows."""
    if isinstance(callback, ScoringBase | PassthroughScoring):
        return not callback.on_train
    if isinstance(callback, WandbLogger):
        return bool(callback.save_model)
    return str(getattr(callback, "monitor", None)).startswith("valid_loss")


def check_callbacks(net: NeuralNet) -> None:
    """Refuse a setting for no callback, and a ``Freezer`` or its like of nothing."""
    names = [name for name, _ in net.callbacks_]
    for key, value in net.get_params_for("callbacks").items():
        if value is not None and key.partition("__")[0] not in names:
            raise ValueError(
                f"callbacks__{key} is set, but no callback has that name. Pass the "
                f"callback as a pair (name, callback), or choose among {names}."
            )
    parameters = list(net.get_all_learnable_params())
    for _, each in net.callbacks_:
        if isinstance(each, ParamMapper) and not any(
            each.filter_parameters(each.patterns, parameters)
        ):
            raise ValueError(
                f"The callback {type(each).__name__} has the patterns {each.patterns}, "
                "which match no parameter. Choose among "
                f"{[name for name, _ in parameters]!s:.300}."
            )


def check_monitors(callbacks: Sequence[Any], epoch: dict[str, Any]) -> None:
    """Refuse a callback that monitors something that this ``epoch`` did not record."""
    for each in callbacks if "train_loss" in epoch else ():
        monitor = getattr(each, "monitor", None)
        if isinstance(monitor, str) and monitor not in epoch:
            raise ValueError(
                f"The callback {type(each).__name__} has monitor={monitor!r}, but the "
                f"history holds {[key for key in epoch if key != 'batches']}. Choose "
                "one of these, or put an EpochScoring of that name before it."
            )
