"""The padding shortcut beside full padding: the language of short and whole clips, and WER."""

import argparse
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import torch
from whisper_normalizer.basic import BasicTextNormalizer

from benchmarks.processes import manifest
from speech.audio.vad import FRAME_S, Vad
from speech.engines.settings import Decoding
from speech.engines.whisper import WhisperEngine
from speech.models.whisper.checkpoint import find_checkpoint
from speech.models.whisper.config import SAMPLE_RATE
from speech.models.whisper.frozen import frozen_whisper

_LEAD_S = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder that benchmarks.material wrote")
    parser.add_argument("--model", default="base")
    parser.add_argument("--each", type=int, default=3, help="sentences of each language")
    parser.add_argument("--seconds", type=float, default=1.5, help="of a short clip")
    args = parser.parse_args()
    texts = manifest(args.sets / "foreign")
    paths = [path for path in texts if int(path.stem.split("-")[2]) < args.each]
    languages = [path.stem.split("-")[1] for path in paths]
    whole = [soundfile.read(path, dtype="float32")[0] for path in paths]
    short = []
    for samples in whole:
        start_s = max(0, np.argmax(Vad(SAMPLE_RATE).feed(samples)[1]) * FRAME_S - _LEAD_S)
        short.append(samples[int(start_s * SAMPLE_RATE) :][: int(args.seconds * SAMPLE_RATE)])

    model = frozen_whisper(find_checkpoint(args.model), torch.device("cpu"), torch.int8)
    model.trusted_unpadded = 0
    normalise = BasicTextNormalizer()
    for skip_padding in (True, False):
        engine = WhisperEngine(model, skip_padding=skip_padding)
        print(args.model, "shortcut:" if skip_padding else "padded:", end=" ")
        for name, sounds in (("short", short), ("whole", whole)):
            clips = engine.encode(sounds)
            found = zip(engine.detect_language(clips), languages, strict=True)
            right = [odds[language] for odds, language in found]
            print(f"{name} clips' language {np.mean(right):.2f},", end=" ")
        heard = engine.decode(clips, [Decoding(language=language) for language in languages])
        errors = jiwer.process_words(
            [normalise(texts[path]) for path in paths],
            [normalise("".join(word.word for word in each.words)) for each in heard],
        )
        print(f"WER {100 * errors.wer:.1f}% of {sum(map(len, errors.references))}", flush=True)


if __name__ == "__main__":
    main()
