"""Delay and accuracy of dictation, fed at the pace of speech. Unknown flags go to the program.

A set's clips are joined into passages that have no pauses, with two seconds between passages.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import jiwer
import numpy as np
from whisper_normalizer.english import EnglishTextNormalizer

import speech
from benchmarks.material import RATE, Clip, join, read_set, without_pauses
from speech.text.words import bare

GAP_S, BLOCK_S = 2.0, 0.02
Timed = tuple[float, dict[str, Any]]  # when an event came, on the audio's clock


def passages(clips: list[Clip], passage_s: float, total_s: float) -> Iterator[Clip]:
    rest = iter(clips)
    while total_s > 0:
        passage = without_pauses("passage", rest, passage_s)
        total_s -= len(passage[1]) / RATE + GAP_S
        yield passage


def pcm(samples: np.ndarray) -> bytes:
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def processor_s(process_id: int) -> float:
    ticks = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def dictate(
    command: list[str], warm_up: np.ndarray, samples: np.ndarray, folder: Path | None = None
) -> list[Timed]:
    """The events for `samples`, whose cost it prints. Speech before them shows when it is ready."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, cwd=folder)
    assert process.stdin
    assert process.stdout
    lines, events = process.stdout, list[Timed]()
    process.stdin.write(pcm(warm_up))
    lines.readline()
    reader = threading.Thread(
        target=lambda: events.extend((time.monotonic(), json.loads(line)) for line in lines)
    )
    reader.start()
    time.sleep(2)
    before_s = processor_s(process.pid)
    origin, size = time.monotonic() - len(warm_up) / RATE, round(BLOCK_S * RATE)
    for start in range(0, len(samples), size):
        time.sleep(max(0, origin + (len(warm_up) + start + size) / RATE - time.monotonic()))
        process.stdin.write(pcm(samples[start : start + size]))
    share = (processor_s(process.pid) - before_s) * RATE / len(samples)
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak_mb = int(status.partition("VmHWM:")[2].split()[0]) >> 10
    print(f"{100 * share:.0f}% of a core, {peak_mb} MB at the peak")
    process.stdin.close()
    reader.join()
    if process.wait():
        raise SystemExit(f"failed: {' '.join(command)}")
    return [(at - origin, event) for at, event in events]


def report(events: list[Timed], from_s: float) -> str:
    """Print the median delays of the words that start after `from_s`, and return their text.

    A word is first shown when the tentative text has it, rightly spelled, within a word of its
    final place. Its end is the one that the program gives it.
    """
    finals: list[tuple[dict[str, Any], float]] = []
    first_shown: dict[tuple[int, str], float] = {}
    for at_s, event in events:
        for place, word in enumerate(event["text"].split(), len(finals)):
            first_shown.setdefault((place, bare(word)), at_s)
        finals += [(word, at_s) for word in event.get("words", ()) if bare(word["word"])]
    shown, final, ending = [], [], []
    for place, (word, at_s) in enumerate(finals):
        if word["start"] >= from_s:
            near = (first_shown.get((place + i, bare(word["word"])), at_s) for i in (-1, 0, 1))
            shown.append(min(near) - word["end"])
            final.append(at_s - word["end"])
            if place + 1 == len(finals) or finals[place + 1][0]["end"] - word["end"] >= GAP_S:
                ending.append(at_s - word["end"])
    print(
        f"first shown {median(shown):.2f} s, final {median(final):.2f} s, over {len(final)} words; "
        f"end of speech {median(ending):.2f} s, over {len(ending)} passages"
    )
    return "".join(word["word"] for word, _ in finals if word["start"] >= from_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("set", type=Path, help="a folder of English clips with a manifest.jsonl")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--passage", type=float, default=20, help="the least length of one")
    parser.add_argument("--model", default="base")
    parser.add_argument("--peer", nargs=3, metavar=("PYTHON", "CHECKOUT", "MODEL"))
    args, flags = parser.parse_known_args()

    *clips, last = read_set(args.set)
    _, samples, said = join("all", list(passages(clips, args.passage, args.seconds)), GAP_S)
    warm_up = join("warm-up", [last], GAP_S)[1]
    command = [sys.executable, "-m", "speech", "dictate", "--json", "--model", args.model]
    command += ["--raw", str(RATE), "--language", "en", *flags]
    if args.peer:
        command = [args.peer[0], str(Path(__file__).with_name("live_peer.py")), *args.peer[1:]]
    live = report(dictate(command, warm_up, samples), len(warm_up) / RATE - GAP_S / 2)
    whole = speech.load(args.model).transcribe(samples, sample_rate=RATE, language="en").text
    normalise = EnglishTextNormalizer()
    for name, text in (("live", live), ("transcribed whole", whole)):
        print(f"WER {name}: {100 * jiwer.wer(normalise(said), normalise(text)):.1f}%")


if __name__ == "__main__":
    main()
