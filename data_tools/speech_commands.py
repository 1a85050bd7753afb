"""Speech Commands v0.02 (Warden, 2018): a folder of one-second clips for each word."""

from data_tools.corpus import Corpus, Request, find
from data_tools.download import Archive
from speech.data.manifest import Utterance
from speech.errors import SpeechError
from speech.files import numbered_lines

ARCHIVE = Archive(
    "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
    "sha256:af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
)
_LISTS = {"dev": "validation_list.txt", "test": "testing_list.txt"}


def read(request: Request) -> Corpus:
    clips = find(request.folders([ARCHIVE]), "*/*_nohash_*.wav")
    if not clips:
        raise SpeechError("the sources have no WORD/SPEAKER_nohash_N.wav")
    splits = {
        name: split
        for root in {clip.parent.parent for clip in clips}
        for split, listing in _LISTS.items()
        if (root / listing).exists()
        for _, name in numbered_lines(root / listing)
    }
    corpus: Corpus = {}
    for clip in clips:
        word, speaker = clip.parent.name, clip.name.partition("_nohash_")[0]
        name = f"{word}/{clip.name}"
        if word.startswith("_"):  # such as _unknown_
            request.rejects.add("whose word is not given", name)
            continue
        utterance = Utterance(name, clip, 0, word, speaker=speaker)
        corpus.setdefault(splits.get(name, "train"), []).append(utterance)
    return corpus
