"""`speech align`."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from speech import __version__
from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import progress_bar, report, show
from speech.cli.corrections import add_correction_arguments, correction_keywords
from speech.cli.outputs import (
    add_output_arguments,
    formats_in,
    layout_in,
    place_documents,
    replaceable,
    report_hasty_cues,
    save,
)
from speech.cli.process import start_torch
from speech.errors import SpeechError
from speech.formats.labelled import read_script
from speech.formats.subtitles import read_subtitles
from speech.formats.transcript import EVERY_FORMAT, Subtitled, render
from speech.provenance import Output, file_mark, request_mark

_MOST_REPORTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", metavar="AUDIO", help="a file, or - for standard input")
    add("text", type=Path, metavar="TEXT_FILE", help="what is said, as text, docx or subtitles")
    add("--model", default="auto", help="any model that `speech transcribe` takes (default: auto)")
    add("--language", help="a code or an English name (default: detected)")
    add("--keep-cues", action="store_true", help="change only the times of SRT, VTT or ASS")
    add("--omit-missing", action="store_true", help="leave out the words that were not heard")
    add_correction_arguments(parser)
    add_output_arguments(parser, "srt", EVERY_FORMAT)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    text = read_script(args.text)  # before the model is loaded, which may mean a download
    subtitles = read_subtitles(text, text.name)
    if subtitles and args.keep_cues:
        args.usual_format = subtitles.kind
    corrections = correction_keywords(args)
    stem = "stdin" if args.audio == "-" else Path(args.audio).stem
    place_documents(args, [stem])
    formats, outputs = formats_in(args), dict[str, Output]()
    if args.output_dir:
        marks = [file_mark(args.audio), request_mark(text)]
        wanted = [Output(args.output_dir / f"{stem}.{it}", marks, args.overwrite) for it in formats]
        inputs = set(map(os.path.realpath, (args.audio, args.text)))
        outputs = {it.path.name.rpartition(".")[2]: it for it in replaceable(wanted, inputs)}
        if not outputs:
            return 1
    start_torch(args.threads)
    from speech.transcribe.recognizer import load

    recognizer = load(args.model, device=args.device)
    with progress_bar(None, unit=" s") as bar:

        def progress(done_s: float, total_s: float | None) -> None:
            bar.total = total_s and round(total_s)
            bar.update(int(done_s) - bar.n)

        transcript = recognizer.align(
            args.audio,
            text,
            language=args.language,
            keep_cues=args.keep_cues,
            omit_missing=args.omit_missing,
            progress=progress,
            **corrections,
        )
    for warning in transcript.warnings[:_MOST_REPORTED]:
        report(f"warning: {warning}")
    if (more := len(transcript.warnings) - _MOST_REPORTED) > 0:
        report(f"warning: and {more} more, which the JSON lists")
    transcript = replace(transcript, file=args.audio, model=args.model, version=__version__)
    if isinstance(transcript, Subtitled) and args.lays_out:
        report("warning: --keep-cues keeps the cues, so the --max flags have no effect")
    layout, written = layout_in(args), []
    for name in outputs or formats:
        try:
            content = render(transcript, name, layout, stem)
            if outputs:
                save(outputs[name], content, args.audio)
            else:
                show(content)
            written.append(name)
        except SpeechError as error:
            report(str(error))
    if not isinstance(transcript, Subtitled):
        report_hasty_cues(args.audio, transcript.segments, written, layout)
    return int(len(written) < len(formats))
