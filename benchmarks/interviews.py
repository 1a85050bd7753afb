"""Errors and lost passages on real interviews, and word times beside those of another run."""

import argparse
import json
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any

import jiwer
from rapidfuzz.distance import Levenshtein
from whisper_normalizer.english import EnglishTextNormalizer

from benchmarks.processes import OURS
from speech.text.words import bare

LEAST_LOST = 4  # words in a row
FILLERS = {"ah", "hm", "mhm", "uhm", "umm"}  # beside those that the normaliser leaves out
normalize = EnglishTextNormalizer()


def spelled(text: str) -> str:
    words = (word for word in normalize(text).split() if word not in FILLERS)
    return " ".join("okay" if word == "ok" else word for word in words)


def errors(references: list[str], results: list[dict[str, Any]]) -> str:
    found = jiwer.process_words(
        list(map(spelled, references)), [spelled(result["text"]) for result in results]
    )
    lost = [
        " ".join(words[part.ref_start_idx : part.ref_end_idx])
        for words, parts in zip(found.references, found.alignments, strict=True)
        for part in parts
        if part.type == "delete" and part.ref_end_idx - part.ref_start_idx >= LEAST_LOST
    ]
    reported = sum(len(result["untranscribed"]) for result in results)
    return (
        f"WER {found.wer:.2%} of {sum(map(len, found.references))} words; "
        f"{reported} stretches reported; {len(lost)} passages lost: {lost}"
    )


def time_errors_ms(result: dict[str, Any], other: dict[str, Any]) -> list[float]:
    """Of the starts and ends of the words that both have."""
    ours, theirs = ([w for s in it["segments"] for w in s["words"]] for it in (result, other))
    edits = Levenshtein.editops(*([bare(word["word"]) for word in it] for it in (ours, theirs)))
    return [
        1000 * abs(ours[block.a + at][edge] - theirs[block.b + at][edge])
        for block in edits.as_matching_blocks()
        for at in range(block.size)
        for edge in ("start", "end")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to transcribe.")
    parser.add_argument("interviews", type=Path, help="NAME.mp3 and NAME.txt, with D: and P:")
    parser.add_argument("output_dir", type=Path, help="transcripts that are there are used")
    parser.add_argument("--times-against", type=Path, help="another run's output folder")
    args, flags = parser.parse_known_args()

    files = sorted(args.interviews.glob("*.mp3"))
    subprocess.run([*OURS, *files, "-o", args.output_dir, "--skip-existing", *flags], check=True)
    texts = (path.with_suffix(".txt").read_text(errors="replace") for path in files)
    references = [re.sub(r"(?m)^\s*[DP]\s*[:;]", "", text) for text in texts]

    def results(folder: Path) -> list[dict[str, Any]]:
        return [json.loads((folder / f"{path.stem}.json").read_bytes()) for path in files]

    print(errors(references, results(args.output_dir)))
    if args.times_against:
        pairs = map(time_errors_ms, results(args.output_dir), results(args.times_against))
        found = [error for own in pairs for error in own]
        print(
            f"times: mean {statistics.fmean(found):.0f} ms, median {statistics.median(found):.0f}"
        )


if __name__ == "__main__":
    main()
