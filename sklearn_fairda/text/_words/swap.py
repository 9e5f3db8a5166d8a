"""Variants of texts, made by swapping words for others of their set."""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from ..._utils.docs import documented
from ..._utils.estimator import parameters
from ..._utils.params import check_flag
from .lexicon import Lexicon
from .lists import GENDERS
from .people import full_names, with_other_mentions
from .steps import DOCS, TextSwap


@documented(**DOCS)
@parameters
class WordSwap(TextSwap):
    """Make variants of texts by swapping terms for other terms of the same set.

    A variant is a copy of a text that should get the same prediction, such as "She is a
    nurse" for "He is a nurse". Use variants to measure a model's consistency, or pass
    this generator to ``fit`` as ``X_counterfactual``.

    Parameters
    ----------
    words : {"gender", "identity"}, list or dict
        The terms to swap. ``"gender"`` is a list of pairs of pronouns, titles, nouns
        and first names. ``"identity"`` is the set of 50 identity terms of
        [1]_. You can give your own terms as one set, as a list of pairs or sets, or as
        a dict of pairs. A term may consist of several words. If a term is in several
        sets, the first of them is used.
    {column}
    language : str, default="en"
        The code of the texts' language, such as ``"es"``, ``"tr"`` or ``"pt-BR"``. It
        sets the rules for upper and lower case. Grammar is adjusted only in English. In
        any other language, list every form that should be swapped.
    plurals : bool, default=True
        Whether to swap the plurals of the terms too. This applies only to English.
    max_variants : int, default=None
        The maximum number of variants of one text. If a text has more, they are sampled
        at random. ``None`` keeps all of them.
    {random_state}

    Attributes
    ----------
    terms_ : list of str
        The terms, in the order of the columns that ``membership`` returns.

    Notes
    -----
    Variant ``k`` replaces every term in the text by the term ``k`` places later in its
    set, wrapping around at the end. A list of pairs therefore gives one variant, in
    which all terms are swapped, and a set of 50 terms gives 49 variants. Two different
    terms of a set stay different in every variant.

    Terms match as whole words, in upper or lower case, and the new word is written in
    the case of the old one. In English, plurals, possessives, "a" and "an" are adjusted
    to the new word. "her" becomes "his" or "him", depending on the next word. In a
    set of full names, a person's other mentions and pronouns follow the name, as in
    :class:`NameSwap`.

    References
    ----------
    .. [1] Dixon, Li, Sorensen, Thain and Vasserman (2018). Measuring and mitigating
       unintended bias in text classification.

    Examples
    --------
    >>> from sklearn_fairda.counterfactuals import WordSwap
    >>> WordSwap("gender").generate(["It rains.", "Her son thanked her."])
    (['His daughter thanked him.'], array([1]))
    """

    words: Any = field(kw_only=False)
    language: str = "en"
    plurals: bool = True

    def _describe(self, X: Any) -> Bunch:
        lexicon = self._lexicon()
        find, people, most = cache(lexicon.find), full_names(lexicon), self.max_variants

        def choose(text: str, seed: list[int]) -> Sequence[int]:
            steps = range(1, max((len(m.term.words) for m in find(text)), default=1))
            if most is None or len(steps) <= most:
                return steps
            rng = np.random.default_rng(seed)
            return sorted(rng.choice(steps, most, replace=False).tolist())

        def rewrite(text: str, steps: Sequence[int]) -> list[str]:
            mentions = with_other_mentions(text, find(text), people)
            return [lexicon.rewrite(text, mentions, step) for step in steps]

        made, swaps = self._swap(X, choose, rewrite)
        attribute = "gender" if lexicon.is_gender else "term"
        before, after = [], []
        for text, steps in swaps:
            term = find(text)[0].term
            term = replace(term, words=GENDERS) if lexicon.is_gender else term
            before += [term.other(0)] * len(steps)
            after += [term.other(step) for step in steps]
        return Bunch(**made, groups={attribute: after}, originals={attribute: before})

    def membership(self, X: Any) -> np.ndarray:
        """Find which terms each text contains, in the singular or the plural.

        {texts}
        membership : ndarray of shape (n_samples, n_terms)
            A boolean array with one column for each entry of ``terms_``. A term counts
            only where it would be swapped. For example, "african american" does not
            also count as "american".
        """
        lexicon, texts = self._lexicon(), self._texts_of(X)
        columns = {key: column for column, key in enumerate(lexicon.listed_terms())}
        holds = np.zeros((len(texts), len(columns)), dtype=bool)
        for row, text in enumerate(texts):
            for mention in lexicon.find(text):
                holds[row, columns[lexicon.spelling(mention.term.other(0))]] = True
        return holds

    def _fit(self, X: Any) -> None:
        self.terms_ = list(self._lexicon().listed_terms().values())

    def _lexicon(self) -> Lexicon:
        """Check the parameters, and index the terms."""
        check_flag("plurals", self.plurals)
        self._check_sample()
        return Lexicon(self.words, self.language, fewest=2, plurals=self.plurals)
