"""How readable the subtitles of some transcripts are: python -m benchmarks.cues FILE.json..."""

import argparse
import itertools
from pathlib import Path

import numpy as np

from speech.formats.corrections import Corrections
from speech.formats.json_reader import read_transcript
from speech.formats.subtitles import read_subtitles


def describe(files: list[str]) -> str:
    """From the SRT files as they are written. A line break counts as a space."""
    each = [subtitles.cues for text in files if (subtitles := read_subtitles(text))]
    texts = [" ".join(cue.lines) for cues in each for cue in cues]
    lengths_s = np.array([round(cue.end - cue.start, 3) for cues in each for cue in cues])
    speeds = np.array(list(map(len, texts))) / lengths_s - 1e-6
    gaps_s = np.array([b.start - a.end for cues in each for a, b in itertools.pairwise(cues)])
    counts = {
        "over 20 a second": sum(speeds > 20),
        "over 25": sum(speeds > 25),
        "under 5/6 s": sum(lengths_s < 5 / 6),
        "over 20 or under 5/6 s": sum((speeds > 20) | (lengths_s < 5 / 6)),
        "under two frames apart": sum(gaps_s < 0.083),
        "end inside a clause": sum(text[-1].isalnum() for text in texts),
    }
    shares = (f"{name}: {count} ({count / len(texts):.1%})" for name, count in counts.items())
    return f"{len(texts)} cues; " + "; ".join(shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--clean", action="store_true")
    args = parser.parse_args()
    transcripts = map(Corrections(args.clean).transcript, map(read_transcript, args.files))
    print(describe([transcript.render("srt") for transcript in transcripts]))


if __name__ == "__main__":
    main()
