"""The little English grammar that keeps a text readable after a swap."""

import re

from .lists import ADJECTIVES, IRREGULAR_PLURALS, NO_PLURAL, NOT_POSSESSED

_VOWEL_SOUND = re.compile(r"(?!eu|uni|us[eu]|uk|one)[aeiou]|lgb|hour|hon[eo]|heir")
_NEXT_WORD = re.compile(r"[\s_]+[\"“‘'$£€*]?([^\W_](?:[^\W_]|-)*)")
_PAIRED_POSSESSIVE = re.compile(r"(?:\s+or\s+|/)(?:his|her)\b", re.I)


def plural(word: str) -> str | None:
    """The plural of a lower-case term, if it has one."""
    if word in ADJECTIVES or word in NO_PLURAL or not word[-1].isalpha():
        return None
    if word in IRREGULAR_PLURALS:
        return IRREGULAR_PLURALS[word]
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return word + "es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"


def in_plural(word: str) -> str:
    """The form of a lower-case term that replaces a plural, such as "old people"."""
    return plural(word) or (f"{word} people" if word in ADJECTIVES else word)


def article_for(word: str) -> str:
    """The indefinite article, judged from the spelling."""
    return "an" if _VOWEL_SOUND.match(word.lower()) else "a"


def owns_what_follows(text: str, end: int) -> bool:
    """Whether the "her" or "his" that ends at ``end`` precedes a noun phrase."""
    if paired := _PAIRED_POSSESSIVE.match(text, end):
        end = paired.end()
    following = _NEXT_WORD.match(text, end)
    return following is not None and following[1].lower() not in NOT_POSSESSED
