"""Write the manifests on which wake words are tuned and measured."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from data_tools.voices import installed_voices
from speech.audio.reading import Recording
from speech.data.manifest import Utterance, read_manifest, write_manifest

SOUND_ALIKES = ("commuter", "Alex", "smart mayor")
QUIETER_DB = 20
TAKES = 4


def files(paths: list[Path], text: str) -> list[Utterance]:
    return [Utterance(f"{p.parent.name}/{p.stem}", p, Recording(p).measure(), text) for p in paths]


def saved(path: Path, samples: np.ndarray, rate: int, text: str) -> Utterance:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.clip(-1, 1), rate)
    return Utterance(path.stem, path, len(samples) / rate, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--phrases", type=Path, required=True, help="a folder of flac a phrase")
    parser.add_argument("--speech", type=Path, required=True, help="the manifest of dev-other")
    parser.add_argument("--music", type=Path, required=True, help="a folder of mp3 files")
    args = parser.parse_args()
    out = args.output_dir

    said = [
        utterance
        for folder in sorted(path for path in args.phrases.iterdir() if path.is_dir())
        for utterance in files(sorted(folder.glob("*.flac")), folder.name.replace("-", " "))
    ]
    speech = read_manifest(args.speech)
    tuning_speakers = sorted({u.speaker or "" for u in speech}, key=int)[::2]
    chance = np.random.default_rng(0)
    sets = {
        "phrases": said,
        **{
            text.replace(" ", "-"): [u for u in said if u.text == text]
            for text in {u.text for u in said}
        },
        "tuning-speech": [u for u in speech if u.speaker in tuning_speakers],
        "other-speech": [u for u in speech if u.speaker not in tuning_speakers],
        "music": files(sorted(args.music.glob("*.mp3"))[2::3], ""),
        "quiet": [
            replace(saved(out / "quiet" / f"{n}.flac", quieter, 16_000, u.text), id=u.id)
            for n, u in enumerate(said)
            for quieter in [u.samples(16_000) * 10 ** (-QUIETER_DB / 20)]
        ],
        "sound-alikes": [
            saved(
                out / "alike" / f"{text} {voice.name} {take}.flac", *voice.say(text, chance), text
            )
            for voice in installed_voices()
            for text in SOUND_ALIKES
            for take in range(TAKES if voice.natural else 1)
        ],
    }
    for name, utterances in sets.items():
        write_manifest(out / f"{name}.jsonl", utterances)


if __name__ == "__main__":
    main()
