"""How a language writes a word in capitals and in lower case."""

import re
import unicodedata
from typing import Any

_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*")
# The three-letter codes of the languages that have rules of their own here.
_SHORT = {"eng": "en", "tur": "tr", "aze": "az", "deu": "de", "ell": "el", "nld": "nl"}
_WORD = re.compile(r"(?<![\w'’])\w[\w\u0300-\u036f]*")
_GREEK_ACCENT = re.compile("(?<=[\u0370-\u03ff\u0308])\u0301")


class Language:
    """Unicode's case rules, with the exceptions of one language.

    Turkish and Azerbaijani pair i with İ and ı with I. Dutch capitalises both letters
    of ij. Capitals lose the difference between ß and ss in German, and the accent in
    Greek, though it tells words apart in lower case.
    """

    def __init__(self, tag: Any) -> None:
        parts = str(tag).lower().replace("_", "-")
        if not (isinstance(tag, str) and _TAG.fullmatch(parts)):
            raise ValueError(
                "language must be a language code, such as 'en', 'es', 'tr' or "
                f"'pt-BR'; got {tag!r}."
            )
        code, *region = parts.split("-")
        self._code = _SHORT.get(code, code)
        self.is_english = self._code == "en"
        self._has_dotless_i = self._code in ("tr", "az")
        # Switzerland and Liechtenstein write ss for every ß.
        self._has_sharp_s = self._code == "de" and not {"ch", "li"} & {*region}

    def lower(self, word: str) -> str:
        """``word`` in lower case."""
        if self._has_dotless_i:
            word = _composed(word).replace("I", "ı").replace("İ", "i")
        return word.lower()

    def upper(self, word: str) -> str:
        """``word`` in capitals."""
        if self._has_dotless_i:
            word = word.replace("i", "İ")
        return self._without_accent(word.upper())

    def spelling(self, word: str) -> str:
        """What ``word`` has in common with its other cases and Unicode forms."""
        word = self.lower(_plain(word))
        return _composed(word if self._has_sharp_s else word.casefold())

    def fold(self, word: str) -> str:
        """The spelling, without what this language's capitals do not show."""
        if word.isascii() and not self._has_dotless_i:  # the common case, quickly
            return word.lower()
        return _composed(self._without_accent(self.lower(_plain(word)).casefold()))

    def in_case_of(self, found: str, word: str) -> str:
        """``word`` in capitals, capitalised or in lower case, as ``found`` is."""
        if is_in_capitals(found):
            return self.upper(word)
        if not found[0].istitle():
            return self.lower(word) if found.islower() else word
        # Outside English, a capital at the start says nothing of the later words.
        each_word = self.is_english or (len(found.split()) > 1 and found.istitle())
        return _WORD.sub(self._capitalised, word, count=0 if each_word else 1)

    def _capitalised(self, match: re.Match[str]) -> str:
        word = match[0]
        if self._code == "nl" and word.startswith("ij"):
            return "IJ" + word[2:]
        if self._has_dotless_i and word.startswith("i"):
            return "İ" + word[1:]
        return word[0].title() + word[1:]

    def _without_accent(self, word: str) -> str:
        if self._code != "el":
            return word
        return _composed(_GREEK_ACCENT.sub("", unicodedata.normalize("NFD", word)))


def is_in_capitals(word: str) -> bool:
    """Whether two or more letters are all capitals; many leave ß as it is."""
    return word.replace("ß", "").isupper() and sum(map(str.isalpha, word)) > 1


def _composed(word: str) -> str:
    return unicodedata.normalize("NFC", word)


def _plain(word: str) -> str:
    """``word`` with ordinary letters for full-width, bold or joined ones."""
    return unicodedata.normalize("NFKC", word)
