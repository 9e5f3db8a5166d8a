"""How a sentence-transformers model reads a text: its token ids, and their limit."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils.devices import cpu_by_default
from ..._utils.locks import ENCODER_LOCK


def tokenizer_of(module: Any) -> Any:
    """The tokenizer, out of the wrapper that word embeddings put around some."""
    tokenizer = getattr(module, "tokenizer", None)
    is_wrapper = type(tokenizer).__name__ == "TransformersTokenizerWrapper"
    return getattr(tokenizer, "tokenizer", None) if is_wrapper else tokenizer


def model_inputs(model: Any, texts: list[str]) -> dict[str, Any]:
    """What the model's first module takes for these texts."""
    with ENCODER_LOCK.hold(), cpu_by_default():
        return (getattr(model, "preprocess", None) or model.tokenize)(texts)


def token_rows(model: Any, texts: list[str], width: int, batch_size: int) -> Any:
    """A sparse row for each text: its first ``width`` token ids, each plus 1."""
    rows = []
    for start in range(0, len(texts), batch_size):
        inputs = model_inputs(model, texts[start : start + batch_size])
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


def count_tokens(model: Any, texts: list[str]) -> list[int]:
    """The length of each text; of one that the model cuts, at least one token more."""
    tokenizer = tokenizer_of(model)
    if tokenizer is None:
        return [0] * len(texts)
    if callable(tokenizer):
        tokens = tokenizer(texts, truncation=False, verbose=False)["input_ids"]
    elif hasattr(tokenizer, "encode_batch"):  # of static embeddings, and cuts by itself
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        return [len(each) + len(each.overflowing) for each in encodings]
    else:
        tokens = map(tokenizer.tokenize, texts)
    return [len(ids) for ids in tokens]


def most_tokens(model: Any) -> float:
    """The length at which the model cuts a text."""
    cut = getattr(tokenizer_of(model), "truncation", None) or {}
    overrides = getattr(model[0], "processing_kwargs", {})
    limits = cut | overrides.get("common", {}) | overrides.get("text", {})
    return limits.get("max_length") or model.max_seq_length or math.inf
