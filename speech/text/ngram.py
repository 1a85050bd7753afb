"""Word n-gram models with back-off: read from an ARPA file, or estimated from text."""

import base64
import gzip
import math
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from speech.errors import SpeechError
from speech.text.normalizers import basic

START, STOP, UNKNOWN = "<s>", "</s>", "<unk>"
_UNKNOWN_LOG_PROB = -16.0  # for a model that allows no other words; rarer than any that it has
_DISCOUNT = 0.75
_ZIPF_OFFSET = 2000  # the commonest words already have counts of their own
STORED_ORDER = 2  # in a checkpoint, whose own transcripts are too few for more to help

Gram = tuple[str, ...]


@dataclass(frozen=True)
class NGram:
    """Natural logarithms, for words in the spelling of the `basic` normaliser."""

    order: int
    log_probs: dict[Gram, float]
    backoffs: dict[Gram, float]

    def score(self, history: Gram, word: str) -> float:
        gram = self.after(history, word, self.order)
        penalty = 0.0
        while gram and gram not in self.log_probs:
            penalty += self.backoffs.get(gram[:-1], 0)
            gram = gram[1:]
        return penalty + self.log_probs.get(gram, _UNKNOWN_LOG_PROB)

    def after(self, history: Gram, word: str, length: int) -> Gram:
        """The last `length` words once `word` has been said."""
        return (*history, word if (word,) in self.log_probs else UNKNOWN)[-length:]


def count_grams(texts: Iterable[str], order: int) -> Counter[Gram]:
    """Each word with those before it, of which there are fewer at the start of a text."""
    sentences = ((START, *said, STOP) for text in texts if (said := basic(text).split()))
    return Counter(s[max(0, end - order) : end] for s in sentences for end in range(2, len(s) + 1))


def packed(grams: Counter[Gram]) -> str:
    """Lines of words and a count, deflated and in base 64."""
    lines = "".join(f"{' '.join(gram)} {count}\n" for gram, count in sorted(grams.items()))
    return base64.b64encode(zlib.compress(lines.encode())).decode()


def unpacked(text: str, source: object) -> Counter[Gram]:
    try:
        rows = map(str.split, zlib.decompress(base64.b64decode(text)).decode().splitlines())
        return Counter({tuple(map(sys.intern, words)): int(count) for *words, count in rows})
    except (TypeError, ValueError, zlib.error) as error:
        raise SpeechError(f"{source}: its language model is damaged") from error


def estimate(texts: Iterable[str], order: int = 3) -> NGram:
    return smoothed(count_grams(texts, order), order)


def smoothed(grams: Counter[Gram], order: int, lexicon: Sequence[str] = ()) -> NGram:
    """Interpolated Kneser-Ney smoothing (Chen and Goodman, 1998), with one discount.

    `lexicon` has further words, the commonest first, which share by Zipf's law what is freed.
    """
    counts: list[Counter[Gram]] = [Counter() for _ in range(order + 1)]
    for gram, count in grams.items():
        counts[len(gram)][gram] = count
    # A shorter gram counts the different words before it, not its occurrences.
    for length in range(order, 1, -1):
        counts[length - 1].update(gram[1:] for gram in counts[length])
    if not counts[1]:
        raise SpeechError("there is no text to build a language model from")

    model = NGram(order, {(START,): -math.inf}, {})
    counts[1].update({(word,): 0 for word in (UNKNOWN, *lexicon)})
    zipf: dict[Gram, float] = {(word,): 1 / rank for rank, word in enumerate(lexicon, _ZIPF_OFFSET)}
    floor = min(zipf.values(), default=1)
    whole = sum(zipf.get(gram, floor) for gram in counts[1])
    for length in range(1, order + 1):
        totals: Counter[Gram] = Counter()
        freed: dict[Gram, float] = defaultdict(float)
        for gram, count in counts[length].items():
            totals[gram[:-1]] += count
            freed[gram[:-1]] += min(count, _DISCOUNT)
        for gram, count in counts[length].items():
            lower = (
                math.exp(model.log_probs[gram[1:]]) if length > 1 else zipf.get(gram, floor) / whole
            )
            mass = max(0, count - _DISCOUNT) + freed[gram[:-1]] * lower
            model.log_probs[gram] = math.log(mass / totals[gram[:-1]])
        model.backoffs.update({h: math.log(freed[h] / total) for h, total in totals.items() if h})
    return model


def read_arpa(path: Path) -> NGram:
    """Plain or gzipped. Of spellings that `basic` makes one, the likeliest is kept."""
    log_probs: dict[Gram, float] = {}
    backoffs: dict[Gram, float] = {}
    spellings = {mark: mark.lower() for m in (START, STOP, UNKNOWN) for mark in (m, m.upper())}
    order, begun = 0, False
    with path.open("rb") as file:
        opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                fields = line.split()
                if not begun or not fields:
                    begun = begun or fields == ["\\data\\"]
                elif fields == ["\\end\\"] and log_probs:
                    return NGram(max(map(len, log_probs)), log_probs, backoffs)
                elif section := re.fullmatch(r"\\(\d+)-grams:", fields[0]):
                    order = int(section[1])
                elif order:
                    log_prob, backoff = _numbers(fields, order, f"{path}, line {number}")
                    for word in fields[1 : order + 1]:
                        if word not in spellings:
                            spellings[word] = sys.intern(basic(word))
                    gram = tuple(spellings[word] for word in fields[1 : order + 1])
                    if log_prob >= log_probs.get(gram, -math.inf):
                        log_probs[gram] = log_prob
                        if backoff:
                            backoffs[gram] = backoff
    except (UnicodeDecodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SpeechError(f"{path} is damaged, or is not an ARPA file in UTF-8: {error}") from error
    cause = "it is cut off before \\end\\" if begun else "it has no \\data\\ line"
    raise SpeechError(f"{path} is not a whole ARPA file: {cause}")


def _numbers(fields: list[str], order: int, place: str) -> tuple[float, float]:
    try:
        (backoff,) = fields[order + 1 :] or ["0"]
        numbers = float(fields[0]) * math.log(10), float(backoff) * math.log(10)
    except ValueError:
        numbers = math.nan, math.nan
    if len(fields) <= order or not sum(numbers) < math.inf:
        raise SpeechError(
            f"{place}: expected a log-probability, {order} words and perhaps a back-off"
        )
    return numbers
