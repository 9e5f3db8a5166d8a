"""Callbacks that act between steps, because fine-tuning may last only one epoch."""

import os
import pickle
import time
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import Any

import torch
from skorch.callbacks import Callback, EarlyStopping
from tqdm.auto import tqdm

from ..._neural._net import Net
from .batches import TextBatches

_SECONDS_BETWEEN_CHECKPOINTS = 60.0
_STOPPING_STATE = (
    "misses_",
    "dynamic_threshold_",
    "best_model_weights_",
    "best_epoch_",
)


class StepCallback(Callback):
    """A callback that knows how many of this call's steps are done."""

    train_: TextBatches | None = None

    def on_epoch_begin(
        self, net: Net, dataset_train: Any = None, **kwargs: Any
    ) -> None:
        self.train_ = dataset_train

    def on_batch_begin(self, net: Net, training: Any = None, **kwargs: Any) -> None:
        if training and self.train_ is not None:
            first, last = (
                self.train_.schedule.first_step,
                self.train_.schedule.last_step,
            )
            self.before_step(net, self.train_.step - 1 - first, last - first)

    def before_step(self, net: Net, done: int, total: int) -> None:
        raise NotImplementedError


class StepAnnealing(StepCallback):
    """Lowers the learning rate linearly over the second half of the steps."""

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.rates_ = [group["lr"] for group in net.optimizer_.param_groups]

    def before_step(self, net: Net, done: int, total: int) -> None:
        for group, rate in zip(net.optimizer_.param_groups, self.rates_, strict=True):
            group["lr"] = rate * min(1, 2 * (total - done) / total)

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self.before_step(net, 0, 1)


class StepBar(StepCallback):
    """One progress bar over all steps."""

    bar_: Any = None

    def before_step(self, net: Net, done: int, total: int) -> None:
        if self.bar_ is None:
            self.bar_ = tqdm(desc="Fine-tuning", total=total, initial=done, unit="step")

    def on_batch_end(self, net: Net, training: Any = None, **kwargs: Any) -> None:
        if training:
            self.bar_.set_postfix(loss=float(kwargs["loss"]), refresh=False)
            self.bar_.update()

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self.bar_.close()


def checkpoint_path(folder: Any, key: str) -> Path:
    """The file of the fit with this ``key``, in a folder that can be written."""
    path = Path(folder).expanduser() / f"fit-{key}.pt"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"Cannot write to checkpoint_dir={folder!r}: {error}") from error
    return path


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The saved state, which is empty if there is none. No code in the file is run."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        return {}
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise OSError(
            f"The checkpoint {path} is damaged. Delete it to train from the start."
        ) from error


class Checkpoint(StepCallback):
    """Goes on from the ``saved`` state, and saves one each minute and each epoch."""

    def __init__(self, path: Path, saved: dict[str, Any]) -> None:
        self.path, self.saved = path, saved

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.saved_at_, self.epochs_before_ = time.monotonic(), len(net.history)
        if not (saved := self.saved):
            return
        net.module_.load_state_dict(saved["model"])
        net.criterion_.load_state_dict(saved["penalties"])
        net.optimizer_.load_state_dict(saved["optimizer"])
        net.history.extend(saved["history"])
        net.max_epochs -= len(saved["history"])
        for stopping, state in zip(_stopping(net), saved["stopping"], strict=True):
            vars(stopping).update(state)

    def on_epoch_begin(
        self, net: Net, dataset_train: Any = None, **kwargs: Any
    ) -> None:
        self.train_ = dataset_train
        if self.saved:
            dataset_train.step = self.saved["step"]
            self.saved.clear()

    def before_step(self, net: Net, done: int, total: int) -> None:
        assert self.train_ is not None
        is_due = time.monotonic() - self.saved_at_ >= _SECONDS_BETWEEN_CHECKPOINTS
        if not done or not (is_due or done % self.train_.n_steps == 0):
            return
        history = net.history[self.epochs_before_ : -1]
        state = {
            "seed": self.train_.schedule.seed,
            "step": self.train_.step - 1,
            "model": net.module_.state_dict(),
            "penalties": net.criterion_.state_dict(),
            "optimizer": net.optimizer_.state_dict(),
            "history": _plain(history),
            "stopping": [
                {name: _plain(getattr(each, name)) for name in _STOPPING_STATE}
                for each in _stopping(net)
            ],
        }
        # Write a new file first, so that a job killed midway keeps its last checkpoint.
        with NamedTemporaryFile(
            dir=self.path.parent, suffix=".part", delete=False
        ) as f:
            part = Path(f.name)
        try:
            torch.save(state, part)
            os.replace(part, self.path)
        finally:
            part.unlink(missing_ok=True)
        self.saved_at_ = time.monotonic()


def _stopping(net: Net) -> list[EarlyStopping]:
    return [each for _, each in net.callbacks_ if isinstance(each, EarlyStopping)]


def _plain(value: Any) -> Any:
    """``value`` without NumPy's numbers, which a safe load refuses."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    is_numpy = type(value).__module__ == "numpy"
    return value.tolist() if is_numpy else value
