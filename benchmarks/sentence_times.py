"""When sentences and cues start, on recordings joined from clips of one sentence each.

A clip's speech is taken to start with its first tenth of a second that is mostly loud. Some clips
open with loud noise, so a second reference also asks the VAD, given the clip alone, to agree.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import speech
from benchmarks.material import RATE, load
from speech.audio.vad import FRAME_S, Vad
from speech.formats.cues import Layout, cues
from speech.text.words import bare

STEP = RATE // 50
LOUD = 0.06  # of the loudest step's amplitude
GAP_S, TOLERANCE_S = 0.5, 0.3

Span = tuple[float, float]


@dataclass(frozen=True)
class Joined:
    language: str
    samples: np.ndarray
    texts: list[str]
    spans_s: dict[str, list[Span]]  # of each clip, by each reference


def joined_sets(manifest: Path) -> Iterator[Joined]:
    rows = [json.loads(line) for line in manifest.read_text(encoding="utf-8").splitlines()]
    for language in dict.fromkeys(row["language"] for row in rows):
        own = [row for row in rows if row["language"] == language]
        gap = np.zeros(round(GAP_S * RATE), np.float32)
        parts = [gap]
        spans_s: dict[str, list[Span]] = {"loudness": [], "loudness and VAD": []}
        for row in own:
            clip = load(manifest.parent / row["audio_filepath"])
            levels = clip[: len(clip) // STEP * STEP].reshape(-1, STEP).std(1)
            loud = levels > LOUD * levels.max()
            frames = (np.arange(len(loud)) * STEP / RATE / FRAME_S).astype(int)
            voiced = Vad(RATE).feed(clip, last=True)[1][frames]
            lasting = loud & (np.convolve(loud, np.ones(7))[6:] >= 5)
            first, last = np.flatnonzero(loud)[[0, -1]]
            start, stop = max(0, first - 5) * STEP, (last + 6) * STEP
            at = sum(map(len, parts)) - start
            for spans, mask in zip(spans_s.values(), (lasting, lasting & voiced), strict=True):
                spans.append(((at + mask.argmax() * STEP) / RATE, (at + (last + 1) * STEP) / RATE))
            parts += [clip[start:stop] * 0.05 / clip.std(), gap]
        yield Joined(language, np.concatenate(parts), [row["text"] for row in own], spans_s)


def start_errors_s(
    texts: list[str], spans_s: list[Span], aligned: speech.Transcript
) -> list[float]:
    starts_s = [w.start for s in aligned.segments for w in s.words for _ in bare(w.word)]
    firsts = itertools.accumulate((len(bare(text)) for text in texts), initial=0)
    return [starts_s[at] - span[0] for at, span in zip(firsts, spans_s, strict=False)]


def leads_s(spans_s: list[Span], transcript: speech.Transcript) -> list[float]:
    """How long each cue is shown before the speech that follows, if it starts between clips."""
    return [
        max(0, next((a for a, b in spans_s if b > cue.start), cue.start) - cue.start)
        for cue in cues(transcript.segments, Layout())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="whose rows have a `language`")
    parser.add_argument("--model", default="base")
    parser.add_argument("--detect", action="store_true", help="do not name the language")
    args = parser.parse_args()
    recognizer = speech.load(args.model)
    for joined in joined_sets(args.manifest):
        language = None if args.detect else joined.language
        text = "\n".join(joined.texts)
        aligned = recognizer.align(joined.samples, text, sample_rate=RATE, language=language)
        heard = recognizer.transcribe(joined.samples, sample_rate=RATE, language=language)
        missing = [getattr(w, "missing", False) for s in aligned.segments for w in s.words]
        print(f"{joined.language}: {sum(missing)} of {len(missing)} words flagged")
        for name, spans_s in joined.spans_s.items():
            near = np.abs(start_errors_s(joined.texts, spans_s, aligned)) <= TOLERANCE_S
            early = [np.array(leads_s(spans_s, it)) > TOLERANCE_S for it in (aligned, heard)]
            print(
                f"  by {name}: {sum(near)} of {len(near)} sentences on time; early cues:",
                f"{sum(early[0])} of {len(early[0])} aligned,",
                f"{sum(early[1])} of {len(early[1])} transcribed",
                flush=True,
            )


if __name__ == "__main__":
    main()
