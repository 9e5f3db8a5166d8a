"""Raw texts, from a list, a series, an array or one column of a table."""

from typing import Any

import narwhals.stable.v2 as nw

from .groups import is_missing
from .rows import as_array, is_frame, is_series


def check_texts(X: Any, to_pick_a_column: str) -> list[str]:
    """One string for each row; ``to_pick_a_column`` is the advice for a wider table."""
    if isinstance(X, str | bytes):
        raise TypeError("X must be a collection of texts. For one text, pass [text].")
    if is_frame(X) and X.shape[1] == 1:
        X = nw.from_native(X)[:, 0].to_native()
    if is_series(X):
        X = nw.from_native(X, series_only=True).to_list()
    array = as_array(X)
    if array.ndim == 0:
        raise TypeError(
            f"X must be a list, series or array of texts; got {type(X).__name__}."
        )
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"X must hold one text in each row, but has shape {array.shape}. "
            f"{to_pick_a_column}"
        )
    texts = array.ravel().tolist()
    for position, text in enumerate(texts):
        if problem := _problem_of(text):
            raise ValueError(f"X must hold texts, but position {position} {problem}")
    return texts


def _problem_of(text: Any) -> str | None:
    if isinstance(text, str):
        try:
            text.encode()
        except UnicodeEncodeError:
            return "is not valid Unicode. Read the file again in its own encoding."
        return None
    if is_missing(text):
        return "is missing (NaN or None). Drop such rows, or fill them with ''."
    return f"is of type {type(text).__name__}. Decode or convert it to str."
