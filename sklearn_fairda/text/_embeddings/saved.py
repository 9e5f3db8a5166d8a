"""A text model inside a pickle, as the files of its folder.

A live ``transformers`` object opens only under the version that made it, and remembers
the path that it was read from. The files hold weights, vocabulary and settings alone.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from ..._utils.devices import cpu_by_default, device_for_prediction
from ..._utils.extras import import_extra
from ..._utils.locks import ENCODER_LOCK
from ..._utils.versioned import Versioned

_STANDARD_LAYERS = ("torch.nn.", "transformers.", "sentence_transformers.")
_PATH_SETTINGS = ("name_or_path", "_file")


class SavedModel(Versioned):
    """The contents of the files that ``SentenceTransformer.save`` writes, by name."""

    def __init__(self, model: Any) -> None:
        self.version = version("sentence-transformers")
        self.truncate_dim, self.device = model.truncate_dim, str(model.device)
        with _scratch_folder() as folder:
            model.save(str(folder), create_model_card=False)
            self.files = {
                path.relative_to(folder).as_posix(): _without_paths(path)
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }

    def load(self) -> Any:
        """The model, on its device if this machine has it."""
        import torch

        package = import_extra(
            "sentence_transformers", extra="text", needed_by="A stored text model"
        )
        # Layers draw initial weights before the saved ones replace them.
        with _scratch_folder() as folder, torch.random.fork_rng(devices=[]):
            for name, contents in self.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(contents)
            try:
                model = package.SentenceTransformer(
                    str(folder),
                    device="cpu",
                    local_files_only=True,
                    truncate_dim=self.truncate_dim,
                )
            except (ImportError, TypeError, ValueError) as error:
                raise ValueError(
                    f"sentence-transformers {package.__version__} cannot read this "
                    f"model, which {self.version} stored. Install that version."
                ) from error
            model = deepcopy(model)  # its weights may be mapped from the files
            return model.to(device_for_prediction(self.device, float64=False))


class CopiedInMemory:
    """A deep copy does not go by way of files, as a pickle does, which is slow."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = memo[id(self)] = object.__new__(type(self))
        vars(copied).update(deepcopy(vars(self), memo))
        return copied


class SavesGivenModel(CopiedInMemory, Versioned):
    """An estimator whose ``model_name_or_path``, if loaded, is pickled as files."""

    model_name_or_path: Any

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"model_name_or_path": for_pickle(state["model_name_or_path"])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(self.model_name_or_path, SavedModel):
            self.model_name_or_path = self.model_name_or_path.load()


def for_pickle(model: Any) -> Any:
    """A ``SavedModel`` of a loaded model, and anything else as it is.

    A model stays as it is too if its folder would not bring it back: one with adapters,
    with layers of the user's own, or with a tokenizer of whole words.
    """
    if getattr(model, "backend", None) != "torch":
        return model
    kinds = {type(layer) for layer in model.modules()}
    is_whole = all(
        kind.__module__.startswith(_STANDARD_LAYERS)
        and kind.__name__ not in ("WordEmbeddings", "BoW")
        for kind in kinds
    )
    return SavedModel(model) if is_whole else model


def without_home(path: Any) -> Any:
    """A path with ``~`` for the home folder, and anything else as it is."""
    home = Path(os.path.expanduser("~"))
    if not (isinstance(path, str | Path) and home.name):
        return path
    if not Path(path).is_relative_to(home):
        return path
    short = "~" / Path(path).relative_to(home)
    return str(short) if isinstance(path, str) else short


def _without_paths(file: Path) -> bytes:
    if file.name not in ("config.json", "tokenizer_config.json"):
        return file.read_bytes()
    settings = json.loads(file.read_bytes())
    kept = {k: v for k, v in settings.items() if not k.endswith(_PATH_SETTINGS)}
    return json.dumps(kept).encode()


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A temporary folder, to write and to read without progress bars."""
    import torch
    from transformers.utils import logging

    with (
        ENCODER_LOCK.hold(),
        cpu_by_default(),
        torch.inference_mode(False),
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        shows_bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            yield Path(folder)
        finally:
            if shows_bars:
                logging.enable_progress_bar()
