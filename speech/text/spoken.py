"""How written English is said, in plain letters, so that it can be found in audio."""

import itertools
import re
import unicodedata

from speech.text.normalizers import basic

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SCALES = {10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_MONEY = {"$": "dollars", "\u00a3": "pounds", "\u20ac": "euros", "\u00a5": "yen"}
_SIGNS = _MONEY | {"%": "percent", "&": "and", "+": "plus", "=": "equals", "@": "at"}
_SIGNS |= {"\u00b0": "degrees", "#": "number", "\u00d7": "times"}
_SHORT = {"mr": "mister", "mrs": "missus", "dr": "doctor", "st": "saint", "vs": "versus"}
_SHORT |= {"etc": "et cetera", "ok": "okay", "km": "kilometers", "kg": "kilograms"}
_PART = re.compile(
    rf"(?P<money>[{''.join(_MONEY)}])?(?P<whole>[0-9]{{1,3}}(?:,[0-9]{{3}})+|[0-9]+)"
    r"(?:(?P<mark>[.:])(?P<rest>[0-9]+))?(?P<ordinal>(?:st|nd|rd|th)\b)?"
    rf"|[{''.join(_SIGNS)}]|(?:[^\W0-9]|')+"
)
_MOST_READINGS = 8


def readings(word: str) -> list[str]:
    """The ways to say `word`, the likeliest first. Punctuation alone is said as ""."""
    letters = unicodedata.normalize("NFKD", word.replace("\u2019", "'")).lower()
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    choices = itertools.product(*map(_ways, _PART.finditer(plain)))
    found = (basic(" ".join(parts)) for parts in itertools.islice(choices, _MOST_READINGS))
    return list(dict.fromkeys(found))


def _ways(part: re.Match[str]) -> list[str]:
    if not part["whole"]:
        return [_SHORT[part[0]], part[0]] if part[0] in _SHORT else [_SIGNS.get(part[0], part[0])]
    ways, unit, rest = _numbers(part["whole"]), _MONEY.get(part["money"], ""), part["rest"]
    if part["ordinal"]:
        return [_ordinal(_numbers(f"{part['whole']},")[0])]
    if not rest:
        return [f"{way} {unit}" for way in ways]
    decimal = f"{ways[0]} point {_digits(rest)} {unit}"
    if len(rest) != 2:
        return [decimal]
    if unit:
        cents = f"and {_cardinal(int(rest))} cents" if int(rest) else ""
        return [f"{ways[0]} {unit} {cents}", f"{ways[0]} {_pair(rest, '')}", decimal]
    clock = [f"{ways[0]} {_pair(rest, hour)}" for hour in ("", "o'clock")]
    return clock if part["mark"] == ":" else [decimal, *clock]


def _numbers(written: str) -> list[str]:
    digits = written.replace(",", "")
    if len(digits) > 12 or (len(digits) > 1 and digits.startswith("0")):
        return [_digits(digits)]
    ways = [_cardinal(int(digits))]
    if len(written) in (3, 4) and digits == written:
        paired = f"{_cardinal(int(digits[:-2]))} {_pair(digits[-2:], 'hundred')}"
        ways.insert(0 if 1100 <= int(digits) < 2000 else 1, paired)
    return [*ways, _digits(digits)]


def _cardinal(number: int) -> str:
    if number < 20:
        return _SMALL.split()[number]
    scale = next((scale for scale in _SCALES if number >= scale), 10)
    count, rest = divmod(number, scale)
    head = _TENS.split()[count - 2] if scale == 10 else f"{_cardinal(count)} {_SCALES[scale]}"
    return f"{head} {_cardinal(rest)}" if rest else head


def _pair(digits: str, if_zero: str) -> str:
    """The end of a year or of a time of day."""
    number = int(digits)
    return f"{'oh ' * (number < 10)}{_cardinal(number)}" if number else if_zero


def _digits(digits: str) -> str:
    return " ".join(_cardinal(int(digit)) for digit in digits)


def _ordinal(cardinal: str) -> str:
    start, space, last = cardinal.rpartition(" ")
    stem = {"nine": "nin", "twelve": "twelf"}.get(last, re.sub("y$", "ie", last))
    return start + space + _ORDINALS.get(last, f"{stem}th")
