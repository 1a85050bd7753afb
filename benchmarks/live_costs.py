"""What dictation and listening cost beside another checkout's, and the delay of `--hold`.

It needs Linux, and `hold` an X display that nothing else uses, such as `xvfb-run`'s.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import librosa
import numpy as np

from benchmarks import live
from benchmarks.material import RATE, Clip, join, read_set

QUIET_S = 1.2  # between two presses
SPEECH = [sys.executable, "-m", "speech"]


def hold(clips: list[Clip], flags: list[str]) -> None:
    """The key goes down a tenth of a second after the speech begins, and up as it ends."""
    from pynput import keyboard

    command = [*SPEECH, "dictate", "--raw", str(RATE), "--type", "--hold", "f9", *flags]
    pipe, keys, typed = subprocess.PIPE, keyboard.Controller(), list[float]()
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)
    assert process.stdin
    assert process.stderr
    while b"hold f9" not in (line := process.stderr.readline()) and line:
        print(line.decode(), end="")

    def pressed(key: object) -> None:
        if key != keyboard.Key.f9:
            typed.append(time.monotonic())

    keyboard.Listener(pressed).start()
    delays_s, size = [], round(live.BLOCK_S * RATE)
    for _, samples, _ in clips:
        said, _ = librosa.effects.trim(samples, top_db=30, frame_length=512, hop_length=128)
        audio, origin = np.pad(said, (0, round(QUIET_S * RATE))), time.monotonic()
        threading.Timer(0.1, keys.press, [keyboard.Key.f9]).start()
        threading.Timer(len(said) / RATE, keys.release, [keyboard.Key.f9]).start()
        for start in range(0, len(audio), size):
            time.sleep(max(0, origin + (start + size) / RATE - time.monotonic()))
            process.stdin.write(live.pcm(audio[start : start + size]))
        delays_s.append(max(typed, default=0) - origin - len(said) / RATE)
    print(process.communicate()[0].decode(), *(text for *_, text in clips), sep="\n")
    print(f"last key {median(delays_s):.2f} s after release; each: {np.round(delays_s, 2)}")


def dictating(clips: list[Clip], flags: list[str], checkout: Path | None) -> None:
    warm_up, samples = join("", clips[-1:], live.GAP_S)[1], join("", clips[:-1], live.GAP_S)[1]
    command = [*SPEECH, "dictate", "--json", "--raw", str(RATE), *flags]
    live.report(live.dictate(command, warm_up, samples, checkout), len(warm_up) / RATE - 1)


def listening(recording: Path, flags: list[str], checkout: Path | None) -> None:
    """The recording has "hey kitchen" and commands. Loading the models is counted too."""
    command = [*SPEECH, "listen", "--wake", "hey kitchen", "--input", str(recording), *flags]
    with tempfile.TemporaryFile() as output:
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=output, cwd=checkout).pid, 0)
        output.seek(0)
        commands = output.read().count(b"  command  ")
    processor_s = usage.ru_utime + usage.ru_stime
    print(f"{commands} commands, {processor_s:.1f} s of processor, {usage.ru_maxrss >> 10} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("figure", choices=["hold", "dictate", "listen"])
    parser.add_argument("input", type=Path, help="a folder with a manifest.jsonl, or a recording")
    parser.add_argument("--clips", type=int, default=5, help="of 3 to 8 s")
    parser.add_argument("--checkout", type=Path, help="whose speech package runs")
    args, flags = parser.parse_known_args()
    if args.figure == "listen":
        return listening(args.input.absolute(), flags, args.checkout)
    clips = [clip for clip in read_set(args.input) if 3 < len(clip[1]) / RATE < 8][: args.clips]
    if args.figure == "hold":
        return hold(clips, flags)
    return dictating(clips, flags, args.checkout)


if __name__ == "__main__":
    main()
