"""Error rates in other languages: clip by clip, and in one file whose language keeps changing."""

import argparse
import itertools
import json
from collections import defaultdict
from pathlib import Path

import jiwer
import librosa
from whisper_normalizer.basic import BasicTextNormalizer

import speech
from benchmarks.material import RATE, Clip, join, load, read_set
from speech.text.words import is_unspaced

RUN = 4  # sentences in one language
GAP_S = 0.5


def error_rate(clips: list[Clip], heard: list[str]) -> str:
    """By words, or in a script without spaces by characters."""
    normalise = BasicTextNormalizer()
    said, heard = [normalise(text) for *_, text in clips], list(map(normalise, heard))
    if is_unspaced(said[0]):
        said, heard = ([text.replace(" ", "") for text in side] for side in (said, heard))
        return f"CER {100 * jiwer.cer(said, heard):.1f}%"
    return f"WER {100 * jiwer.wer(said, heard):.1f}%"


def levelled(clip: Clip) -> Clip:
    samples, _ = librosa.effects.trim(clip[1], top_db=30)
    return clip[0], samples * 0.05 / samples.std(), clip[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder whose manifest.jsonl names each language")
    parser.add_argument("english", type=Path, help="a folder of English clips with a manifest")
    parser.add_argument("--model", default="base")
    parser.add_argument("--alternate", default="en,it,nl,en,pt,ru,en,tr,it,en,nl,pt,ru,tr")
    args = parser.parse_args()

    recognizer, clips = speech.load(args.model), defaultdict[str, list[Clip]](list)
    for row in map(json.loads, (args.set / "manifest.jsonl").read_text("utf-8").splitlines()):
        name = row["audio_filepath"]
        clips[row["language"]].append((name, load(args.set / name), row["text"]))

    def hear(own: list[Clip], language: str | None) -> list[str]:
        audio = [samples for _, samples, _ in own]
        found = recognizer.stream_many(audio, sample_rate=RATE, language=language)
        return [transcription.result().text for transcription in found]

    for language, own in clips.items():
        told, detected = hear(own, language), hear(own, None)
        print(
            f"{language}, {len(own)} clips: told {error_rate(own, told)}, detected "
            f"{error_rate(own, detected)}, {told.count('')} and {detected.count('')} empty"
        )

    clips["en"] = read_set(args.english)
    sentences = {code: (c for c in own if " " in c[2]) for code, own in clips.items()}
    runs = [
        (code, list(map(levelled, itertools.islice(sentences[code], RUN))))
        for code in args.alternate.split(",")
    ]
    whole = join("alternating", [clip for _, run in runs for clip in run], GAP_S)
    apart = " ".join(text for code, run in runs for text in hear(run, code))
    print(f"alternating, {len(whole[1]) / RATE:.0f} s: {error_rate([whole], hear([whole], None))}")
    print(f"the same clips apart, and told: {error_rate([whole], [apart])}")


if __name__ == "__main__":
    main()
