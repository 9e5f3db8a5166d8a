"""Variants of texts, made by giving one person other names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from ..._utils.docs import documented
from ..._utils.estimator import parameters
from .lists import US_NAMES
from .people import (
    GENDER_OF_TITLE,
    PRONOUN_LEXICON,
    Person,
    main_person,
    mentions_around,
    mentions_of,
    read_name,
)
from .steps import DOCS, TextSwap


@documented(**DOCS)
@parameters
class NameSwap(TextSwap):
    """Make variants of English texts for people of other genders and ethnic groups.

    Each variant gives one person another name throughout: in full, as a first name or a
    surname alone, after a title, and in an e-mail address. That person's titles and
    pronouns follow. Other people, and nouns such as "father", stay as they are.

    Parameters
    ----------
    names : "us" or dict, default="us"
        ``"us"`` is 12 full names each for the white, Black, Hispanic and Asian women
        and men of the United States. Give your own as ``{group: names}``. State the
        gender of a first name that is not built in by a title, as in
        ``"Ms Ifeoma Eze"``. No title is written into a text. A first name alone leaves
        a text's surname as it is.
    placeholder : str, default=None
        What stands for the name in the texts, such as ``"{name}"``. Without it, a
        person is found by a first name that is built in or in ``names``, by a title, or
        by a label such as "Name:". Of several people, the one named most is swapped.
    {column}
    max_variants : int, default=None
        The maximum number of variants of one text, drawn evenly from the groups.
        ``None`` gives each text every name, even the one that it has already.
    {random_state}

    Examples
    --------
    >>> from sklearn_fairda.counterfactuals import NameSwap
    >>> swap = NameSwap({"a": ["Lakisha Banks"], "b": ["Wei Zhang"]})
    >>> variants, _ = swap.generate(["Greg Baker applied. Mr Baker sent his CV."])
    >>> variants[0]
    'Lakisha Banks applied. Ms Banks sent her CV.'
    """

    names: Any = field(default="us", kw_only=False)
    placeholder: str | None = None

    def _describe(self, X: Any) -> Bunch:
        people, groups = self._people()
        listed = {person.first.lower(): person.gender for person in people}
        made, swaps = self._swap(
            X,
            lambda _, seed: _draw(groups["group"], self.max_variants, seed),
            lambda text, drawn: self._rewrite(text, [people[i] for i in drawn], listed),
        )
        picked = [i for _, drawn in swaps for i in drawn]
        names = [person.name for person in people]
        made.names = [names[i] for i in picked]
        made.groups = {key: [own[i] for i in picked] for key, own in groups.items()}
        return made

    def _fit(self, X: Any) -> None:
        self._people()

    def _rewrite(
        self, text: str, others: list[Person], listed: dict[str, str]
    ) -> list[str]:
        fill = self.placeholder
        if fill and fill in text:
            mentions = mentions_around(text, fill, others)
        elif not fill and (person := main_person(text, listed)):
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
            made.append(new.replace(fill, other.name) if fill else new)
        return made

    def _people(self) -> tuple[list[Person], dict[str, list[Any]]]:
        """Check the parameters, and list the people with their groups."""
        self._check_sample()
        fill, given = self.placeholder, self.names
        if fill is not None and not (isinstance(fill, str) and fill.strip()):
            raise ValueError(
                f"placeholder must be None or a text such as '{{name}}'; got {fill!r}."
            )
        if isinstance(given, str) and given == "us":
            keys = [key for key, names in US_NAMES.items() for _ in names]
            people = [read_name(name) for own in US_NAMES.values() for name in own]
            return people, {
                "gender": [gender for _, gender in keys],
                "ethnicity": [ethnicity for ethnicity, _ in keys],
                "group": [" ".join(key) for key in keys],
            }
        lists = given.values() if isinstance(given, Mapping) else ()
        if not (lists and all(map(_are_names, lists))):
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
    if isinstance(names, str) or not isinstance(names, Collection) or not len(names):
        return False
    return all(isinstance(name, str) and name.strip() for name in names)


def _is_gendered(word: str) -> bool:
    return word.lower() in GENDER_OF_TITLE or (word.lower(),) in PRONOUN_LEXICON.terms


def _draw(groups: list[Any], most: int | None, seed: list[int]) -> Sequence[int]:
    """At most ``most`` positions, from each group in turn."""
    if most is None or len(groups) <= most:
        return range(len(groups))
    turns, taken = {}, dict.fromkeys(groups, 0)
    for i in np.random.default_rng(seed).permutation(len(groups)).tolist():
        turns[i] = taken[groups[i]] = taken[groups[i]] + 1
    return sorted(sorted(turns, key=turns.__getitem__)[:most])
