"""Transcribing speech as it is spoken.

The last few seconds are decoded again at every step. A word becomes final once two steps in a row
agree on it and enough audio has followed it, or once the speaker pauses. The first of those rules
is LocalAgreement (Liu, Spanakis and Niehues, 2020).
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from speech.audio.conversion import LiveInput
from speech.audio.endpointing import Endpointer, Utterance
from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, Vad, frames_in
from speech.engines.scheduled import ScheduledEngine
from speech.errors import SpeechError
from speech.formats.events import Final, Partial
from speech.formats.segments import Segment, Word
from speech.formats.transcript import Transcript
from speech.notices import Notice
from speech.text.words import bare, ends_sentence
from speech.transcribe.assembly import sentences
from speech.transcribe.chunking import LONG_PAUSE, MARGIN, MAX_CHUNK_S, MIN_SPEECH, Chunk
from speech.transcribe.languages import LanguageFollower, Spoken
from speech.transcribe.options import Options
from speech.transcribe.recognition import examine, recognize
from speech.transcribe.stitching import continuation
from speech.transcribe.unclear import UnclearSpeech

_STEP_S = 0.45  # of new audio between decodings; shorter shows words sooner, and costs more
_PAUSE = Endpointer(pause_s=0.45)  # makes every word final; shorter breaks more sentences in two
_LOOKAHEAD_S = 0.9  # that must follow a word, since the model hears the edge of a clip badly
_PATIENCE_S = 3.0  # after which a word is final even if the model still wavers
_SKIP_S = 0.4  # words that were shown in a gap this long are kept, if the model now skips them
_WINDOW_S = 9.0  # a longer window is cut back
_CONTEXT_SHARE = 0.28  # the least of it that is cut off, and the least that final words then fill


class LiveSession:
    """One stream of speech; get one from `Recognizer.live`. It starts no thread and reads no clock.

    A call to `feed` decodes once for every 20 s or less that it is given. So a caller that falls
    behind catches up by passing all the audio that has arrived in one call.
    """

    def __init__(self, model: ScheduledEngine, options: Options, sample_rate: float) -> None:
        if not (options.selection.mono and options.selection.vad) or options.speakers.count:
            raise SpeechError("a live session mixes the channels, uses the VAD and has no speakers")
        self._model, self._decoding, engine = model, options.decoding, model.engine
        self._input, self._vad = LiveInput(sample_rate, engine.sample_rate), Vad(engine.sample_rate)
        self._longest = frames_in(min(engine.longest_clip_s, MAX_CHUNK_S))
        self._window_s = min(_WINDOW_S, engine.longest_clip_s / 2)
        self._follower = LanguageFollower(options.decoding.language)
        self._unclear = UnclearSpeech(engine.engine_for(self._decoding).capabilities.foreign_advice)
        self._warnings: list[Notice] = []
        self._window = Chunk.empty(0, engine.sample_rate)
        self._decoded_s = self._closed_s = 0.0  # the last step's end, and the last utterance's
        self._context: list[Word] = []  # the final words in the window
        self._tentative: list[Word] = []
        self._said: list[Segment] = []
        self._shown = self._language = ""

    @property
    def speaking(self) -> bool:
        """Whether there is speech whose words are not all final."""
        return bool(self._open_speech())

    def feed(self, samples: Any) -> list[Partial | Final]:
        """The events that follow from more audio, (T,) or (T, channels), of floats or integers."""
        return self._advance(self._input.feed(samples), last=False)

    def finish(self) -> list[Partial | Final]:
        """The events that the end of the stream brings. Every word is then final."""
        return self._advance(self._input.finish(), last=True)

    def transcript(self) -> Transcript:
        """All that is final so far."""
        segments = tuple(
            segment
            for language, run in itertools.groupby(self._said, lambda said: said.language)
            for segment in sentences([word for said in run for word in said.words], None, language)
        )
        duration_s = round(self._window.end_s, 3)
        return Transcript(segments, self._follower.commonest, duration_s, tuple(self._warnings))

    def _advance(self, samples: Samples, *, last: bool) -> list[Partial | Final]:
        self._window = self._window.extended(samples, *self._vad.feed(samples, last=last))
        finals: list[Final] = []
        while True:
            self._drop_silence()
            length = len(self._window.speech)
            stop = min(length, self._longest)
            heard = [utterance for utterance in self._open_speech() if utterance.start < stop]
            ended = [it.end for it in heard if it.end <= stop and (last or it.ended)]
            if ended:
                finals += self._close(ended[-1])
            elif heard and length > stop:
                finals += self._step(stop, patience_s=2 * _LOOKAHEAD_S)
            else:
                if heard and self._window.end_s - self._decoded_s >= _STEP_S:
                    finals += self._step(stop, _PATIENCE_S)
                break
        text = _text(self._tentative).rstrip(".…-")  # which the model puts at any clip's end
        changed = text != ("" if finals else self._shown)
        self._shown = text
        return [*finals, Partial(text)] if changed else [*finals]

    def _open_speech(self) -> list[Utterance]:
        """The utterances that have not been closed, in frames of the window."""
        return _PAUSE.utterances(self._window.speech, max(0, self._frame(self._closed_s)))

    def _drop_silence(self) -> None:
        """After a long pause, what came before is no help to the model."""
        utterances = self._open_speech()
        onset = utterances[0].start if utterances else len(self._window.speech)
        pause = onset - self._frame(self._context[-1].end) if self._context else math.inf
        if pause >= frames_in(LONG_PAUSE.pause_s) or onset >= self._longest:
            self._cut(max(0, onset - MARGIN))
        if not utterances:
            self._decoded_s = self._window.end_s

    def _close(self, end: int) -> list[Final]:
        """Make final every word up to the frame at which an utterance ends."""
        first = max(0, self._frame(self._closed_s))
        heard = self._window.speech[first:end].sum() >= MIN_SPEECH or self._tentative
        words = self._decode(min(end + MARGIN, self._longest)) if heard else []
        self._closed_s = self._window.start_s + end * FRAME_S
        # If the model now hears nothing, the words that it showed are a better guess.
        finals = self._commit(words or self._shown_before(math.inf), closes=True)
        self._tentative = []
        self._shorten(self._closed_s)
        return finals

    def _shown_before(self, time_s: float) -> list[Word]:
        """The tentative words, if they are likely, that lie mostly before a time."""
        return [w for w in self._tentative if w.start + w.end < 2 * time_s and w.probability > 0.5]

    def _step(self, stop: int, patience_s: float) -> list[Final]:
        words = self._decode(stop)
        pairs = zip(words, self._tentative, strict=False)
        agreed = len(list(itertools.takewhile(lambda pair: _same(*pair), pairs)))
        # The last word waits for the next, which decides its punctuation.
        ripe = sum(word.end <= self._decoded_s - _LOOKAHEAD_S for word in words[:-1])
        overdue = sum(word.end <= self._decoded_s - patience_s for word in words)
        count = max(min(agreed, ripe), overdue)
        self._tentative = words[count:]
        finals = self._commit(words[:count], closes=False)
        self._shorten(self._decoded_s)
        return finals

    def _decode(self, stop: int) -> list[Word]:
        """The words in the window's first `stop` frames that follow the final ones."""
        chunk = self._window.before(stop)
        decoding = replace(self._decoding, prefix=_text(self._context))
        (clip,) = examine(self._model, [chunk], decoding)
        (self._language,) = self._follower.languages([clip])
        (found,) = recognize(self._model, [Spoken(clip, self._language)], decoding)
        self._decoded_s = chunk.end_s
        words = continuation(self._context, found.words)
        if words and self._context and words[0].start - self._context[-1].end >= _SKIP_S:
            shown = self._shown_before(words[0].start)
            skipped = [w for w in shown if not any(_same(w, new) for new in words[:2])]
            words = [replace(w, end=min(w.end, words[0].start)) for w in skipped] + words
        if words and (not self._said or ends_sentence(self._said[-1].words[-1].word)):
            # The model may by now have taken back a full stop that is already final.
            capital = re.sub(r"\w", lambda letter: letter[0].title(), words[0].word, count=1)
            words[0] = replace(words[0], word=capital)
        return words

    def _commit(self, words: list[Word], *, closes: bool) -> list[Final]:
        if not words:
            return []
        self._context += words
        self._said.append(Segment(tuple(words), language=self._language))
        self._follower.note(self._language, words)
        self._unclear.note(words)
        if closes and not self._warnings and (warnings := self._unclear.notices):
            self._warnings = warnings
            warnings[0].log()
        parts = [segment.words for segment in sentences(words, None, self._language)]
        ends = [True] * (len(parts) - 1) + [closes or ends_sentence(words[-1].word)]
        return [
            Final(_text(part), part[0].start, part[-1].end, part, end)
            for part, end in zip(parts, ends, strict=True)
        ]

    def _shorten(self, end_s: float) -> None:
        """Cut the window between two final words, at a sentence's end or a pause if possible."""
        if end_s - self._window.start_s <= self._window_s:
            return
        context, context_s = self._context, _CONTEXT_SHARE * self._window_s
        earliest_s = end_s - self._window_s + context_s
        gaps = [
            (ends_sentence(before.word), after.start - before.end, (before.end + after.start) / 2)
            for before, after in itertools.pairwise(context)
            if earliest_s <= after.start <= context[-1].end - context_s
        ]
        open_s = self._tentative[0].start if self._tentative else earliest_s
        self._cut(max(1, self._frame(max(gaps)[2] if gaps else min(open_s, earliest_s))))

    def _cut(self, frame: int) -> None:
        self._window = self._window.after(frame)
        self._context = [word for word in self._context if word.end > self._window.start_s]

    def _frame(self, time_s: float) -> int:
        return frames_in(time_s - self._window.start_s)


def _same(word: Word, other: Word) -> bool:
    return bare(word.word) == bare(other.word)


def _text(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words)
