"""Misses and false alarms of each stage and of the peers, as `speech evaluate wake` counts them."""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import wake_peers
from speech.audio.resampling import Samples
from speech.cli.process import start_torch
from speech.data.manifest import read_manifest
from speech.evaluation.wake_scores import JoinedStream, describe, read_noise, wake_report, wakes_in
from speech.wake.detector import Candidate
from speech.wake.events import Wake
from speech.wake.listener import Listener


def stages(stream: JoinedStream, phrases: list[str]) -> dict[str, list[Wake]]:
    found: list[Candidate] = []

    class Watched(Listener):
        def _first_stage(
            self, chunks: Iterable[Samples]
        ) -> Iterator[tuple[Samples, list[Candidate]]]:
            for block, candidates in super()._first_stage(chunks):
                found.extend(candidates)
                yield block, candidates

    return {
        "both stages": wakes_in(stream, Watched(phrases, command=False)),
        "candidates": [Wake(phrase=c.phrase.text, time=c.time_s, score=1) for c in found],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=["speech", "openwakeword", "pocketsphinx"])
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--noise")
    parser.add_argument("--wake", action="append", default=[])
    parser.add_argument("--every", type=int, default=1, help="take one recording in this many")
    parser.add_argument("--threshold", type=float, default=1e-10, help="for PocketSphinx")
    args = parser.parse_args()
    start_torch(1)
    noise, phrases = read_noise(args.noise) if args.noise else None, args.wake
    for manifest in args.manifests:
        stream = JoinedStream(read_manifest(manifest)[:: args.every], noise)
        if args.program == "speech":
            results = stages(stream, phrases)
        elif args.program == "openwakeword":
            phrases, results = ["alexa"], {args.program: list(wake_peers.openwakeword(stream))}
        else:
            with tempfile.TemporaryDirectory() as folder:
                heard = wake_peers.pocketsphinx(stream, phrases, args.threshold, Path(folder))
                results = {args.program: list(heard)}
        for name, wakes in results.items():
            for line in describe([wake_report(stream, wakes, phrase) for phrase in phrases]):
                print(f"{manifest.stem}, {name}, {line}", flush=True)


if __name__ == "__main__":
    main()
