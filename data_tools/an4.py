"""Carnegie Mellon's AN4 (Acero, 1993): spelled names, addresses and numbers."""

import re

from data_tools.corpus import Corpus, Request, find_one
from data_tools.download import Archive
from speech.data.manifest import Utterance
from speech.errors import SpeechError
from speech.files import numbered_lines

ARCHIVE = Archive(
    "https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.tar.gz",
    "files:c50d1879e2b2285116afcad670ec60371ff3bdec4206b62dd6ada95e108c9f0a",
)
_LINE = re.compile(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\S+)\)")


def read(request: Request) -> Corpus:
    etc = find_one(request.folders([ARCHIVE]), "etc/an4_train.transcription").parent
    corpus: Corpus = {"train": [], "test": []}
    for split, utterances in corpus.items():
        listed = (line for _, line in numbered_lines(etc / f"an4_{split}.fileids"))
        files = {line.rpartition("/")[2]: line for line in listed}
        for place, line in numbered_lines(etc / f"an4_{split}.transcription"):
            match = _LINE.fullmatch(line)
            if not match or match[2] not in files:
                raise SpeechError(f"{place}: expected text and then a listed (id)")
            path = etc.parent / "wav" / f"{files[match[2]]}.wav"
            if not path.exists() and path.with_suffix(".sph").exists():  # the older release
                path = path.with_suffix(".sph")
            text = match[1].strip().lower()
            utterances.append(Utterance(match[2], path, 0, text, speaker=path.parent.name))
    return corpus
