"""Lets the models and the trainer be imported where there is only torch, NumPy and safetensors.

Import it first. Absent packages get stand-ins: settings then keep their defaults and are not
checked, and nothing that reads audio or splits subwords works.
"""

import importlib.util
import sys
from types import SimpleNamespace
from typing import Any, Self
from unittest.mock import MagicMock

_UNUSED = {
    "av": ("audio", "audio.frame", "audio.stream", "container"),
    "soxr": (),
    "tokenizers": (),
    "tqdm": (),
}


class _Settings:
    def __init__(self, **values: Any) -> None:
        for name, value in values.items():
            usual = getattr(self, name)
            setattr(self, name, type(usual)(**value) if isinstance(value, dict) else value)

    @classmethod
    def model_validate(cls, values: dict[str, Any]) -> Self:
        return cls(**values)

    def model_dump(self, mode: str = "") -> dict[str, Any]:
        names = (name for kind in type(self).mro() for name in getattr(kind, "__annotations__", ()))
        values = {name: getattr(self, name) for name in names}
        return {k: v.model_dump() if isinstance(v, _Settings) else v for k, v in values.items()}


def _stand_in() -> None:
    absent = {name for name in (*_UNUSED, "pydantic") if not importlib.util.find_spec(name)}
    modules: dict[str, Any] = sys.modules
    for name in absent & _UNUSED.keys():
        for path in (name, *(f"{name}.{part}" for part in _UNUSED[name])):
            modules[path] = MagicMock(__spec__=importlib.util.spec_from_loader(path, None))
    if "pydantic" in absent:
        modules["pydantic"] = SimpleNamespace(
            BaseModel=_Settings,
            ConfigDict=dict,
            Field=lambda **_: None,
            ValidationError=ValueError,
            model_validator=lambda **_: lambda method: method,
        )


_stand_in()
