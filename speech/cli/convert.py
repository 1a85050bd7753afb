"""`speech convert`."""

import argparse
import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from speech.batch.inputs import expanded
from speech.batch.stores import is_url
from speech.cli.console import report, show
from speech.cli.corrections import add_correction_arguments, correction_keywords
from speech.cli.outputs import (
    add_output_arguments,
    chosen_formats,
    formats_in,
    layout_in,
    place_documents,
    replaceable,
    report_hasty_cues,
    save,
)
from speech.engines.settings import listed
from speech.errors import SpeechError
from speech.formats.corrections import Corrections
from speech.formats.readers import read_timed
from speech.formats.speaker_names import with_names
from speech.formats.transcript import EVERY_FORMAT, Subtitled, Transcript, render
from speech.formats.writers import one_line
from speech.provenance import Output, recorded_inputs, request_mark
from speech.text.identification import language_of
from speech.text.languages import language_code, language_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="JSON, SRT, VTT or ASS; - is stdin")
    add("--speaker-names", metavar="A,B", help="in order of appearance, or of channels")
    add("--language", help="of the text, if the file does not say (default: detected)")
    add_correction_arguments(parser)
    add_output_arguments(parser, "txt", EVERY_FORMAT)


def run(args: argparse.Namespace) -> int:
    if url := next(filter(is_url, args.files), None):
        raise SpeechError(f"{url}: convert reads only local files, so download it first")
    names = ("/dev/stdin" if it == "-" else it for name in args.files for it in expanded(name))
    keywords, paths = correction_keywords(args), list(dict.fromkeys(map(Path, names)))
    if args.language and language_name(code := language_code(args.language)) == code:
        raise SpeechError(f"there is no language {args.language!r}")
    place_documents(args, [path.stem for path in paths])
    formats, failed = formats_in(args), False
    inputs, stems = set(map(os.path.realpath, paths)), dict[str, Path]()
    for path in paths:
        try:
            if args.output_dir and (other := stems.setdefault(path.stem.casefold(), path)) != path:
                raise SpeechError(f"{path}: its outputs would have the same names as {other}'s")
            failed |= not _convert(path, formats, keywords, inputs, args)
        except SpeechError as error:
            report(str(error))
            failed = True
    return int(failed)


def _convert(
    path: Path,
    formats: tuple[str, ...],
    keywords: dict[str, Any],
    inputs: set[str],
    args: argparse.Namespace,
) -> bool:
    """Whether every format was written."""
    source, layout = read_timed(path), layout_in(args)
    try:
        transcript = _changed(source, keywords, args)
        contents = {it: render(transcript, it, layout, _name(path, source)) for it in formats}
    except SpeechError as error:
        raise SpeechError(f"{path}: {error}") from error
    if args.output_dir:
        marks = _marks(path, source, args.output_dir)
        paths = {args.output_dir / f"{path.stem}.{it}": it for it in formats}
        free = replaceable([Output(it, marks, args.overwrite) for it in paths], inputs)
        for output in free:
            save(output, contents[paths[output.path]], str(path))
        formats = tuple(paths[output.path] for output in free)
    else:
        if len(inputs) > 1 and formats[0] not in ("json", "rttm"):  # which name their recording
            show(f"==> {one_line(str(path))} <==\n")
        show(contents[formats[0]])
    if not isinstance(transcript, Subtitled):
        report_hasty_cues(str(path), transcript.segments, formats, layout)
    return len(formats) == len(contents)


def _changed(source: Transcript, keywords: dict[str, Any], args: argparse.Namespace) -> Transcript:
    if isinstance(source, Subtitled) and args.lays_out:
        source = source.without_cues()
    if args.language:
        source = replace(source, language=source.language or language_code(args.language))
    elif source.text and not source.language and (args.clean or "docx" in chosen_formats(args)):
        source = replace(source, language=language_of(source.text))
        if args.clean and not source.language:
            raise SpeechError("--clean needs --language here, since the text is too short to tell")
    corrections = Corrections.of(**keywords, task=source.options.get("task"))
    return with_names(corrections.transcript(source), listed(args.speaker_names))


def _name(path: Path, source: Transcript) -> str:
    """The recording's, as `transcribe` gives it to RTTM and to a document's title."""
    if not source.file:
        return path.stem
    recording = Path("stdin" if source.file == "-" else source.file)
    return recording.name if path.stem == recording.name else recording.stem


def _marks(path: Path, source: Transcript, folder: Path) -> list[str]:
    """A recording's JSON is the same input after it is corrected. A copy elsewhere is another.

    So its other formats may be brought up to date, and `transcribe` then keeps them.
    """
    origin, place = recorded_inputs(path), os.path.realpath(path)
    if isinstance(source, Subtitled) or not (origin or source.file):
        return [request_mark(source.segments)]
    if origin and not Output(path, origin).clash():
        return origin
    with contextlib.suppress(ValueError):  # on Windows, it may be on another drive
        place = os.path.relpath(place, os.path.realpath(folder))
    return [*origin, request_mark(source.file, source.duration, place)]
