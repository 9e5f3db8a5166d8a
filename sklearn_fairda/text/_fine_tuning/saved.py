"""A text model inside a pickle, as the files of its folder.

A live ``transformers`` object opens only under the version that made it, and remembers
the path that it was read from. The files hold weights, vocabulary and settings alone.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from ..._utils.devices import cpu_by_default
from ..._utils.extras import import_extra
from ..._utils.locks import ENCODER_LOCK
from ..._utils.versioned import Versioned

_STANDARD_LAYERS = ("torch.nn.", "transformers.", "sentence_transformers.")
_PATH_SETTINGS = ("name_or_path", "_file")


class SavedModel(Versioned):
    """The contents of the files that ``SentenceTransformer.save`` writes, by name."""

    def __init__(self, model: Any) -> None:
        self.truncate_dim = model.truncate_dim
        with _scratch_folder() as folder:
            model.save(str(folder), create_model_card=False)
            self.files = {
                path.relative_to(folder).as_posix(): _without_paths(path)
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }

    def load(self) -> Any:
        """The model, on the CPU."""
        package = import_extra(
            "sentence_transformers", extra="text", needed_by="FineTunedTextClassifier"
        )
        # Layers draw initial weights before the saved ones replace them.
        with _scratch_folder() as folder, torch.random.fork_rng(devices=[]):
            for name, contents in self.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(contents)
            model = package.SentenceTransformer(
                str(folder),
                device="cpu",
                local_files_only=True,
                truncate_dim=self.truncate_dim,
            )
            return deepcopy(model)  # its weights may be mapped from the files


def for_pickle(model: Any) -> Any:
    """A ``SavedModel`` of a loaded model, and anything else as it is.

    A model with layers of the user's own, or with adapters, stays as it is too: its
    folder alone would not bring it back.
    """
    is_standard = isinstance(model, torch.nn.Module) and all(
        type(layer).__module__.startswith(_STANDARD_LAYERS) for layer in model.modules()
    )
    is_whole = is_standard and getattr(model, "backend", None) == "torch"
    return SavedModel(model) if is_whole else model


def _without_paths(file: Path) -> bytes:
    if file.name not in ("config.json", "tokenizer_config.json"):
        return file.read_bytes()
    settings = json.loads(file.read_bytes())
    kept = {k: v for k, v in settings.items() if not k.endswith(_PATH_SETTINGS)}
    return json.dumps(kept).encode()


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A temporary folder, to write and to read without progress bars."""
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
