"""`speech align`."""

import argparse
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import progress_bar, report, show
from speech.cli.outputs import add_output_arguments, formats_in, layout_in, save
from speech.cli.process import start_torch
from speech.errors import SpeechError
from speech.files import read_text
from speech.formats.segments import Segment
from speech.formats.subtitles import spoken_text
from speech.formats.transcript import Transcript, render

if TYPE_CHECKING:
    from speech.transcribe.alignment import AlignedWord

_PASSAGE_WORDS = 4  # fewer that are missing stay in their sentence: they may only be misheard
_MOST_REPORTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", metavar="AUDIO", help="a file, or - for standard input")
    add("text", type=Path, metavar="TEXT_FILE", help="what is said, as plain text or subtitles")
    add("--model", default="birnn-en", help="a trained recogniser (default: birnn-en, for English)")
    add_output_arguments(parser, "srt")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    formats, text = formats_in(args), spoken_text(read_text(args.text))
    start_torch(args.threads)
    from speech.audio.reading import Recording
    from speech.models.birnn.model import BiRNN
    from speech.models.checkpoint import trained_model
    from speech.runtime.device import choose_device, choose_precision
    from speech.transcribe.alignment import align, written_words

    if not (words := written_words(text)):
        raise SpeechError(f"{args.text} has no words")
    if not (path := trained_model(args.model)):
        raise SpeechError(f"align needs birnn-en or a model from `speech train`, not {args.model}")
    device, recording = choose_device(args.device), Recording(args.audio)
    model = BiRNN.load(path, device, choose_precision("auto", device))
    with progress_bar(None, unit=" s") as bar:
        aligned = align(
            model, recording, words, lambda: bar.update(int(recording.duration_s) - bar.n)
        )

    warnings = [*recording.warnings, *_missing(aligned)]
    for warning in warnings[:_MOST_REPORTED]:
        report(f"warning: {warning}")
    if len(warnings) > _MOST_REPORTED:
        report(f"warning: and {len(warnings) - _MOST_REPORTED} more, which the JSON lists")
    for name in formats:
        segments = tuple(_segments(aligned, with_missing=name == "json"))
        duration_s = round(recording.duration_s, 3)
        transcript = Transcript(segments, model.config.language, duration_s, tuple(warnings))
        output = render(transcript, name, layout_in(args, word_timestamps=True), args.audio)
        if args.output_dir:
            stem = "stdin" if args.audio == "-" else Path(args.audio).stem
            inputs = set(map(os.path.realpath, (args.audio, args.text)))
            save(args.output_dir / f"{stem}.{name}", output, args.audio, inputs)
        else:
            show(output)
    # A few words of any text match by chance, and a book may be given for one of its chapters.
    found = [len(run) for run in _runs(aligned) if not run[0].missing]
    if 2 * sum(found) < len(aligned) and max(found, default=0) < _PASSAGE_WORDS:
        raise SpeechError(f"{args.text} is not what is said in {recording.name}")
    return 0


def _runs(words: Sequence["AlignedWord"]) -> list[list["AlignedWord"]]:
    return [list(run) for _, run in itertools.groupby(words, lambda word: word.missing)]


def _missing(words: Sequence["AlignedWord"]) -> Iterator[str]:
    for run in _runs(words):
        if run[0].missing:
            texts = [word.word for word in run]
            shown = texts if len(run) <= 12 else [*texts[:6], " ...", *texts[-6:]]
            yield f"not heard at {run[0].start:.1f} s:{''.join(shown)}"


def _segments(words: Sequence["AlignedWord"], *, with_missing: bool) -> Iterator[Segment]:
    from speech.transcribe.assembly import sentences

    passages = itertools.groupby(_runs(words), lambda r: r[0].missing and len(r) >= _PASSAGE_WORDS)
    for missing, runs in passages:
        if with_missing or not missing:
            yield from sentences([word for run in runs for word in run], None)
