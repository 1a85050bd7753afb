"""The flags that say how and where a transcript is written."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import Any

from speech.cli.arguments import number, positive
from speech.cli.console import report
from speech.errors import SpeechError
from speech.formats.cues import LINE_COUNT, LINE_WIDTH, MAX_CPS, Layout
from speech.formats.segments import Segment
from speech.formats.writers import FORMATS, hasty_cues
from speech.provenance import Output, sort_out


class _Repeated(argparse.Action):
    def __call__(self, parser: object, args: argparse.Namespace, value: Any, *_: Any) -> None:
        args.output_format, args.output_formats = value, (*args.output_formats, value)


class _LayoutFlag(argparse.Action):
    """Notes that it was given, since existing cues are otherwise kept."""

    def __call__(self, parser: object, args: argparse.Namespace, value: Any, *_: Any) -> None:
        setattr(args, self.dest, value)
        args.lays_out = True


def add_output_arguments(
    parser: argparse.ArgumentParser,
    usual: str,
    formats: tuple[str, ...] = FORMATS,
    folder_help: str = "write DIR/STEM.FORMAT, not stdout",
    folder_type: Callable[[str], object] = Path,
) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("output")
    add = group.add_argument
    meaning = f"may be repeated (default: {usual})"
    add("-f", "--output-format", choices=(*formats, "all"), action=_Repeated, help=meaning)
    parser.set_defaults(output_format=usual, output_formats=(), usual_format=usual)
    add("-o", "--output-dir", type=folder_type, metavar="DIR", help=folder_help)
    add_overwrite_argument(group)
    # JSON always has words. Scripts that were written for openai-whisper pass this.
    add("--word-timestamps", action="store_true", help=argparse.SUPPRESS)
    parser.set_defaults(lays_out=False)
    for flag, kind, default, what in (
        ("--max-line-width", positive, LINE_WIDTH, "columns in a subtitle's line"),
        ("--max-line-count", positive, LINE_COUNT, "lines in a cue"),
        ("--max-cps", number(1, 1000), MAX_CPS, "characters a second in a cue"),
    ):
        meaning = f"{what} (default: {default:g})"
        add(flag, type=kind, default=default, action=_LayoutFlag, metavar="N", help=meaning)
    return group


def add_overwrite_argument(parser: "argparse._ActionsContainer") -> None:
    meaning = "also replace files that were edited, or came from elsewhere"
    parser.add_argument("--overwrite", action="store_true", help=meaning)


def chosen_formats(args: argparse.Namespace) -> tuple[str, ...]:
    """Each once, in the order given, or else the command's usual one."""
    names = args.output_formats or [args.usual_format]
    return tuple(
        dict.fromkeys(it for name in names for it in (FORMATS if name == "all" else [name]))
    )


def place_documents(args: argparse.Namespace, stems: Sequence[str]) -> None:
    """A terminal cannot show a document, and a pipe can hold only one. Then they are saved here."""
    is_piped = len(stems) == 1 and not (sys.stdout and sys.stdout.isatty())
    if stems and chosen_formats(args) == ("docx",) and not (args.output_dir or is_piped):
        args.output_dir = Path()
        report(f"writing {stems[0]}.docx" + f" and {len(stems) - 1} more" * (len(stems) > 1))


def formats_in(args: argparse.Namespace) -> tuple[str, ...]:
    """The chosen ones. Also makes the output folder, so that no work is done for nothing."""
    formats = chosen_formats(args)
    if folder := args.output_dir:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            cause = "it is a file" if folder.is_file() else error.strerror
            raise SpeechError(f"cannot write in {folder}: {cause}") from error
    elif len(formats) > 1:
        asked = "--output-format all" if "all" in args.output_formats else "more than one format"
        raise SpeechError(f"{asked} needs --output-dir")
    return formats


def layout_in(args: argparse.Namespace) -> Layout:
    return Layout(args.max_line_width, args.max_line_count, args.max_cps)


def report_hasty_cues(
    name: str, segments: Iterable[Segment], formats: Iterable[str], layout: Layout
) -> None:
    if message := hasty_cues(segments, formats, layout):
        report(f"{name}: {message}")


def save(output: Output, content: str | bytes, source: str) -> None:
    try:
        output.write(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise SpeechError(f"{source}: cannot write {output.path}: {error.strerror}") from error


def replaceable(outputs: Sequence[Output], inputs: Container[str] = ()) -> list[Output]:
    """Those that may be written. The others are named. `inputs` are real paths."""
    free, clashes = sort_out(outputs, inputs)
    for clash in clashes:
        report(clash)
    return free
