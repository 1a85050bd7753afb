"""What CTC's drafts save on single clips, beside plain greedy decoding and the default beam."""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks.processes import manifest
from speech.audio.reading import Recording
from speech.cli.runtime import start_torch
from speech.transcribe.hybrid_engine import HybridEngine
from speech.transcribe.options import Options
from speech.transcribe.recognizer import load_engine
from speech.transcribe.whisper_engine import WhisperEngine

COMMAND = Path(__file__).parent.parent / "tests" / "data" / "command.ogg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder with a manifest.jsonl")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    start_torch(args.threads)
    hybrid = load_engine("base")
    assert isinstance(hybrid, HybridEngine)
    plain, passes = WhisperEngine(hybrid.model, skip_padding=True), []
    hybrid.model.decoder.register_forward_hook(lambda *_: passes.append(1))
    ways = {
        "greedy": (plain, 1),
        "drafts": (hybrid, 1),
        "beam": (plain, 3),
        "hybrid beam": (hybrid, 3),
    }

    for label, paths in (("command", [COMMAND] * 15), ("clips", list(manifest(args.clips))[:20])):
        runs: dict[str, list[tuple[float, int, str]]] = {name: [] for name in ways}
        for path in paths:
            samples = Recording(path).read(hybrid.sample_rate)
            for name, (engine, beam_size) in ways.items():
                passes.clear()
                started = time.perf_counter()
                (found,) = engine.read(
                    [engine.encode(samples)], ["en"], Options(beam_size=beam_size)
                )
                text = "".join(word.word for word in found.words)
                runs[name].append((time.perf_counter() - started, len(passes), text))
        for name, done in runs.items():
            median_ms = 1000 * statistics.median(run[0] for run in done)
            pairs = list(zip(done, runs["greedy"], strict=True))
            print(
                f"{label}, {name}: median {median_ms:.0f} ms,",
                f"{sum(b[1] for _, b in pairs) / sum(a[1] for a, _ in pairs):.2f} tokens a pass,",
                f"{sum(a[2] == b[2] for a, b in pairs)} of {len(pairs)} as greedy",
            )


if __name__ == "__main__":
    main()
