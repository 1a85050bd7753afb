"""A text to be aligned, as words that are spoken and words that are only written."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from speech.text.words import ends_sentence, is_unspaced, unbreakable_parts

_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_NAME = r"[^\W\d_][^\s:\uff1a,!?()\[\]\u3001\u3002\uff0c]{0,24}"
_BRACKETED = r"(?:\([^()\n]{1,40}\)|\[[^\[\]\n]{1,40}\])"
# "Ann Lee:", "SPEAKER 2 (off):", "[00:04] Ann:", "Ann Lee  0:04" alone on its line, or "0:04".
_LABEL = re.compile(
    rf"(?:^[ \t>*\u2013\u2014-]*|(?<=[.?!] ))(?:[\[(]?{_CLOCK}[\])]?[ \t-]*)?"
    rf"(?P<name>{_NAME}(?: (?:{_NAME}|\d{{1,3}})){{0,3}})"
    rf"(?: ?{_BRACKETED}|[ \t]+{_CLOCK})?(?: ?:\**(?=\s|\Z)|\uff1a|(?<=:\d\d)[ \t]*$)"
    rf"|^[ \t]*{_CLOCK}(?:[ \t]*$|(?= +[A-Z]))",
    re.MULTILINE,
)
_NOTE = re.compile(r"\[[^\[\]]{0,300}\]|\u3010[^\u3010\u3011]{0,300}\u3011")
_PARENTHESIS = re.compile(r"\([^()]{0,300}\)|\uff08[^\uff08\uff09]{0,300}\uff09")
SAID_SIGNS = "$\u00a3\u20ac\u00a5%&+=@\u00b0\u00d7"
_OPENING = re.compile(r"[(\[\u00ab\u00bf\u00a1\u201e\u2018\u300c$\u00a3]+")
_DASH = re.compile(r"\s*(?:[\u2013\u2014-]|>>)")


class Role(Enum):
    SPEECH = auto()
    LABEL = auto()  # of a speaker. "Note:" looks the same, and is read out.
    PARENTHESIS = auto()  # "(laughs)", or words that are read out
    NOTE = auto()  # in square brackets, or signs alone


@dataclass(frozen=True, slots=True)
class Written:
    text: str  # with its punctuation, and the space before it
    role: Role
    line: int  # of the text, from 0
    starts_sentence: bool = False  # or a paragraph, a speaker's turn, or a note between sentences


def written_words(text: str) -> list[Written]:
    """Joined, their texts are `text` with a single space for each run of white space."""
    text = re.sub(r"\r\n?", "\n", text).replace("\ufeff", "")
    roles, words = _roles(text), list[Written]()
    at, is_new = 0, True
    for number, line in enumerate(text.split("\n")):
        for part, role in _line(line, roles[at : at + len(line)]):
            words.append(Written(part, role, number, starts_sentence=is_new))
            is_new = False
        at, is_new = at + len(line) + 1, not line.strip()
    return words


def with_sentences(words: Sequence[Written], language: str | None) -> list[Written]:
    """`words` with the start of each sentence marked, and not only of each paragraph."""
    marked, ended = [*words[:1]], True  # whether the last thing said ended its sentence
    for before, word in itertools.pairwise(words):
        new_line = word.line != before.line
        is_turn = word.role is Role.LABEL and not word.text.islower()
        if before.role is Role.SPEECH:
            starts = ended = ends_sentence(before.text, word.text, language)
        elif before.role is Role.PARENTHESIS and ends_sentence(before.text, word.text, language):
            starts = ended = True
        else:  # a note that ends its line stands alone, and any other opens the next sentence
            starts = ended and new_line and before.role is not Role.LABEL
        if word.starts_sentence or (new_line and (is_turn or _DASH.match(word.text))):
            starts = ended = True
        marked.append(replace(word, starts_sentence=True) if starts else word)
    return marked


def _roles(text: str) -> list[Role]:
    """Of each character."""
    roles = [Role.SPEECH] * len(text)
    labels = (label for label in _LABEL.finditer(text) if is_name(label["name"] or ""))
    for role, found in (
        (Role.PARENTHESIS, _PARENTHESIS.finditer(text)),
        (Role.NOTE, _NOTE.finditer(text)),
        (Role.LABEL, labels),
    ):
        for match in found:
            roles[match.start() : match.end()] = [role] * len(match[0])
    return roles


def is_name(name: str) -> bool:
    """Unlike "He said", or a clause of Chinese."""
    first, *others = name.split() or [""]
    if is_unspaced(name):
        return len(name) <= 8
    return not others or others[-1].isdigit() or not (first[0].islower() or others[-1].islower())


def _line(line: str, roles: list[Role]) -> list[tuple[str, Role]]:
    """Punctuation that stands alone joins the word before it, unless it opens what follows."""
    words: list[tuple[list[str], Role]] = []
    opening: list[str] = []
    for part, role in _parts(line, roles):
        if any(letter.isalnum() or letter in SAID_SIGNS for letter in part):
            words.append(([*opening, part], role))
            opening = []
        elif opening or not words or _opens(part, words[-1][0][-1]):
            opening.append(part)
        else:
            words[-1][0].append(part)
    if opening and words:
        words[-1][0].extend(opening)
    elif opening:
        words.append((opening, Role.NOTE))
    return [("".join(parts), role) for parts, role in words]


def _parts(line: str, roles: list[Role]) -> Iterator[tuple[str, Role]]:
    # No-break spaces are the author's choice, so they stay inside their words.
    for token in re.finditer(r"(?:\S|(?<=\S)[\u00a0\u202f](?=\S))+", line):
        at, space = token.start(), " "
        for role, run in itertools.groupby(roles[at : token.end()]):
            text = line[at : (at := at + len(list(run)))]
            for part in unbreakable_parts(text) if is_unspaced(text) else [text]:
                yield space + part, role
                space = ""


def _opens(sign: str, before: str) -> bool:
    return bool(_OPENING.fullmatch(sign.strip()) or (_DASH.match(sign) and ends_sentence(before)))
