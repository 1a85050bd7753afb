"""The CMU Pronouncing Dictionary: American English words and their phones, here without stress."""

import re

from data_tools.corpus import Pairs, Request, find_one
from data_tools.download import Archive
from speech.data.pairs import Pair
from speech.files import numbered_lines

_SITE = (
    "https://raw.githubusercontent.com/cmusphinx/cmudict/0f8072f814306c5ee4fbf992ed853601b12c01f9"
)
_SHA256 = "81917843c7f44ce2b094ac63873c2c7a4cf802040792c455ba3ca406891c3d22"
FILE = Archive(f"{_SITE}/cmudict.dict", f"sha256:{_SHA256}")


def read(request: Request) -> Pairs:
    """A word's pronunciations are one pair, so none of them can leak into another split."""
    folders = request.folders([FILE])
    path = folders[0] if folders[0].is_file() else find_one(folders, "cmudict.dict")
    words: dict[str, dict[str, None]] = {}
    for _, line in numbered_lines(path):
        entry, *phones = line.partition(" #")[0].split()
        word = re.sub(r"\(\d+\)$", "", entry).lower()
        if re.fullmatch(r"[a-z]+('[a-z]+)*", word):
            words.setdefault(word, {})[" ".join(phone.rstrip("012") for phone in phones)] = None
        else:
            request.rejects.add("that are not plain words", entry)
    return {"train": [Pair(word, word, tuple(ways)) for word, ways in words.items()]}
