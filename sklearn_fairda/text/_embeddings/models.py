"""Finding, loading and copying a sentence-transformers model."""

import os
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..._utils.devices import cpu_by_default
from ..._utils.docs import entries
from ..._utils.extras import import_extra
from ..._utils.locks import ENCODER_LOCK
from .fingerprint import Fingerprint, fingerprint
from .tokens import tokenizer_of

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_DOCS = entries(f"""
    model_name_or_path : str, path or SentenceTransformer, default="{DEFAULT_MODEL}"
        A name on the Hugging Face Hub, a folder, or a loaded model.
    revision : str, default=None
        The commit, tag or branch of a model on the Hub.
""")


def is_loaded(source: Any, revision: Any, needed_by: str) -> bool:
    """Check ``model_name_or_path`` and ``revision``; tell a model from a name."""
    if not isinstance(revision, str | None):
        raise ValueError(f"revision must be a string or None; got {revision!r}.")
    package = import_extra("sentence_transformers", extra="text", needed_by=needed_by)
    if isinstance(source, str | os.PathLike) and os.fspath(source):
        return False
    if not isinstance(source, package.SentenceTransformer):
        raise ValueError(
            "model_name_or_path must be a name, a folder or a SentenceTransformer; "
            f"got {source!r:.60}."
        )
    if revision is not None:
        raise ValueError(
            "revision says which version of a model to load, but model_name_or_path "
            "is loaded already. Leave revision out."
        )
    return True


def copy_of_model(source: Any, revision: str | None, needed_by: str) -> Any:
    """A float32 copy on the CPU of a loaded model, or of one by name or folder."""
    with ENCODER_LOCK.hold(), cpu_by_default():
        if not is_loaded(source, revision, needed_by):
            source, _ = load_model(source, revision, "cpu")
        if not embedding_layers(source):
            raise ValueError(
                f"{needed_by} needs a PyTorch model with token embeddings, and "
                "model_name_or_path has none. Use a transformer, or static embeddings."
            )
        model = deepcopy(source).cpu().float()
    tokenizer = tokenizer_of(model)
    if getattr(tokenizer, "pad_token", "") is None:  # as in GPT-2
        tokenizer.pad_token = tokenizer.eos_token
    return model


def load_model(
    source: str | os.PathLike, revision: str | None, device: str
) -> tuple[Any, Fingerprint]:
    """The model of this name or folder, shared in the process, and its fingerprint."""
    folder, saved_at = Path(source).expanduser(), None
    if folder.is_dir():
        source = folder.resolve()
        saved_at = max((f.stat().st_mtime_ns for f in folder.rglob("*")), default=0)
    return _load(os.fspath(source), revision, device, saved_at)


@lru_cache(maxsize=4)
def _load(
    source: str, revision: str | None, device: str, saved_at: int | None
) -> tuple[Any, Fingerprint]:
    """``saved_at`` only keys the cache: a folder that was saved again loads again."""
    import torch
    from sentence_transformers import SentenceTransformer

    try:
        # Layers draw initial weights before the saved ones replace them.
        with torch.random.fork_rng(devices=[]):
            model = SentenceTransformer(source, revision=revision, device=device)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot load model_name_or_path={source!r}. Check the name and the "
            "connection to the Hugging Face Hub, or give a folder written by "
            f"SentenceTransformer.save. The cause: {error}"
        ) from error
    return model, fingerprint(model)


forget_models = _load.cache_clear
ENCODER_LOCK.resets.append(forget_models)


def embedding_layers(model: Any) -> dict[str, Any]:
    """The model's lookup tables by name; the last is that of the tokens."""
    from torch import nn

    kinds = (nn.Embedding, nn.EmbeddingBag)
    found = [pair for pair in model.named_modules() if isinstance(pair[1], kinds)]
    return dict(sorted(found, key=lambda pair: pair[1].num_embeddings))
