"""LibriSpeech (Panayotov et al., 2015) and Mini LibriSpeech: read audiobooks."""

from collections.abc import Iterator
from pathlib import Path

from data_tools.corpus import SPLITS, Corpus, Request, find
from data_tools.download import Archive
from speech.cli.console import report
from speech.data.manifest import Utterance
from speech.errors import SpeechError
from speech.files import numbered_lines

_SHA256 = {
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "train-clean-360": "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
    "train-other-500": "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    "test-other": "d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29",
}
_MINI_MD5 = {
    "train-clean-5": "5df7d4e78065366204ca6845bb08f490",
    "dev-clean-2": "6d7ab67ac6a1d2c993d050e16d61080d",
}
_SITE = "https://www.openslr.org/resources"
ARCHIVES = {
    **{part: Archive(f"{_SITE}/12/{part}.tar.gz", f"sha256:{d}") for part, d in _SHA256.items()},
    **{part: Archive(f"{_SITE}/31/{part}.tar.gz", f"md5:{d}") for part, d in _MINI_MD5.items()},
}


def read(request: Request) -> Corpus:
    return _read(request, list(_SHA256))


def read_mini(request: Request) -> Corpus:
    return _read(request, list(_MINI_MD5))


def _read(request: Request, usual: list[str]) -> Corpus:
    """The parts asked for, or else the usual and renamed ones, or else whichever are there."""
    if unknown := [part for part in request.parts if part not in ARCHIVES]:
        raise SpeechError(f"there is no part {unknown[0]}; there are {', '.join(ARCHIVES)}")
    folders = request.folders([ARCHIVES[part] for part in request.parts or usual])
    present: dict[str, list[Path]] = {}
    for listing in find(folders, "*/*/*.trans.txt"):
        present.setdefault(listing.resolve().parents[2].name, []).append(listing)
    if missing := [part for part in request.parts if part not in present]:
        raise SpeechError(
            f"the sources have no {missing[0]}, only {', '.join(present) or 'other files'}"
        )
    corpus: Corpus = {}
    for split in SPLITS:
        # A folder that has been renamed can only be taken for training.
        parts = [p for p in request.parts or present if _split_of(p) == split]
        own = [part for part in parts if part in usual or part not in ARCHIVES]
        chosen = parts if request.parts else own or parts
        if others := [part for part in parts if part not in chosen]:
            report(f"warning: not reading {', '.join(others)}; name every part you want in --parts")
        if chosen:
            corpus[split] = [u for part in chosen for path in present[part] for u in _chapter(path)]
    if not corpus:
        raise SpeechError("the sources have no PART/SPEAKER/CHAPTER/*.trans.txt")
    return corpus


def _split_of(part: str) -> str:
    return next((split for split in SPLITS if part.startswith(split)), "train")


def _chapter(listing: Path) -> Iterator[Utterance]:
    for _, line in numbered_lines(listing):
        name, _, text = line.partition(" ")
        path = listing.with_name(f"{name}.flac")
        yield Utterance(name, path, 0, text.lower(), speaker=name.partition("-")[0])
