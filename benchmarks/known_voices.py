"""How often `--voices` gives the right name, none or a wrong one, on the sets of `panels`.

Each panel is heard twice, with either half of the readers known, so that everyone in it is once
known and once a stranger.
"""

import argparse
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import speech
from benchmarks.speakers import shared_words
from speech.formats.rttm import read_rttm
from speech.formats.segments import Segment, Turn


def outcomes(
    segments: Sequence[Segment], reference: Sequence[Turn], known: Collection[str]
) -> Iterator[tuple[str, str]]:
    """For each person: who they are, and how they fared. Any wrong name of theirs counts."""
    labels, people, words = shared_words(segments, reference)
    owners = {label: people[row.argmax()] for label, row in zip(labels, words, strict=True)}
    for person in sorted({turn.speaker for turn in reference}):
        names = {label for label in owners if owners[label] == person and label in known}
        outcome = "wrong name" if names - {person} else "right name" if names else "no name"
        yield "known" if person in known else "stranger", outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", type=Path)
    parser.add_argument("voices", type=Path)
    parser.add_argument("--model", default="base", help="that recognises the words")
    args = parser.parse_args()
    recognizer, samples = speech.load(args.model), sorted(args.voices.glob("*.wav"))
    references, counts = read_rttm(args.panels / "turns.rttm"), Counter[tuple[str, str]]()
    paths = [args.panels / f"{name}.wav" for name in references]
    for half in (samples[::2], samples[1::2]):
        known = {path.stem: path for path in half}
        heard = recognizer.stream_many(paths, voices=known, language="en")
        for reference, each in zip(references.values(), heard, strict=True):
            counts.update(outcomes(each.result().segments, reference, known))
    for (who, outcome), count in sorted(counts.items()):
        print(f"{who}, {outcome}: {count}")


if __name__ == "__main__":
    main()
