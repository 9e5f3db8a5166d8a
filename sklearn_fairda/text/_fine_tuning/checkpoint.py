"""Saving the state of a fine-tuning, so that an interrupted fit can go on."""

import pickle
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping

from ..._neural._batches import Batches
from ..._neural._callbacks import ProgressCallback

_SECONDS_BETWEEN_CHECKPOINTS = 60.0
_STOPPING = ("misses_", "dynamic_threshold_", "best_model_weights_", "best_epoch_")


class CheckpointFile:
    """The file of the fit with this ``key``, and the state ``saved`` there, if any."""

    def __init__(self, folder: Any, key: str) -> None:
        self.path = Path(folder).expanduser() / f"fit-{key}.pt"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path.parent).close()
        except OSError as error:
            message = f"Cannot write to checkpoint_dir={folder!r}: {error}"
            raise OSError(message) from error
        try:  # with weights_only, no code in the file is run
            self.saved = torch.load(self.path, map_location="cpu", weights_only=True)
        except FileNotFoundError:
            self.saved = {}
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            message = f"The checkpoint {self.path} is damaged. Delete it to start anew."
            raise OSError(message) from error

    def write(self, state: dict[str, Any]) -> None:
        """Write a new file first, so that a job killed midway keeps the last one."""
        with TemporaryDirectory(".part", dir=self.path.parent) as folder:
            torch.save(state, Path(folder, "state"))
            Path(folder, "state").replace(self.path)


class Checkpoint(ProgressCallback):
    """Goes on from the state in ``file``, and saves one each minute and each epoch."""

    def __init__(self, batches: Batches, file: CheckpointFile) -> None:
        super().__init__(batches)
        self.file = file

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.saved_at_, self.epochs_before_ = time.monotonic(), len(net.history)
        if not (saved := self.file.saved):
            return
        net.module_.load_state_dict(saved["model"])
        net.criterion_.load_state_dict(saved["penalties"])
        net.optimizer_.load_state_dict(saved["optimizer"])
        net.history.extend(saved["history"])
        net.max_epochs -= len(saved["history"])
        for stopping, state in zip(_stopping(net), saved["stopping"], strict=True):
            vars(stopping).update(state)
        saved.clear()  # it is as large as the model

    def on_progress(self, net: NeuralNet, done: int) -> None:
        schedule = self.batches.schedule
        is_due = time.monotonic() - self.saved_at_ >= _SECONDS_BETWEEN_CHECKPOINTS
        if not done or not (is_due or done % schedule.steps_per_epoch == 0):
            return
        state = {
            "seed": schedule.seed,
            "step": schedule.first_step + done,
            "model": net.module_.state_dict(),
            "penalties": net.criterion_.state_dict(),
            "optimizer": net.optimizer_.state_dict(),
            "history": _plain(net.history[self.epochs_before_ : -1]),
            "stopping": [
                {name: _plain(getattr(each, name)) for name in _STOPPING}
                for each in _stopping(net)
            ],
        }
        self.file.write(state)
        self.saved_at_ = time.monotonic()


def _stopping(net: NeuralNet) -> list[EarlyStopping]:
    return [each for _, each in net.callbacks_ if isinstance(each, EarlyStopping)]


def _plain(value: Any) -> Any:
    """``value`` without NumPy's numbers, which a safe load refuses."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    is_numpy = type(value).__module__ == "numpy"
    return value.tolist() if is_numpy else value
