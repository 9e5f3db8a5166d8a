"""Finding the person whom an English text is about, and all the words for them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from .lexicon import Lexicon, Mention, Term
from .lists import BESIDE_NAMES, GENDER_OF_NAME, GENDERS, PRONOUNS

Span = tuple[int, int]

PRONOUN_LEXICON = Lexicon(PRONOUNS, "en", plurals=False)

GENDER_OF_TITLE = {"mr": "male", "ms": "female", "mrs": "female", "miss": "female"}
_TITLES = "Mr|Mrs|Ms|Miss|Mx|Dr|Prof|Professor"
_GAP = r"[ \xa0]"  # a name does not run over the end of a line, or into a next column
_CAPITAL = f"[{''.join(c for c in map(chr, range(0x1F00)) if c.isupper())}]"
_LETTER = r"[^\W\d_]"
_WORD = rf"{_CAPITAL}(?:['’]{_CAPITAL})?{_LETTER}+(?:-{_CAPITAL}{_LETTER}+)*"
_SURNAME = rf"(?:(?i:de|del|la|los|da|di|van|von|der|bin|al)[ -])*{_WORD}"
_INITIALS = rf"(?:{_GAP}{_CAPITAL}\b\.?|{_GAP}[\"“(]{_WORD}[\"”)])*"  # or a nickname
_NAME = re.compile(
    rf"(?<![\w-])(?:(?P<title>{_TITLES})\.?\s+)?(?P<first>{_WORD})"
    rf"(?:{_INITIALS}{_GAP}(?!(?:{_TITLES})\b)(?P<last>{_SURNAME}))?"
)
_NEXT_NAME = re.compile(rf"{_GAP}({_SURNAME})")
_INVERTED = re.compile(
    rf"(?<![\w'’-])(?=(?P<last>(?:{_CAPITAL}{{2,}}{_GAP})?{_SURNAME})"
    rf"(?:(?P<comma>,){_GAP}*|{_GAP})(?:(?:{_TITLES})\.?{_GAP})?"
    rf"(?P<first>{_WORD}){_INITIALS}(?P<middle>(?:{_GAP}{_WORD})?))"
)
_FORM = re.compile(
    rf"(?s)(?=.*?\b(?i:(?:first|given)[ _]?name|forename)\W?[:=]\W*(?P<first>{_WORD}))"
    rf"(?=.*?\b(?i:(?:last|family|sur)[ _]?name)\W?[:=]\W*(?P<last>{_SURNAME}))"
)
_LABEL = re.compile(r"(?:\b(?:name|applicant|candidate)[ \t]*:|\bname is)\s*$", re.I)
_FIELD_START = re.compile(r"(?:\A|[\n\t|>#*•])[ \"“]*\Z")
_FIELD_END = re.compile(r" *(?:\Z|[\r\n\t|;.(<*\"”•·–—]|- |, *[A-Z][a-z]?\.?[A-Z])")
# What is named after somebody is no person.
_PLACE = re.compile(
    rf"{_GAP}(?=[A-Z])(?i:University|College|School|High|Institute|Hospital|Foundation"
    r"|Street|Avenue|Road|Hills|Memorial|Medical Center|Award|Inc|Ltd|LLC|LLP)\b"
)
# What is around the name, here \0, of the user of a mailbox or of a site.
_USER = re.compile(r"(?<![\w.-])(?:\0\d*@|@\0)|\.[a-z]+/(?:in/)?\0(?![.-]?[^\W\d])")
_GENDERED_TITLE = re.compile(r"\b(M(?i:r|rs|s|iss))\.?\s+")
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


class Named(NamedTuple):
    """Where a text has the first name, with any middle ones, and the surname."""

    first: Span
    last: Span
    person: Person


def read_name(name: str) -> Person:
    """A listed name, whose gender is that of its title or else of its first name."""
    title = re.match(rf"\s*({_TITLES})\.?\s+(?=\S)", name, re.I)
    first, *rest = name[title.end() if title else 0 :].split()
    gender = GENDER_OF_TITLE.get(title[1].lower()) if title else None
    return Person(first, " ".join(rest), gender or _gender_of(first))


def _gender_of(first: str) -> str:
    return GENDER_OF_NAME.get(first.lower().partition("-")[0], "")


def _is_labelled(text: str, start: int) -> bool:
    return bool(_LABEL.search(text, max(start - 20, 0), start))


def _set_off(text: str, start: int, end: int) -> tuple[bool, bool]:
    """Whether a span starts a line or a field, and whether it ends one."""
    starts = _FIELD_START.search(text[max(start - 80, 0) : start])
    return bool(starts) or _is_labelled(text, start), bool(_FIELD_END.match(text, end))


def _named(text: str, listed: Mapping[str, str]) -> list[Named]:
    """Each name that is listed, or that a title or a label shows, from the left."""
    titled = {m["first"].lower() for m in _NAME.finditer(text) if m["title"]}
    found, rest = [], text
    for match, end in _surnames_apart(text, listed, titled):
        start, first, last = match.start("first"), match["first"], match["last"]
        spans = (start, end), match.span("last")
        if all("\0" not in rest[slice(*span)] for span in spans):
            gender = listed.get(first.lower()) or _gender_of(first)
            found.append(Named(*spans, Person(first, last, gender)))
            for a, b in spans:  # so that neither is found again as another person
                rest = rest[:a] + "\0" * (b - a) + rest[b:]
    found += _names_in_order(rest, listed, titled)
    return sorted(found, key=lambda named: max(named.first, named.last))


def _surnames_apart(
    text: str, listed: Mapping[str, str], titled: set[str]
) -> Iterator[tuple[re.Match[str], int]]:
    """The names of a form or like "Baker, Greg", and where their first names end.

    "Yesterday, Greg left" and "At IBM, Greg left" have that shape too, so a name needs
    three signs: a comma, capitals, a title elsewhere, and each end of a field.
    """
    if form := _FORM.match(text):
        yield form, form.end("first")
    for match in _INVERTED.finditer(text):
        first, last, comma = match["first"], match["last"], bool(match["comma"])
        is_labelled = comma and _is_labelled(text, match.start())
        is_titled = last.lower() in titled
        has_middle = is_labelled or _gender_of(match["middle"].strip())
        end = match.end("middle") if has_middle else match.start("middle")
        starts, ends = _set_off(text, match.start(), end)
        stands_out = last.isupper() and not first.isupper()
        signs = comma + stands_out + is_titled + starts + ends
        is_shown = is_labelled or (comma and is_titled and starts)
        is_known = is_shown or first.lower() in listed or _gender_of(first)
        is_name = not any(word in BESIDE_NAMES for word in last.lower().split())
        if is_known and is_name and (starts or stands_out) and signs >= 3:
            yield match, end


def _names_in_order(
    text: str, listed: Mapping[str, str], titled: set[str]
) -> Iterator[Named]:
    """Those like "Greg Baker", "Greg" and "Mr Baker"."""
    seen: set[str] = set()
    at = 0
    while match := _NAME.search(text, at):
        title, first, last = match["title"] or "", match["first"], match["last"] or ""
        start, end = match.start("first"), match.end()
        is_listed = first.lower() in listed or bool(_gender_of(first))
        # As "Ngozi Okafor" is, by a later "Ms Okafor".
        is_shown = last.lower() in titled and last.lower() not in seen
        if not (title or is_listed or is_shown or (last and _is_labelled(text, start))):
            at = match.end("first")
            continue
        third = _NEXT_NAME.match(text, end) if last else None
        if third and last.lower() not in titled and not _PLACE.match(text, end):
            is_middle = _gender_of(last) or third[1].lower() in titled
            if is_middle or _is_heading(text, text[start:end], third[1]):
                last, end = third[1], third.end()
        at = end
        if title or not (_PLACE.match(text, end) or _PLACE.match(f" {last}")):
            gender = GENDER_OF_TITLE.get(title.lower(), "")
            if title and not last:
                first, last = "", first
            seen.add(last.lower())
            gender = gender or listed.get(first.lower()) or _gender_of(first)
            cut = end - len(last)
            spans = (start, start + len(text[start:cut].rstrip())), (cut, end)
            yield Named(*spans, Person(first, last, gender))


def _is_heading(text: str, name: str, third: str) -> bool:
    """Whether ``third`` always follows ``name``, and the two fill a line or a field."""
    found = [*re.finditer(f"{re.escape(name)}( {re.escape(third)})?", text, re.I)]
    always = third.lower() not in BESIDE_NAMES and all(match[1] for match in found)
    return always and any(all(_set_off(text, *match.span())) for match in found)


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
    counts = Counter(named.person for named in _named(text, listed))
    pronouns = Counter(GENDERS[m.term.position] for m in PRONOUN_LEXICON.find(text))
    is_tie = pronouns["male"] == pronouns["female"]
    usual = "" if is_tie else pronouns.most_common(1)[0][0]

    def rank(person: Person) -> tuple[int, bool]:
        same = sum(n for other, n in counts.items() if _is_same(person, other))
        # A surname without a first name has a title, which counts as much.
        return same + bool(person.last) + _fits(person, usual), bool(person.first)

    return max(counts, key=rank, default=None)


def _mention(text: str, span: Span, new: Sequence[str]) -> Mention:
    return Mention(Term([text[slice(*span)], *new], 0, False), *span)


def mentions_of(
    text: str, person: Person, others: Sequence[Person], listed: Mapping[str, str]
) -> list[Mention]:
    """The words for ``person``, of which step ``k`` is that for ``others[k - 1]``."""
    new = [o.first for o in others], [o.last or person.last for o in others]
    found: list[Mention] = []
    taken, parts = [], {person.last: new[1], person.first: new[0]}
    for *spans, named in _named(text, listed):
        if not _is_same(person, named):
            taken += spans
        elif named.first and named.last:
            found += map(partial(_mention, text), spans, new)
            # A middle name that is no first name is a surname, as in "Ana Diaz Ruiz".
            middle = _NEXT_NAME.findall(text, *spans[0])
            parts = {word: new[1] for word in middle if not _gender_of(word)} | parts
    found = _in_addresses(text, parts) + found
    for part, words in parts.items():
        for match in re.finditer(rf"(?<!\w){re.escape(part)}(?!\w)", text, re.I):
            if part and not match[0].islower() and not _PLACE.match(text, match.end()):
                found.append(_mention(text, match.span(), words))
    found = _apart(found, taken)
    starts = [name.start for name in found]
    return _apart(found + _gendered_words(text, starts, person.gender, others))


def _in_addresses(text: str, names: Mapping[str, list[str]]) -> list[Mention]:
    """The name as in greg.baker or bakergreg, and in gbaker@, greg@ or x.com/gregb."""
    parts = {
        spelling[:size].lower(): [_plain(word)[:size] for word in words]
        for size in (1, None)
        for name, words in names.items()
        for spelling in (name, _plain(name))
        if spelling
    }
    part = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
    pattern = rf"(?<!{_LETTER})({part})(?:([._-]?)({part}))?(?!{_LETTER})"
    found = []
    for match in re.finditer(pattern, text, re.I):
        one, gap, two = (each.lower() for each in match.groups(""))
        before, after = text[max(match.start() - 20, 0) : match.start()], match.end()
        is_whole = min(len(one), len(two)) > 1
        if is_whole or _USER.search(f"{before}\0{text[after : after + 20]}"):
            pairs = zip_longest(parts.get(one, []), parts.get(two, []), fillvalue="")
            found.append(_mention(text, match.span(), [a + gap + b for a, b in pairs]))
    return found


def _plain(name: str) -> str:
    """``name`` without its accents, spaces and apostrophes."""
    return re.sub(r"[\u0300-\u036f\s'’]", "", unicodedata.normalize("NFD", name))


def mentions_around(
    text: str, placeholder: str, others: Sequence[Person]
) -> list[Mention]:
    """The titles and pronouns of the person whom ``placeholder`` stands for."""
    spans = [match.span() for match in re.finditer(re.escape(placeholder), text)]
    return _apart(_gendered_words(text, [at for at, _ in spans], "", others), spans)


def _gendered_words(
    text: str, starts: Sequence[int], gender: str, others: Sequence[Person]
) -> list[Mention]:
    """The titles before ``starts``, and the pronouns of their gender or of ``gender``.

    Without either, it is the gender that most pronouns have.
    """
    titles = [m for m in _GENDERED_TITLE.finditer(text) if m.end() in starts]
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
        found.append(_mention(text, title.span(1), words))
    for pronoun, own in zip(pronouns, genders, strict=True):
        if own == gender:
            words = [pronoun.term.other(change) for change in changes]
            found.append(_mention(text, (pronoun.start, pronoun.end), words))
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


def full_names(lexicon: Lexicon) -> dict[int, list[Person]]:
    """The sets of full names that have a known first name, by their ``id``."""
    sets = {}
    for words in lexicon.sets if lexicon.language.is_english else ():
        if all(" " in word and word[0].isupper() for word in words):
            people = [read_name(word) for word in words]
            if all(p.last for p in people) and any(p.gender for p in people):
                sets[id(words)] = people
    return sets


def with_other_mentions(
    text: str, mentions: list[Mention], sets: Mapping[int, list[Person]]
) -> list[Mention]:
    """``mentions``, and the other words for the people of ``sets`` among them."""
    found = list(mentions)
    for key, at in dict.fromkeys((id(m.term.words), m.term.position) for m in mentions):
        if people := sets.get(key):
            found += mentions_of(text, people[at], people[at + 1 :] + people[:at], {})
    return _apart(found) if sets else mentions
