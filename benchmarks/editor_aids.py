"""How many wrong words the editor marks, and how well it times words that are typed in."""

import argparse
import functools
import random
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import jiwer
from whisper_normalizer.english import EnglishTextNormalizer

import speech
from speech import Word
from speech.files import read_text
from speech.formats.json_reader import read_transcript
from speech.serve.editing.new_words import RATE, NewWords, align_new
from speech.serve.editing.playback import Playback

_RUNS, _NEAR_S = 40, 0.2
_CONTEXT_WORDS, _WORD_S = 6, 0.3  # as in the page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interviews", type=Path, help="NAME.mp3, and NAME.txt with labels")
    parser.add_argument("transcripts", type=Path, help="NAME.json")
    parser.add_argument("--align-with", metavar="MODEL", help="type words into the first again")
    args = parser.parse_args()
    paths = sorted(args.transcripts.glob("*.json"))
    judged = [it for path in paths for it in _judged(path, args.interviews / f"{path.stem}.txt")]
    errors = sum(wrong for _, wrong in judged)
    print(f"{len(paths)} transcripts, {len(judged)} words, {errors} wrong")
    for limit in (0.5, 0.6, 0.7, 0.8):
        marked = [wrong for probability, wrong in judged if probability < limit]
        print(
            f"under {limit}: {len(marked) / len(judged):.1%} are marked, of which "
            f"{statistics.mean(marked):.0%} are wrong: {sum(marked) / errors:.0%} of all such"
        )
    if args.align_with:
        recording = args.interviews / f"{paths[0].stem}.mp3"
        errors_s = list(_timing_errors(paths[0], recording, args.align_with))
        for name, own in zip(("estimated", "aligned"), zip(*errors_s, strict=True), strict=True):
            near = statistics.mean(it <= _NEAR_S for it in own)
            print(f"{name}: {near:.0%} of {len(own)} words start within {_NEAR_S} s")


def _judged(path: Path, reference: Path) -> Iterator[tuple[float, bool]]:
    """Each word's probability, and whether it is wrong."""
    normalizer = EnglishTextNormalizer()

    def plain(text: str) -> list[str]:
        return normalizer(text).replace("okay", "ok").split()

    words = [word for segment in read_transcript(path).segments for word in segment.words]
    heard = [(text, word.probability) for word in words for text in plain(word.word)]
    said = plain(re.sub(r"(?m)^\w ?[:;]", "", read_text(reference)))
    for run in jiwer.process_words(" ".join(said), " ".join(it for it, _ in heard)).alignments[0]:
        for _, probability in heard[run.hyp_start_idx : run.hyp_end_idx]:
            yield probability, run.type != "equal"


def _timing_errors(path: Path, recording: Path, model: str) -> Iterator[tuple[float, float]]:
    """Runs of one to five words are deleted and typed again, and compared with their old times."""
    transcript, recognizer, chance = read_transcript(path), speech.load(model), random.Random(0)
    read = functools.partial(Playback.of(recording, transcript, None, None).read, rate=RATE)
    words = [word for segment in transcript.segments for word in segment.words]
    for _ in range(_RUNS):
        first = chance.randrange(10, len(words) - 20)
        stop = first + chance.randint(1, 5)
        before, after = words[first - _CONTEXT_WORDS : first], words[stop : stop + _CONTEXT_WORDS]
        typed = _estimated(words[first:stop], before[-1].end, after[0].start)
        asked = {"recording": "", "language": "en", "first": len(before)}
        asked |= {"stop": len(before + typed), "words": list(map(asdict, before + typed + after))}
        found = align_new(NewWords.model_validate(asked), recognizer, read)[len(before) :]
        for old, estimate, span in zip(words[first:stop], typed, found, strict=False):
            yield abs(estimate.start - old.start), abs(span.start - old.start)


def _estimated(words: Sequence[Word], start: float, latest: float) -> list[Word]:
    each_s = min(_WORD_S, (latest - start) / len(words))
    return [
        replace(word, start=start + number * each_s, end=start + (number + 1) * each_s)
        for number, word in enumerate(words)
    ]


if __name__ == "__main__":
    main()
