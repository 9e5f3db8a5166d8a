"""Finding the words of some sets in a text, and putting others in their place."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ._english import article_for, in_case_of, in_plural, owns_what_follows, plural

# Accents and vowel signs are part of a word, though not of \w.
_MARKS = "".join(
    c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M"
)
# Spaces and hyphens only separate tokens, so "middle aged" finds "middle-aged".
_TOKEN = re.compile(rf"[\w{_MARKS}]+|[^\s\-‐‑]")
_POSSESSIVE = re.compile(r"['’][sS]?(?!\w)")
_OPENING_QUOTE = re.compile(r"(?<!\w)['‘]\w|$")


def key_of(term: str) -> tuple[str, ...]:
    """The tokens of a term, the same for all its cases and Unicode forms."""
    return tuple(map(_fold, _TOKEN.findall(term)))


def _fold(token: str) -> str:
    return unicodedata.normalize("NFC", token.casefold()).replace("’", "'")


@dataclass(frozen=True)
class Entry:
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

    entry: Entry
    start: int
    end: int
    article: re.Match[str] | None
    possessive: str


class Lexicon:
    """Sets of interchangeable terms, looked up in time linear in the text."""

    def __init__(
        self,
        sets: Sequence[Sequence[str]],
        *,
        plurals: bool,
        only_capitalised: Collection[str] = (),
    ) -> None:
        self._only_capitalised = only_capitalised
        self._entries: dict[tuple[str, ...], list[Entry]] = {}
        # Listed words come first: they win over another word's plural.
        for is_plural in (False, True) if plurals else (False,):
            for words in sets:
                for position, word in enumerate(words):
                    if form := plural(word.lower()) if is_plural else word:
                        entry = Entry(words, position, is_plural)
                        self._entries.setdefault(key_of(form), []).append(entry)
        self._first_tokens = {key[0] for key in self._entries}
        self._longest = max(map(len, self._entries))

    def find(self, text: str) -> list[Mention]:
        """The mentions from left to right; the longest term wins an overlap."""
        tokens = list(_TOKEN.finditer(text))
        folded = [_fold(token[0]) for token in tokens]
        candidates = [i for i, word in enumerate(folded) if word in self._first_tokens]
        if not candidates:
            return []
        quotes_from = next(_OPENING_QUOTE.finditer(text)).start()
        mentions: list[Mention] = []
        for first in candidates:
            start, taken = tokens[first].start(), mentions[-1].end if mentions else 0
            keys = (
                tuple(folded[first : first + n]) for n in range(self._longest, 0, -1)
            )
            key = next((key for key in keys if key in self._entries), None)
            if key is None or start < taken:
                continue
            end = tokens[first + len(key) - 1].end()
            if key[0] in self._only_capitalised and not text[start:end].istitle():
                continue
            article = tokens[first - 1] if first else None
            if article and not (
                folded[first - 1] == article_for(key[0])
                and article.start() >= taken
                and text[article.end() : start].isspace()
            ):
                article = None
            apostrophe = _POSSESSIVE.match(text, end)
            possessive = apostrophe[0] if apostrophe else ""
            if len(possessive) == 1 and (quotes_from < end or key[-1][-1] != "s"):
                possessive = ""  # it closes a quotation
            entry = self._choose(key, text, end)
            mentions.append(Mention(entry, start, end, article, possessive))
        return mentions

    def _choose(self, key: tuple[str, ...], text: str, end: int) -> Entry:
        """The first set that has the term; for "her" and "his", the one that fits."""
        entries = self._entries[key]
        if key not in (("her",), ("his",)):
            return entries[0]
        owns = owns_what_follows(text, end)
        fitting = ("his", "her") if owns else ("him", "hers")
        return min(entries, key=lambda entry: entry.other(1).lower() not in fitting)


def rewrite(text: str, mentions: Sequence[Mention], step: int) -> str:
    """``text`` with every mention moved ``step`` places round its set."""
    return "".join(_pieces(text, mentions, step))


def _pieces(text: str, mentions: Sequence[Mention], step: int) -> Iterator[str]:
    done = 0
    for mention in mentions:
        entry, old = mention.entry, text[mention.start : mention.end]
        if step % len(entry.words) == 0:
            continue
        new = entry.other(step)
        new = in_case_of(old, in_plural(new.lower()) if entry.is_plural else new)
        if article := mention.article:
            yield text[done : article.start()]
            # A lone "A" may start a sentence or be part of a shout.
            yield in_case_of(article[0] + old[-1], article_for(new))
            done = article.end()
        yield text[done : mention.start]
        yield new
        done = mention.end
        if len(mention.possessive) == 1 or (mention.possessive and entry.is_plural):
            yield mention.possessive[0]
            yield "" if new[-1] in "sS" else "S" if new.isupper() else "s"
            done += len(mention.possessive)
    yield text[done:]
