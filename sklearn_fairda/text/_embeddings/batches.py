"""Embedding texts in batches, through the store."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from ..._migrations.embedding_cache import older_entries
from ..._utils.locks import ENCODER_LOCK
from .fingerprint import Fingerprint
from .store import Embedding, EmbeddingStore
from .tokens import count_tokens, most_tokens

_SORTED_TOGETHER = 10_000


@dataclass(frozen=True)
class Embedder:
    """A loaded model with its settings and its store, for use under the lock."""

    model: Any
    fingerprint: Fingerprint
    prompt: str
    normalize: bool
    batch_size: int
    store: EmbeddingStore

    def embed(self, texts: list[str], *, verbose: bool = False) -> dict[str, Embedding]:
        """The embedding of each distinct text; only those not in the store are made."""
        texts = list(dict.fromkeys(texts))
        known = {t: found for t in texts if (found := self.store.get(self.key(t)))}
        known |= older_entries(self, [t for t in texts if t not in known])
        new = [text for text in texts if text not in known]
        quiet = not (verbose and new)
        made = self._encode(new)
        known.update(tqdm(made, "Encoding", total=len(new), unit="text", disable=quiet))
        return known

    def key(self, text: str, model: bytes | None = None) -> bytes:
        """The key of a text in the store, for this model or for another hash."""
        model = model or self.fingerprint.full
        settings = repr((self.prompt, self.normalize))
        return hashlib.sha256(model + (settings + text).encode()).digest()

    def _encode(self, texts: list[str]) -> Iterator[tuple[str, Embedding]]:
        """Yield each text with its embedding, stored as soon as it is made."""
        for batch in self._batches(texts):
            ENCODER_LOCK.allow_fork()
            for text in list(batch):
                if found := self.store.get(self.key(text)):  # another worker's
                    del batch[text]
                    yield text, found
            if not batch:
                continue
            vectors = self.model.encode(
                list(batch),
                prompt=self.prompt,
                batch_size=self.batch_size,
                normalize_embeddings=self.normalize,
                show_progress_bar=False,
            )
            truncated = np.array([*batch.values()]) > most_tokens(self.model)
            self.store.put([self.key(text) for text in batch], vectors, truncated)
            yield from zip(batch, map(Embedding, vectors, truncated), strict=True)

    def _batches(self, texts: list[str]) -> Iterator[dict[str, int]]:
        """Texts of like length, which need little padding, with their token counts."""
        for start in range(0, len(texts), _SORTED_TOGETHER):
            part, lengths = texts[start : start + _SORTED_TOGETHER], []
            batches = list(gen_batches(len(part), self.batch_size))
            # The tokens of a long text take some forty times its own memory.
            for rows in batches:
                ENCODER_LOCK.allow_fork()
                prompted = [self.prompt + text for text in part[rows]]
                lengths += count_tokens(self.model, prompted)
            order = np.argsort(lengths, kind="stable")
            # In no fixed order, so that workers who want the same texts split the work.
            for number in np.random.default_rng().permutation(len(batches)):
                yield {part[i]: lengths[i] for i in order[batches[number]]}
