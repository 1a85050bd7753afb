"""Words given to the wrong speaker in interviews whose transcripts have turns but no times.

A transcript lies beside its recording, with `D:` or `P:` before each turn. The recognised words are
aligned with its words, and those that match are scored.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rapidfuzz.distance import Levenshtein

import speech
from speech.formats.segments import Segment
from speech.text.words import bare


def wrong_words(segments: Sequence[Segment], transcript: str) -> tuple[int, int]:
    """And all that are scored. Each person is paired with one label, in the best way."""
    _, *parts = re.split(r"^([DP]):", transcript, flags=re.MULTILINE)
    turns = zip(parts[::2], parts[1::2], strict=True)
    said = [(bare(word), who) for who, text in turns for word in text.split()]
    heard = [(bare(word.word), it.speaker) for it in segments for word in it.words]
    blocks = Levenshtein.opcodes([w for w, _ in said], [w for w, _ in heard]).as_matching_blocks()
    pairs = Counter((said[b.a + n][1], heard[b.b + n][1]) for b in blocks for n in range(b.size))
    labels = {label for _, label in pairs} | {None}
    right = max(pairs["D", a] + pairs["P", b] for a in labels for b in labels - {a})
    return pairs.total() - right, pairs.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="granite", help="that recognises the words")
    args = parser.parse_args()
    recognizer = speech.load(args.model)
    for path in sorted(args.folder.glob("*.mp3")):
        segments = recognizer.transcribe(path, speakers="auto", language="en").segments
        wrong, total = wrong_words(segments, path.with_suffix(".txt").read_text("utf-8-sig"))
        count = len({segment.speaker for segment in segments})
        print(f"{path.stem}: {count} speakers, {wrong} of {total} words wrong", flush=True)


if __name__ == "__main__":
    main()
