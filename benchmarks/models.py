"""The table for choosing a model: speed, memory and WER as whole processes, told English."""

import argparse
import tempfile
from pathlib import Path

import soundfile

from benchmarks.processes import OURS, manifest, measure, score

# Two of the telephone corpus's keywords, whose spelling no model can know.
INVENTED = ("onword", "thinkengine")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, help="folders with a manifest.jsonl")
    parser.add_argument(
        "--models", nargs="+", default=["granite", "base", "parakeet", "small", "turbo"]
    )
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    for model in args.models:
        command = [*OURS, "--model", model, "--language", "en"]
        for folder in args.sets:
            references = {
                path: text
                for path, text in manifest(folder).items()
                if not any(word in text.lower() for word in INVENTED)
            }
            files = list(references)
            with tempfile.TemporaryDirectory() as scratch:
                measure(command, files[:1], Path(scratch), args.threads)  # fills the cache
                run = measure(command, files, Path(scratch), args.threads)
                errors = score(references, Path(scratch))
            speed = sum(soundfile.info(path).duration for path in files) / run.seconds
            print(
                f"{model:10}{len(files)} of {folder.name}: {speed:.1f} times real time,",
                f"{run.peak_mb:.0f} MB, WER {errors}",
                flush=True,
            )


if __name__ == "__main__":
    main()
