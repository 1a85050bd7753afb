"""Word error rates on the benchmark sets. Flags it does not know go to the transcriber."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.processes import OURS, manifest, measure, peer, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("sets", nargs="+", type=Path, help="folders with a manifest.jsonl")
    parser.add_argument("--peer", nargs=3, metavar=("PYTHON", "MODEL", "SETTING"))
    parser.add_argument("--first", type=int, help="use only this many files of each set")
    parser.add_argument("--threads", type=int, default=2)
    args, flags = parser.parse_known_args()

    command = [*(peer(*args.peer) if args.peer else OURS), *flags]
    for folder in args.sets:
        references = dict(list(manifest(folder).items())[: args.first])
        with tempfile.TemporaryDirectory() as scratch:
            measure(command, list(references), Path(scratch), args.threads)
            result = score(references, Path(scratch), english=folder.name != "foreign")
        print(folder.name, *flags, result, flush=True)


if __name__ == "__main__":
    main()
