"""The inside of a cue: what is shown, who says it, and the markup between."""

import html
import itertools
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from speech.formats.writers import escaped, one_line, voice_tag
from speech.text.words import bare

Kind = Literal["srt", "vtt", "ass"]

TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,:]\d{1,6})?"
# SubRip has no way to name a speaker. Ours put "[Ada] " before the words.
SUBRIP_NAME = r"^\[(?P<voice>[^\n]{1,80}?)\][ \t\u00a0](?=\S)"
_TEXT = r"(?P<text>[^\s<&{\\]+|.)"
_PIECE = {
    # SubRip has no escapes, so any other angle bracket is text.
    "srt": rf"{SUBRIP_NAME}|</?(?:[bisu]|font(?: [^<>]*)?)>|<{TIME}>|\{{\\[^{{}}]*\}}|{_TEXT}",
    # <rt> is a gloss on the text before it.
    "vtt": r"<v(?:\.[^\s<>]*)?[ \t](?P<voice>[^<>\n]+)>|<rt>[^<>]*|<[^<>]*>"
    rf"|(?P<escape>&#?\w{{1,32}};?)|{_TEXT}",
    "ass": rf"\{{[^{{}}]*\}}|(?P<escape>\\(?-i:[Nnh{{}}]))|{_TEXT}",
}
_ASS_ESCAPES = {r"\N": "\n", r"\n": " ", r"\h": "\u00a0", r"\{": "{", r"\}": "}"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_DASHES = ("-", "\u2013", "\u2014")
# Our own subtitles have these: a word joiner breaks up markup, and the others set the direction.
_INVISIBLE = re.compile("[\u2060\u202b\u202c]")


class Piece(NamedTuple):
    """A tag, an escape, a space or a run of letters."""

    source: str
    text: str = ""  # that is shown
    voice: str | None = None  # who speaks from here on; empty for nobody
    styles: tuple[str, ...] = ()  # of those that all formats have: "i", "/i", "b", "u" and so on


class Line(NamedTuple):
    speaker: str | None
    pieces: list[Piece]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces).strip(" \t")


def pieces(payload: str, kind: Kind, names: Container[str] = ()) -> Iterator[Piece]:
    """Their sources join to give `payload`. `names` are those that SubRip's brackets may hold."""
    is_drawing = False  # then ASS's text is the outline of a shape
    for found in re.finditer(_PIECE[kind], payload, re.IGNORECASE | re.DOTALL | re.MULTILINE):
        source = found[0]
        if found.lastgroup == "voice":
            if kind == "vtt":
                yield Piece(source, voice=html.unescape(found["voice"]).strip())
            elif (name := subrip_speaker(found["voice"])) in names:
                yield Piece(source, voice=name)
            else:
                yield from [Piece("[", "["), *pieces(source[1:], kind)]
        elif found.lastgroup == "escape":
            yield Piece(source, _ASS_ESCAPES.get(source) or html.unescape(source))
        elif found.lastgroup == "text":
            yield Piece(source, "" if is_drawing else _INVISIBLE.sub("", source))
        elif kind == "ass":
            if scales := re.findall(r"\\p(\d)", source):
                is_drawing = scales[-1] != "0"
            switches = re.findall(r"\\([biu])([01])(?!\d)", source)
            yield Piece(source, styles=tuple("/" * (on == "0") + it for it, on in switches))
        else:
            styles = tuple(re.findall("^<(/?[biu])>$", source.lower()))
            yield Piece(source, voice="" if source == "</v>" else None, styles=styles)


def subrip_speaker(name: str) -> str:
    """A number alone is a channel."""
    return "Channel " * name.isdecimal() + _INVISIBLE.sub("", name)


def lines(found: Iterable[Piece], speaker: str | None = None) -> list[Line]:
    """Those with text. A new speaker starts one, and markup alone goes with the next."""
    result, held = list[Line](), list[Piece]()
    shows = False
    for piece in (*found, Piece("", "\n")):
        if shows and (piece.text == "\n" or piece.voice is not None):
            result.append(Line(speaker, held))
            held, shows = [], False
        if piece.voice is not None:
            speaker = piece.voice or None
        elif piece.text != "\n":
            held.append(piece)
            shows = shows or bool(piece.text.strip())
    if result:
        result[-1].pieces.extend(piece for piece in held if not piece.text)
    return result


def styled(shown: Sequence[Line], kind: Kind) -> str:
    """In another format. They share only italics, bold and underlining."""
    written, opened = list[str](), dict[str, None]()

    def tag(style: str) -> str:
        return f"{{\\{style[-1]}{int(len(style) == 1)}}}" if kind == "ass" else f"<{style}>"

    for line in shown:
        text = ""
        visible = (piece for piece in line.pieces if piece.styles or piece.text)
        for styles, run in itertools.groupby(visible, lambda piece: piece.styles):
            text += escaped(_CONTROL.sub(" ", "".join(piece.text for piece in run)), kind)
            for style in styles:
                if len(style) == 1 and style not in opened:
                    opened[style], text = None, text + tag(style)
                elif len(style) == 2 and style[1] in opened:
                    del opened[style[1]]
                    text += tag(style)
        written.append(text.strip())
    return "\n".join(written) + "".join(tag(f"/{style}") for style in reversed(opened))


def label(name: str, kind: Kind) -> str:
    """What names a speaker at the start of a line. ASS has a field for that."""
    return voice_tag(name) if kind == "vtt" else f"[{escaped(one_line(name), 'srt')}] "


def reworded(found: Sequence[Piece], kind: Kind, rewrite: Callable[[str], str]) -> str | None:
    """The payload with each speaker's words rewritten, or None if none is left. Markup stays."""
    found = list(found)
    before = list(found)
    for words in _words(found):
        old = ["".join(found[at].text for at in word) for word in words]
        new = [word for word in rewrite(" " + " ".join(old)).split(" ") if word]
        for at in range(max(0, words[0][0] - 2), words[0][0]) if not new else ():
            found[at] = Piece("") if found[at].text in _DASHES else found[at]
        for word, was, now in zip(words, old, _in_place_of(old, new), strict=True):
            for at in word if now != was else ():
                source, text = found[at].source, now * (at == word[0])
                opening, closing = (mark * (mark in source) for mark in "\u202b\u202c")
                found[at] = Piece(opening + escaped(text, kind) + closing, text)
    if found != before:
        if not any(bare(piece.text) for piece in found):
            return None
        found = _tidied(found)
    return "".join(piece.source for piece in found)


def _in_place_of(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """For each old word, the new ones that stand where it stood."""
    placed: list[list[str]] = [[] for _ in old]
    first = done = 0
    for same in Levenshtein.editops([*map(bare, old)], [*map(bare, new)]).as_matching_blocks():
        for at, word in enumerate(new[done : same.b], first):
            placed[max(0, min(at, same.a - 1))].append(word)
        for at, word in enumerate(new[same.b : same.b + same.size], same.a):
            placed[at].append(word)
        first, done = same.a + same.size, same.b + same.size
    return list(map(" ".join, placed))


def _words(found: Sequence[Piece]) -> list[list[list[int]]]:
    """For each speaker's words, the places of their pieces. A dialogue dash starts a speaker."""
    turns: list[list[list[int]]] = [[]]
    space = "\n"
    for at, piece in enumerate(found):
        if piece.voice is not None or (space == "\n" and piece.text in _DASHES):
            turns.append([])
            space = space or " "
        elif piece.text in (" ", "\t", "\n"):
            space = "\n" if "\n" in (space, piece.text) else " "
        elif piece.text:
            turns[-1] += [[]] if space else []
            turns[-1][-1].append(at)
            space = ""
    return [turn for turn in turns if turn]


def _tidied(found: Sequence[Piece]) -> list[Piece]:
    """Without the spaces, lines and names that words have left behind."""
    kept: list[Piece] = []
    held: list[Piece] = []  # since the last word
    for piece in found:
        if not piece.text.strip():
            held.append(piece)
            continue
        spaces = [it for it in held if it.text]
        shown = next((it for it in reversed(kept) if it.text), None)
        space = max(spaces, key=lambda it: it.text == "\n") if spaces and shown else None
        voice = next((it for it in reversed(held) if it.voice), None)
        if not shown and held[:1] and held[0].source == "\n":  # which ends the line of times
            space = held[0]
        kept += [it for it in held if it is space or it is voice or not (it.text or it.voice)]
        kept.append(piece)
        held = []
    return kept + [it for it in held if not (it.text or it.voice)]
