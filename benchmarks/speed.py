"""Time `speech transcribe` beside faster-whisper, as whole processes, on an idle machine."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.processes import OURS, Run, manifest, measure, peer, score

PEER_SETTINGS = {"clips": ["greedy"], "joined": ["defaults", "batched"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder that benchmarks.material wrote")
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--peer-model", required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=PEER_SETTINGS)
    args = parser.parse_args()

    for name in [args.only] if args.only else PEER_SETTINGS:
        references = manifest(args.sets / name)
        commands = {"speech": OURS} | {
            setting: peer(args.peer_python, args.peer_model, setting)
            for setting in PEER_SETTINGS[name]
        }
        runs: dict[str, list[Run]] = {label: [] for label in commands}
        with tempfile.TemporaryDirectory() as scratch:
            # Taking turns spreads the machine's slow spells over all of them.
            for _ in range(args.repeats):
                for label, command in commands.items():
                    output = Path(scratch, label)
                    runs[label].append(measure(command, list(references), output, args.threads))
            medians = {k: statistics.median(run.seconds for run in v) for k, v in runs.items()}
            for label, done in runs.items():
                print(
                    f"{name:8}{label:10}{medians[label]:7.1f} s",
                    f"{medians[label] / medians['speech']:5.2f}x",
                    f"{max(run.peak_mb for run in done):6.0f} MB",
                    f"WER {score(references, Path(scratch, label))}",
                    [round(run.seconds, 1) for run in done],
                    flush=True,
                )


if __name__ == "__main__":
    main()
