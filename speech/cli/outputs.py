"""The flags that say how and where a transcript is written."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

from speech.cli.arguments import positive
from speech.cli.console import report
from speech.errors import SpeechError
from speech.formats.cues import LINE_COUNT, LINE_WIDTH, MAX_CPS, Layout
from speech.formats.segments import Segment, without_omitted
from speech.formats.writers import FORMATS, SUBTITLE_FORMATS, laid_out
from speech.provenance import Output


class _Repeated(argparse.Action):
    def __call__(self, parser: object, args: argparse.Namespace, value: Any, *_: Any) -> None:
        args.output_format, args.output_formats = value, (*args.output_formats, value)


def add_output_arguments(
    parser: argparse.ArgumentParser,
    usual: str,
    formats: tuple[str, ...] = FORMATS,
    folder_help: str = "write DIR/STEM.FORMAT, not stdout",
) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("output")
    add = group.add_argument
    meaning = f"may be repeated (default: {usual})"
    add("-f", "--output-format", choices=(*formats, "all"), action=_Repeated, help=meaning)
    parser.set_defaults(output_format=usual, output_formats=(), usual_format=usual)
    add("-o", "--output-dir", type=Path, metavar="DIR", help=folder_help)
    add_overwrite_argument(group)
    # JSON always has words. Scripts that were written for openai-whisper pass this.
    add("--word-timestamps", action="store_true", help=argparse.SUPPRESS)
    add("--max-line-width", type=positive, default=LINE_WIDTH, metavar="N", help="in subtitles")
    add("--max-line-count", type=positive, default=LINE_COUNT, metavar="N", help="in subtitles")
    add(
        "--max-cps",
        type=_speed,
        default=MAX_CPS,
        metavar="N",
        help="characters a second in subtitles",
    )
    return group


def _speed(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of 1 or more, not {text!r}")


def add_overwrite_argument(parser: "argparse._ActionsContainer") -> None:
    meaning = "also replace files that were edited, or came from elsewhere"
    parser.add_argument("--overwrite", action="store_true", help=meaning)


def chosen_formats(args: argparse.Namespace) -> tuple[str, ...]:
    """Each once, in the order given, or else the command's usual one."""
    names = args.output_formats or [args.usual_format]
    return tuple(
        dict.fromkeys(it for name in names for it in (FORMATS if name == "all" else [name]))
    )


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
    """Counts them in the first of `formats` that has cues, if any has."""
    if kind := next((it for it in formats if it in SUBTITLE_FORMATS), None):
        hasty = [cue.is_hasty for cue in laid_out(without_omitted(segments), kind, layout)]
        if any(hasty):
            report(
                f"{name}: {sum(hasty)} of {len(hasty)} {kind} cues are over {layout.max_cps:g} "
                "characters a second or under 5/6 s, since the speech leaves no more time"
            )


def save(output: Output, content: str | bytes, source: str) -> None:
    try:
        with output.replacing() as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise SpeechError(f"{source}: cannot write {output.path}: {error.strerror}") from error


def replaceable(outputs: Sequence[Output], inputs: Container[str] = ()) -> list[Output]:
    """Those that may be written. The others are named. `inputs` are real paths.

    Beside another recording's output none may, since the two would then pass for one set.
    """
    clashes = [
        f"{it.path}: this output would replace an input"
        if os.path.realpath(it.path) in inputs
        else it.clash()
        for it in outputs
    ]
    for clash in filter(None, clashes):
        report(clash)
    if any(clash and output.is_foreign for output, clash in zip(outputs, clashes, strict=True)):
        return []
    return [output for output, clash in zip(outputs, clashes, strict=True) if not clash]
