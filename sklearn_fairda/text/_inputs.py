"""What all steps that take texts share: reading them, and saying so."""

import os
from collections.abc import Sequence
from typing import Any, Self, cast

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._data.cells import is_missing
from .._data.rows import as_array, is_frame, is_series
from .._data.side_data import check_fit_data
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit
from .._utils.warnings import warn

_PICK_A_COLUMN = "Pass only the column of texts, or choose it with a ColumnTransformer."


class TextInputMixin:
    """Declares in the tags that ``X`` holds one text for each row."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = []
        return tags


@documented()
class LearnsNothing(TextInputMixin):
    """A step whose ``fit`` only checks, and so may be given no text."""

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the texts and the parameters, and load the model if there is one.

        Parameters
        ----------
        X : list, series, array or table
            The texts. A table has one column, unless ``column`` names the texts.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.

        Returns
        -------
        {self}
        """
        forget_fit(step := cast(BaseEstimator, self))
        if isinstance(X, list | tuple) and not X:
            X = np.empty(0, dtype=object)  # scikit-learn would look at the first row
        check_fit_data(step, X, read_rows=lambda rows, _: self._texts_of(rows))
        self._fit(X)
        return self

    def _fit(self, X: Any) -> None:
        raise NotImplementedError

    def _texts_of(self, X: Any) -> list[str]:
        return read_texts(X)


def read_texts(X: Any, name: str = "X", if_wider: str = _PICK_A_COLUMN) -> list[str]:
    """The strings of a list, a series, an array or a table of one column."""
    if isinstance(X, str | bytes):
        raise TypeError(
            f"{name} must be a collection of texts. For one text, pass [text]."
        )
    if is_frame(X) and X.shape[1] == 1:
        X = nw.from_native(X)[:, 0].to_native()
    if is_series(X):
        X = nw.from_native(X, series_only=True).to_list()
    array = as_array(X)
    if array.ndim == 0:
        raise TypeError(
            f"{name} must be a list, series or array of texts; got {type(X).__name__}."
        )
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must hold one text in each row, but has shape {array.shape}. "
            f"{if_wider}"
        )
    texts = array.ravel().tolist()
    for row, text in enumerate(texts):
        if problem := _problem_of(text):
            raise ValueError(f"{name} must hold texts, but position {row} {problem}")
    return texts


def _problem_of(text: Any) -> str | None:
    if not isinstance(text, str):
        if is_missing(text):
            return "is missing (NaN or None). Drop such rows, or fill them with ''."
        return f"is of type {type(text).__name__}. Decode or convert it to str."
    try:
        text.encode()
    except UnicodeEncodeError:
        return "is not valid Unicode. Read the file again with the correct encoding."
    return None


def check_folder(name: str, folder: Any) -> None:
    """Require a parameter to be a path or ``None``."""
    if not isinstance(folder, str | os.PathLike | None):
        raise ValueError(f"{name} must be a folder or None; got {folder!r}.")


def warn_truncated(cut: Sequence[int], n_texts: int, limit: float, name: str) -> None:
    """Warn that the model read only ``limit`` tokens of the texts at ``cut``."""
    warn(
        f"{len(cut)} of {n_texts} texts are longer than max_seq_length "
        f"({limit} tokens) and were truncated, first at position {cut[0]} of "
        f"{name}. A variant that differs only in the truncated part gets the same "
        "prediction as its original, which is no evidence of fairness. Split the "
        "texts, or use a larger max_seq_length, which may need another model."
    )
