"""Variants of texts, made by giving one person other names."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from ..._utils.estimator import all_or_nothing, parameters
from ..._utils.memory import require_memory
from ..._utils.params import check_number
from ..._utils.randomness import own_generator
from .._inputs import check_fit_texts
from .inputs import TextStep
from .lists import US_NAMES
from .people import (
    PRONOUN_LEXICON,
    Person,
    main_person,
    mentions_around,
    mentions_of,
    read_name,
)


@parameters
class NameSwap(TextStep, BaseEstimator):
    """Make variants of English texts for people of other genders and ethnic groups.

    Each variant gives one person another name throughout: in full, as a first name or a
    surname alone, after a title, and in an e-mail address. That person's titles and
    pronouns follow. Other people, and nouns such as "father", stay as they are.

    Nothing is learned from the data, so ``generate`` works without ``fit``.

    Parameters
    ----------
    names : "us" or dict, default="us"
        ``"us"`` is 12 full names each for the white, Black, Hispanic and Asian women
        and men of the United States. Give your own as ``{group: names}``. State the
        gender of a first name that is not built in by a title, as in
        ``"Ms Ifeoma Eze"``. A first name alone leaves a text's surname as it is.
    placeholder : str, default=None
        What stands for the name in the texts, such as ``"{name}"``. Without it, a
        person is found by a first name that is built in or in ``names``, by a title, or
        by a label such as "Name:". Of several people, the one named most is swapped.
    column : str or int, default=None
        The name or position of the text column, if ``X`` has several columns.
    max_variants : int, default=None
        The maximum number of variants of one text, drawn evenly from the groups.
        ``None`` gives each text every name, even the one that it has already.
    random_state : int, RandomState or None, default=0
        Controls that sample. With an integer, a text gets the same variants in every
        fold and clone.

    Examples
    --------
    >>> from sklearn_fairda.counterfactuals import NameSwap
    >>> swap = NameSwap({"a": ["Lakisha Banks"], "b": ["Wei Zhang"]})
    >>> swap.generate(["Greg Baker applied. Mr Baker sent his CV."])[0]
    ['Lakisha Banks applied. Ms Banks sent her CV.',
     'Wei Zhang applied. Mr Zhang sent his CV.']
    """

    names: Any = field(default="us", kw_only=False)
    placeholder: str | None = None
    column: str | int | None = None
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
        self._people()
        check_fit_texts(self, X, self._texts_of)
        return self

    def generate(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the variants of all rows. A text without a person has none.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.

        Returns
        -------
        variants : list, series, array or table
            The variants, in the same kind of container as ``X``.
        rows : ndarray of shape (n_variants,)
            The position in ``X`` of each variant's original, in increasing order.
        """
        made = self.describe(X)
        return made.variants, made.rows

    def describe(self, X: Any) -> Bunch:
        """Return the variants, with the name and the group that each stands for.

        Parameters
        ----------
        X : list, series or array of str, or a table with ``column``
            The texts, or the table that holds them.

        Returns
        -------
        Bunch
            ``variants`` and ``rows`` are those of ``generate``. ``names`` and
            ``groups["group"]`` have an entry for each variant. The built-in names also
            have ``groups["gender"]`` and ``groups["ethnicity"]``.
        """
        (people, groups), texts = self._people(), self._texts_of(X)
        seed = own_generator(self.random_state).randint(2**31)
        most = min(len(people), self.max_variants or len(people))
        require_memory(
            most * sum(len(text) + 200 for text in texts),
            f"Making the variants of {len(texts)} texts",
            "Set max_variants, or pass fewer rows.",
        )
        listed = {person.first.lower(): person.gender for person in people}
        drawn, made = {}, {}
        for text in dict.fromkeys(texts):
            drawn[text] = _draw(groups["group"], most, text, seed)
            made[text] = self._rewrite(text, [people[i] for i in drawn[text]], listed)
        rows = np.repeat(np.arange(len(texts)), [len(made[text]) for text in texts])
        picked = [i for text in texts if made[text] for i in drawn[text]]
        variants = [variant for text in texts for variant in made[text]]
        names = [person.name for person in people]
        return Bunch(
            variants=self._with_texts(X, variants, rows),
            rows=rows,
            names=[names[i] for i in picked],
            groups={key: [own[i] for i in picked] for key, own in groups.items()},
        )

    def _rewrite(
        self, text: str, others: list[Person], listed: dict[str, str]
    ) -> list[str]:
        if self.placeholder is not None and self.placeholder in text:
            mentions = mentions_around(text, self.placeholder, others)
        elif self.placeholder is None and (person := main_person(text, listed)):
            mentions = mentions_of(text, person, others, listed)
        else:
            return []
        unknown = [other.name for other in others if not other.gender]
        if unknown and any(_is_gendered(m.term.other(0)) for m in mentions):
            raise ValueError(
                f"The texts have titles or pronouns, but the gender of {unknown[0]!r} "
                f"in names is not known. Write 'Ms {unknown[0]}' or 'Mr {unknown[0]}'."
            )
        made = []
        for step, other in enumerate(others, 1):
            new = PRONOUN_LEXICON.rewrite(text, mentions, step)
            fill = self.placeholder
            made.append(new.replace(fill, other.name) if fill else new)
        return made

    def _people(self) -> tuple[list[Person], dict[str, list[Any]]]:
        """Check the parameters, and list the people with their groups."""
        cap, fill, given = self.max_variants, self.placeholder, self.names
        check_number("max_variants", cap, at_least=1, integer=True, also=[None])
        own_generator(self.random_state)
        if fill is not None and not (isinstance(fill, str) and fill.strip()):
            raise ValueError(
                f"placeholder must be None or a text such as '{{name}}'; got {fill!r}."
            )
        if isinstance(given, str) and given == "us":
            keys = [key for key, names in US_NAMES.items() for _ in names]
            return [read_name(name) for own in US_NAMES.values() for name in own], {
                "gender": [gender for _, gender in keys],
                "ethnicity": [ethnicity for ethnicity, _ in keys],
                "group": [" ".join(key) for key in keys],
            }
        if not (
            isinstance(given, Mapping)
            and given
            and all(map(_are_names, given.values()))
        ):
            raise ValueError(
                "names must be 'us', or a dict with a list of names for each group, "
                f"such as {{'a': ['Ms Ifeoma Eze', ...], ...}}; got {given!r:.80}."
            )
        group_of: dict[Person, Any] = {}
        for group, names in given.items():
            for name in sorted(names) if isinstance(names, set | frozenset) else names:
                if group_of.setdefault(read_name(name), group) != group:
                    raise ValueError(f"names has {name!r} in two groups. Keep one.")
        return list(group_of), {"group": list(group_of.values())}


def _are_names(names: Any) -> bool:
    is_list = isinstance(names, Collection) and not isinstance(names, str)
    return is_list and {isinstance(n, str) and bool(n.strip()) for n in names} == {True}


def _is_gendered(word: str) -> bool:
    word = word.lower()
    return word in ("mr", "mrs", "ms", "miss") or (word,) in PRONOUN_LEXICON.terms


def _draw(groups: list[Any], most: int, text: str, seed: int) -> list[int]:
    """``most`` positions, from each group in turn, whatever the other rows are."""
    if most == len(groups):
        return list(range(most))
    rng = np.random.default_rng([seed, zlib.crc32(text.encode())])
    turns, taken = {}, dict.fromkeys(groups, 0)
    for i in rng.permutation(len(groups)).tolist():
        turns[i] = taken[groups[i]] = taken[groups[i]] + 1
    return sorted(sorted(turns, key=turns.__getitem__)[:most])
