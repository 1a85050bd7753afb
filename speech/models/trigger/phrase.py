"""A wake phrase as it is typed, and the phones that it stands for."""

import functools
import itertools
import re
import unicodedata
from dataclasses import dataclass

import torch

from speech.errors import SpeechError
from speech.models.checkpoint import shipped_model
from speech.models.seq2seq.generation import generate
from speech.models.seq2seq.model import Seq2Seq
from speech.text import lexicon
from speech.text.normalizers import basic
from speech.text.phones import PHONE_IDS, PHONES, VOWELS, Pronunciation

_MOST_PHONES = 30
_MOST_CHARACTERS = 200  # which is room for that many phones, written out after their words
# Anything shorter occurs by chance in ordinary speech.
_RELIABLE_PHONES, _RELIABLE_SYLLABLES = 5, 2
_MOST_VARIANTS = 3  # pronunciations besides the first, each of which is one more to match
_EXAMPLE = '"hey siobhan=HH EY | SH IH V AA N"'


@dataclass(frozen=True)
class Phrase:
    text: str
    words: Pronunciation
    spelled_out: bool = False  # so its text may be no guide to its sound
    variants: tuple[Pronunciation, ...] = ()  # the dictionary's other ways to say it

    @classmethod
    def parse(cls, typed: str, *, look_up: bool = True) -> "Phrase":
        """From "hey kitchen", or with its phones after an equals sign.

        Without `look_up`, even a word that the dictionary has is guessed from its spelling.
        """
        if len(typed) > _MOST_CHARACTERS:
            raise SpeechError(
                f"a wake phrase may have {_MOST_CHARACTERS} characters, and this has {len(typed)}"
            )
        # Pasted text may hold invisible marks, which mean nothing.
        seen = "".join(character for character in typed if unicodedata.category(character) != "Cf")
        text, spelled_out, phones = (" ".join(part.split()) for part in seen.partition("="))
        if not text.isprintable():
            raise SpeechError(f"{typed!r} has a control character, or is not in UTF-8")
        if not basic(text):
            raise SpeechError(f"a wake phrase needs words, and {typed!r} has none")
        ways = [phones] if spelled_out else _pronounce(text, look_up)
        words, *variants = (_read_phones(way, typed) for way in ways)
        if (count := sum(map(len, words))) > _MOST_PHONES:
            raise SpeechError(f"{text!r} has {count} phones; a wake phrase may have {_MOST_PHONES}")
        return cls(text, words, bool(spelled_out), tuple(variants))

    @property
    def phones(self) -> str:
        return " | ".join(" ".join(PHONES[phone] for phone in word) for word in self.words)

    @property
    def with_phones(self) -> str:
        """What `parse` takes for exactly this pronunciation."""
        return f"{self.text}={self.phones}"

    @functools.cached_property
    def warning(self) -> str | None:
        phones = [PHONES[phone] for word in self.words for phone in word]
        syllables = sum(phone in VOWELS for phone in phones)
        if len(phones) < _RELIABLE_PHONES or syllables < _RELIABLE_SYLLABLES:
            return f"{self.text!r} is too short to be reliable; three syllables or more work best"
        own = basic(self.text).replace(" ", "")
        for word in lexicon.common_neighbours(phones):
            if word not in (own, f"{own}s", f"{own}'s"):  # nearly every noun has those
                return (
                    f"{self.text!r} is one sound from the common word {word!r}, which may wake it"
                )
        return None


def _pronounce(text: str, look_up: bool) -> list[str]:
    """The ways to say `text`, with the usual one first."""
    letters = unicodedata.normalize("NFKD", basic(text))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if unknown := re.search(r"[^a-z' ]|[&@+%#]", plain + re.sub(r"[^&@+%#]", "", text)):
        raise SpeechError(
            f"cannot tell how {unknown[0]!r} in {text!r} is said; write it out in English "
            f"letters, or give the phones, as in {_EXAMPLE}"
        )
    words = re.sub(r"\bok\b", "okay", plain).split()  # the guess reads no initials
    each = [(look_up and lexicon.pronunciations(word)) or [_guess(word)] for word in words]
    return list(map(" | ".join, itertools.islice(itertools.product(*each), 1 + _MOST_VARIANTS)))


@functools.lru_cache(maxsize=1024)
def _guess(word: str) -> str:
    (result,) = generate(_g2p(), [word])
    if result.error:
        raise SpeechError(f"cannot tell how {word!r} is said: {result.error}")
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
