"""The callbacks that follow a fit's progress: annealing, and the progress bar."""

from typing import Any

from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    Checkpoint,
    PassthroughScoring,
    TrainEndCheckpoint,
)
from tqdm.auto import tqdm

from ._batches import Batches


def overrides(callback: Any, *hooks: str) -> bool:
    """Whether ``callback`` does anything at one of these hooks."""
    return any(getattr(type(callback), h) is not getattr(Callback, h) for h in hooks)


def watches_batches(callback: Any) -> bool:
    """Whether ``callback`` must hear of every batch, which slows the steps."""
    if isinstance(callback, ProgressCallback):
        return callback.batches.by_step
    if isinstance(callback, Checkpoint | TrainEndCheckpoint | PassthroughScoring):
        return True  # they read the batches in the history
    return overrides(callback, "on_batch_begin", "on_batch_end")


def without(kind: type[Callback], callbacks: Any) -> list[Any]:
    """The ``callbacks``, some of which may be pairs with a name, less this kind."""
    return [
        item
        for item in callbacks or ()
        if not isinstance(item[1] if isinstance(item, tuple) else item, kind)
    ]


class ProgressCallback(Callback):
    """Acts before each epoch or, if the training ``batches`` ask for it, each step.

    It refers to the training rows, so a fitted net does not keep it.
    """

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        if not self.batches.by_step:
            self.on_progress(net, self.batches.n_made)

    def on_batch_begin(
        self, net: NeuralNet, training: Any = None, **kwargs: Any
    ) -> None:
        if self.batches.by_step and training:
            self.on_progress(net, self.batches.n_made - 1)

    def on_progress(self, net: NeuralNet, done: int) -> None:
        """Act now that ``done`` of this call's steps have been taken."""


class Annealing(ProgressCallback):
    """Lowers the learning rate linearly over the second half of the training."""

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.rates_ = [group["lr"] for group in net.optimizer_.param_groups]

    def on_progress(self, net: NeuralNet, done: int) -> None:
        total = self.batches.schedule.n_steps
        self._scale(net, min(1, 2 * (total - done) / total))

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self._scale(net, 1)

    def _scale(self, net: NeuralNet, factor: float) -> None:
        for group, rate in zip(net.optimizer_.param_groups, self.rates_, strict=True):
            group["lr"] = rate * factor


class ProgressBar(ProgressCallback):
    """One progress bar for the whole fit, with the latest losses."""

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        schedule, done = self.batches.schedule, self.batches.n_made
        if self.batches.by_step:
            self.bar_ = tqdm(total=schedule.n_steps, initial=done, unit="step")
        else:
            self.bar_ = tqdm(total=schedule.n_epochs, unit="epoch")

    def on_batch_end(self, net: NeuralNet, training: Any = None, **kwargs: Any) -> None:
        if self.batches.by_step and training:
            self._advance({"loss": float(kwargs["loss"])})

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if not self.batches.by_step:
            row, shown = net.history[-1], ("label_loss", "penalty", "valid_loss")
            self._advance({key: row[key] for key in shown if key in row})

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_.close()

    def _advance(self, losses: dict[str, float]) -> None:
        self.bar_.set_postfix(losses, refresh=False)
        self.bar_.update()
