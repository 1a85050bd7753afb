"""Pairing recordings with the text files that have their names, and naming the files left over."""

import os
import re
import unicodedata
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data_tools import turns
from data_tools.transcripts import SUFFIXES, NoTranscriptError, OwnText, read_own_text
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.files import read_text
from speech.provenance import Output, file_mark
from speech.text.words import is_unspaced

UNREAD = "with text that was not read"
_OTHER_TEXT = """.csv .tsv .jsonl .parquet .md .xml .yaml .yml .docx .doc .odt .rtf .pdf .xlsx .xls
    .ods .textgrid .eaf .cha .trs .stm .ctm .sbv .ttml .lrc .sub .arrow"""
_TEXT = (*SUFFIXES, *_OTHER_TEXT.split(), ".json.gz", ".jsonl.gz")
_NEVER_SAID = re.compile(r"[.~].*|(readme|licen[cs]e|credits)(\.\w+)?|.*\.info\.json", re.I)
_LANGUAGE = re.compile(r"\.[a-z]{2}([-_]\w+)?$")  # as in talk.en-GB.srt
_PHRASE = re.compile(r"[^\W\d]+,? [^\W\d]+,? [^\W\d]")


def text_files(folder: Path, *, deep: bool = True) -> Iterator[Path]:
    """Whatever may hold transcripts. What `speech prepare` wrote is its result, and no source."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if deep and not name.startswith((".", "__")))
        ours = {"left-out.txt", "train.jsonl", "dev.jsonl", "test.jsonl"}
        for name in sorted(set(names) - ours if ours <= set(names) else names):
            is_text = name.lower().endswith(_TEXT) and not _NEVER_SAID.fullmatch(name)
            if is_text and os.path.isfile(path := Path(parent, name)):
                yield path


class Sidecars:
    """The text of each of `recordings`, from among `files`."""

    def __init__(self, recordings: Sequence[Path], files: Iterable[Path], rejects: Rejects) -> None:
        self._rejects = rejects
        self.unread = dict.fromkeys(files, "")  # each with the cause, if one is known
        self.broken: dict[Path, str] = {}  # recordings whose text cannot be read, and why
        read = {audio: self._read(audio, own) for audio, own in self._paired(recordings)}
        texts = (text.text for own in read.values() for text in own.values() if text.has_labels)
        self.names = turns.recurring_names(texts)
        self.texts = {audio: self._choose(own) for audio, own in read.items() if own}

    def claims(self) -> dict[str, Path]:
        """For the `key` of a recording's name, an unread file that seems to hold its text."""
        found: dict[str, Path] = {}
        for path in self.unread:
            name = key(path.name)
            found |= {name[: end.start()]: path for end in re.finditer(r"[._ -]", name)}
            with suppress(SpeechError, OSError, zipfile.BadZipFile, zlib.error):
                for line in filter(_has_phrase, key(_searchable(path)).split("\n")):
                    # A plain word is a name only where it opens the line or fills a cell.
                    words = enumerate(re.findall(r"[\w.-]+", line))
                    cells = [word for place, word in words if not (place and word.isalpha())]
                    cells += re.split(r'[/\\,;|\t"]', line)
                    found |= {cell.strip(): path for cell in cells}
        return found

    def _paired(self, recordings: Sequence[Path]) -> Iterator[tuple[Path, list[Path]]]:
        """A file beside the recording comes first, then one with a language, then one elsewhere."""
        beside, tagged = (defaultdict[tuple[Path, str], list[Path]](list) for _ in range(2))
        anywhere = defaultdict[str, list[Path]](list)
        for path in (path for path in self.unread if path.suffix.lower() in SUFFIXES):
            beside[path.parent, stem := key(path.stem)].append(path)
            anywhere[stem].append(path)
            if tag := _LANGUAGE.search(stem):
                tagged[path.parent, stem[: tag.start()]].append(path)
        stems = Counter(key(audio.stem) for audio in recordings)
        for audio in recordings:
            place = audio.parent, (stem := key(audio.stem))
            found = beside[place] + beside[audio.parent, key(audio.name)]
            if not found and len({path.stem for path in tagged[place]}) == 1:
                found = tagged[place]
            if not found and stems[stem] == len({path.parent for path in anywhere[stem]}) == 1:
                found = anywhere[stem]
            yield audio, found

    def _read(self, audio: Path, paths: Collection[Path]) -> dict[Path, OwnText]:
        """The one that is likeliest to have been corrected comes first."""
        mark = file_mark(audio) if paths else ""
        ours = {path for path in paths if not Output(path, [mark]).clash()}
        texts: dict[Path, OwnText] = {}
        for path in sorted(paths, key=lambda path: (path in ours, -path.stat().st_mtime)):
            try:
                text = read_own_text(path, transcribed=path in ours)
            except (SpeechError, OSError) as error:
                self.unread[path] = str(error)
                if not texts and not isinstance(error, NoTranscriptError):
                    self.broken[audio] = str(error)
                    return {}
            else:
                self.unread.pop(path, None)
                texts |= {path: text} if text.text.strip() else {}
        return texts

    def _choose(self, texts: dict[Path, OwnText]) -> OwnText:
        first, *others = texts
        letters = {path: text.letters(self.names) for path, text in texts.items() if others}
        same = [path for path in texts if letters.get(path) == letters.get(first)]
        for path in (path for path in others if path not in same):
            cause = "text files that differ from a later one, which was read"
            self._rejects.add(cause, f"{path} ({first.name})")
        # JSON alone has channels, and knows which words were not heard.
        best = max(same, key=lambda path: (bool(texts[path].timed), path.suffix == ".json"))
        return replace(texts[best], model=texts[first].model and texts[best].model)


def key(name: str) -> str:
    """The same for the spellings that a copy between systems may give a name."""
    return unicodedata.normalize("NFC", name).casefold()


def _searchable(path: Path) -> str:
    """A spreadsheet or a document is zipped XML, each part of which becomes one line."""
    if not zipfile.is_zipfile(path):
        return "" if path.suffix.lower() in (".parquet", ".arrow", ".pdf") else read_text(path)
    with zipfile.ZipFile(path) as archive:
        parts = (archive.read(name) for name in archive.namelist() if name.endswith(".xml"))
        return b"\n".join(re.sub(rb"<[^<>]*>|\n", b"\t", part) for part in parts).decode(
            errors="replace"
        )


def _has_phrase(line: str) -> bool:
    return bool(_PHRASE.search(line)) or is_unspaced(line)
