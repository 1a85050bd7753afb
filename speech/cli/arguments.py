"""Argument parsing that the subcommands share."""

import argparse
from collections.abc import Sequence
from typing import Any


class CommandParser(argparse.ArgumentParser):
    """Takes files and flags in any order, and openai-whisper's way of spelling flags."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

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
            return self.parse_args([*respelled, *argv[end:]])
        return self.parse_intermixed_args(respelled)

    def _is_switch(self, flag: str) -> bool:
        action = self._option_string_actions.get(flag)
        return action is not None and action.nargs == 0


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def natural(text: str) -> int:
    return 0 if text == "0" else positive(text)


def add_runtime_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("hardware")
    group.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument("--threads", type=thread_count, default=0, metavar="N", help="default: all")


def thread_count(text: str) -> int:
    """Zero leaves the choice to torch, as it does in openai-whisper."""
    return min(natural(text), 1024)
