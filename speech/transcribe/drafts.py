"""Guessing Whisper's next tokens from what the CTC head heard."""

import itertools
import re
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from speech.text.whisper_tokenizer import WhisperTokenizer
from speech.text.words import bare, ends_sentence

_WORDS_AHEAD = 4  # a longer guess is seldom right to its end, and every token of it costs
_LETTERS_COMPARED = (16, 4)


class Draft:
    """It has no case or punctuation and some wrong spellings, so it finds its place by letters."""

    def __init__(self, heard: str, tokenizer: WhisperTokenizer) -> None:
        self._words, self._tokenizer = heard.split(), tokenizer
        self._letters = bare(heard)
        self._ends = list(itertools.accumulate((len(bare(w)) for w in self._words), initial=0))

    def after(self, tokens: Sequence[int]) -> list[int]:
        text = "".join(self._tokenizer.pieces(tokens))
        letters, last = bare(text), text.rpartition(" ")[2]
        done = min(range(len(self._ends)), key=lambda count: self._distance(letters, count))
        rest = ""
        for count in (done, done + 1):  # the text may have stopped inside a word
            word = "".join(self._words[count - 1 : count])
            if last and word.startswith(last.lower()):
                done, rest = count, word[len(last) :]
                break
        ahead = re.sub(r"\bi\b", "I", " ".join(self._words[done : done + _WORDS_AHEAD]))
        if not text or ends_sentence(last):
            ahead = ahead[:1].upper() + ahead[1:]
        stop = "." if done + _WORDS_AHEAD >= len(self._words) else ""
        return self._tokenizer.encode(f"{rest} {ahead}".rstrip() + stop)

    def _distance(self, letters: str, count: int) -> tuple[int, int]:
        """Between the end of the text and of that many words. The last letters count again."""
        end = self._ends[count]
        edits = sum(
            Levenshtein.distance(letters[-size:], self._letters[max(0, end - size) : end])
            for size in _LETTERS_COMPARED
        )
        return edits, abs(end - len(letters))
