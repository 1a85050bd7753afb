"""Whether the report's confidence puts the worst transcripts first: its rank correlation with WER.

Each recording is a few real clips of one kind, as they are or with one fault of old tapes.
"""

import argparse
import csv
import itertools
import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import signal, stats

from benchmarks.material import RATE, Clip, join, load, mix, read_set, write_set
from benchmarks.processes import OURS, manifest
from speech.evaluation.error_rates import errors_in

_RECORDING_S, _EACH = 10, 3  # the least length, and how many there are of each kind and fault
Fault = Callable[[Clip, float], Clip]  # with its strength, from 0 to 1


def faults(noises: list[np.ndarray], rng: np.random.Generator) -> dict[str, Fault]:
    def noise(clip: Clip, strength: float) -> Clip:
        return mix(clip, noises[rng.integers(len(noises))], 10 - 20 * strength)

    def hiss(clip: Clip, strength: float) -> Clip:
        return mix(clip, rng.normal(size=len(clip[1])), 15 - 20 * strength)

    def echo(clip: Clip, strength: float) -> Clip:
        length = round((0.4 + 1.2 * strength) * RATE)
        room = rng.normal(size=length) * np.logspace(0, -3, length)
        return clip[0], signal.fftconvolve(clip[1], room / np.linalg.norm(room)), clip[2]

    def muffled(clip: Clip, strength: float) -> Clip:
        low = signal.butter(6, 2000 - 1500 * strength, fs=RATE, output="sos")
        return mix((clip[0], signal.sosfilt(low, clip[1]), clip[2]), rng.normal(size=RATE), 30)

    def dropouts(clip: Clip, strength: float) -> Clip:
        kept = np.repeat(rng.random(len(clip[1]) // 960 + 1) > 0.05 + 0.35 * strength, 960)
        return clip[0], clip[1] * kept[: len(clip[1])], clip[2]

    made = {fault.__name__: fault for fault in (noise, hiss, echo, muffled, dropouts)}
    return {"real": lambda clip, _: clip, "also-real": lambda clip, _: clip} | made


def recordings(folder: Path, rng: np.random.Generator) -> Iterator[Clip]:
    clips, taken = read_set(folder), list[Clip]()
    for index in rng.permutation(len(clips)):
        taken.append(clips[index])
        if sum(len(samples) for _, samples, _ in taken) >= _RECORDING_S * RATE:
            yield join(folder.name, taken, 0.3)
            taken = []


def material(sets: list[Path], noise: Path, seed: int) -> Iterator[Clip]:
    rng = np.random.default_rng(seed)
    kinds = faults([load(path) for path in sorted(noise.glob("*.ogg"))], rng)
    for folder in sets:
        plan = itertools.product(kinds, range(_EACH))
        for (fault, number), clip in zip(plan, recordings(folder, rng), strict=False):
            _, samples, text = kinds[fault](clip, (number + rng.random()) / _EACH)
            yield f"{folder.name}_{fault}_{number}", samples, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the audio and the transcripts")
    parser.add_argument("sets", type=Path, nargs="+", help="folders of clips with a manifest")
    parser.add_argument("--noise", type=Path, required=True, help="a folder of ogg files")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    audio, out = args.folder / "audio", args.folder / args.model
    if not audio.exists():
        write_set(audio, material(args.sets, args.noise, args.seed))
    report = out / "report.csv"
    flags = ["--model", args.model, "-o", out, "--report", report, "--skip-existing"]
    subprocess.run([*OURS, audio, *flags], check=True)

    with report.open(encoding="utf-8") as file:
        rows = {Path(row["file"]): row for row in csv.DictReader(file)}
    found = {}
    for path, said in manifest(audio).items():
        heard = json.loads((out / f"{path.stem}.json").read_bytes())["text"]
        wer = errors_in([said], [heard], "english").percent
        found[path.stem] = float(rows[path]["confidence"]), wer
    print(f"{sum(float(row['duration']) for row in rows.values()) / 60:.1f} minutes")
    for part in ("", "real_", *(f"{folder.name}_" for folder in args.sets)):
        pairs = np.array([pair for name, pair in found.items() if part in name])
        correlation = -stats.spearmanr(*pairs.T).statistic
        print(f"{part[:-1] or 'all':12}{len(pairs):4} recordings: Spearman {correlation:.2f}")


if __name__ == "__main__":
    main()
