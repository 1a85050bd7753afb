"""Errors of word starts and ends on the sets from `timed_speech`, for words heard right."""

import argparse
import difflib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.processes import OURS, measure, peer
from speech.text.words import bare


def errors_ms(said: list[dict[str, Any]], heard: list[dict[str, Any]]) -> list[tuple[float, bool]]:
    """Each with whether its word has a digit."""
    left, right = ([bare(word["word"]) for word in words] for words in (said, heard))
    blocks = difflib.SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
    return [
        (1000 * abs(said[a][edge] - heard[b][edge]), any(map(str.isdigit, said[a]["word"])))
        for block in blocks
        for a, b in enumerate(range(block.b, block.b + block.size), block.a)
        for edge in ("start", "end")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--peer", nargs=2, metavar=("PYTHON", "MODEL"))
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    ours = [*OURS, "--model", "base"]
    commands = {"CTC": ours, "cross-attention": [*ours, "--no-ctc"], "align": []}
    if args.peer:
        commands["faster-whisper"] = peer(args.peer[0], args.peer[1], "words")
    for folder in args.sets:
        said = {p: json.loads(p.with_suffix(".words").read_bytes()) for p in folder.glob("*.flac")}
        for name, command in commands.items():
            found = []
            with tempfile.TemporaryDirectory() as scratch:
                output = Path(scratch)
                if command:
                    measure(command, list(said), output, args.threads)
                for path, words in said.items():
                    if not command:
                        (text := output / "said").write_text(" ".join(w["word"] for w in words))
                        align = [sys.executable, "-m", "speech", "align", "-f", "json"]
                        measure(align, [path, text], output, args.threads)
                    segments = json.loads((output / f"{path.stem}.json").read_bytes())["segments"]
                    found += errors_ms(words, [word for s in segments for word in s["words"]])
            every, digits = np.array(found).T
            for label, part in (("words", every), ("numbers", every[digits > 0])):
                print(
                    f"{folder.name}, {name}, {len(part) // 2} {label}:",
                    f"median {np.median(part):.0f} ms,",
                    f"{100 * np.mean(part <= 150):.1f}% within 150 ms",
                    flush=True,
                )


if __name__ == "__main__":
    main()
