"""Transcribe files with faster-whisper, writing one JSON file each, as `speech transcribe` does.

Run it with the Python of an environment that holds faster-whisper and no torch. CTranslate2
imports torch when it finds it, which would charge the peer for a start-up it does not need.
"""

import argparse
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

SETTINGS: dict[str, dict[str, Any]] = {
    "greedy": {"beam_size": 1, "without_timestamps": True},
    "defaults": {},
    "words": {"word_timestamps": True},
    "batched": {"beam_size": 1, "batch_size": 8},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", required=True, help="a CTranslate2 folder")
    parser.add_argument("--setting", required=True, choices=SETTINGS)
    parser.add_argument("--language")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    args = parser.parse_args()

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its speech detector runs on ONNX Runtime
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(args.model, device="cpu", compute_type="int8", cpu_threads=args.threads)
    runner = BatchedInferencePipeline(model) if args.setting == "batched" else model
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for path in args.files:
        segments, _ = runner.transcribe(str(path), language=args.language, **SETTINGS[args.setting])
        found = [dataclasses.asdict(segment) for segment in segments]
        result = {"text": "".join(segment["text"] for segment in found), "segments": found}
        (args.output_dir / f"{path.stem}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
