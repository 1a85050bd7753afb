"""Times for a transcript that already exists, however long it is.

Runs of words that the head spelled right tie the text to the audio. Only the short stretches
between them are aligned frame by frame, and the frames wait on disk meanwhile.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import torch
from rapidfuzz.distance import LCSseq, Levenshtein

from speech.audio.framing import Framer
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.decoding.ctc import BLANK
from speech.decoding.placement import Frames
from speech.engines.ctc_times import LEVEL_S, Heard, Sound, hear
from speech.formats.segments import Word
from speech.models.birnn.model import BiRNN
from speech.text.spoken import readings
from speech.text.words import bare

_WINDOW_S = 15
_CONTEXT_SHARE = 0.07  # at each end of a window, which is heard and not kept
_TIE_WORDS = 4  # fewer in a row match by chance
_FEWEST_WORDS = 12  # in a stretch
_MOST_CELLS = 2_000_000  # frames times words in a stretch, which bounds its memory
_MOST_PAIRS = 400_000_000  # of words, for the exact search, which keeps a bit for each
_DOUBTFUL, _UNHEARD = 0.02, 0.001  # confidences
_SHORT_WORD = 4

_Tie = tuple[int, int]  # a word, and a frame just before it


@dataclass(frozen=True, slots=True)
class AlignedWord(Word):
    missing: bool


def written_words(text: str) -> list[str]:
    """Each after a space, with any punctuation that stands alone."""
    words: list[str] = []
    opening = ""
    for part in text.split():
        if readings(part)[0]:
            words.append(f"{opening} {part}")
            opening = ""
        elif words:
            words[-1] += f" {part}"
        else:
            opening += f" {part}"
    return words


def align(
    model: BiRNN, recording: Recording, words: Sequence[str], on_progress: Callable[[], object]
) -> list[AlignedWord]:
    frame_s, aligned = model.config.front_end.frame_ms / 1000, []
    width = len(model.vocabulary)
    with tempfile.TemporaryFile() as spool:
        paths = [np.zeros(0, np.int32)]
        for frames in _frames(model, recording):
            spool.write(frames.astype(np.float16).tobytes())
            paths.append(frames[:, :width].argmax(1).astype(np.int32))
            on_progress()
        path = np.concatenate(paths)
        ties = [(0, 0), *_ties(words, _heard_words(model, path)), (len(words), len(path))]
        for (first, start), (last, stop) in _stretches(ties):
            rows, texts = (
                _read(spool, start, stop, width + round(frame_s / LEVEL_S)),
                words[first:last],
            )
            heard = Heard(rows[:, :width], rows[:, width:].ravel(), model.vocabulary, frame_s)
            places = heard.find(texts)
            for text, where, span_s in zip(texts, places, heard.spans(places), strict=True):
                start_s, end_s = (
                    round(min(start * frame_s + t, recording.duration_s), 3) for t in span_s
                )
                confidence = where.confidence if where else 0
                aligned.append(
                    AlignedWord(text, start_s, end_s, confidence, confidence < _DOUBTFUL)
                )
    return list(_excused(aligned))


def _excused(words: Sequence[AlignedWord]) -> Iterator[AlignedWord]:
    """A short word between two good ones is often only slurred, so it needs less confidence."""
    for index, word in enumerate(words):
        alone = sum(near.missing for near in words[max(0, index - 1) : index + 2]) == 1
        slurred = alone and len(bare(word.word)) <= _SHORT_WORD and word.probability >= _UNHEARD
        yield replace(word, missing=False) if word.missing and slurred else word


def _frames(model: BiRNN, recording: Recording) -> Iterator[Frames]:
    """Each frame's log-probabilities, followed by its levels."""
    rate = model.features.sample_rate
    hop = rate * model.config.front_end.frame_ms // 1000
    window = int(min(_WINDOW_S, model.config.longest_clip_s) * rate) // hop
    context = round(window * _CONTEXT_SHARE)

    def frames_of(samples: Samples) -> Frames:
        samples = np.pad(samples, (0, -len(samples) % hop))
        (heard,) = hear(model, [Sound.of(model.features(torch.from_numpy(samples)), samples, rate)])
        return np.hstack([heard.frames, heard.levels_db.reshape(len(heard.frames), -1)])

    framer, done = Framer(window * hop, 2 * context * hop), 0
    for block in recording.blocks(rate):
        for samples in framer.feed(block[:, 0]):
            yield frames_of(samples)[done : window - context]
            done = context
    if len(framer.rest):
        yield frames_of(framer.rest)[done:]


def _read(spool: IO[bytes], start: int, stop: int, width: int) -> Samples:
    spool.seek(2 * width * start)
    stored = np.frombuffer(spool.read(2 * width * (stop - start)), np.float16)
    return stored.reshape(-1, width).astype(np.float32)


def _heard_words(model: BiRNN, path: np.ndarray) -> list[tuple[str, int]]:
    """Each word of the best path, and a frame between it and the word before."""
    frames = np.flatnonzero((path != BLANK) & (np.diff(path, prepend=BLANK) != 0)).tolist()
    words: list[tuple[str, int]] = []
    before = 0
    for frame, piece in zip(frames, model.vocabulary.pieces(path[frames].tolist()), strict=True):
        if piece.startswith(" ") or not words:
            words.append(("", (before + frame + 1) // 2))
        words[-1], before = (words[-1][0] + piece.strip(), words[-1][1]), frame
    return words


def _ties(words: Sequence[str], heard: list[tuple[str, int]]) -> Iterator[_Tie]:
    said = [(part, index) for index, word in enumerate(words) for part in readings(word)[0].split()]
    numbers: dict[tuple[str, str], int] = {}
    # Pairs, since single words would also match all through a passage that only one side has.
    left, right = (
        [numbers.setdefault((a, b), len(numbers)) for (a, _), (b, _) in itertools.pairwise(side)]
        for side in (said, heard)
    )
    measure = LCSseq if len(left) * len(right) <= _MOST_PAIRS else Levenshtein
    last = 0
    for block in measure.editops(left, right).as_matching_blocks():
        for step in range(_TIE_WORDS // 2, block.size + 2 - _TIE_WORDS // 2):
            index = said[block.a + step][1]
            if index - last >= _FEWEST_WORDS and index != said[block.a + step - 1][1]:
                last = index
                yield index, heard[block.b + step][1]


def _stretches(ties: Sequence[_Tie]) -> Iterator[tuple[_Tie, _Tie]]:
    for (first, start), (last, stop) in itertools.pairwise(ties):
        if (last - first) * (stop - start) <= _MOST_CELLS:
            yield (first, start), (last, stop)
        else:  # nothing matches for many minutes, so there is no better place to cut
            middle = (first + last) // 2, (start + stop) // 2
            yield from _stretches([(first, start), middle, (last, stop)])
