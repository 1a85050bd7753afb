"""What a listener reports. Times are seconds from the start of its audio."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Wake:
    phrase: str
    time: float  # at which the trigger fired
    score: float  # 0 to 1; it wakes from 0.5 at the default sensitivity


@dataclass(frozen=True, kw_only=True)
class Command:
    text: str
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class Timeout:
    """No command began in time, so only the phrase is listened for again."""

    time: float


Event = Wake | Command | Timeout
