"""Transcribing speech as it is spoken.

The last few seconds are decoded again at every step. A word becomes final once two steps in a row
agree on it and enough audio has followed it, or once the speaker pauses. The first of those rules
is LocalAgreement (Liu, Spanakis and Niehues, 2020).

Models end every clip with a full stop. So at a pause that is too short to end a sentence, the last
word's punctuation stays tentative, and the speech that follows decides it.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from speech.audio.conversion import LiveInput
from speech.audio.endpointing import Endpointer, Utterance, check_pause
from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, Vad, frames_in
from speech.engines.engine import Engine, describe
from speech.engines.scheduled import ScheduledEngine
from speech.errors import SpeechError
from speech.formats.corrections import Corrector
from speech.formats.events import Final, Partial
from speech.formats.segments import Segment, Word
from speech.formats.transcript import Transcript
from speech.notices import Notice
from speech.runtime.workers import one_thread
from speech.text.marks import split_mark
from speech.text.words import bare, ends_sentence
from speech.transcribe.assembly import sentences
from speech.transcribe.chunking import LONG_PAUSE, MARGIN, MAX_CHUNK_S, MIN_SPEECH, Chunk
from speech.transcribe.hesitations import Shortened
from speech.transcribe.languages import Examined, LanguageFollower, Spoken
from speech.transcribe.options import Options
from speech.transcribe.recognition import examine, recognize
from speech.transcribe.seams import after_known
from speech.transcribe.unclear import UnclearSpeech

_STEP_S = 0.45  # of new audio between decodings; shorter shows words sooner, and costs more
_PAUSE_S = 0.45  # makes words final; shorter leaves the model less to go on
_SAME_LANGUAGE = 0.3  # less probable after a pause, and words wait for more evidence
# A file weighs all that follows before it changes language. Here words must soon be final, so it is
# enough that the old language is this improbable, and one other likely, in this much speech.
_NOT_SPOKEN, _LIKELY, _TELLING_S = 0.05, 0.5, 2.0
_LOOKAHEAD_S = 0.9  # that must follow a word, since the model hears the edge of a clip badly
_PATIENCE_S = 3.0  # after which a word is final even if the model still wavers
_SKIP_S = 0.4  # words that were shown in a gap this long are kept, if the model now skips them
WINDOW_S = 9.0  # a longer window is cut back
_CONTEXT_SHARE = 0.28  # the least of it that is cut off, and the least that final words then fill


class LiveSession:
    """One stream of speech; get one from `Recognizer.live`. It starts no thread and reads no clock.

    A call to `feed` decodes once for every 20 s or less that it is given. So a caller that falls
    behind catches up by passing all the audio that has arrived in one call. A pause of `pause_s`
    ends a sentence; by default that is the short one that makes words final. While `interim` is
    off, speech is decoded only when it pauses or fills a clip, which costs far less.
    """

    def __init__(
        self,
        model: ScheduledEngine,
        options: Options,
        sample_rate: float,
        pause_s: float | None = None,
    ) -> None:
        if not (options.selection.mono and options.selection.vad) or options.speakers.count:
            raise SpeechError("a live session mixes the channels, uses the VAD and has no speakers")
        check_pause(pause_s)
        self._pause = frames_in(pause_s or _PAUSE_S)
        self._endpointer = Endpointer(min(pause_s or _PAUSE_S, _PAUSE_S))
        self._model, self._decoding, engine = model, options.decoding, model.engine
        self._input, self._vad = LiveInput(sample_rate, engine.sample_rate), Vad(engine.sample_rate)
        self._longest = frames_in(min(engine.longest_clip_s, MAX_CHUNK_S))
        self._window_s = min(WINDOW_S, engine.longest_clip_s / 2)
        self._follower = LanguageFollower(options.decoding.language)
        self._unclear = UnclearSpeech(engine.foreign_advice)
        self._warnings: list[Notice] = []
        self._window = Chunk.empty(0, engine.sample_rate)
        self._decoded_s = self._closed_s = 0.0  # the last step's end, and the last utterance's
        self._context: list[Word] = []  # the final words in the window
        self._tentative: list[Word] = []
        self._mark: str | None = None  # the last final word's punctuation, while it is tentative
        self._paused = False  # the speech has stopped, and its sentence may yet go on
        self._unchecked_s: float | None = None  # a pause, after which the language may be another
        self._said: list[Segment] = []
        self._shown = self._language = ""
        self._examined: Examined | None = None  # the last clip
        self._corrections, self._corrector = options.corrections, Corrector(options.corrections)
        self.interim = True

    @property
    def speaking(self) -> bool:
        """Whether there is speech whose words are not all final."""
        return bool(self._open_speech()) or self._undecided

    @property
    def language(self) -> str | None:
        """That of the last final words."""
        return self._said[-1].language if self._said else self._decoding.language

    def warm_up(self) -> None:
        """Load and prepare the models now, so that the first words do not wait for that."""
        self._model.warm_up(self._decoding)

    def feed(self, samples: Any) -> list[Partial | Final]:
        """The events that follow from more audio, (T,) or (T, channels), of floats or integers."""
        return self._advance(self._input.feed(samples), last=False)

    def finish(self) -> list[Partial | Final]:
        """The events that the end of the stream brings. Every word is then final."""
        return self._advance(self._input.finish(), last=True)

    def transcript(self) -> Transcript:
        """All that is final so far."""
        segments = tuple(
            replace(segment, model=self._writer(language).name)
            for language, run in itertools.groupby(self._said, lambda said: said.language)
            for segment in sentences([word for said in run for word in said.words], None, language)
        )
        duration_s = round(self._window.end_s, 3)
        spoken_s: defaultdict[str | None, float] = defaultdict(float)
        for segment in segments:
            spoken_s[segment.language] += segment.end - segment.start
        commonest = max(spoken_s, key=spoken_s.__getitem__, default=self._decoding.language)
        heard = Transcript(segments, commonest, duration_s, tuple(self._warnings))
        writers = map(self._writer, spoken_s)
        return self._corrections.transcript(replace(heard, model=describe(writers) or None))

    def _writer(self, language: str | None) -> Engine[Any]:
        return self._model.engine.engine_for(replace(self._decoding, language=language))

    def _advance(self, samples: Samples, *, last: bool) -> list[Partial | Final]:
        with one_thread():
            self._window = self._window.extended(samples, *self._vad.feed(samples, last=last))
        finals: list[Final] = []
        while True:
            finals += self._pass_silence(last)
            length = len(self._window.speech)
            stop = min(length, self._longest)
            heard = [utterance for utterance in self._open_speech() if utterance.start < stop]
            ended = [it.end for it in heard if it.end <= stop and (last or it.ended)]
            if ended:
                finals += self._close(ended[-1], last)
            elif heard and length > stop:
                finals += self._step(stop, patience_s=2 * _LOOKAHEAD_S)
            else:
                if heard and self.interim and self._window.end_s - self._decoded_s >= _STEP_S:
                    finals += self._step(stop, _PATIENCE_S)
                break
        text = (self._mark or "") + _text(self._tentative)
        text = text.rstrip(".…-")  # which the model puts at any clip's end
        changed = text != ("" if finals else self._shown)
        self._shown = text
        events: list[Partial | Final] = [*finals, Partial(text)] if changed else [*finals]
        if not events and self.speaking:
            return []
        return self._corrector.events(events, self.language, paused=not self.speaking)

    @property
    def _undecided(self) -> bool:
        return bool(self._tentative) or self._mark is not None

    def _open_speech(self) -> list[Utterance]:
        """The utterances that have not been closed, in frames of the window."""
        return self._endpointer.utterances(self._window.speech, max(0, self._frame(self._closed_s)))

    def _ends_sentence(self, last: bool) -> bool:
        """Whether the pause after the closed speech is long enough to."""
        utterances = self._open_speech()
        onset = utterances[0].start if utterances else len(self._window.speech)
        long = onset - self._frame(self._closed_s) >= self._pause
        return long or onset >= self._longest or (last and not utterances)

    def _pass_silence(self, last: bool) -> list[Final]:
        """End the sentence if it is time. After a long pause, what came before is no help."""
        utterances, finals = self._open_speech(), []
        if self._paused and self._ends_sentence(last):
            finals = self._commit(self._tentative, closes=True)
            self._tentative = []
            self._note_pause()
        onset = utterances[0].start if utterances else len(self._window.speech)
        pause = onset - self._frame(self._context[-1].end) if self._context else math.inf
        far = pause >= frames_in(LONG_PAUSE.pause_s) or onset >= self._longest
        if far and not self._undecided:
            self._cut(max(0, onset - MARGIN))
        if not utterances:
            self._decoded_s = self._window.end_s
        return finals

    def _close(self, end: int, last: bool) -> list[Final]:
        """Make final the words up to the frame at which an utterance ends."""
        first = max(0, self._frame(self._closed_s))
        heard = self._window.speech[first:end].sum() >= MIN_SPEECH or self._tentative
        end_s = self._window.start_s + end * FRAME_S
        stop_s = self._window.start_s + min(end + MARGIN, self._longest) * FRAME_S
        settled = not heard or self._follow_language(stop_s)
        # If the model now hears nothing, the words that it showed are a better guess.
        words = (self._decode(stop_s) if heard else []) or self._shown_before(math.inf)
        self._closed_s = end_s
        closes = self._ends_sentence(last)
        count = len(words) if closes or settled else 0
        self._tentative = words[count:]
        if closes or self._tentative or not words:
            finals = self._commit(words[:count], closes=closes)
        else:
            stem, mark = split_mark(words[-1].word)
            finals = self._commit([*words[:-1], replace(words[-1], word=stem)], closes=False)
            self._mark = mark
        self._note_pause()
        self._shorten(self._closed_s)
        return finals

    def _note_pause(self) -> None:
        self._paused = self._undecided
        if self._said and not (self._tentative or self._decoding.language):
            self._unchecked_s = self._closed_s

    def _shown_before(self, time_s: float) -> list[Word]:
        """The tentative words, if they are likely, that lie mostly before a time."""
        return [w for w in self._tentative if w.start + w.end < 2 * time_s and w.probability > 0.5]

    def _step(self, stop: int, patience_s: float) -> list[Final]:
        # No word can be final sooner, and the language of so little speech is hard to tell.
        due = stop - self._open_speech()[0].start >= frames_in(_LOOKAHEAD_S + _STEP_S / 2)
        stop_s = self._window.start_s + stop * FRAME_S
        settled = self._follow_language(stop_s) if due else self._unchecked_s is None
        words, self._paused = self._decode(stop_s), False
        pairs = zip(words, self._tentative, strict=False)
        agreed = len(list(itertools.takewhile(lambda pair: _same(*pair), pairs)))
        # The last word waits for the next, which decides its punctuation.
        ripe = sum(word.end <= self._decoded_s - _LOOKAHEAD_S for word in words[:-1])
        overdue = sum(word.end <= self._decoded_s - patience_s for word in words)
        count = max(min(agreed, ripe) if settled else 0, overdue)
        self._tentative = words[count:]
        finals = self._commit(words[:count], closes=False)
        self._shorten(self._decoded_s)
        return finals

    def _follow_language(self, stop_s: float) -> bool:
        """Whether the language since the last pause is known. A new one starts the window afresh.

        That speech is examined alone, since the words before it would have it translated.
        """
        if self._unchecked_s is None:
            return True
        start = max(0, self._frame(self._unchecked_s)) if self._context else 0
        clip = self._examine(self._window.before(self._frame(stop_s)).after(start))
        (language,) = self._follower.languages([clip])
        odds, telling = clip.odds.get(language, 0), clip.chunk.speech.sum() * FRAME_S >= _TELLING_S
        ruled_out = telling and odds < _NOT_SPOKEN and max(clip.odds.values()) >= _LIKELY
        if language != self.language or ruled_out:
            self._cut(start)
            self._follower = LanguageFollower(None)
            self._context, self._tentative = [], []
        elif odds < _SAME_LANGUAGE:
            return False
        self._unchecked_s = None
        return True

    def _examine(self, chunk: Chunk) -> Examined:
        last = self._examined
        if not last or (last.chunk.start_s, last.chunk.end_s) != (chunk.start_s, chunk.end_s):
            (last,) = examine(self._model, [chunk], self._decoding)
        self._examined = last
        return last

    def _decode(self, stop_s: float) -> list[Word]:
        """The words up to that time that follow the final ones."""
        chunk = self._window.before(self._frame(stop_s))
        decoding = replace(self._decoding, prefix=_text(self._context))
        shortened = Shortened(chunk, frames_in(_PAUSE_S), self._pause)
        clip = self._examine(shortened.chunk)
        (self._language,) = self._follower.languages([clip])
        (found,) = recognize(self._model, [Spoken(clip, self._language)], decoding)
        self._decoded_s = chunk.end_s
        mark, words = after_known(self._context, list(map(shortened.restored, found.words)))
        if words and mark is not None and self._mark is not None:
            self._mark = mark
        if words and self._context and words[0].start - self._context[-1].end >= _SKIP_S:
            shown = self._shown_before(words[0].start)
            skipped = [w for w in shown if not any(_same(w, new) for new in words[:2])]
            words = [replace(w, end=min(w.end, words[0].start)) for w in skipped] + words
        before = self._said[-1].words[-1].word + (self._mark or "") if self._said else "."
        if words and ends_sentence(before):
            # The model may by now have taken back a full stop that is already final.
            capital = re.sub(r"\w", lambda letter: letter[0].title(), words[0].word, count=1)
            words[0] = replace(words[0], word=capital)
        return words

    def _commit(self, words: list[Word], *, closes: bool) -> list[Final]:
        finals = self._commit_mark(closes=not words) if words or closes else []
        if not words:
            return finals
        self._context += words
        self._unchecked_s = None
        self._said.append(Segment(tuple(words), language=self._language))
        self._follower.note(self._language, words)
        self._unclear.note(words)
        if closes and not self._warnings and (warnings := self._unclear.notices):
            self._warnings = warnings
            warnings[0].log()
        parts = [segment.words for segment in sentences(words, None, self._language)]
        ends = [
            ends_sentence(part[-1].word) or frames_in(rest[0].start - part[-1].end) >= self._pause
            for part, rest in itertools.pairwise(parts)
        ] + [closes or ends_sentence(words[-1].word)]
        return finals + [
            Final(_text(part), part[0].start, part[-1].end, part, end)
            for part, end in zip(parts, ends, strict=True)
        ]

    def _commit_mark(self, *, closes: bool) -> list[Final]:
        mark, self._mark = self._mark, None
        if not mark:
            return []
        *others, last = self._said[-1].words
        marked = replace(last, word=last.word + mark)
        self._said[-1] = replace(self._said[-1], words=(*others, marked))
        self._context[-1:] = [marked] if self._context else []
        alone = replace(last, word=mark, start=last.end)
        return [Final(mark, last.end, last.end, (alone,), closes or ends_sentence(marked.word))]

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
