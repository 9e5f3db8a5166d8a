"""Telling one sentence-transformers model from another, since a name can be reused."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .tokens import tokenizer_of

_TOKENIZER_SETTINGS = (
    "truncation_side",
    "padding_side",
    "special_tokens_map",
    "split_special_tokens",
    "chat_template",
)
# These say where a model was read from, not what it computes.
_ORIGIN = ("name_or_path", "_file", "transformers_version", "is_local", "_files_only")


class Fingerprint(NamedTuple):
    """Two hashes of a model."""

    full: bytes  # of everything that decides its vectors
    weights: bytes  # of its outline, vocabulary and weights alone


def fingerprint(model: Any) -> Fingerprint:
    """Hash the model as it is now. Both hashes are part of the cache's format."""
    outline = (model, model.max_seq_length, model.truncate_dim)
    vocabulary = _vocabulary(tokenizer_of(model))
    digest = hashlib.sha256(repr((outline, vocabulary)).encode())
    for weights in model.parameters():
        digest.update(_as_array(weights))
    of_weights = digest.digest()

    for setting in _settings(model):
        digest.update(json.dumps(setting, sort_keys=True, default=_as_json).encode())
    return Fingerprint(digest.digest(), of_weights)


def _vocabulary(tokenizer: Any) -> list[tuple[str, int]]:
    vocabulary = tokenizer.get_vocab() if hasattr(tokenizer, "get_vocab") else {}
    if isinstance(vocabulary, dict):
        return sorted(vocabulary.items())
    return [(word, number) for number, word in enumerate(vocabulary)]


def _settings(model: Any) -> Iterator[Any]:
    """What decides the vectors, apart from the weights and the vocabulary."""
    for name, module in model.named_modules():
        yield name, type(module).__name__, module.extra_repr()
        # Low-rank adapters are chosen and scaled without a change to any weight.
        for switch in ("active_adapter", "disable_adapters", "scaling"):
            if not callable(value := getattr(module, switch, None)):
                yield value
        if hasattr(module, "save_pretrained") and getattr(module, "config", None):
            yield _without_origin(module.config.to_diff_dict())
        if name and (tokenizer := tokenizer_of(module)) is not None:
            yield _tokenizer_settings(tokenizer)
    # Running statistics and quantised weights are in the state, but no parameters.
    parameters = dict(model.named_parameters(remove_duplicate=False))
    for name, state in model.state_dict().items():
        yield (state.dtype, state.shape) if name in parameters else state
    if getattr(model, "backend", "torch") != "torch":  # its weights are out of reach
        yield model.backend, model[0].auto_model.config.name_or_path


def _tokenizer_settings(tokenizer: Any) -> Any:
    if hasattr(tokenizer, "to_str"):  # of the tokenizers package
        return tokenizer.truncation, _rules(tokenizer)
    if not hasattr(tokenizer, "init_kwargs"):  # of words
        return type(tokenizer).__name__, vars(tokenizer)
    settings = {name: getattr(tokenizer, name, None) for name in _TOKENIZER_SETTINGS}
    if hasattr(tokenizer, "backend_tokenizer"):
        # Not the backend's truncation, which each call sets anew.
        return settings, _rules(tokenizer.backend_tokenizer)
    return settings, type(tokenizer).__name__, _without_origin(tokenizer.init_kwargs)


def _rules(tokenizer: Any) -> list[str]:
    """How a tokenizer of the tokenizers package cleans, splits and marks a text."""
    rules = [repr(sorted(tokenizer.get_added_tokens_decoder().items()))]
    for stage in ("normalizer", "pre_tokenizer", "model", "post_processor"):
        # A stage written in Python has no saved form, and raises a bare Exception.
        with suppress(Exception):
            state = getattr(tokenizer, stage).__getstate__()
            rules.append(hashlib.sha256(state).hexdigest())
    return rules


def _without_origin(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: v for name, v in settings.items() if not name.endswith(_ORIGIN)}


def _as_json(value: Any) -> Any:
    """A form of ``value`` that is the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if hasattr(value, "dequantize"):
        return hashlib.sha256(_as_array(value.dequantize())).hexdigest()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_array(tensor: Any) -> Any:
    return tensor.detach().float().cpu().contiguous().numpy()
