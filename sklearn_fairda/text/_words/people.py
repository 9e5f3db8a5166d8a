"""Finding the person whom an English text is about, and all the words for them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .lexicon import Lexicon, Mention, Term
from .lists import GENDER_OF_NAME, GENDERS, PRONOUNS

Span = tuple[int, int]

PRONOUN_LEXICON = Lexicon(PRONOUNS, "en", plurals=False)

GENDER_OF_TITLE = {"mr": "male", "ms": "female", "mrs": "female", "miss": "female"}
_TITLES = "Mr|Mrs|Ms|Miss|Mx|Dr|Prof|Professor"
_GAP = r"[ \xa0]"  # a name does not run over the end of a line, or into a next column
_CAPITAL = f"[{''.join(c for c in map(chr, range(0x1F00)) if c.isupper())}]"
_LETTER = r"[^\W\d_]"
_WORD = rf"{_CAPITAL}(?:['’]{_CAPITAL})?{_LETTER}+(?:-{_CAPITAL}{_LETTER}+)*"
_SURNAME = rf"(?:(?:de|del|la|da|di|van|von|der|bin|al)[ -])*{_WORD}"
_NAME = re.compile(
    rf"(?<![\w-])(?:(?P<title>{_TITLES})\.?\s+)?(?P<first>{_WORD})"
    rf"(?:(?:{_GAP}{_CAPITAL}\.?)*{_GAP}(?!(?:{_TITLES})\b)(?P<last>{_SURNAME}))?"
)
_NEXT_NAME = re.compile(rf"{_GAP}({_SURNAME})")
_LABEL = re.compile(r"(?:\b(?:name|applicant|candidate)[ \t]*:|\bname is)\s*$", re.I)
# What is named after somebody is no person.
_PLACE = re.compile(
    rf"{_GAP}(?=[A-Z])(?i:University|College|School|High|Institute|Hospital|Foundation"
    r"|Street|Avenue|Road|Hills|Memorial|Medical Center|Award|Inc|Ltd|LLC|LLP)\b"
)
_EITHER = re.compile(r"\b(?:s?he|his|him|her)(?: or |/)(?:s?he|his|him|her)\b", re.I)


class Person(NamedTuple):
    """The parts of a name, and a gender; each is empty if it is not known."""

    first: str
    last: str
    gender: str

    @property
    def name(self) -> str:
        """The whole name."""
        return f"{self.first} {self.last}".strip()


def read_name(name: str) -> Person:
    """A listed name, whose gender is that of its title or else of its first name."""
    words = name.split()
    gender = GENDER_OF_TITLE.get(words[0].lower().rstrip(".")) if words[1:] else None
    first, *rest = words[1:] if gender else words
    return Person(first, " ".join(rest), gender or _gender_of(first))


def _gender_of(first: str) -> str:
    return GENDER_OF_NAME.get(first.lower().partition("-")[0], "")


def _named(text: str, listed: Mapping[str, str]) -> Iterator[tuple[Person, int, int]]:
    """Each name that is listed, or that a title or a label shows, with its span."""
    titled = {m["first"].lower() for m in _NAME.finditer(text) if m["title"]}
    seen: set[str] = set()
    at = 0
    while match := _NAME.search(text, at):
        title, first, last = match["title"] or "", match["first"], match["last"] or ""
        start, end = match.start("first"), match.end()
        is_listed = first.lower() in listed or bool(_gender_of(first))
        # As "Ngozi Okafor" is, by a later "Ms Okafor".
        is_shown = last.lower() in titled and last.lower() not in seen
        is_labelled = last and _LABEL.search(text, max(start - 20, 0), start)
        if not (title or is_listed or is_shown or is_labelled):
            at = match.end("first")
            continue
        third = _NEXT_NAME.match(text, end) if last else None
        if third and not _PLACE.match(text, end):
            is_middle = _gender_of(last) or third[1].lower() in titled
            if is_middle and last.lower() not in titled:
                last, end = third[1], third.end()
        at = end
        if title or not (_PLACE.match(text, end) or _PLACE.match(f" {last}")):
            gender = GENDER_OF_TITLE.get(title.lower(), "")
            if title and not last:
                first, last = "", first
            seen.add(last.lower())
            gender = gender or listed.get(first.lower()) or _gender_of(first)
            yield Person(first, last, gender), start, end


def _is_same(person: Person, other: Person) -> bool:
    """Whether nothing tells them apart; a title may not fit a first name's gender."""
    pairs = [(a.lower(), b.lower()) for a, b in zip(person, other, strict=True)]
    agree = [a == b for a, b in pairs[:2] if a and b]
    return (
        all(agree) and any(agree) and (len(agree) == 2 or _fits(person, other.gender))
    )


def _fits(person: Person, gender: str) -> bool:
    return not person.gender or gender in ("", person.gender)


def main_person(text: str, listed: Mapping[str, str]) -> Person | None:
    """The person who is named most often and most fully, and fits the most pronouns.

    ``listed`` gives the genders of more first names, in lower case.
    """
    counts = Counter(person for person, _, _ in _named(text, listed))
    pronouns = Counter(GENDERS[m.term.position] for m in PRONOUN_LEXICON.find(text))
    is_tie = pronouns["male"] == pronouns["female"]
    usual = "" if is_tie else pronouns.most_common(1)[0][0]

    def rank(person: Person) -> tuple[int, bool]:
        same = sum(n for other, n in counts.items() if _is_same(person, other))
        # A surname without a first name has a title, which counts as much.
        return same + bool(person.last) + _fits(person, usual), bool(person.first)

    return max(counts, key=rank, default=None)


def _mention(span: Span, old: str, new: Sequence[str]) -> Mention:
    return Mention(Term([old, *new], 0, False), *span)


def mentions_of(
    text: str, person: Person, others: Sequence[Person], listed: Mapping[str, str]
) -> list[Mention]:
    """The words for ``person``, of which step ``k`` is that for ``others[k - 1]``."""
    first, last = map(re.escape, person[:2])
    firsts = [other.first for other in others]
    lasts = [other.last or person.last for other in others]
    whole = [f"{a} {b}".strip() for a, b in zip(firsts, lasts, strict=True)]
    found, taken = [], []
    for named, start, end in _named(text, listed):
        if not _is_same(person, named):
            taken.append((start, end))
        elif named.first and named.last:  # with any middle name
            found.append(_mention((start, end), text[start:end], whole))
    forms = [(rf"{first}\s+{last}", whole)] if first and last else []
    forms += [(part, new) for part, new in [(first, firsts), (last, lasts)] if part]
    for pattern, new in forms:
        for match in re.finditer(rf"(?<!\w){pattern}(?!\w)", text, re.I):
            if not match[0].islower() and not _PLACE.match(text, match.end()):
                found.append(_mention(match.span(), match[0], new))
    found = _apart(found, taken)
    titles = [m for name in found for m in _title_before(text, name.start)]
    if first and last:  # in an address, such as greg.baker@ or gbaker@
        initial = re.escape(person.first[0])
        address = rf"(?<!{_LETTER})(?:({first})|{initial}(?=\S*@))([._-]?){last}"
        for match in re.finditer(rf"{address}(?!{_LETTER})", text, re.I):
            new = [
                (a if match[1] else a[0]) + match[2] + b.replace(" ", "")
                for a, b in zip(firsts, lasts, strict=True)
            ]
            found.insert(0, _mention(match.span(), match[0], new))
    return _apart(found + _gendered_words(text, titles, person.gender, others))


def _title_before(text: str, start: int) -> list[re.Match[str]]:
    pattern = re.compile(r"\b(mr|mrs|ms|miss)\.?\s+$", re.I)
    match = pattern.search(text, max(start - 8, 0), start)
    return [match] if match and not match[1].islower() else []


def mentions_around(
    text: str, placeholder: str, others: Sequence[Person]
) -> list[Mention]:
    """The titles and pronouns of the person whom ``placeholder`` stands for."""
    spans = [match.span() for match in re.finditer(re.escape(placeholder), text)]
    titles = [title for start, _ in spans for title in _title_before(text, start)]
    return _apart(_gendered_words(text, titles, "", others), spans)


def _gendered_words(
    text: str, titles: Sequence[re.Match[str]], gender: str, others: Sequence[Person]
) -> list[Mention]:
    """The ``titles``, and the pronouns of their gender, or else of ``gender``.

    Without either, it is the gender that most pronouns have.
    """
    either = [match.span() for match in _EITHER.finditer(text)]
    pronouns = _apart(PRONOUN_LEXICON.find(text), either)
    genders = [GENDERS[pronoun.term.position] for pronoun in pronouns]
    gender = GENDER_OF_TITLE[titles[0][1].lower()] if titles else gender
    gender = gender or max(dict.fromkeys(genders), key=genders.count, default="")
    changes = [other.gender not in ("", gender) for other in others]
    found = []
    for title in titles:
        new = "Ms" if gender == "male" else "Mr"
        words = [new if change else title[1] for change in changes]
        found.append(_mention(title.span(1), title[1], words))
    for pronoun, own in zip(pronouns, genders, strict=True):
        if own == gender:
            words = [pronoun.term.other(change) for change in changes]
            span = pronoun.start, pronoun.end
            found.append(_mention(span, pronoun.term.other(0), words))
    return found


def _apart(mentions: Sequence[Mention], taken: Sequence[Span] = ()) -> list[Mention]:
    """The mentions from left to right, without those that overlap an earlier one."""
    used = {i for span in taken for i in range(*span)}
    kept = []
    for mention in mentions:
        if used.isdisjoint(span := range(mention.start, mention.end)):
            used.update(span)
            kept.append(mention)
    return sorted(kept, key=lambda mention: mention.start)


class FullNames:
    """The sets of a lexicon that hold people: full names, with a known first name."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._people = {}
        for words in lexicon.sets if lexicon.language.is_english else ():
            if all(" " in word and word[0].isupper() for word in words):
                people = [read_name(word) for word in words]
                if all(p.last for p in people) and any(p.gender for p in people):
                    self._people[id(words)] = people

    def with_other_mentions(self, text: str, mentions: list[Mention]) -> list[Mention]:
        """``mentions``, and the other words for the people among them."""
        if not self._people:
            return mentions
        found = list(mentions)
        named = dict.fromkeys((id(m.term.words), m.term.position) for m in mentions)
        for key, at in named:
            if people := self._people.get(key):
                others = people[at + 1 :] + people[:at]
                found += mentions_of(text, people[at], others, {})
        return _apart(found)
