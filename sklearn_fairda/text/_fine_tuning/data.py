"""From strings to the validated rows of a fit, and to variants on demand."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..._data.deferred import DeferredVariants
from ..._data.rows import count_rows, take_rows
from ..._data.side_data import FitData, check_fit_data, target_domains
from ..._data.variants import Variants, flatten_variants
from .._embeddings.tokens import read_texts
from .model import TokenEncoder

_ROWS_AT_A_TIME = 32


@dataclass(frozen=True)
class TextData(FitData):
    """A fit's data, whose rows are token ids, and whose ``X_named`` is raw.

    Attributes
    ----------
    encoder : TokenEncoder
        What made the rows.
    variants : Variants
        One variant of each text that has any, for a fair metric to learn from.
    variants_named : Variants
        All variants as texts, if they came ready-made.
    generator : DeferredVariants
        Otherwise, what makes them of ``X_named``.
    """

    encoder: Any = None
    generator: Any = None

    def draw_variants(self, rows: np.ndarray, rng: np.random.Generator) -> Variants:
        """One random variant of each of these rows that has any, as token ids."""
        drawn = _draw(self.generator or self.variants_named, self.X_named, rows, rng)
        return replace(drawn, values=self.encoder.tokenize(drawn.values))


def check_text_data(
    estimator: Any, encoder: TokenEncoder, X: Any, y: Any, side: dict[str, Any]
) -> TextData:
    """Tokenize all texts, and validate the result with ``check_fit_data``."""

    def rows_of(given: Any, name: str) -> Any:
        if not (texts := read_texts(given, name)):
            raise ValueError(f"{name} holds no texts; at least 1 sample is required.")
        return encoder.tokenize(texts, name)

    side, rows = dict(side), rows_of(X, "X")
    domains = tuple(rows_of(d, "X_target") for d in target_domains(side["X_target"]))
    if domains:
        side["X_target"] = (
            domains if isinstance(side["X_target"], tuple) else domains[0]
        )
    generator = ready_made = None
    if hasattr(given := side["X_counterfactual"], "generate"):
        is_deferred = isinstance(given, DeferredVariants)
        generator = given if is_deferred else DeferredVariants.of(given, X, y)
        X = generator.X
    elif given is not None:
        flat = flatten_variants(given, read_texts(X))
        ready_made = replace(flat, values=read_texts(flat.values, "X_counterfactual"))
    if given is not None:
        sample = _sample(generator or ready_made, X)
        side["X_counterfactual"] = replace(
            sample, values=encoder.tokenize(sample.values)
        )
    data = check_fit_data(estimator, rows, y, **side, accept_sparse="csr", dtype=None)
    del estimator.n_features_in_  # that of the token ids, not of X
    fields: Any = vars(data) | {"X_named": X, "variants_named": ready_made}
    return TextData(**fields, encoder=encoder, generator=generator)


def _sample(source: Any, X: Any) -> Variants:
    """One variant of each row that has any."""
    rng, everyone = np.random.default_rng(0), np.arange(count_rows(X))
    texts, owners = [], []
    for block in gen_batches(len(everyone), _ROWS_AT_A_TIME):
        drawn = _draw(source, X, everyone[block], rng)
        texts += drawn.values
        owners.append(everyone[block][drawn.rows])
    return Variants(texts, np.concatenate(owners), len(everyone))


def _draw(source: Any, X: Any, rows: np.ndarray, rng: np.random.Generator) -> Variants:
    """One random text from the variants of each of these rows of ``X``."""
    if isinstance(source, Variants):
        values = source.values
        starts, ends = np.searchsorted(source.rows, [rows, rows + 1])
    else:
        source = replace(source, generator=_making_one(source.generator, rng))
        made, owners = source.generate(take_rows(X, rows))
        values = read_texts(made, "X_counterfactual")
        places = np.arange(len(rows))
        starts, ends = np.searchsorted(owners, [places, places + 1])
    kept = np.flatnonzero(ends > starts)
    picked = rng.integers(starts[kept], ends[kept])
    return Variants(take_rows(values, picked), kept, len(rows))


def _making_one(generator: Any, rng: np.random.Generator) -> Any:
    """A generator that can draw its variants need not make them all first."""
    can_draw = getattr(generator, "max_variants", 0) is None
    if can_draw and hasattr(generator, "random_state"):
        generator = copy(generator)
        generator.max_variants, generator.random_state = 1, int(rng.integers(2**31))
    return generator
