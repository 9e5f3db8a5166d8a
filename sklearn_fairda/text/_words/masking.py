"""Replacing the terms of a set by one word, along with all else that a swap alters."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .english import article_for, owns_what_follows
from .lexicon import OPENING_QUOTE, POSSESSIVE, Lexicon
from .lists import ADJECTIVES, GENDER, NEUTRAL_OF_GENDER, ONLY_CAPITALISED

# Swaps write "mark" for "kimberly", so a mask must find it in any case too.
_NEVER_WRITTEN = ONLY_CAPITALISED - {
    word for pair in GENDER if not {*pair} <= ONLY_CAPITALISED for word in pair
}
_SENTENCE_ENDS = (".", "!", "?")


class Masker:
    """Rewrites a text, and each variant that ``Lexicon.rewrite`` makes, to one text.

    A swap can change a term's case, its number ("old people" for "sikhs"), its article
    and its possessive, and can join it with a neighbour into a longer term. So nothing
    of these may show in the result.
    """

    def __init__(self, words: Any, mask: Any, language: Any) -> None:
        self._lexicon = lexicon = Lexicon(words, language, ambiguous=_NEVER_WRITTEN)
        self._is_english = lexicon.language.is_english
        self._masks, keys = _masks_by_set(mask, lexicon), lexicon.terms
        for key, terms in keys.items():
            if len(own := {self._masks[id(term.words)] for term in terms}) > 1:
                raise ValueError(
                    f"{' '.join(key)!r} is in several sets of words, so mask must give "
                    f"them the same word; got {sorted(own)}."
                )
        # The words that can make a longer term of one that they stand before or after.
        firsts, lasts = {key[0] for key in keys}, {key[-1] for key in keys}
        cuts = [(key[:i], key[i:]) for key in keys for i in range(1, len(key))]
        self._before = {word for a, b in cuts if b[0] in firsts for word in a}
        self._after = {word for a, b in cuts if a[-1] in lasts for word in b}
        if self._is_english and any(" ".join(key) in ADJECTIVES for key in keys):
            self._after.add("people")

    def __call__(self, text: str) -> str:
        """``text`` with its terms masked."""
        pieces: list[str] = []
        done, is_quoted = 0, False
        for article, start, end, mask in self._runs(text):
            gap = text[done:start]
            if article and article.start() >= done:
                word = article_for(mask)
                word = word.title() if article[0].startswith("A") else word
                gap = text[done : article.start()] + word + text[article.end() : start]
            pieces += [gap, mask]
            done, ending = end, ""
            if self._is_english:
                context = f"{'x' * (len(pieces) > 2)}{gap}x"
                is_quoted = is_quoted or bool(OPENING_QUOTE.findall(context)[0])
                if apostrophe := POSSESSIVE.match(text, end):
                    # Within a quotation, "sikhs'" may also be its end.
                    ending = apostrophe[0][0] + "s" * (not is_quoted)
                    done = apostrophe.end()
            pieces.append(ending)
        pieces.append(text[done:])
        return "".join(_with_grammar(pieces) if self._lexicon.is_gender else pieces)

    def _runs(self, text: str) -> Iterator[tuple[re.Match[str] | None, int, int, str]]:
        """The article before adjacent terms, their span, and their one mask."""
        if not (mentions := self._lexicon.find(text)):
            return
        tokens, folded = self._lexicon.split(text)
        number_at = {token.start(): number for number, token in enumerate(tokens)}
        number_after = {token.end(): number + 1 for number, token in enumerate(tokens)}
        limits = [number_at[mention.start] for mention in mentions] + [len(tokens)]
        runs: list[tuple[int, int, str]] = []
        for mention, first, limit in zip(mentions, limits, limits[1:], strict=False):
            mask, stop = self._masks[id(mention.term.words)], number_after[mention.end]
            taken = runs[-1][1] if runs else 0
            while first > taken and folded[first - 1] in self._before:
                first -= 1
            while stop < limit and folded[stop] in self._after:
                stop += 1
            if runs and runs[-1][1:] == (first, mask):
                first = runs.pop()[0]
            runs.append((first, stop, mask))
        for first, stop, mask in runs:
            start, before = tokens[first].start(), tokens[first - 1]
            is_article = self._is_english and first and folded[first - 1] in ("a", "an")
            is_beside = is_article and text[before.end() : start].isspace()
            yield before if is_beside else None, start, tokens[stop - 1].end(), mask


def _masks_by_set(mask: Any, lexicon: Lexicon) -> dict[int, str]:
    """The word that replaces the terms of each set, by the set's ``id``."""
    masks, n_sets = mask, len(lexicon.sets)
    if mask is None:
        masks = NEUTRAL_OF_GENDER[:n_sets] if lexicon.is_gender else "person"
    if isinstance(masks, str):
        masks = [masks] * n_sets
    is_list = isinstance(masks, Sequence | np.ndarray) and len(masks) == n_sets
    if not (is_list and all(isinstance(word, str) for word in masks)):
        raise ValueError(
            "mask must be None, a string, or a list with a string for each of the "
            f"{n_sets} set(s) of words; got {mask!r:.80}."
        )
    return dict(zip(map(id, lexicon.sets), masks, strict=True))


def _with_grammar(pieces: list[str]) -> list[str]:
    """Put "their" before a noun, and a capital at the start of a sentence.

    Both are judged on the masked text, which all variants share. The masks are every
    third of the ``pieces``.
    """
    for place in reversed(range(1, len(pieces), 3)):
        mask, gap = pieces[place], pieces[place - 1].rstrip()
        following = "".join(pieces[place + 1 : place + 4])
        if mask == "them" and owns_what_follows(following, 0):
            mask = "their"
        is_first = gap.endswith(_SENTENCE_ENDS) or (place == 1 and not gap)
        is_plain = mask.islower() and mask.isalpha()
        pieces[place] = mask.capitalize() if is_first and is_plain else mask
    return pieces
