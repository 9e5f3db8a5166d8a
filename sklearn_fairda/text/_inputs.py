"""What all steps that take texts share: reading them, and saying so."""

from collections.abc import Sequence
from typing import Any

from sklearn.utils import Tags

from .._data.texts import check_texts
from .._utils.warnings import warn


class TextInputMixin:
    """Declares in the tags that ``X`` holds one text for each row."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = []
        return tags


def read_texts(given: Any, name: str = "X") -> list[str]:
    """The strings of the argument ``name``."""
    advice = "Pass only the column of texts, or choose it with a ColumnTransformer."
    try:
        return check_texts(given, advice)
    except (TypeError, ValueError) as error:
        raise type(error)(name + str(error).removeprefix("X")) from None


def warn_truncated(
    positions: Sequence[int], n_texts: int, limit: float, name: str
) -> None:
    """Warn that the model read only ``limit`` tokens of these texts of ``name``."""
    warn(
        f"{len(positions)} of {n_texts} texts are longer than max_seq_length "
        f"({limit} tokens) and were truncated, first at position {positions[0]} of "
        f"{name}. A variant that differs only in the truncated part gets the same "
        "prediction as its original, which is no evidence of fairness. Split the "
        "texts, or use a larger max_seq_length, which may need another model."
    )
