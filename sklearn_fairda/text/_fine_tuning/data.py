"""From strings to the validated rows of a fit."""

from dataclasses import dataclass
from typing import Any

from ..._data.rows import Matrix
from ..._data.side_data import FitData, check_fit_data
from ..._data.variants import is_generator, read_variants
from .._inputs import read_texts
from .checkpoint import CheckpointFile
from .model import TokenEncoder

_VARIANTS = "X_counterfactual"


@dataclass(frozen=True, kw_only=True)
class TextData(FitData):
    """A fit's data, whose rows are token ids.

    ``variants`` has one variant of each text, for a fair metric to learn from, and
    ``raw.variants`` stands for all of them.
    """

    encoder: TokenEncoder
    checkpoint: CheckpointFile | None = None


def check_text_data(
    estimator: Any, encoder: TokenEncoder, X: Any, y: Any, side: dict[str, Any]
) -> TextData:
    """Validate the arguments of ``fit``, and tokenize their texts."""

    def tokenize(given: Any, name: str) -> Matrix:
        if not (texts := read_texts(given, name)):
            raise ValueError(f"{name} holds no texts; at least 1 sample is required.")
        # A variant is cut or unknown where its original is, which has been warned of.
        return encoder.tokenize(texts, None if name == _VARIANTS else name)

    if is_generator(side[_VARIANTS]):  # it may look for a column of X by name
        side = side | {_VARIANTS: read_variants(side[_VARIANTS], X, y)}
    data = check_fit_data(
        estimator, read_texts(X), y, **side, read_rows=tokenize, draws_variants=True
    )
    if (variants := data.raw.variants) is not None and variants.generator is None:
        read_texts(variants.values, _VARIANTS)  # now, and not when a batch draws them
    return TextData(**vars(data), encoder=encoder)
