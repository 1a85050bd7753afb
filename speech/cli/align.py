"""`speech align`."""

import argparse
import os
from pathlib import Path

from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import progress_bar, report, show
from speech.cli.outputs import add_output_arguments, formats_in, save
from speech.cli.process import start_torch

_MOST_REPORTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", metavar="AUDIO", help="a file, or - for standard input")
    add("text", type=Path, metavar="TEXT_FILE", help="what is said, as plain text or subtitles")
    add("--model", default="base", help="any model that `speech transcribe` takes (default: base)")
    add("--language", help="a code or an English name (default: detected)")
    add("--keep-cues", action="store_true", help="change only the times of an SRT or VTT file")
    add("--omit-missing", action="store_true", help="leave out the words that were not heard")
    add_output_arguments(parser, "srt")
    parser.set_defaults(output_format=None)  # with --keep-cues, it is the text's own
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    args.text.stat()  # before the model is loaded, which may mean a download
    formats = formats_in(args)
    start_torch(args.threads)
    from speech.transcribe.aligning.aligner import Retimed
    from speech.transcribe.recognizer import load

    recognizer = load(args.model, device=args.device)
    with progress_bar(None, unit=" s") as bar:

        def progress(done_s: float, total_s: float | None) -> None:
            bar.total = total_s and round(total_s)
            bar.update(int(done_s) - bar.n)

        transcript = recognizer.align(
            args.audio,
            args.text,
            language=args.language,
            keep_cues=args.keep_cues,
            omit_missing=args.omit_missing,
            progress=progress,
        )
    for warning in transcript.warnings[:_MOST_REPORTED]:
        report(f"warning: {warning}")
    if (more := len(transcript.warnings) - _MOST_REPORTED) > 0:
        report(f"warning: and {more} more, which the JSON lists")
    if not args.output_format:
        formats = (transcript.subtitles.kind if isinstance(transcript, Retimed) else "srt",)
    sizes = {"max_line_width": args.max_line_width, "max_line_count": args.max_line_count}
    for name in formats:
        output = transcript.render(name, word_timestamps=True, **sizes)
        if args.output_dir:
            stem = "stdin" if args.audio == "-" else Path(args.audio).stem
            inputs = set(map(os.path.realpath, (args.audio, args.text)))
            save(args.output_dir / f"{stem}.{name}", output, args.audio, inputs)
        else:
            show(output)
    return 0
