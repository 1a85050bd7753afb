"""Retiming by where there is speech, as for subtitles in another language.

    python -m benchmarks.retiming AUDIO_DIR FILE.json...

Each transcript's cues are the truth. Their edges are blurred, as another subtitler's would be, and
then spoiled in several ways. Their words are not used. The cues of the other files must be refused.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from speech.audio.reading import Recording
from speech.audio.vad import FRAME_S, Vad, frames_in
from speech.formats.cues import Layout
from speech.formats.json_reader import read_transcript
from speech.formats.writers import laid_out
from speech.transcribe.aligning.by_speech import Floats, fitted

CUT_S = 30
KINDS = "late", "25 to 23.976 frames", "1.5% slow", "a scene added", "a scene cut"


def spoiled(
    kind: str, true_s: Floats, speech: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """The cues as given, their true starts or NaN if cut, and the speech."""
    spans_s = true_s + rng.normal((-0.05, 0.2), (0.1, 0.2), true_s.shape)
    starts_s, middle_s = true_s[:, 0].copy(), true_s[len(true_s) // 2, 0] - 0.05
    if kind == "a scene added":  # so the subtitles lack it
        kept = (starts_s < middle_s) | (starts_s >= middle_s + CUT_S)
        spans_s[starts_s >= middle_s] -= CUT_S
        spans_s, starts_s = spans_s[kept], starts_s[kept]
    if kind == "a scene cut":
        speech = np.delete(speech, np.s_[frames_in(middle_s) : frames_in(middle_s + CUT_S)])
        starts_s[(starts_s >= middle_s) & (starts_s < middle_s + CUT_S)] = np.nan
        starts_s[starts_s >= middle_s] -= CUT_S
    speed = {"25 to 23.976 frames": 25 / 23.976, "1.5% slow": 1.015}.get(kind, 1)
    return spans_s * speed + 7, starts_s, speech


def measure(pairs: list[tuple[Floats, Floats]]) -> None:
    rng = np.random.default_rng(0)
    for kind in KINDS:
        errors, refused = list[float](), 0
        for true_s, speech in pairs:
            given_s, starts_s, heard = spoiled(kind, true_s, speech, rng)
            found_s = fitted(given_s, heard)
            refused += found_s is None
            errors += [] if found_s is None else list(abs(found_s[:, 0] - starts_s))
        errors_s = np.array(errors)[~np.isnan(errors)]
        near = f"{np.mean(errors_s <= 0.3):.1%} within 0.3 s, {np.mean(errors_s <= 1):.1%} in 1 s"
        print(f"{kind}: {len(errors_s)} cues, {near}; {refused} of {len(pairs)} files refused")
    taken = [fitted(a[0], b[1]) is not None for a, b in itertools.permutations(pairs, 2)]
    print(f"another recording's cues: {sum(taken)} of {len(taken)} taken")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a folder with STEM.mp3 for each transcript")
    parser.add_argument("files", nargs="+", type=Path)
    args, pairs = parser.parse_args(), []
    for path in args.files:
        cues, vad = laid_out(read_transcript(path).segments, "vtt", Layout()), Vad(16_000)
        blocks = Recording(args.audio / f"{path.stem}.mp3").blocks(16_000)
        speech = np.concatenate([vad.feed(block[:, 0])[0] for block in blocks])
        pairs.append((np.array([(cue.start, cue.end) for cue in cues]), speech))
    print(f"{sum(len(speech) for _, speech in pairs) * FRAME_S / 60:.0f} minutes")
    measure(pairs)


if __name__ == "__main__":
    main()
