"""Argument parsing that the subcommands share."""

import argparse
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_LARGEST = 10**9  # of a whole number that has no tighter limit


class CommandParser(argparse.ArgumentParser):
    """Takes files and flags in any order, and openai-whisper's way of spelling flags."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)
        self.register("type", Path, local_path)

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        end = argv.index("--") if "--" in argv else len(argv)
        respelled: list[str] = []
        for argument in argv[:end]:
            flag, equals, value = argument.partition("=")
            flag = flag.replace("_", "-")
            is_flag = flag in self._option_string_actions
            if is_flag and equals and not self._is_switch(flag):
                respelled.append(f"{flag}={value}")
                continue
            if is_flag:
                respelled.append(flag)
                if not equals:
                    continue
                argument = value
            # openai-whisper writes its switches as `--word_timestamps True`.
            if argument in ("True", "False") and respelled and self._is_switch(respelled[-1]):
                if argument == "False":
                    respelled.pop()
            elif is_flag:
                self.error(f"argument {flag}: expected True, False or no value, not {value!r}")
            else:
                respelled.append(argument)
        if end < len(argv):  # older Pythons lose "--" when they parse in any order
            args = self.parse_args([*respelled, *argv[end:]])
        else:
            args = self.parse_intermixed_args(respelled)
        self._refuse_other_encodings(args)
        return args

    def _refuse_other_encodings(self, args: argparse.Namespace) -> None:
        """Python gives bytes that are not UTF-8 as surrogates, which only a file's name can use."""
        for action in self._actions:
            if action.type or action.metavar == "FILE":
                continue
            value: Any = getattr(args, action.dest, None)
            for text in map(str, value if isinstance(value, list) else [value]):
                if re.search("[\ud800-\udfff]", text) and not os.path.lexists(text):
                    name = "/".join(action.option_strings) or action.metavar or action.dest
                    self.error(f"argument {name}: {os.fsencode(text)!r} is not UTF-8 text")

    def _is_switch(self, flag: str) -> bool:
        action = self._option_string_actions.get(flag)
        return action is not None and action.nargs == 0


def whole(least: int, most: int = _LARGEST) -> Callable[[str], int]:
    """The type of a flag that takes a whole number."""

    def parse(text: str) -> int:
        if re.fullmatch(r"\d{1,20}", text) and least <= int(text) <= most:
            return int(text)
        raise argparse.ArgumentTypeError(
            f"expected a whole number from {least} to {most:,}, not {text!r}"
        )

    return parse


def number(least: float, most: float) -> Callable[[str], float]:
    """The type of a flag that takes any number between its limits."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise argparse.ArgumentTypeError(
            f"expected a number from {least:,} to {most:,}, not {text!r}"
        )

    return parse


natural, positive = whole(0), whole(1)


def local_path(text: str) -> Path:
    """`Path` would take s3://a for a folder named "s3:"."""
    if re.match(r"\w{2,}://", text):
        raise argparse.ArgumentTypeError(f"expected a path on this machine, not the URL {text}")
    return Path(text)


def add_runtime_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("hardware")
    group.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument("--threads", type=natural, default=0, metavar="N", help="default: all")
