"""What all steps that take texts share: reading them, and saying so."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._data.side_data import check_fit_data
from .._data.texts import check_texts
from .._utils.estimator import forget_fit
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


def check_fit_texts(step: Any, X: Any, read: Callable[[Any], list[str]]) -> None:
    """Validate the ``X`` of a step that learns nothing, and so may be given no text."""
    forget_fit(step)
    if isinstance(X, list | tuple) and not X:
        X = np.empty(0, dtype=object)  # scikit-learn would look at a list's first row
    check_fit_data(step, X, read_rows=lambda rows, name: read(rows))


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
