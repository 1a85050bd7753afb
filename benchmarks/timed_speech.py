"""Write synthetic speech whose word times are known by construction. It needs piper-tts and onnx.

In `fluent`, Piper says how many samples it gave each phoneme. In `spaced`, words are said one at a
time, trimmed, and laid down with pauses between them.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import soundfile

from data_tools.voices import PIPER_VOICES, piper_voice
from speech.data.manifest import read_manifest

RATE = 22_050
NUMBERS = (
    "She paid $25 for 3 tickets in 1984.",
    "About 40% of the 250 people came at 7:30 today.",
    "On the 21st we walked 12 miles in 4.5 hours.",
    "Dr. Smith counted 1,200 birds and 68 nests in 2019.",
)
SENTENCES = 16  # for each voice, besides those

Said = tuple[np.ndarray, list[tuple[float, float]]]  # samples, and the span of each word


def fluent(voice: Any, words: list[str]) -> Said:
    phonemes: list[str] = []
    edges = []
    for word in words:
        own = [sign for part in voice.phonemize(word.rstrip(".")) for sign in part]
        edges.append((len(phonemes), len(phonemes) + len(own)))
        phonemes += [*own, " "]
    phonemes[-1] = "."
    ids = voice.phonemes_to_ids(phonemes)
    samples, lengths = voice.phoneme_ids_to_audio(ids, include_alignments=True)
    # There is a start mark, and padding after it and after each phoneme, which two words share.
    assert len(ids) == 2 * len(phonemes) + 3
    starts_s = ((np.cumsum(lengths) - lengths / 2) / RATE)[1::2]
    middles_s = (starts_s[:-1] + starts_s[1:]) / 2
    spans = [[middles_s[a - 1], middles_s[b]] for a, b in edges]
    spans[0][0], spans[-1][1] = starts_s[0], starts_s[edges[-1][1]]
    return samples, [(float(start), float(end)) for start, end in spans]


def spaced(voice: Any, words: list[str], chance: np.random.Generator) -> Said:
    parts, spans, done = [], [], 0
    for word in words:
        said = fluent(voice, [word])[0]
        said = librosa.effects.trim(said, top_db=30, frame_length=256, hop_length=64)[0]
        pause = np.zeros(round(chance.uniform(0.05, 0.45) * RATE), np.float32)
        parts += [said, pause]
        spans.append((done / RATE, (done + len(said)) / RATE))
        done += len(said) + len(pause)
    return np.concatenate(parts), spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--texts", type=Path, required=True, help="a manifest")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance = np.random.default_rng(args.seed)
    texts = [u.text for u in read_manifest(args.texts) if 7 <= len(u.text.split()) <= 12]
    for name in PIPER_VOICES:
        voice = piper_voice(name, include_alignments=True)
        for kind, count in (("fluent", SENTENCES), ("spaced", SENTENCES // 4)):
            audio, rows = np.zeros(0, np.float32), []
            for text in (*chance.choice(texts, count, replace=False), *NUMBERS):
                words = str(text).split()
                said, spans = (
                    fluent(voice, words) if kind == "fluent" else spaced(voice, words, chance)
                )
                audio = np.pad(audio, (0, round(chance.uniform(0.3, 1) * RATE)))
                for word, (start_s, end_s) in zip(words, spans, strict=True):
                    at_s = len(audio) / RATE
                    rows.append({"word": word, "start": at_s + start_s, "end": at_s + end_s})
                audio = np.concatenate([audio, said * 0.5 / np.abs(said).max()])
            path = args.output_dir / kind / f"{name}.flac"
            path.parent.mkdir(parents=True, exist_ok=True)
            audio = np.pad(audio, (0, RATE // 2))
            soundfile.write(path, audio + chance.normal(0, 3e-4, len(audio)), RATE)
            path.with_suffix(".words").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
