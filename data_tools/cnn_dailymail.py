"""CNN and Daily Mail stories (Hermann et al., 2015), with their highlights as the summary."""

import hashlib

from data_tools.corpus import Pairs, Request, find
from speech.data.pairs import Pair
from speech.errors import SpeechError
from speech.files import numbered_lines, read_text
from speech.text.words import ends_sentence

_LISTS = {"train": "all_train.txt", "dev": "all_val.txt", "test": "all_test.txt"}


def read(request: Request) -> Pairs:
    """The usual splits if the sources hold their lists of addresses, whose SHA-1 names a story."""
    folders = request.folders()
    splits = {
        hashlib.sha1(address.encode()).hexdigest(): split
        for split, name in _LISTS.items()
        for listing in find(folders, name)
        for _, address in numbered_lines(listing)
    }
    corpus: Pairs = {}
    for path in find(folders, "*.story"):
        article, *highlights = map(_sentences, read_text(path).split("@highlight"))
        pair = Pair(path.stem, article, (" ".join(highlights),))
        corpus.setdefault(splits.get(path.stem, "train"), []).append(pair)
    if not corpus:
        raise SpeechError("the sources have no .story files")
    return corpus


def _sentences(text: str) -> str:
    """Captions and highlights have no full stops, and would run into each other."""
    lines = filter(None, map(str.strip, text.split("\n")))
    return " ".join(line if ends_sentence(line) else f"{line}." for line in lines)
