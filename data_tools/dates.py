"""Dates as people write and say them, each with its ISO 8601 form. Nothing is downloaded."""

import random
from datetime import date, timedelta

from data_tools.corpus import Pairs, Request
from speech.data.pairs import Pair
from speech.errors import SpeechError

FIRST, LAST = date(1900, 1, 1), date(2099, 12, 31)
_SIZES = {"test": 3000, "dev": 1000, "train": 40_000}

_MONTH_NAMES = (
    "January February March April May June July August September October November December"
)
_WEEKDAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_ONES_NAMES = """zero one two three four five six seven eight nine ten eleven twelve thirteen
fourteen fifteen sixteen seventeen eighteen nineteen"""
_TENS_NAMES = "twenty thirty forty fifty sixty seventy eighty ninety"
_MONTHS, _WEEKDAYS, _ONES, _TENS = map(
    str.split, (_MONTH_NAMES, _WEEKDAY_NAMES, _ONES_NAMES, _TENS_NAMES)
)
_IRREGULAR = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}


def read(request: Request) -> Pairs:
    """No date is in two splits. Forms such as 03/05/79, which can mean several, are not made."""
    if request.sources:
        raise SpeechError("dates are generated, and take no --source; for your own, use pairs")
    chance = random.Random(0)
    days = iter(chance.sample(range((LAST - FIRST).days + 1), sum(_SIZES.values())))
    chosen = {s: [FIRST + timedelta(next(days)) for _ in range(n)] for s, n in _SIZES.items()}
    return {
        split: [Pair(str(day), phrase(day, chance), (str(day),)) for day in dates]
        for split, dates in chosen.items()
    }


def phrase(day: date, chance: random.Random) -> str:
    pick = chance.choice
    month, weekday, joint = _MONTHS[day.month - 1], _WEEKDAYS[day.weekday()], pick("  -")
    if chance.random() < 0.05:
        mark = pick("-/.")
        return f"{day.year}{mark}{day.month:{pick(['d', '02'])}}{mark}{day.day:{pick(['d', '02'])}}"
    written_days = [f"{day.day}", f"{day.day:02}", f"{day.day}{_ordinal(day.day, ' ')[-2:]}"]
    spoken_days = [_ordinal(day.day, joint)] * 3 + [_cardinal(day.day, joint)]
    # A recogniser mixes the two ways, as in "the third of May, 1979".
    number = pick(pick([written_days, spoken_days]))
    spoken_year = chance.random() < (0.7 if number in spoken_days else 0.1)
    year = pick(_spoken_years(day.year, joint)) if spoken_year else str(day.year)
    month = pick([month] * 5 + [month[:3], f"{month[:3]}.", month[:4] if day.month == 9 else month])
    forms = [f"{number} {month}", f"the {number} of {month}", f"{number} of {month}"]
    forms += [f"{month} {number}"] * 2 + [f"{month} the {number}", f"{number} {month}"]
    lead = pick([""] * 6 + [f"{weekday} ", f"{weekday}, ", f"{weekday[:3]} ", "on "])
    return f"{lead}{pick(forms)}{pick([' ', ' ', ', '])}{year}{pick(['', '', '.'])}"


def _cardinal(number: int, joint: str) -> str:
    if number < len(_ONES):
        return _ONES[number]
    tens, ones = divmod(number, 10)
    return _TENS[tens - 2] + (joint + _ONES[ones] if ones else "")


def _ordinal(number: int, joint: str) -> str:
    head, mark, last = _cardinal(number, joint).rpartition(joint)
    regular = f"{last[:-1]}ieth" if last.endswith("y") else f"{last}th"
    return head + mark + _IRREGULAR.get(last, regular)


def _spoken_years(year: int, joint: str) -> list[str]:
    century, rest = divmod(year, 100)
    whole, tail = "two thousand" if century == 20 else "nineteen hundred", _cardinal(rest, joint)
    if not rest:
        return [whole]
    paired = f"{_cardinal(century, joint)} {'oh ' if rest < 10 else ''}{tail}"
    return [paired, paired, f"{whole} and {tail}", f"{whole} {tail}"]
