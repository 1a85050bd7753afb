"""The flags that correct a transcript's words, for every command that writes some."""

import argparse
from typing import Any

from speech.text.glossary import read_glossary


def add_correction_arguments(parser: "argparse._ActionsContainer") -> None:
    add = parser.add_argument
    add("--clean", action="store_true", help="leave out fillers and stutters")
    add("--glossary", metavar="FILE", help="a term a line, or 'heard => written'")


def correction_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """For `Corrections.of`, and for `Recognizer`'s methods. The glossary is read here, once."""
    glossary = None if args.glossary is None else read_glossary(args.glossary)
    return {"clean": args.clean, "glossary": glossary}
