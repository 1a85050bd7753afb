"""A wake phrase as it is typed, and the phones that it stands for."""

import functools
import re
import unicodedata
from dataclasses import dataclass

import torch

from speech.errors import SpeechError
from speech.models.checkpoint import shipped_model
from speech.models.seq2seq.generation import generate
from speech.models.seq2seq.model import Seq2Seq
from speech.text.normalizers import basic
from speech.text.phones import PHONE_IDS, PHONES, VOWELS, Pronunciation

_MOST_PHONES = 30
_MOST_CHARACTERS = 200  # which is room for that many phones, written out after their words
# Anything shorter occurs by chance in ordinary speech.
_RELIABLE_PHONES, _RELIABLE_SYLLABLES = 5, 2
_EXAMPLE = '"hey siobhan=HH EY | SH IH V AA N"'


@dataclass(frozen=True)
class Phrase:
    text: str
    words: Pronunciation
    spelled_out: bool = False  # so its text may be no guide to its sound

    @classmethod
    def parse(cls, typed: str) -> "Phrase":
        """From "hey kitchen", or with its phones after an equals sign."""
        if len(typed) > _MOST_CHARACTERS:
            raise SpeechError(
                f"a wake phrase may have {_MOST_CHARACTERS} characters, and this has {len(typed)}"
            )
        text, spelled_out, phones = (" ".join(part.split()) for part in typed.partition("="))
        if not basic(text):
            raise SpeechError(f"a wake phrase needs words, and {typed!r} has none")
        words = _read_phones(phones if spelled_out else _guess(text), typed)
        if (count := sum(map(len, words))) > _MOST_PHONES:
            raise SpeechError(f"{text!r} has {count} phones; a wake phrase may have {_MOST_PHONES}")
        return cls(text, words, bool(spelled_out))

    @property
    def phones(self) -> str:
        return " | ".join(" ".join(PHONES[phone] for phone in word) for word in self.words)

    @property
    def warning(self) -> str | None:
        phones = [PHONES[phone] for word in self.words for phone in word]
        syllables = sum(phone in VOWELS for phone in phones)
        if len(phones) >= _RELIABLE_PHONES and syllables >= _RELIABLE_SYLLABLES:
            return None
        return f"{self.text!r} is too short to be reliable; three syllables or more work best"


def _guess(text: str) -> str:
    letters = unicodedata.normalize("NFKD", basic(text))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if unknown := re.search(r"[^a-z' ]|[&@+%#]", plain + re.sub(r"[^&@+%#]", "", text)):
        raise SpeechError(
            f"cannot tell how {unknown[0]!r} in {text!r} is said; write it out in English "
            f"letters, or give the phones, as in {_EXAMPLE}"
        )
    (result,) = generate(_g2p(), [re.sub(r"\bok\b", "okay", plain)])  # it reads no initials
    if result.error:
        raise SpeechError(f"cannot tell how {text!r} is said: {result.error}")
    return result.text


@functools.cache
def _g2p() -> Seq2Seq:
    with torch.random.fork_rng(devices=[]):
        return Seq2Seq.load(shipped_model("g2p"), torch.device("cpu"))


def _read_phones(phones: str, typed: str) -> Pronunciation:
    # Dictionaries put a digit for stress after each vowel.
    words = [[name.rstrip("012") for name in word.split()] for word in phones.upper().split("|")]
    if unknown := [name for word in words for name in word if name not in PHONE_IDS]:
        raise SpeechError(f"{unknown[0]!r} in {typed!r} is not one of {' '.join(PHONE_IDS)}")
    if not any(words):
        raise SpeechError(f"{typed!r} has no phones; they are given as in {_EXAMPLE}")
    return tuple(tuple(PHONE_IDS[name] for name in word) for word in words if word)
