"""Typed settings, in which an unknown key or a wrong value is an error that names it."""

import difflib
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from speech.errors import SpeechError

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Kind = TypeVar("Kind", bound=Settings)


def validated(kind: type[Kind], values: Mapping[str, Any], source: object) -> Kind:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        causes = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                causes.append(f"unknown key {key}{_suggestion(key, kind)}")
            elif fault["type"] == "value_error":
                causes.append(f"{key}{': ' if key else ''}{fault['ctx']['error']}")
            else:
                causes.append(f"{key} is {reprlib.repr(fault['input'])}: {fault['msg']}")
        raise SpeechError(f"{source}: {'; '.join(causes)}") from error


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _suggestion(key: str, kind: type[Settings]) -> str:
    known = list(flattened(kind().model_dump()))
    same_name = [name for name in known if name.endswith(f".{key.rpartition('.')[2]}")]
    close = same_name or difflib.get_close_matches(key, known, 1)
    return f" (did you mean {' or '.join(close)}?)" if close else ""
