"""How often the host would wait for a GPU, counted on a pretend one with real models and audio."""

import argparse
from pathlib import Path
from unittest import mock

import speech
from benchmarks import pretend_gpu
from speech.engines import loading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="+", type=Path)
    parser.add_argument("--models", nargs="+", default=["auto", "base", "parakeet"])
    parser.add_argument("--speakers")
    args = parser.parse_args()
    for model in args.models:
        with (
            pretend_gpu.pretending(8 << 30) as counts,
            mock.patch.object(loading, "choose_device", return_value=pretend_gpu.DEVICE),
        ):
            recognizer = speech.load(model, precision="float32")
            hello = Path(__file__).parent.parent / "samples/hello.ogg"
            recognizer.transcribe(hello, speakers=args.speakers)  # the weights are copied here
            counts.clear()
            found = [
                it.result() for it in recognizer.stream_many(args.audio, speakers=args.speakers)
            ]
            minutes = sum(transcript.duration for transcript in found) / 60
            rates = ", ".join(f"{count / minutes:.1f} {name}" for name, count in counts.items())
            words = sum(len(transcript.text.split()) for transcript in found)
            print(
                f"{model}, {minutes:.1f} minutes, {words} words; for each minute: {rates}",
                flush=True,
            )


if __name__ == "__main__":
    main()
