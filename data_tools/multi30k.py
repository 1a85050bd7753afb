"""Multi30k (Elliott et al., 2016): picture captions in English and German."""

import gzip
import random
import zlib
from pathlib import Path

from data_tools.corpus import Pairs, Request, find
from data_tools.download import Archive
from data_tools.pair_manifests import cleaned
from speech.data.pairs import Pair
from speech.errors import SpeechError

_SITE = (
    "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a"
)
_SHA256 = {
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
}
FILES = [Archive(f"{_SITE}/data/task1/raw/{n}.gz", f"sha256:{d}") for n, d in _SHA256.items()]
_STEMS = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
_SMALL = {"train": 4000, "dev": 500, "test": 500}


def read(request: Request) -> Pairs:
    folders, corpus = request.folders(FILES), {}
    for split, stem in _STEMS.items():
        english, german = (_lines(folders, f"{stem}.{language}") for language in ("en", "de"))
        if len(english) != len(german):
            raise SpeechError(f"{stem} has {len(english)} English lines and {len(german)} German")
        rows = enumerate(zip(english, german, strict=True), 1)
        corpus[split] = [Pair(f"{stem}:{n}", source, (target,)) for n, (source, target) in rows]
    return corpus


def read_small(request: Request) -> Pairs:
    """A fixed random sample of each split."""
    corpus, chance = cleaned(read(request), request.rejects), random.Random(0)
    return {s: chance.sample(corpus[s], min(n, len(corpus[s]))) for s, n in _SMALL.items()}


def _lines(folders: list[Path], name: str) -> list[str]:
    found = find(folders, name) or find(folders, f"{name}.gz")
    if not found:
        raise SpeechError(f"the sources have no {name} or {name}.gz")
    path = next((path for path in found if "task1" in path.parts), found[0])
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return content.decode("utf-8-sig").rstrip().split("\n")
    except (EOFError, UnicodeDecodeError, zlib.error, gzip.BadGzipFile) as error:
        raise SpeechError(f"{path} is damaged: {error}") from error
