"""Variants of texts, made by swapping words for others of their set."""

import zlib
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from ..._utils.estimator import all_or_nothing, parameters
from ..._utils.memory import require_memory
from ..._utils.params import check_flag, check_number
from ..._utils.randomness import own_generator
from .._inputs import check_fit_texts
from .inputs import WordStep, check_words, lexicon_of
from .language import Language
from .lexicon import Lexicon, spelling_of
from .lists import GENDERS, GenderPairs
from .people import FullNames


@parameters
class WordSwap(WordStep, BaseEstimator):
    """Make variants of texts by swapping terms for other terms of the same set.

    A variant is a copy of a text that should get the same prediction, such as "She is a
    nurse" for "He is a nurse". Use variants to measure a model's consistency, or pass
    this generator to ``fit`` as ``X_counterfactual``.

    Nothing is learned from the data, so ``generate`` and ``membership`` work without
    ``fit``.

    Parameters
    ----------
    words : {"gender", "identity"}, list or dict
        The terms to swap. ``"gender"`` is a list of pairs of pronouns, titles, nouns
        and first names. ``"identity"`` is the set of 50 identity terms of
        [1]_. You can give your own terms as one set, as a list of pairs or sets, or as
        a dict of pairs. A term may consist of several words. If a term is in several
        sets, the first of them is used.
    column : str or int, default=None
        The name or position of the text column, if ``X`` has several columns.
    language : str, default="en"
        The code of the texts' language, such as ``"es"``, ``"tr"`` or ``"pt-BR"``. It
        sets the rules for upper and lower case. Grammar is adjusted only in English. In
        any other language, list every form that should be swapped.
    plurals : bool, default=True
        Whether to swap the plurals of the terms too. This applies only to English.
    max_variants : int, default=None
        The maximum number of variants of one text. If a text has more, they are sampled
        at random. ``None`` keeps all of them.
    random_state : int, RandomState or None, default=0
        Controls that sample. With an integer, a text gets the same variants in every
        fold and clone, so a ``SentenceEncoder`` has to encode them only once.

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

    plurals: bool = True
    max_variants: int | None = None
    random_state: Any = 0

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the texts and the parameters.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.

        Returns
        -------
        self : object
            Fitted generator.
        """
        terms = self._lexicon().listed_terms()
        check_fit_texts(self, X, self._texts_of)
        self.terms_ = list(terms.values())
        return self

    def generate(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the variants of all rows, without the originals.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.

        Returns
        -------
        variants : list, series, array or table
            The variants, in the same kind of container as ``X``. In a table, the other
            columns keep their values.
        rows : ndarray of shape (n_variants,)
            For each variant, the position in ``X`` of the row that it was made from.
            The positions are in increasing order.
        """
        made = self.describe(X)
        return made.variants, made.rows

    def describe(self, X: Any) -> Bunch:
        """Return the variants, with the group that each stands for.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.

        Returns
        -------
        Bunch
            ``variants`` and ``rows`` are those of ``generate``. ``groups["term"]`` is
            the first term in each variant, and ``originals["term"]`` is the one that it
            replaced. The built-in gendered words have ``"gender"`` instead.
        """
        lexicon, texts = self._lexicon(), self._texts_of(X)
        people = FullNames(lexicon)
        seed = own_generator(self.random_state).randint(2**31)
        plans = {}
        for text in dict.fromkeys(texts):
            mentions = lexicon.find(text)
            steps = range(1, max((len(m.term.words) for m in mentions), default=1))
            plans[text] = mentions, self._draw(steps, text, seed)
        require_memory(
            sum((len(text) + 80) * len(plan[1]) for text, plan in plans.items()),
            f"Making the variants of {len(texts)} texts",
            "Set max_variants, or pass fewer rows.",
        )
        made = {
            text: [lexicon.rewrite(text, every, step) for step in steps]
            for text, (mentions, steps) in plans.items()
            for every in [people.with_other_mentions(text, mentions)]
        }
        rows = np.repeat(np.arange(len(texts)), [len(made[text]) for text in texts])
        variants = [variant for text in texts for variant in made[text]]
        is_gender = isinstance(lexicon.sets, GenderPairs)
        before: list[str] = []
        after: list[str] = []
        for mentions, drawn in (plans[text] for text in texts if made[text]):
            term = mentions[0].term
            term = replace(term, words=GENDERS) if is_gender else term
            before += [term.other(0)] * len(drawn)
            after += map(term.other, drawn)
        attribute = "gender" if is_gender else "term"
        return Bunch(
            variants=self._with_texts(X, variants, rows),
            rows=rows,
            groups={attribute: after},
            originals={attribute: before},
        )

    def membership(self, X: Any) -> np.ndarray:
        """Find which terms each text contains, in the singular or the plural.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.

        Returns
        -------
        membership : ndarray of shape (n_samples, n_terms)
            A boolean array with one column for each entry of ``terms_``. A term counts
            only where it would be swapped. For example, "african american" does not
            also count as "american".
        """
        lexicon, texts = self._lexicon(), self._texts_of(X)
        terms = lexicon.listed_terms()
        columns = {spelling: column for column, spelling in enumerate(terms)}
        holds = np.zeros((len(texts), len(terms)), dtype=bool)
        for row, text in enumerate(texts):
            for mention in lexicon.find(text):
                spelling = spelling_of(mention.term.other(0), lexicon.language)
                holds[row, columns[spelling]] = True
        return holds

    def _lexicon(self) -> Lexicon:
        """Check the parameters, and index the terms."""
        language = Language(self.language)
        sets = check_words(self.words, language)
        check_flag("plurals", self.plurals)
        cap = self.max_variants
        check_number("max_variants", cap, at_least=1, integer=True, also=[None])
        own_generator(self.random_state)
        return lexicon_of(sets, language, plurals=self.plurals)

    def _draw(self, steps: range, text: str, seed: int) -> range | list[int]:
        """At most ``max_variants`` of the steps, whatever the other rows are."""
        if self.max_variants is None or len(steps) <= self.max_variants:
            return steps
        rng = np.random.default_rng([seed, zlib.crc32(text.encode())])
        return sorted(rng.choice(steps, self.max_variants, replace=False).tolist())
