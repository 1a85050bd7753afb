"""A user's own recordings, described by listings or by a text file for each."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data_tools import listings, sidecars, turns
from data_tools.corpus import Corpus, Request, innermost, keep_safe, source_split, split_named
from data_tools.labelling import label
from data_tools.lhotse import is_lhotse, read_lhotse
from data_tools.parquet import parquet_listing
from data_tools.sidecars import UNREAD, Sidecars, text_files
from data_tools.tables import NoHeaderError
from speech.audio.container import has_audio
from speech.audio.folders import audio_in
from speech.data.manifest import Utterance
from speech.data.screening import screen
from speech.errors import SpeechError

_Found = tuple[str, Utterance]  # after its split
_JSON = (".json", ".jsonl", ".gz")
# These list recordings at any depth. Another table does so only at the top, or in a split's folder.
_LISTS_ANYWHERE = re.compile(
    r"metadata\.csv|.*manifest.*\.json|.*\.(jsonl|jsonl\.gz|parquet)", re.I
)


def read(request: Request) -> Corpus:
    corpus: Corpus = {}
    said: dict[str, list[turns.Said]] = {}
    for number, path in enumerate(map(innermost, request.folders()), 1):
        prefix = f"{number}/" if len(request.sources) > 1 else ""  # sources may name clips alike
        source = _Source(path, prefix, request)
        for split, utterance in source.utterances():
            corpus.setdefault(split, []).append(utterance)
        said |= source.said
    return label(corpus, request, said) if request.label_with else corpus


class _Source:
    def __init__(self, path: Path, prefix: str, request: Request) -> None:
        self._path, self._prefix, self._request = path, prefix, request
        self._usual, self._rejects = source_split(path, request), request.rejects
        self._root = path if path.is_dir() else path.parent
        self._is_audio = path.is_file() and bool(has_audio(path))
        # Its text files that have not been read, each with the cause if one is known.
        self._unread = dict.fromkeys(text_files(path), "")
        self._listed_in: set[Path] = set()  # folders
        self.said: dict[str, list[turns.Said]] = {}  # of each text that has no times, by id

    def utterances(self) -> list[_Found]:
        """One without text is there only if a model is to label it."""
        listed = [] if self._is_audio else list(self._listed())
        untold = [(split, u) for split, u in listed if not u.text]
        untold += self._unlisted({os.path.abspath(u.path) for _, u in listed})
        found = [(split, u) for split, u in listed if u.text] + self._told(untold)
        for path, cause in self._unread.items():
            self._rejects.add("text files that were not read", cause or str(path))
        return found

    def _listed(self) -> Iterator[_Found]:
        found, manifests = list[listings.Listing](), list[Path]()
        for path in [self._path] if self._path.is_file() else self._possible_listings():
            try:
                if listing := self._listing(keep_safe(self._request, path)):
                    found.append(listing)
                else:
                    manifests.append(path)
            except NoHeaderError as error:
                if path == self._path or (split_named(path.stem) and path.suffix != ".json"):
                    raise
                self._unread[path] = str(error)
            else:
                self._unread.pop(path, None)
                self._listed_in.add(self._root if self._is_near(path) else path.parent)
        channels = {row.get("channel", "") for listing in found for _, row in listing.rows}
        for listing in found:
            below = listing.path.parent.relative_to(self._root).parts
            prefix = self._prefix + "".join(f"{name}/" for name in below)
            yield from listings.utterances(listing, prefix, self._split(listing.path), channels)
        if manifests and self._path.is_file() and "supervisions" in self._path.name:
            manifests += self._root.glob("*recordings*.json*")
        for path, utterance in read_lhotse(manifests, self._rejects):
            yield self._split(path), replace(utterance, id=self._prefix + utterance.id)

    def _possible_listings(self) -> list[Path]:
        return [
            path
            for path in self._unread
            if _LISTS_ANYWHERE.fullmatch(path.name)
            or (path.suffix.lower() in (".csv", ".tsv", ".json") and self._is_near(path))
        ]

    def _is_near(self, path: Path) -> bool:
        below = path.parent.relative_to(self._root).parts
        return not below or (len(below) == 1 and bool(split_named(*below)))

    def _listing(self, path: Path) -> listings.Listing | None:
        """None for one of Lhotse's, which are read together."""
        if (suffix := path.suffix.lower()) == ".parquet":
            return parquet_listing(path, self._request.output_dir / "audio")
        if suffix not in _JSON:
            return listings.table_listing(path)
        try:
            _, first = next(listings.json_records(path), ("", {}))
        except SpeechError as error:
            if suffix != ".json":
                raise
            raise NoHeaderError(str(error)) from error
        if "segments" in first:
            raise NoHeaderError(f"{path} is a transcript, which is read with its recording")
        if is_lhotse(first):
            return None
        return listings.record_listing(path, listings.json_records(path))

    def _split(self, listing: Path) -> str:
        """A program's file has its split among other words, as in train-00000-of-00002."""
        folders = listing.parent.relative_to(self._root).parts[::-1]
        if listing.suffix.lower() not in (*_JSON, ".parquet"):
            return split_named(listing.stem, *folders) or self._usual
        words = re.findall("[a-z]+", " ".join([listing.name, *folders]).lower())
        return split_named(*words) or self._usual

    def _unlisted(self, listed: set[str]) -> Iterator[_Found]:
        """A first folder named for a split is that split, and the next one down is the speaker."""
        if self._root in self._listed_in:
            return
        problems: list[str] = []
        unpacked = (self._request.output_dir / "audio").absolute()
        for path in [self._path] if self._is_audio else audio_in(self._path, problems):
            is_listed = os.path.abspath(path) in listed or path.parent.absolute() == unpacked
            if not (is_listed and self._listed_in) and self._listed_in.isdisjoint(path.parents):
                *above, _ = path.relative_to(self._root).parts
                name = self._prefix + path.relative_to(self._root).as_posix()
                split = split_named(*above[:1])
                speaker = next(iter(above[1:] if split else above), None)
                yield split or self._usual, Utterance(name, path, 0, "", speaker=speaker)
        if problems:
            raise SpeechError(problems[0])

    def _told(self, untold: Sequence[_Found]) -> list[_Found]:
        """With the text of their own files. No model labels what seems to have one."""
        folders = {u.path.parent for _, u in untold if self._path.is_file()}
        beside = [path for folder in sorted(folders) for path in text_files(folder, deep=False)]
        files = [*self._unread, *(path for path in beside if path != self._path)]
        whole = list(dict.fromkeys(u.path for _, u in untold if u.offset_s is None))
        own = Sidecars(whole, files, self._rejects)
        self._unread = {
            p: own.unread[p] or why for p, why in self._unread.items() if p in own.unread
        }
        claims, found = own.claims() if self._request.label_with else {}, []
        for split, utterance in untold:
            path, name = utterance.path, utterance.id
            claim = claims.get(sidecars.key(path.stem)) or claims.get(sidecars.key(path.name))
            if path in own.texts and utterance.offset_s is None:
                found += [(split, piece) for piece in self._pieces(utterance, own)]
            elif cause := own.broken.get(path) or claim:
                self._rejects.add(UNREAD, f"{name} ({cause})")
            elif self._request.label_with:
                found.append((split, utterance))
            else:
                self._rejects.add("with no text", name)
        return found

    def _pieces(self, whole: Utterance, own: Sidecars) -> Iterator[Utterance]:
        text = own.texts[whole.path]
        whole = replace(whole, labelled_by=text.model)
        scope = whole.id if len(own.texts) > 1 or self._prefix else ""
        if not (said := text.said(own.names)):
            self._rejects.add("with only notes for text", whole.id)
        elif text.timed:
            for measured in screen([replace(whole, speaker=None)], self._rejects, preparing=True):
                for piece in text.pieces(measured, own.names, self._rejects):
                    speaker = turns.speaker_in(scope, piece.speaker)
                    yield replace(piece, speaker=speaker or whole.speaker)
        else:
            said = [part._replace(speaker=turns.speaker_in(scope, part.speaker)) for part in said]
            self.said[whole.id], (speaker, *others) = said, {part.speaker for part in said}
            speaker = whole.speaker if others else speaker or whole.speaker
            yield replace(whole, text=turns.joined(said), speaker=speaker)
