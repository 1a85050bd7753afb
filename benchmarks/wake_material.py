"""Write the manifests on which wake words are measured, and two folders of backgrounds."""

import argparse
import json
import re
from pathlib import Path

import h5py
import numpy as np
import soundfile
from scipy.signal import fftconvolve

from speech.audio.reading import Recording
from speech.data.manifest import Utterance, read_manifest, write_manifest
from speech.text.normalizers import basic

TELEPHONE_WORDS = ("operator", "wildfire", "voyager")
FIRST_SENTENCE = 6  # of a call's utterances; the caller's name and five lone words come before
RATE, MUSIC_S = 16_000, 25


def files(paths: list[Path], text: str) -> list[Utterance]:
    return [Utterance(f"{p.parent.name}/{p.stem}", p, Recording(p).measure(), text) for p in paths]


def saved(path: Path, samples: np.ndarray, rate: int, text: str) -> Utterance:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.clip(-1, 1), rate)
    return Utterance(path.stem, path, len(samples) / rate, text)


def calls(corpus: Path, out: Path) -> dict[str, list[Utterance]]:
    """The lone words and the sentences of the callers whose number is even but not a fourth."""
    sets: dict[str, list[Utterance]] = {}
    (rows,) = json.loads((corpus / "data.json").read_text()).values()
    for row in rows:
        text = basic(re.sub(r"\{.*?\}|\[.*?\]", " ", row["transcription"]))  # noises are marked
        number, path = int(row["utteranceNumber"]), corpus / row["filePath"]
        name = "calls" if number >= FIRST_SENTENCE else f"telephone-{text}"
        if int(row["sessionNumber"]) % 4 == 2 and (name == "calls" or text in TELEPHONE_WORDS):
            sound, rate = soundfile.read(
                path, format="RAW", subtype="ULAW", samplerate=8000, channels=1
            )
            sets.setdefault(name, []).append(saved(out / f"{path.stem}.wav", sound, rate, text))
    return sets


def in_room(said: list[Utterance], sofa: Path, out: Path) -> list[Utterance]:
    """Each recording from the next direction, as the left ear of a dummy head hears it."""
    with h5py.File(sofa) as file:
        responses, rate = file["Data.IR"][:, 0], int(file["Data.SamplingRate"][0])
    heard = []
    for number, utterance in enumerate(said):
        dry = utterance.samples(rate)
        wet = fftconvolve(dry, responses[number % len(responses)])[: len(dry)]
        path = out / f"{utterance.id.replace('/', '-')}.wav"
        heard.append(saved(path, wet * np.abs(dry).max() / np.abs(wet).max(), rate, utterance.text))
    return heard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("output_dir", type=Path)
    add("--phrases", type=Path, required=True, help="a folder of flac for each phrase")
    add("--speech", type=Path, required=True, help="the manifest of dev-other")
    add("--calls", type=Path, required=True, help="WUW Corpus II")
    add("--meetings", type=Path, required=True, help="a folder of flac")
    add("--interviews", type=Path, required=True, help="a folder of mp3")
    add("--room", type=Path, required=True, help="impulse responses, as SOFA")
    add("--music", type=Path, required=True, help="a folder of mp3, of which every third is taken")
    args = parser.parse_args()
    out = args.output_dir

    speech = read_manifest(args.speech)
    tuning_speakers = sorted({u.speaker or "" for u in speech}, key=int)[::2]
    sets = calls(args.calls, out / "telephone")
    sets["other-speech"] = [u for u in speech if u.speaker not in tuning_speakers]
    sets["read"] = sets["other-speech"][::5]
    sets["meetings"] = files(sorted(args.meetings.glob("*.flac")), "")
    sets["interviews"] = files(sorted(args.interviews.glob("*.mp3")), "")
    sets["phrases"] = []
    for folder in sorted(path for path in args.phrases.iterdir() if path.is_dir()):
        said = files(sorted(folder.glob("*.flac")), folder.name.replace("-", " "))
        sets["phrases"] += said
        sets[folder.name] = said
        sets[f"room-{folder.name}"] = in_room(said[1::2], args.room, out / "room")
    for name, utterances in sets.items():
        write_manifest(out / f"{name}.jsonl", utterances)
    for piece in sorted(args.music.glob("*.mp3"))[2::3]:
        opening = Recording(piece).read(RATE)[: MUSIC_S * RATE]
        saved(out / "music" / f"{piece.stem}.wav", opening, RATE, "")
    for other in sets["other-speech"][::40]:
        saved(out / "voice" / f"{other.id}.wav", other.samples(RATE), RATE, "")


if __name__ == "__main__":
    main()
