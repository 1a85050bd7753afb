"""Misses and false alarms of each stage and of the peers, as `speech evaluate wake` counts them."""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks import wake_peers
from speech.cli.process import start_torch
from speech.data.manifest import read_manifest
from speech.evaluation.wake_scores import JoinedStream, describe, read_noise, wake_report, wakes_in
from speech.wake.confirmation import Confirmer
from speech.wake.events import Wake
from speech.wake.listener import Listener


def stages(stream: JoinedStream, phrases: list[str]) -> dict[str, list[Wake]]:
    with mock.patch.object(Confirmer, "odds", autospec=True, side_effect=Confirmer.odds) as asked:
        wakes = wakes_in(stream, Listener(phrases, command=False))
    candidates = (call.args[1] for call in asked.call_args_list)
    return {
        "both stages": wakes,
        "candidates": [Wake(phrase=c.phrase.text, time=c.time_s, score=1) for c in candidates],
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
