"""Synthetic speech from espeak-ng and Piper, whichever are installed. Both are under the GPL."""

import importlib.util
import io
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import soundfile

from speech.audio.resampling import Samples
from speech.errors import SpeechError
from speech.text.phones import PHONES, VOWELS, Pronunciation

Script = str | Pronunciation
_ESPEAK_ACCENTS = ("en-us", "en-gb", "en-gb-x-rp", "en-029", "en-gb-scotland")
_ESPEAK_SPEAKERS = ("m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "f5")
# All three were trained on public-domain recordings.
PIPER_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
# espeak-ng's names for the phones, where they are not ARPAbet's in lower case.
_ESPEAK_PHONES = {
    **{"AA": "A:", "AE": "a", "AH": "V", "AO": "O:", "AW": "aU", "AY": "aI", "EH": "E", "ER": "3:"},
    **{"EY": "eI", "IH": "I", "IY": "i:", "OW": "oU", "OY": "OI", "UH": "U", "UW": "u:"},
    **{"CH": "tS", "DH": "D", "HH": "h", "JH": "dZ", "NG": "N", "SH": "S", "TH": "T", "Y": "j"},
    "ZH": "Z",
}
_IPA_PHONES = {
    **{"AA": "\u0251\u02d0", "AE": "æ", "AH": "ʌ", "AO": "ɔ\u02d0", "AW": "aʊ", "AY": "a\u026a"},
    **{"EH": "ɛ", "ER": "ɜ\u02d0", "EY": "e\u026a", "IH": "\u026a", "IY": "i\u02d0", "OW": "oʊ"},
    **{
        "OY": "ɔ\u026a",
        "UH": "ʊ",
        "UW": "u\u02d0",
        "CH": "tʃ",
        "DH": "ð",
        "G": "\u0261",
        "HH": "h",
    },
    **{"JH": "dʒ", "NG": "ŋ", "R": "ɹ", "SH": "ʃ", "TH": "θ", "Y": "j", "ZH": "ʒ"},
}


@dataclass(frozen=True)
class Voice:
    name: str
    say: Callable[[Script, np.random.Generator], tuple[Samples, int]]  # samples, and their rate
    natural: bool


def installed_voices() -> list[Voice]:
    voices = []
    if importlib.util.find_spec("piper"):
        voices += [Voice(name, partial(_piper, name), True) for name in PIPER_VOICES]
    if shutil.which("espeak-ng"):
        voices += [Voice(f"espeak-{s}", partial(_espeak, s), False) for s in _ESPEAK_SPEAKERS]
    return voices


def _spelled(
    words: Pronunciation, names: dict[str, str], stress: str, weak: str, joint: str
) -> str:
    """Stress goes to each word's first vowel that is not a schwa."""
    spelled = []
    for word in words:
        phones = [PHONES[phone] for phone in word]
        vowels = [place for place, phone in enumerate(phones) if phone in VOWELS]
        strong = min(vowels, key=lambda place: phones[place] == "AH", default=None)
        signs = [names.get(phone, phone.lower()) for phone in phones]
        for place in vowels:
            if place == strong:
                signs[place] = stress + signs[place]
            elif phones[place] == "AH":
                signs[place] = weak
        spelled.append(joint.join(signs))
    return " ".join(spelled)


def _espeak(speaker: str, script: Script, chance: np.random.Generator) -> tuple[Samples, int]:
    if not isinstance(script, str):
        script = f"[[{_spelled(script, _ESPEAK_PHONES, chr(39), '@', '|')}]]"
    voice = f"{chance.choice(_ESPEAK_ACCENTS)}+{speaker}"
    pace, pitch = chance.integers(130, 185), chance.integers(30, 70)
    command = ["espeak-ng", "-v", voice, "-s", str(pace), "-p", str(pitch), "--stdin", "--stdout"]
    done = subprocess.run(command, input=script.encode(), capture_output=True)
    if done.returncode or not done.stdout:
        raise SpeechError(f"espeak-ng failed: {done.stderr.decode(errors='replace').strip()}")
    return soundfile.read(io.BytesIO(done.stdout), dtype="float32")


@cache
def piper_voice(name: str, **settings: Any) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    path = f"en/{name.replace('-', '/')}/{name}.onnx"
    try:
        model, config = [
            hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json")
        ]
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise SpeechError(f"cannot download the Piper voice {name}: {error}") from error
    return PiperVoice.load(model, config, **settings)


def _piper(name: str, script: Script, chance: np.random.Generator) -> tuple[Samples, int]:
    voice = piper_voice(name)
    from piper import SynthesisConfig

    if isinstance(script, str):
        signs = [sign for sentence in voice.phonemize(script) for sign in sentence]
    else:
        signs = list(_spelled(script, _IPA_PHONES, "\u02c8", "ə", "") + ".")
    config = SynthesisConfig(length_scale=chance.uniform(0.85, 1.3))
    samples = voice.phoneme_ids_to_audio(voice.phonemes_to_ids(signs), config)
    return samples.astype(np.float32), voice.config.sample_rate
