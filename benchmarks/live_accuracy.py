"""The word error rate of live sessions, beside that of the same English clips transcribed whole."""

import argparse
from pathlib import Path

import jiwer
from whisper_normalizer.english import EnglishTextNormalizer

import speech
from benchmarks.material import RATE, read_set

BLOCK = RATE // 10
PAUSE_S = 1.5  # as in `speech dictate`


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder with a manifest.jsonl")
    parser.add_argument("--model", default="granite")
    args = parser.parse_args()
    recognizer, normalise = speech.load(args.model), EnglishTextNormalizer()
    said, live, whole = [], [], []
    for _, samples, text in read_set(args.set):
        session = recognizer.live(sample_rate=RATE, language="en", pause_s=PAUSE_S)
        for start in range(0, len(samples), BLOCK):
            session.feed(samples[start : start + BLOCK])
        session.finish()
        transcript = recognizer.transcribe(samples, sample_rate=RATE, language="en")
        said.append(normalise(text))
        live.append(normalise(session.transcript().text))
        whole.append(normalise(transcript.text))
    print(
        f"{len(said)} clips: live {jiwer.wer(said, live):.1%}, whole {jiwer.wer(said, whole):.1%}"
    )


if __name__ == "__main__":
    main()
