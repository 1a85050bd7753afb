"""Time `speech` beside faster-whisper, as whole processes on an idle machine."""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.processes import OURS, Run, manifest, measure, peer, run, score

ROOT = Path(__file__).parent.parent
# The programs of each row. Any that is not a model of ours is a setting of the peer.
WORK = {
    "short": ["auto", "base", "parakeet", "greedy"],
    "joined": ["auto", "base", "parakeet", "batched", "defaults"],
    "clips": ["auto", "base", "parakeet", "greedy"],
}
MODELS = {
    "auto": [],
    "base": ["--model", "base"],
    "parakeet": ["--model", "parakeet"],
    "parakeet-float32": ["--model", "parakeet", "--precision", "float32"],
}
SHORT = {
    ROOT
    / "samples/hello.ogg": "Hello and welcome. This recording was transcribed on your own machine."
}
LISTEN = ["listen", "--wake", "hey kitchen", "--input", f"{ROOT}/tests/data/wake-and-command.ogg"]


def hide_avx512(scratch: Path) -> None:
    """From every process that starts later, and so from torch, ONNX Runtime and CTranslate2."""
    library, source = scratch / "without_avx512.so", Path(__file__).with_name("without_avx512.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
    os.environ["LD_PRELOAD"] = str(library)


def compare(name: str, args: argparse.Namespace, scratch: Path) -> None:
    references = SHORT if name == "short" else manifest(args.sets / name)
    commands = {
        label: [*OURS, *MODELS[label]]
        if label in MODELS
        else peer(args.peer_python, args.peer_model, label)
        for label in args.programs or WORK[name]
    }
    runs: dict[str, list[Run]] = {label: [] for label in commands}
    for label, command in commands.items():
        command += ["--language", "en"] * args.told
        if not args.warm:
            measure(command, list(SHORT), scratch / label, args.threads)
    # Taking turns spreads the machine's slow spells over all of them.
    for _ in range(args.repeats):
        for label, command in commands.items():
            runs[label].append(measure(command, list(references), scratch / label, args.threads))
    medians = {k: statistics.median(each.seconds for each in v) for k, v in runs.items()}
    for label, done in runs.items():
        peers = [other for other in runs if label in MODELS and other not in MODELS]
        print(
            f"{name:8}{label:10}{medians[label]:7.1f} s",
            f"{max(each.peak_mb for each in done):6.0f} MB",
            f"WER {score(references, scratch / label)};",
            *(f"{medians[other] / medians[label]:.2f}x {other}" for other in peers),
            [round(each.seconds, 1) for each in done],
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder that benchmarks.material wrote")
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--peer-model", required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[*WORK, "listen"], default=[*WORK, "listen"])
    parser.add_argument("--programs", nargs="+", help=f"{', '.join(MODELS)} or the peer's settings")
    parser.add_argument("--told", action="store_true", help="name the language, English")
    parser.add_argument("--warm", action="store_true", help="skip the runs that fill the caches")
    parser.add_argument("--no-avx512", action="store_true", help="nor VNNI; needs a C compiler")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        if args.no_avx512:
            hide_avx512(Path(scratch))
        for name in args.only:
            if name in WORK:
                compare(name, args, Path(scratch))
            else:
                command = [*OURS[:3], *LISTEN, "--threads", str(args.threads)]
                *_, warm = (run(command) for _ in range(2))
                print(f"listen {warm.peak_mb:25.0f} MB", flush=True)


if __name__ == "__main__":
    main()
