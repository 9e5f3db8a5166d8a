"""A pipeline step that makes a text and all of its variants identical."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from ..._data.rows import is_series
from ..._utils.docs import documented
from ..._utils.estimator import parameters
from .masking import Masker
from .steps import DOCS, TextStep


@documented(**DOCS)
@parameters
class WordMask(TextStep, TransformerMixin, BaseEstimator):
    """Replace the listed terms by one word, so that no later step can tell them apart.

    After masking, a text is identical to all the variants that ``WordSwap`` makes of it
    with the same ``words``. Any model after this step therefore gives them the same
    prediction. The model loses all information in the terms, including their
    capitalisation and whether they were plural. Adjacent terms become a single word.
    The exception is a list of full names, whose other mentions are not masked.

    Parameters
    ----------
    words : {"gender", "identity"}, list or dict
        The terms to mask, in any form that ``WordSwap`` accepts. Here a set may also
        consist of a single term.
    mask : str or list of str, default=None
        The word that replaces all terms, or a list with one word for each set in
        ``words``. The default is ``"person"``, except that ``words="gender"`` uses a
        neutral word for each pair, such as "they", "Mx", "parent" or "Alex".
    {column}
    language : str, default="en"
        The code of the texts' language, as in ``WordSwap``. Plurals are masked, and
        articles and possessives are adjusted, only in English.

    Examples
    --------
    >>> from sklearn_fairda.text import WordMask
    >>> WordMask("gender").transform(["Her son thanked Mrs Lee."])
    ['Their child thanked Mx Lee.']
    """

    words: Any = field(kw_only=False)
    mask: str | Sequence[str] | None = None
    language: str = "en"

    def _fit(self, X: Any) -> None:
        Masker(self.words, self.mask, self.language)
        if not hasattr(self, "n_features_in_"):  # bare texts count as one column
            self.n_features_in_ = 1
            if is_series(X) and isinstance(X.name, str) and X.name:
                self.feature_names_in_ = np.array([X.name], dtype=object)

    def transform(self, X: Any) -> Any:
        """Mask the terms.

        {texts}
        masked : list, series, array or table
            The masked texts, in the same kind of container as ``X`` and with the same
            index. In a table, the other columns keep their values.
        """
        masker, texts = Masker(self.words, self.mask, self.language), self._texts_of(X)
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
        {input_features}

        Returns
        -------
        ndarray of str
            One name for each column.
        """
        if input_features is not None:
            return np.asarray(input_features, dtype=object)
        numbered = [f"x{j}" for j in range(getattr(self, "n_features_in_", 1))]
        return np.array(getattr(self, "feature_names_in_", numbered), dtype=object)
