"""Synthesise the README's sample and the tests' speech. Run it from the project's root.

It needs `pip install piper-tts` and the espeak-ng program, both under the GPL, which
covers neither's output. Piper's LJ Speech voice was trained on public-domain recordings.
"""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

from data_tools.voices import piper_voice

RATE = 16_000
VOICE = "en_US-ljspeech-medium"

SAMPLE = "Hello, and welcome. This recording was transcribed on your own machine."
ENGLISH = {
    "garden": "The children planted seven apple trees behind the old garden wall.",
    "train": "Our train leaves the station early tomorrow morning.",
    "letter": "Please remember to bring the letter from your doctor.",
    "river": "A small boat was moving slowly down the river.",
    "kitchen": "She opened the kitchen window and called for her brother.",
}
WAKE = {
    "wake": "Hey kitchen.",
    "command": "Turn on the light.",
    "wake-and-command": "Hey kitchen turn on the light.",
    "other-wake": "Good morning robot.",
}
GERMAN = (
    "Guten Morgen. Ich wohne in Berlin, und ich habe heute keine Zeit. Das Wetter ist sehr gut."
)


def save(path: Path, samples: np.ndarray, rate: int) -> None:
    soundfile.write(path, 0.7 * soxr.resample(samples, rate, RATE), RATE, subtype="OPUS")


def main() -> None:
    voice = piper_voice(VOICE)
    data = Path("tests/data")
    texts = {data / f"{name}.ogg": text for name, text in (ENGLISH | WAKE).items()}
    for path, text in {Path("samples/hello.ogg"): SAMPLE, **texts}.items():
        parts = [part.audio_float_array for part in voice.synthesize(text)]
        save(path, np.concatenate(parts), voice.config.sample_rate)
    (data / "texts.json").write_text(json.dumps(ENGLISH, indent=2) + "\n")

    wave = subprocess.check_output(["espeak-ng", "-v", "de", "-s", "140", "--stdout", GERMAN])
    save(data / "german.ogg", *soundfile.read(io.BytesIO(wave)))


if __name__ == "__main__":
    main()
