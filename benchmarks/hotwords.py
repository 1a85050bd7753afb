"""Recall of rare words with hotwords that are said, with others that are not, and with none."""

import argparse
import random
from collections import Counter
from pathlib import Path

import jiwer

import speech
from speech.cli.process import start_torch
from speech.data.manifest import read_manifest
from speech.text.normalizers import NORMALIZERS, basic

GROUP = 10  # utterances that share a list
LISTED = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument(
        "--common", type=Path, required=True, help="a manifest; its words are not rare"
    )
    parser.add_argument("--model", default="base")
    parser.add_argument("--count", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    start_torch(args.threads)
    common = {word for u in read_manifest(args.common) for word in basic(u.text).split()}

    def rare_in(text: str) -> list[str]:
        return [w for w in basic(text).split() if w not in common and len(w) > 4 and w.isalpha()]

    chance, utterances = random.Random(args.seed), read_manifest(args.manifest)
    chosen = chance.sample(
        [u for u in utterances if rare_in(u.text) and u.duration_s < 8], args.count
    )
    said = {word for u in chosen for word in rare_in(u.text)}
    absent = sorted({word for u in utterances for word in rare_in(u.text)} - said)
    recognizer, normalize = speech.load(args.model), NORMALIZERS["english"]
    for name in ("none", "said", "absent"):
        texts, counts = [], Counter[str]()
        for start in range(0, len(chosen), GROUP):
            group = chosen[start : start + GROUP]
            own = [word for u in group for word in rare_in(u.text)] if name == "said" else []
            listed = (
                [] if name == "none" else own + chance.sample(absent, max(0, LISTED - len(own)))
            )
            results = recognizer.transcribe_many(
                [u.path for u in group], language="en", hotwords=listed
            )
            for utterance, result in zip(group, results, strict=True):
                assert isinstance(result, speech.Transcript)
                texts.append(normalize(result.text))
                words, rare = basic(result.text).split(), rare_in(utterance.text)
                counts.update(
                    rare=len(rare),
                    found=sum(word in words for word in rare),
                    false=sum(word in listed and word not in rare for word in words),
                )
        wer = jiwer.wer([normalize(u.text) for u in chosen], texts)
        print(
            f"{name}: {counts['found']} of {counts['rare']} rare words,",
            f"WER {100 * wer:.1f}%, {counts['false']} hotwords where they are not said",
            flush=True,
        )


if __name__ == "__main__":
    main()
