"""Peak memory as one recording grows, in a program that uses the API and sets nothing up for it."""

import argparse
import random
import resource
from collections.abc import Iterator
from pathlib import Path

import soundfile

import speech
from speech.audio.resampling import Samples

_REPORT_MINUTES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="speech, from which random minutes are joined")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--model", default="base")
    args = parser.parse_args()
    samples, rate = soundfile.read(args.audio, dtype="float32")

    def minutes() -> Iterator[Samples]:
        chance = random.Random(0)  # so that clips keep coming in new lengths
        for minute in range(1, args.minutes + 1):
            yield samples[chance.randrange(len(samples) - 60 * rate) :][: 60 * rate]
            if minute % _REPORT_MINUTES == 0:
                peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                print(f"{minute} min: {peak_mb:.0f} MB", flush=True)

    speech.load(args.model, device="cpu").transcribe(minutes(), sample_rate=rate)


if __name__ == "__main__":
    main()
