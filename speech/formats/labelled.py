"""Reading back our txt, md and docx after someone has corrected them, with their speakers."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from speech.errors import SpeechError
from speech.files import NamedText
from speech.text.script import is_name

_LARGEST_DOCUMENT = 200_000_000  # bytes, unpacked
_NAME = r"[^\s:*\[\]\\?!\"](?:[^:\n*\[\]\\?!\"]{0,58}[^\s:*\[\]\\?!\"])?"
_BOLD = r"(?:\*\*|__)(?P<bold>\S.{0,159}?):?(?:\*\*|__)"
_CLOCK = r"\\?\[\d{1,4}:\d\d:\d\d\\?\]"
_TIMED = re.compile(rf"\s*+(?:(?:{_BOLD}|(?P<name>{_NAME})):?\s{{0,9}})?{_CLOCK}:?")
_NAMED = re.compile(rf"\s*+(?:{_BOLD}:?|(?P<name>{_NAME})\s?:)(?=\s|\Z)")
_MOST_NAMES = 100  # that are looked for inside a line


class Passage(NamedTuple):
    """A line. If a `speaker` is named before it, that may yet prove to be read out: "Note:"."""

    text: str
    speaker: str | None = None


class _Document(NamedText):
    def __new__(cls, text: str, path: Path) -> "_Document":
        document = str.__new__(cls, text)
        document.name = str(path)
        return document


def read_script(path: Path) -> NamedText:
    """The text of a Word document or of a text file."""
    if path.suffix.lower() != ".docx":
        return NamedText(path)
    text = "\n\n".join(_paragraphs(path))
    return _Document(text.replace("\\", "\\\\") if _mostly(_TIMED, text) else text, path)


def passages(text: str) -> list[Passage]:
    """Labels are taken off only if most lines or paragraphs have one, as ours do."""
    text = re.sub(r"\r\n?", "\n", text).replace("\ufeff", "")
    is_document = _mostly(_TIMED, text)
    if not (is_document or _mostly(_NAMED, text)):
        return list(map(Passage, text.split("\n")))
    lines = [_unlabelled(line, is_document) for line in text.split("\n")]
    counts = Counter(line.speaker for line, _ in lines if line.speaker)
    found = [
        whole if (name := line.speaker) and counts[name] == 1 and not is_name(name) else line
        for line, whole in lines
    ]
    names = [name for name, _ in counts.most_common(_MOST_NAMES) if is_name(name)]
    found = list(_divided(found, names))
    if is_document:
        return [Passage(_unescaped(it.text), it.speaker and _unescaped(it.speaker)) for it in found]
    return found


def _mostly(label: re.Pattern[str], text: str) -> bool:
    lines, paragraphs = text.split("\n"), re.split(r"\n[ \t]*\n", text.strip())
    for parts in (lines, paragraphs) if paragraphs[1:] or label is _TIMED else (lines,):
        marks = [bool(label.match(part)) for part in parts if part.strip()]
        if marks and 2 * sum(marks) + marks[0] > len(marks):
            return True
    return False


def _unlabelled(line: str, is_document: bool) -> tuple[Passage, Passage]:
    """The line if what starts it is a name, and the line if that is not."""
    if is_document and (label := _TIMED.match(line)):
        line, name = line[label.end() :], _name_in(label)
        if name:
            return Passage(line, name), Passage(line, name)
    if label := _NAMED.match(line):
        return Passage(line[label.end() :], _name_in(label)), Passage(line)
    return Passage(line), Passage(line)


def _name_in(label: re.Match[str]) -> str:
    return " ".join((label["bold"] or label["name"] or "").split())  # Word adds no-break spaces


def _divided(lines: Sequence[Passage], names: Sequence[str]) -> Iterator[Passage]:
    """Where lines were joined, or a known name was typed after a sentence or with a semicolon."""
    known = "|".join(map(re.escape, names)) or "(?!)"
    timed = rf"\s(?:\*\*)?({known})(?:\*\*)? {_CLOCK}"
    inner = re.compile(rf"{timed}|(?:^|(?<=[.?!]) )({known})[:;](?=\s)")
    for line in lines:
        first, *rest = inner.split(line.text)
        yield Passage(first, line.speaker)
        for first_form, second_form, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            yield Passage(text, first_form or second_form)


def _unescaped(markdown: str) -> str:
    return re.sub(r"\\([!-/:-@\[-`{-~])", r"\1", markdown)


def _paragraphs(path: Path) -> list[str]:
    """As they read once tracked changes are accepted. Tables are read row by row."""
    import docx

    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            size = sum(member.file_size for member in archive.infolist())
        body = docx.Document(content).element.body if size <= _LARGEST_DOCUMENT else None
        paragraphs = [] if body is None else body.xpath(".//w:p[not(ancestor::w:p)]")
    except Exception as error:  # zipfile, zlib, lxml and docx each have several of their own
        raise SpeechError(f"{path} is not a Word document, or is damaged or locked") from error
    if body is None:
        raise SpeechError(f"{path} unpacks to over {_LARGEST_DOCUMENT // 10**6} MB")
    # python-docx's own `text` passes over tracked insertions, which are the user's corrections.
    runs = ".//w:r[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:r)]"
    return ["".join(run.text for run in paragraph.xpath(runs)) for paragraph in paragraphs]
