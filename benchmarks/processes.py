"""Running a transcriber as a whole process on a set, and scoring what it wrote."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import jiwer
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

OURS = [sys.executable, "-m", "speech", "transcribe", "--output-format", "json"]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float


def manifest(folder: Path) -> dict[Path, str]:
    lines = (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
    return {folder / row["audio_filepath"]: row["text"] for row in map(json.loads, lines)}


def peer(python: str, model: str, setting: str) -> list[str]:
    return [
        python,
        str(Path(__file__).with_name("peer.py")),
        "--model",
        model,
        "--setting",
        setting,
    ]


def measure(command: list[str], files: list[Path], output_dir: Path, threads: int) -> Run:
    arguments = [*map(str, files), "--output-dir", str(output_dir), "--threads", str(threads)]
    return run([*command, *arguments])


def run(command: list[str]) -> Run:
    """Wall time from start to exit, and peak resident memory as Linux counts it."""
    started = time.perf_counter()
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024)


def score(references: dict[Path, str], output_dir: Path, *, english: bool = True) -> str:
    """WER after Whisper's normaliser, or the number of words where there should be none."""
    normalise = EnglishTextNormalizer() if english else BasicTextNormalizer()
    outputs = (output_dir / f"{path.stem}.json" for path in references)
    results = [json.loads(path.read_bytes()) for path in outputs]
    heard = [result["text"] for result in results]
    dropped = sum(len(s["text"].split()) for result in results for s in result.get("dropped", ()))
    if not any(references.values()):
        return f"{sum(len(text.split()) for text in heard)} words, {dropped} dropped"
    said = list(map(normalise, references.values()))
    found = jiwer.process_words(said, list(map(normalise, heard)))
    words = sum(len(text.split()) for text in said)
    return f"{100 * found.wer:.2f}%, {found.deletions} of {words} words lost, {dropped} dropped"
