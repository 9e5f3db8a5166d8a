"""A pipeline step that makes a text and all of its variants identical."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from ..._data.rows import is_series
from ..._utils.estimator import all_or_nothing, parameters
from .._inputs import check_fit_texts
from .inputs import WordStep, check_words
from .language import Language
from .lists import NEUTRAL_OF_GENDER, GenderPairs
from .masking import Masker


@parameters
class WordMask(WordStep, TransformerMixin, BaseEstimator):
    """Replace the listed terms by one word, so that no later step can tell them apart.

    After masking, a text is identical to all the variants that ``WordSwap`` makes of it
    with the same ``words``. Any model after this step therefore gives them the same
    prediction. The model loses all information in the terms, including their
    capitalisation and whether they were plural. Adjacent terms become a single word.
    The exception is a list of full names, whose other mentions are not masked.

    Nothing is learned from the data, so ``transform`` works without ``fit``.

    Parameters
    ----------
    words : {"gender", "identity"}, list or dict
        The terms to mask, in any form that ``WordSwap`` accepts. Here a set may also
        consist of a single term.
    mask : str or list of str, default=None
        The word that replaces all terms, or a list with one word for each set in
        ``words``. The default is ``"person"``, except that ``words="gender"`` uses a
        neutral word for each pair, such as "they", "Mx", "parent" or "Alex".
    column : str or int, default=None
        The name or position of the text column, if ``X`` has several columns.
    language : str, default="en"
        The code of the texts' language, as in ``WordSwap``. Plurals are masked, and
        articles and possessives are adjusted, only in English.

    Examples
    --------
    >>> from sklearn_fairda.text import WordMask
    >>> WordMask("gender").transform(["Her son thanked Mrs Lee."])
    ['Their child thanked Mx Lee.']
    """

    mask: str | Sequence[str] | None = None

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the texts and the parameters.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.
        y : None
            Ignored. It is accepted so that the mask can be a pipeline step.

        Returns
        -------
        self : object
            Fitted mask.
        """
        self._masker()
        check_fit_texts(self, X, self._texts_of)
        if not hasattr(self, "n_features_in_"):  # bare texts count as one column
            self.n_features_in_ = 1
            if is_series(X) and isinstance(X.name, str) and X.name:
                self.feature_names_in_ = np.array([X.name], dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Mask the terms.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.

        Returns
        -------
        masked : list, series, array or table
            The masked texts, in the same kind of container as ``X`` and with the same
            index. In a table, the other columns keep their values.
        """
        masker, texts = self._masker(), self._texts_of(X)
        masked = {text: masker(text) for text in dict.fromkeys(texts)}
        rows = np.arange(len(texts))
        result = self._with_texts(X, [masked[text] for text in texts], rows)
        if nw.dependencies.is_pandas_like_series(X):
            result.index = X.index
        return result

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns, which masking leaves as they are.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. By default, those that ``fit`` saw are used.

        Returns
        -------
        ndarray of str
            One name for each column.
        """
        if input_features is not None:
            return np.asarray(input_features, dtype=object)
        numbered = [f"x{j}" for j in range(getattr(self, "n_features_in_", 1))]
        return np.array(getattr(self, "feature_names_in_", numbered), dtype=object)

    def _masker(self) -> Masker:
        language = Language(self.language)
        sets = check_words(self.words, language, fewest=1)
        masks: Any = "person" if self.mask is None else self.mask
        if self.mask is None and isinstance(sets, GenderPairs):
            masks = NEUTRAL_OF_GENDER[: len(sets)]
        elif isinstance(masks, str):
            masks = [masks] * len(sets)
        if not (
            isinstance(masks, Sequence | np.ndarray)
            and len(masks) == len(sets)
            and all(isinstance(word, str) for word in masks)
        ):
            raise ValueError(
                "mask must be None, a string, or a list with a string for each of the "
                f"{len(sets)} set(s) of words; got {self.mask!r:.80}."
            )
        return Masker(sets, list(masks), language)
