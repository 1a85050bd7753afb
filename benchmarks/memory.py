"""Peak memory and time as one recording grows from half an hour to five hours."""

import argparse
import tempfile
from pathlib import Path

import soundfile

from benchmarks.processes import OURS, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("audio", type=Path, help="speech, which is repeated to each length")
    parser.add_argument("--hours", type=float, nargs="+", default=[0.5, 5])
    parser.add_argument("--threads", type=int, default=2)
    args, flags = parser.parse_known_args()

    samples, rate = soundfile.read(args.audio, dtype="int16")
    for hours in args.hours:
        with tempfile.TemporaryDirectory() as scratch:
            path, length = Path(scratch, "long.flac"), round(hours * 3600 * rate)
            with soundfile.SoundFile(path, "w", rate, 1) as file:
                for start in range(0, length, len(samples)):
                    file.write(samples[: length - start])
            run = measure([*OURS, *flags], [path], Path(scratch), args.threads)
        print(f"{hours:g} h: {run.peak_mb:.0f} MB, {run.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
