"""Build the audio that the benchmarks run on. Each set is a folder with a `manifest.jsonl`."""

import argparse
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

import librosa
import numpy as np
import soundfile

RATE = 16_000
MUSIC_SNR_DB = 10
NOISE_SNR_DB = 5

Clip = tuple[str, np.ndarray, str]  # name, samples, transcript


def load(path: Path) -> np.ndarray:
    return librosa.load(path, sr=RATE)[0]


def write_set(folder: Path, clips: Iterable[Clip]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "manifest.jsonl").open("w", encoding="utf-8") as manifest:
        for name, samples, text in clips:
            peak = max(1.0, float(np.abs(samples).max()))
            soundfile.write(folder / f"{name}.flac", samples / peak, RATE)
            row = {"audio_filepath": f"{name}.flac", "duration": len(samples) / RATE, "text": text}
            print(json.dumps(row), file=manifest)


def read_set(folder: Path) -> list[Clip]:
    lines = (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
    paths = [(folder / row["audio_filepath"], row["text"]) for row in map(json.loads, lines)]
    return [(path.stem, load(path), text) for path, text in paths]


def shuffled_librispeech(folder: Path) -> Iterator[Clip]:
    rows = [
        (listing.parent, name, text)
        for listing in sorted(folder.rglob("*.trans.txt"))
        for name, _, text in (line.partition(" ") for line in listing.read_text().splitlines())
    ]
    random.Random(0).shuffle(rows)
    return ((name, load(parent / f"{name}.flac"), text) for parent, name, text in rows)


def join(name: str, clips: list[Clip], gap_s: float) -> Clip:
    gap = np.zeros(round(gap_s * RATE), np.float32)
    samples = np.concatenate([part for _, samples, _ in clips for part in (samples, gap)])
    return name, samples, " ".join(text for _, _, text in clips)


def without_pauses(name: str, clips: Iterator[Clip], duration_s: float) -> Clip:
    """Join clips end to end, each stripped of the silence before and after its speech."""
    taken: list[Clip] = []
    while sum(len(samples) for _, samples, _ in taken) < duration_s * RATE:
        clip_name, samples, text = next(clips)
        trimmed, _ = librosa.effects.trim(samples, top_db=30, frame_length=512, hop_length=128)
        taken.append((clip_name, trimmed, text))
    return join(name, taken, 0)


def mix(clip: Clip, background: np.ndarray, snr_db: float) -> Clip:
    name, samples, text = clip
    background = np.resize(background, len(samples))
    gain = samples.std() / background.std() * 10 ** (-snr_db / 20)
    return name, samples + gain * background, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--clips", type=Path, required=True, help="short clips with a manifest")
    parser.add_argument("--librispeech", type=Path, required=True, help="LibriSpeech dev-other")
    parser.add_argument("--music", type=Path, required=True, help="a folder of mp3 files")
    parser.add_argument("--noise", type=Path, required=True, help="a folder of ogg files")
    parser.add_argument("--fleurs", type=Path, required=True, help="fleurs-LANG-N.ogg and .txt")
    args = parser.parse_args()
    out = args.output_dir

    clips = read_set(args.clips)
    write_set(out / "clips", clips)
    write_set(out / "joined", [join("joined", clips, 0.4)])

    pieces = [(path.stem, load(path), "") for path in sorted(args.music.glob("*.mp3"))[2::3]]
    noises = [(path.stem, load(path), "") for path in sorted(args.noise.glob("*.ogg"))]
    write_set(out / "no-speech", pieces + noises)
    write_set(
        out / "noisy",
        (mix(clip, noises[i % len(noises)][1], NOISE_SNR_DB) for i, clip in enumerate(clips)),
    )

    utterances = shuffled_librispeech(args.librispeech)
    write_set(out / "dev-500", (next(utterances) for _ in range(500)))
    music = join("music", pieces, 0)[1]
    for suffix in ("", "-tuning"):
        dense = without_pauses("dense", utterances, 600)
        write_set(out / f"dense{suffix}", [dense])
        write_set(out / f"dense-music{suffix}", [mix(dense, music, MUSIC_SNR_DB)])
    write_set(out / "dev-tuning", (next(utterances) for _ in range(200)))

    foreign = [path for path in sorted(args.fleurs.glob("*.ogg")) if "-en-" not in path.name]
    write_set(
        out / "foreign",
        ((path.stem, load(path), path.with_suffix(".txt").read_text("utf-8")) for path in foreign),
    )


if __name__ == "__main__":
    main()
