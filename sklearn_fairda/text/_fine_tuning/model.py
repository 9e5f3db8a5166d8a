"""A pretrained text model as the encoder of a network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..._data.rows import Matrix
from ..._utils.locks import ENCODER_LOCK
from ..._utils.params import resolve_auto
from ..._utils.versioned import Versioned
from ..._utils.warnings import warn
from ...penalties._network import Network
from .._embeddings.models import embedding_layers
from .._embeddings.saved import CopiedInMemory, SavedModel, for_pickle
from .._embeddings.tokens import (
    count_tokens,
    model_inputs,
    most_tokens,
    token_rows,
    tokenizer_of,
    unknown_token,
)
from .._inputs import warn_truncated

_MOST_TOKENS = 8192  # for a model that has no limit of its own
_TOKENIZED_TOGETHER = 32


class TokenEncoder(CopiedInMemory, Versioned, nn.Module):
    """Maps rows of token ids to sentence embeddings.

    A row holds each id plus 1 and then zeros, so that a corpus is a sparse matrix.
    """

    def __init__(self, model: Any, max_seq_length: int | None) -> None:
        super().__init__()
        limit = min(most_tokens(model), _MOST_TOKENS)
        if (max_seq_length or 0) > limit:
            raise ValueError(
                f"max_seq_length={max_seq_length} is more than the {limit} tokens that "
                "the model reads. Lower it, or choose another model."
            )
        self.mixed_precision: bool | str = "auto"
        self.width = int(max_seq_length or limit)
        # At length 1 the features are too small for a head to learn from quickly.
        if type(model[-1]).__name__ == "Normalize":
            del model[-1]
        model.default_prompt_name = None  # it is trained on the bare texts
        self._adopt(model)

    def _adopt(self, model: Any) -> None:
        if callable(tokenizer_of(model)):  # it then keeps the closing token of a cut
            model.max_seq_length = self.width
        self.model = model.requires_grad_()
        self.padding = getattr(tokenizer_of(model), "pad_token_id", None) or 0
        self.example = dict(model_inputs(model, ["a"]))
        # Freeze the embeddings, so that unseen words stay near similar seen words.
        tables = {layer.weight for layer in embedding_layers(model).values()}
        if set(model.parameters()) - tables:
            for table in tables:
                table.requires_grad_(False)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if isinstance(saved := for_pickle(self.model), SavedModel):
            state |= {"_modules": {}, "example": {}, "saved": saved}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (saved := vars(self).pop("saved", None)) is not None:
            self._adopt(saved.load().train(self.training))

    def tokenize(self, texts: list[str], name: str | None = None) -> Matrix:
        """The rows of these texts; with their ``name``, warn of what is not read."""
        rows = token_rows(self.model, texts, self.width, _TOKENIZED_TOGETHER)
        if name is None:
            return rows
        full = np.flatnonzero(lengths_of(rows) == self.width).tolist()
        with ENCODER_LOCK.hold():
            lengths = {i: count_tokens(self.model, [texts[i]])[0] for i in full}
        if cut := [i for i in full if lengths[i] > self.width]:
            warn_truncated(cut, len(texts), self.width, name)
        if unknown := unknown_token(self.model):
            _warn_of_unknown_words(texts, rows, unknown, name)
        return rows

    def unpack(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The ids and their mask, as wide as the longest text."""
        mask = rows > 0
        mask[:, 0] = True  # a text of no tokens is read as one of padding
        width = int(mask.sum(dim=1).max())
        ids = torch.where(rows > 0, rows - 1, self.padding)
        return ids[:, :width], mask[:, :width]

    def forward(self, rows: Tensor) -> Tensor:
        """The embeddings, in float32 whatever the precision of training."""
        ids, mask = self.unpack(rows)
        lengths = mask.sum(dim=1)
        made = {
            "input_ids": ids[mask] if "offsets" in self.example else ids,
            "attention_mask": mask.long(),
            "token_type_ids": torch.zeros_like(ids),
            "sentence_lengths": lengths,
            "offsets": lengths.cumsum(dim=0) - lengths,
        }
        inputs = {key: made.get(key, value) for key, value in self.example.items()}
        is_mixed = resolve_auto(self.mixed_precision, _has_bfloat16(rows.device))
        if self.training and is_mixed:
            with torch.autocast(rows.device.type, torch.bfloat16):
                return self.model(inputs)["sentence_embedding"].float()
        return self.model(inputs)["sentence_embedding"]


def _warn_of_unknown_words(
    texts: list[str], rows: Matrix, unknown: int, name: str
) -> None:
    counts = np.asarray((rows == unknown).sum(axis=1)).ravel()
    suspects = np.flatnonzero(counts >= np.maximum(lengths_of(rows) / 4, 1))
    unread = [row for row in suspects if not texts[row].isascii()]
    if len(unread) > len(texts) / 10:
        warn(
            f"The model reads much of {len(unread)} of the {len(texts)} texts in "
            f"{name} as its unknown token, first at position {unread[0]}. Choose a "
            "multilingual model as model_name_or_path."
        )


def _has_bfloat16(device: torch.device) -> bool:
    """Whether ``device`` is a GPU that computes in bfloat16 natively."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def lengths_of(rows: Matrix) -> np.ndarray:
    """The number of tokens in each row."""
    return np.diff(rows.indptr)


class TextNetwork(Network):
    """A text model under a linear head; an attack moves its token embeddings."""

    encoder: TokenEncoder
    attack_after: str

    def __init__(self, encoder: TokenEncoder, n_outputs: int) -> None:
        with torch.no_grad():
            width = encoder.eval()(torch.zeros((1, 1), dtype=torch.int64)).shape[1]
        super().__init__(encoder, nn.Linear(width, n_outputs).float())
        self.takes_ids = True
        *_, self.attack_after = embedding_layers(encoder)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # The names of the layers change between versions of sentence-transformers.
        *_, self.attack_after = embedding_layers(self.encoder)

    @torch.no_grad()
    def attack_points(self, X: Tensor) -> Tensor:
        """The mean embedding of each text's own tokens, without the padding."""
        ids, mask = self.encoder.unpack(X)
        table = self.encoder.get_parameter(f"{self.attack_after}.weight")
        shares = (mask / mask.sum(dim=1, keepdim=True)).to(table.dtype)
        return functional.embedding_bag(
            ids, table, mode="sum", per_sample_weights=shares
        )
