"""Finding words frame by frame in a CTC head's output, which waits on disk meanwhile."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from speech.audio.resampling import Samples
from speech.decoding.ctc import BLANK
from speech.decoding.placement import place
from speech.engines.ctc_times import LEVEL_S, CtcFrames
from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.text.script import Written
from speech.text.spoken import readings
from speech.text.words import bare
from speech.transcribe.aligning.anchors import seed_at, written_seeds
from speech.transcribe.aligning.hearing import LONGEST_WORD, Hearing, Match, romanised

_WINDOW_S = 15
_CONTEXT_SHARE = 0.07  # at each end of a window, which is heard and not kept
_DOUBTFUL, _UNHEARD = 0.02, 0.001  # confidences
_SHORT_WORD = 4
_SPOKEN_LETTERS = 10  # in a window; fewer are too few to tell its language by
_FOREIGN_ODDS = 4
_FOREIGN_SHARE, _FOREIGN_WINDOWS = 0.2, 2  # of those with speech, before the head is given up
_DOUBT_S = 600  # of audio, which is held in memory until the language is settled


class FrameHearing(Hearing):
    """Windows are cut by the clock and not by the VAD, which would pass over singing."""

    agreement = 0.3

    def __init__(self, model: ScheduledEngine, spool: IO[bytes], language: str) -> None:
        self._model, self._spool, self._rate = model, spool, model.engine.sample_rate
        self.language = language
        self.letters, self.cuts_s = "", np.zeros(0)
        # A moment of silence shows the head's vocabulary and frame rate.
        (self._like,) = model.ctc_frames(model.encode([np.zeros(self._rate // 4, np.float32)]))

    def listen(self, blocks: Iterator[Samples], doubted: Sequence[Written]) -> list[Samples] | None:
        """Hear all of `blocks`, or give back those taken if much of them is in another language.

        That is only asked given the `doubted` text, and of windows that have none of its words.
        """
        seeds = {seed for *_, seed in written_seeds([self.spelling(w.text) for w in doubted])}
        held: list[Samples] | None = [] if doubted else None

        def holding() -> Iterator[Samples]:
            nonlocal held
            length = 0
            for block in blocks:
                if (length := length + len(block)) > _DOUBT_S * self._rate:
                    held = None
                if held is not None:
                    held.append(block)
                yield block

        paths, spoken, foreign = [np.zeros(0, np.int32)], 0, 0
        for clip, heard in self._windows(holding()):
            levels_db = heard.levels_db.reshape(len(heard.frames), -1)
            self._spool.write(np.hstack([heard.frames, levels_db]).astype(np.float16).tobytes())
            paths.append(heard.frames.argmax(1).astype(np.int32))
            if held and len(letters := romanised(heard.text)) >= _SPOKEN_LETTERS:
                spoken += 1
                if sum(seed_at(letters, at) in seeds for at in range(len(letters))) < 2:
                    (odds,) = self._model.detect_language([clip])
                    foreign += max(odds.values()) > _FOREIGN_ODDS * odds[self.language or ""]
                if foreign >= max(_FOREIGN_WINDOWS, _FOREIGN_SHARE * spoken):
                    break
        self._read_letters(np.concatenate(paths))
        return held if not spoken or foreign >= _FOREIGN_SHARE * spoken else None

    def spelling(self, word: str) -> str:
        return romanised(readings(word[:LONGEST_WORD])[0])

    def match(self, words: Sequence[Written], start_s: float, stop_s: float) -> list[Match | None]:
        like = self._like
        first, stop = round(start_s / like.frame_s), round(stop_s / like.frame_s)
        tokens = len(like.vocabulary)
        width = tokens + round(like.frame_s / LEVEL_S)
        self._spool.seek(2 * width * first)
        stored = np.frombuffer(self._spool.read(2 * width * max(0, stop - first)), np.float16)
        rows = stored.reshape(-1, width).astype(np.float32)
        heard = replace(like, frames=rows[:, :tokens], levels_db=rows[:, tokens:].ravel())
        spelled = heard.spell([word.text[:LONGEST_WORD] for word in words])
        joined = [index for index, word in enumerate(words) if index and not word.starts_sentence]
        places, at_s = place(heard.frames, spelled, joined), first * like.frame_s
        missing = _missing(words, [where.confidence if where else 0 for where in places])
        return [
            Match(at_s + span_s[0], at_s + span_s[1], where.confidence, flag) if where else None
            for where, span_s, flag in zip(places, heard.spans(places), missing, strict=True)
        ]

    def _windows(self, blocks: Iterator[Samples]) -> Iterator[tuple[EncodedClip, CtcFrames]]:
        """Each window as the engine encoded it, and the frames that are its own."""
        model, hop = self._model, round(self._rate * self._like.frame_s)
        window = int(min(_WINDOW_S, model.engine.longest_clip_s) * self._rate) // hop
        context = round(window * _CONTEXT_SHARE)

        def cut() -> Iterator[tuple[Samples, slice]]:
            held, done = np.zeros(0, np.float32), 0
            for block in blocks:
                held = np.concatenate([held, block])
                while len(held) > window * hop:
                    yield held[: window * hop], slice(done, window - context)
                    held, done = held[(window - 2 * context) * hop :], context
            if len(held):
                yield np.pad(held, (0, -len(held) % hop)), slice(done, None)

        windows, count = cut(), model.batch_size(_WINDOW_S)
        while batch := list(itertools.islice(windows, count)):
            clips = model.encode([samples for samples, _ in batch])
            for clip, heard, (_, own) in zip(clips, model.ctc_frames(clips), batch, strict=True):
                levels_db = heard.levels_db.reshape(len(heard.frames), -1)[own].ravel()
                yield clip, replace(heard, frames=heard.frames[own], levels_db=levels_db)

    def _read_letters(self, path: np.ndarray[Any, Any]) -> None:
        like = self._like
        frames = np.flatnonzero((path != BLANK) & (np.diff(path, prepend=BLANK) != 0))
        spellings = list(map(romanised, like.vocabulary.pieces(range(len(like.vocabulary)))))
        frames = frames[np.array(list(map(bool, spellings)))[path[frames]]]
        pieces = [spellings[token] for token in path[frames].tolist()]
        self.letters = "".join(pieces)
        self.cuts_s = np.full(len(self.letters), np.nan)
        starts = np.cumsum([0, *map(len, pieces)])[:-1]
        self.cuts_s[starts] = (frames + np.append(0, frames)[:-1] + 1) // 2 * like.frame_s


def _missing(words: Sequence[Written], confidences: list[float]) -> Iterator[bool]:
    """A short word between two good ones is often only slurred, so it needs less confidence."""
    for index, (word, confidence) in enumerate(zip(words, confidences, strict=True)):
        alone = sum(near < _DOUBTFUL for near in confidences[max(0, index - 1) : index + 2]) == 1
        slurred = alone and len(bare(word.text)) <= _SHORT_WORD
        yield confidence < (_UNHEARD if slurred else _DOUBTFUL)
