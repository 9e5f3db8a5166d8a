"""Finding the words of some sets in a text, and putting others in their place."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw

from ..._data.rows import is_frame
from ..._utils.warnings import warn
from .english import article_for, in_plural, owns_what_follows, plural
from .language import Language, is_in_capitals
from .lists import GENDER, IDENTITY, ONLY_CAPITALISED, GenderPairs

Key = tuple[str, ...]  # the tokens of a term

_BUILT_IN: dict[str, list[list[str]]] = {"gender": GENDER, "identity": [IDENTITY]}
# Accents and vowel signs are part of a word, though not of \w.
_MARKS = "".join(
    c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M"
)
# Scripts without spaces between words, in which a term may begin at any character:
# Thai and Lao, Myanmar, Khmer, kana, and Chinese characters.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\uff66-\uff9f"
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
)
# Korean joins its particles to foreign words too.
_HANGUL = "\u1100-\u11ff\uac00-\ud7ff"
_LETTER = rf"[^\W\d_{_UNSPACED}{_HANGUL}]"
# Spaces, hyphens and underscores only separate tokens, so "middle aged" finds
# "middle-aged" and "middle_aged". Digits end a word, as in "muslim99".
_TOKEN = re.compile(
    rf"{_LETTER}+(?:[{_MARKS}]+{_LETTER}*)*|\d+|[{_HANGUL}]+|[^\s_\-‐‑–][{_MARKS}]*"
)
# In a hashtag or a handle a capital begins a word too, as in "#MuslimBan". Elsewhere
# it does not: "McDonald" names no Donald.
_TAG = re.compile(rf"[#@][\w{_MARKS}]+")
POSSESSIVE = re.compile(r"['’][sS]?(?![^\W_])")
OPENING_QUOTE = re.compile(r"(?<![^\W_])['‘]\w|$")


@dataclass(frozen=True)
class Term:
    """The term at ``position`` of ``words``, in the singular or the plural."""

    words: Sequence[str]
    position: int
    is_plural: bool

    def other(self, step: int) -> str:
        """The term ``step`` places further round the set."""
        return self.words[(self.position + step) % len(self.words)]


@dataclass(frozen=True)
class Mention:
    """A term at ``start:end`` of a text, with the article and apostrophe beside it."""

    term: Term
    start: int
    end: int
    article: re.Match[str] | None = None
    possessive: str = ""


class Lexicon:
    """The ``words`` of a step, as sets of ``fewest`` or more interchangeable terms.

    They are looked up in time linear in the text. Of the built-in gendered words, the
    ``ambiguous`` ones count only with a capital.
    """

    def __init__(
        self,
        words: Any,
        language: Any,
        *,
        fewest: int = 1,
        plurals: bool = True,
        ambiguous: Collection[str] = ONLY_CAPITALISED,
    ) -> None:
        self.language = Language(language)
        self.sets = self._read(words, fewest)
        self.is_gender = isinstance(self.sets, GenderPairs)
        self._ambiguous = ambiguous if self.is_gender else ()
        self.terms: dict[Key, list[Term]] = {}
        # Listed words come first: they win over another word's plural.
        has_plurals = plurals and self.language.is_english
        for is_plural in (False, True) if has_plurals else (False,):
            for each in self.sets:
                for position, word in enumerate(each):
                    if form := plural(word.lower()) if is_plural else word:
                        key = tuple(map(self._fold, _TOKEN.findall(form)))
                        term = Term(each, position, is_plural)
                        self.terms.setdefault(key, []).append(term)
        self._first_tokens = {key[0] for key in self.terms}
        self._longest = max(map(len, self.terms))

    def _read(self, words: Any, fewest: int) -> list[list[str]]:
        if isinstance(words, GenderPairs):
            return words
        if isinstance(words, str) and words in _BUILT_IN:
            if not self.language.is_english:
                warn(
                    f"words={words!r} lists English words, but language is not "
                    "English. Give the terms of that language as words."
                )
            return _BUILT_IN[words]
        entries = _ordered(words.items() if isinstance(words, Mapping) else words)
        is_one_set = all(isinstance(entry, str) for entry in entries)
        sets = []
        for entry in [entries or words] if is_one_set else entries:
            terms = _ordered(entry)
            are_strings = all(isinstance(term, str) for term in terms)
            distinct = {self.spelling(t): t.strip() for t in terms if are_strings}
            if len(distinct) < fewest or () in distinct:
                raise ValueError(
                    "words must be 'gender', 'identity', or pairs or sets of terms "
                    f"that each have {'two' if fewest > 1 else 'one'} or more "
                    f"different, non-empty strings; got {entry!r:.80}."
                )
            sets.append(list(distinct.values()))
        return sets

    def spelling(self, term: str) -> Key:
        """The tokens of a term, the same for all its cases and Unicode forms."""
        tokens = _TOKEN.findall(term.replace("’", "'"))
        return tuple(map(self.language.spelling, tokens))

    def listed_terms(self) -> dict[Key, str]:
        """The distinct terms as they were listed, by their spellings."""
        return {self.spelling(word): word for words in self.sets for word in words}

    def split(self, text: str) -> tuple[list[re.Match[str]], list[str]]:
        """The tokens of ``text``, and each in the form that keys ``terms``."""
        spans = pairwise([0, *self._cuts_in_tags(text), len(text)])
        tokens = [token for span in spans for token in _TOKEN.finditer(text, *span)]
        return tokens, [self._fold(token[0]) for token in tokens]

    def _cuts_in_tags(self, text: str) -> Iterator[int]:
        for tag in _TAG.finditer(text):
            for token in _TOKEN.finditer(text, *tag.span()):
                if self._fold(word := token[0]) in self._first_tokens:  # "@DeShawn"
                    continue
                for i in range(1, len(word)):
                    beside = word[i - 1] + word[i + 1 : i + 2]
                    if word[i].isupper() and not beside.isupper():
                        yield token.start() + i

    def find(self, text: str) -> list[Mention]:
        """The mentions from left to right; the longest term wins an overlap."""
        tokens, folded = self.split(text)
        if self._first_tokens.isdisjoint(folded):
            return []
        quotes_from = next(OPENING_QUOTE.finditer(text)).start()
        mentions: list[Mention] = []
        for first, word in enumerate(folded):
            if word not in self._first_tokens:
                continue
            start, taken = tokens[first].start(), mentions[-1].end if mentions else 0
            if start < taken:
                continue
            key, end, terms = self._longest_from(first, tokens, folded)
            if not terms or (word in self._ambiguous and not text[start:end].istitle()):
                continue
            if not self.language.is_english:
                mentions.append(Mention(terms[0], start, end))
                continue
            before = tokens[first - 1]
            is_free = first and before.start() >= taken
            is_article = is_free and folded[first - 1] == article_for(word)
            is_beside = is_article and text[before.end() : start].isspace()
            article = before if is_beside else None
            apostrophe = POSSESSIVE.match(text, end)
            possessive = apostrophe[0] if apostrophe else ""
            if len(possessive) == 1 and (quotes_from < end or key[-1][-1] != "s"):
                possessive = ""  # it closes a quotation
            term = terms[0]
            if key in (("her",), ("his",)):
                term = _fitting_pronoun(terms, owns_what_follows(text, end))
            mentions.append(Mention(term, start, end, article, possessive))
        return mentions

    def _longest_from(
        self, first: int, tokens: list[re.Match[str]], folded: list[str]
    ) -> tuple[Key, int, list[Term]]:
        """The key and the end of the longest term at a token, and what it can be."""
        text, start = tokens[first].string, tokens[first].start()
        for stop in range(min(first + self._longest, len(tokens)), first, -1):
            key, end = tuple(folded[first:stop]), tokens[stop - 1].end()
            if terms := self._terms_spelled(key, text[start:end]):
                break
        return key, end, terms

    def _fold(self, token: str) -> str:
        return self.language.fold(token).replace("’", "'")

    def _terms_spelled(self, key: Key, found: str) -> list[Term]:
        """The terms that ``found`` can be: "MASSE" is "Maße", but "Masse" is not."""
        terms = self.terms.get(key, [])
        if not terms or self.language.is_english:
            return terms
        exact = [t for t in terms if self.spelling(t.other(0)) == self.spelling(found)]
        if exact or is_in_capitals(found):
            return exact or terms
        return [term for term in terms if is_in_capitals(term.other(0))]

    def rewrite(self, text: str, mentions: Sequence[Mention], step: int) -> str:
        """``text`` with every mention moved ``step`` places round its set."""
        in_case_of, pieces, done = self.language.in_case_of, [], 0
        in_tags = {i for tag in _TAG.finditer(text) for i in range(*tag.span())}
        for mention in mentions:
            term, old = mention.term, text[mention.start : mention.end]
            if step % len(term.words) == 0:
                continue
            new = term.other(step)
            new = in_case_of(old, in_plural(new.lower()) if term.is_plural else new)
            if mention.start in in_tags:  # a space would end the tag
                new = re.sub(r"[\s-]", "_", new)
            if article := mention.article:
                # A lone "A" may start a sentence or be part of a shout.
                word = in_case_of(article[0] + old[-1], article_for(new))
                pieces += [text[done : article.start()], word]
                done = article.end()
            pieces += [text[done : mention.start], new]
            done = mention.end
            if len(mention.possessive) == 1 or (mention.possessive and term.is_plural):
                ending = "" if new[-1] in "sS" else "S" if new.isupper() else "s"
                pieces.append(mention.possessive[0] + ending)
                done += len(mention.possessive)
        return "".join(pieces) + text[done:]


def _ordered(items: Any) -> list[Any]:
    """A collection's items; a Python set's order would differ between processes."""
    if isinstance(items, set | frozenset):
        return sorted(items, key=lambda item: str(_ordered(item) or item))
    if is_frame(items):
        return nw.from_native(items).rows()
    is_collection = isinstance(items, Collection) and not isinstance(items, str)
    return list(items) if is_collection else []


def _fitting_pronoun(terms: list[Term], is_possessive: bool) -> Term:
    """Of the sets that hold "her" or "his", the first whose partner fits the place."""
    fitting = ("his", "her") if is_possessive else ("him", "hers")
    return min(terms, key=lambda term: term.other(1).lower() not in fitting)
