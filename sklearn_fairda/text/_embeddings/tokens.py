"""A sentence-transformers model's token ids, and the table of their embeddings."""

import os
from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from ..._data.texts import check_texts
from ..._utils.devices import cpu_by_default
from ..._utils.extras import import_extra
from .fingerprint import tokenizer_of
from .lock import TURNS
from .models import load_model

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def read_texts(given: Any, name: str = "X") -> list[str]:
    """The strings of the argument ``name``."""
    try:
        return check_texts(given, "Pass only the column that holds the text.")
    except (TypeError, ValueError) as error:
        raise type(error)(name + str(error).removeprefix("X")) from None


def copy_of_model(source: Any, revision: str | None, needed_by: str) -> Any:
    """A float32 copy on the CPU of a loaded model, or of one by name or folder."""
    package = import_extra("sentence_transformers", extra="text", needed_by=needed_by)
    with TURNS.take(), cpu_by_default():
        if isinstance(source, str | os.PathLike) and os.fspath(source):
            source = load_model(os.fspath(source), revision, "cpu")[0]
        elif not isinstance(source, package.SentenceTransformer):
            raise ValueError(
                "model_name_or_path must be a name, a folder or a "
                f"SentenceTransformer; got {source!r:.60}."
            )
        elif revision is not None:
            raise ValueError(
                "revision says which version of a model to load, but "
                "model_name_or_path is loaded already. Leave revision out."
            )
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


def embedding_layers(model: Any) -> dict[str, Any]:
    """The model's lookup tables by name; the last is that of the tokens."""
    from torch import nn

    kinds = (nn.Embedding, nn.EmbeddingBag)
    found = [pair for pair in model.named_modules() if isinstance(pair[1], kinds)]
    return dict(sorted(found, key=lambda pair: pair[1].num_embeddings))


def model_inputs(model: Any, texts: list[str]) -> dict[str, Any]:
    """What the model's first module takes for these texts."""
    with TURNS.take(), cpu_by_default():
        return (getattr(model, "preprocess", None) or model.tokenize)(texts)


def token_rows(model: Any, texts: list[str], width: int, batch_size: int) -> Any:
    """A sparse row for each text: its first ``width`` token ids, each plus 1."""
    rows = []
    for batch in gen_batches(len(texts), batch_size) if texts else ():
        inputs = model_inputs(model, texts[batch])
        ids = inputs["input_ids"].numpy().astype(np.int32) + 1
        if "offsets" in inputs:  # static embeddings take all texts end to end
            parts = np.split(ids, inputs["offsets"].numpy()[1:])
        else:
            masks = inputs["attention_mask"].numpy() > 0
            parts = [row[mask] for row, mask in zip(ids, masks, strict=True)]
        rows += [part[:width] for part in parts]
    starts = np.cumsum([0, *map(len, rows)])
    values = np.concatenate([np.empty(0, np.int32), *rows])
    columns = np.arange(len(values)) - np.repeat(starts[:-1], np.diff(starts))
    return sparse.csr_matrix((values, columns, starts), shape=(len(rows), width))


def unknown_token(model: Any) -> int:
    """What stands in ``token_rows`` for a word that the model cannot read, or 0."""
    tokenizer = tokenizer_of(model)
    unknown = getattr(tokenizer, "unk_token_id", None)
    if hasattr(tokenizer, "token_to_id"):  # of the tokenizers package
        unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", "") or "")
    return 0 if unknown is None else unknown + 1
