"""What a client's prompt does to Granite, when its rare words are said and when they are not."""

import argparse
from pathlib import Path

import jiwer

from benchmarks.server_clients import read_clips
from speech.engines.loading import load_engine
from speech.engines.scheduled import ScheduledEngine
from speech.serve.limits import Limits
from speech.serve.prompts import rare_words
from speech.serve.transcriber import Transcriber
from speech.text.normalizers import NORMALIZERS, basic

GROUP = 20  # clips whose texts make one prompt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="folders of English clips")
    parser.add_argument("--model", default="granite")
    args = parser.parse_args()
    engine, normalize = load_engine(args.model), NORMALIZERS["english"]
    transcriber, model = Transcriber(engine, args.model, {}, Limits()), ScheduledEngine(engine)
    for folder in args.clips:
        clips = read_clips(folder)
        encoded, texts = model.encode([it.samples for it in clips]), [it.text for it in clips]
        rare = [set(map(basic, rare_words(text))) for text in texts]
        # Each prompt is the text of the clips from the first of these places on.
        for name, first in (("none", None), ("said", 0), ("other speech", 1)):
            prompts = (
                "" if first is None else ". ".join((2 * texts)[at + first :][:GROUP])
                for at in range(len(clips))
            )
            options = (transcriber.options(language="en", initial_prompt=it) for it in prompts)
            found = model.decode(encoded, [each.decoding for each in options])
            heard = ["".join(word.word for word in each.words) for each in found]
            pairs = zip(rare, heard, strict=True)
            recalled = sum(len(own & set(basic(text).split())) for own, text in pairs)
            wer = jiwer.wer(list(map(normalize, texts)), list(map(normalize, heard)))
            print(
                f"{folder.name}, {name}: WER {100 * wer:.1f}%,",
                f"{recalled} of {sum(map(len, rare))} rare words",
                flush=True,
            )


if __name__ == "__main__":
    main()
