"""Synthesise the README's sample and the tests' speech. Run it from the project's root.

It needs `pip install piper-tts soundfile` and the espeak-ng program, both under the GPL, which
covers neither's output. Piper's LJ Speech voice was trained on public-domain recordings.
"""

import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download

RATE = 16_000
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

SAMPLE = "Hello, and welcome. This recording was transcribed on your own machine."
ENGLISH = {
    "garden": "The children planted seven apple trees behind the old garden wall.",
    "train": "Our train leaves the station early tomorrow morning.",
    "letter": "Please remember to bring the letter from your doctor.",
    "river": "A small boat was moving slowly down the river.",
    "kitchen": "She opened the kitchen window and called for her brother.",
}
GERMAN = (
    "Guten Morgen. Ich wohne in Berlin, und ich habe heute keine Zeit. Das Wetter ist sehr gut."
)


def save(path: Path, samples: np.ndarray, rate: int) -> None:
    soundfile.write(path, 0.7 * soxr.resample(samples, rate, RATE), RATE, subtype="OPUS")


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from piper import PiperVoice

    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)
    data = Path("tests/data")
    texts = {data / f"{name}.ogg": text for name, text in ENGLISH.items()}
    for path, text in {Path("samples/hello.ogg"): SAMPLE, **texts}.items():
        parts = [part.audio_float_array for part in voice.synthesize(text)]
        save(path, np.concatenate(parts), voice.config.sample_rate)
    (data / "texts.json").write_text(json.dumps(ENGLISH, indent=2) + "\n")

    wave = subprocess.check_output(["espeak-ng", "-v", "de", "-s", "140", "--stdout", GERMAN])
    save(data / "german.ogg", *soundfile.read(io.BytesIO(wave)))


if __name__ == "__main__":
    main()
