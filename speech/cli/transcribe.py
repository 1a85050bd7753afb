"""`speech transcribe`."""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from speech import ranks
from speech.cli.arguments import add_runtime_arguments, positive
from speech.cli.console import progress_bar, report, show
from speech.cli.outputs import add_output_arguments, formats_in, layout_in, replaceable, save
from speech.cli.process import start_torch
from speech.cli.recognition import (
    add_recognition_arguments,
    add_speaker_arguments,
    engine_from,
    keywords_in,
)
from speech.engines.settings import TASKS
from speech.errors import SpeechError
from speech.formats.segments import Segment
from speech.formats.transcript import EVERY_FORMAT, as_json, render
from speech.formats.writers import STREAMED, one_line, render_stream
from speech.provenance import Output, file_mark
from speech.text.words import bare
from speech.transcribe.options import CHANNEL_MODES

if TYPE_CHECKING:
    from speech.transcribe.inputs import Input
    from speech.transcribe.pipeline import Transcription


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for stdin")

    add = add_recognition_arguments(parser).add_argument
    add(
        "--model",
        default="base",
        help="a Whisper size, parakeet, a folder or hub repository of either, or a trained model",
    )
    add("--task", choices=TASKS, help="translate gives English")
    add("--initial-prompt", metavar="TEXT", help="text whose spellings and style to follow")
    add("--channels", choices=CHANNEL_MODES, default="mix", help="each keeps a call's sides apart")
    add("--track", type=positive, metavar="N", help="of a file with several audio tracks, from 1")
    add("--no-vad", action="store_true", help="also transcribe what does not sound like speech")

    add = add_speaker_arguments(parser).add_argument
    add("--speaker-names", metavar="A,B", help="in order of appearance, or of channels")

    add = add_output_arguments(parser, "txt", EVERY_FORMAT).add_argument
    add("--skip-existing", action="store_true", help="write only the outputs that DIR lacks")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    failed = _transcribe(args)
    if ranks.count() > 1:  # torchrun stops all ranks once one fails, so each waits for the rest
        with ranks.joined():
            failed = any(ranks.gather(failed))
    return int(failed)


def _transcribe(args: argparse.Namespace) -> bool:
    from speech.audio.container import STANDARD_INPUT
    from speech.audio.reading import Recording
    from speech.transcribe.inputs import gather

    only_turns = args.output_format == "rttm" and args.channels == "mix"
    options = keywords_in(
        args,
        task=args.task,
        initial_prompt=args.initial_prompt,
        vad=not args.no_vad,
        channels=args.channels,
        track=args.track,
        speakers="auto" if only_turns and args.speakers is None else args.speakers,
        speaker_names=args.speaker_names,
        speaker_model=args.speaker_model,
    )
    inputs, problems = gather(args.files)
    if ranks.count() > 1 and (not args.output_dir or STANDARD_INPUT in args.files):
        raise SpeechError("under torchrun, transcribe needs --output-dir, and files to read")
    if args.output_format == "docx" and not args.output_dir:
        _place_documents(args, inputs)
    output = _Folder(args, inputs) if args.output_dir else _StandardOutput(args, inputs)
    problems = list(ranks.share(problems))
    for problem in problems:
        report(problem)
    failed = bool(problems) or output.clashed
    if not output.inputs:
        return failed

    start_torch(args.threads)
    from speech.transcribe.recognizer import Recognizer

    recognizer, count = Recognizer(engine_from(args)), len(output.inputs)
    recordings = [Recording(item.source) for item in output.inputs]
    shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
    with progress_bar(count, bar_format=shape, smoothing=0) as bar:
        index = 0

        def advance(done_s: float, total_s: float | None) -> None:
            name = one_line(recordings[index].name)[-30:]
            bar.set_description_str(f"{name} {done_s:.0f} s", False)
            bar.update(index + (done_s / total_s if total_s else 0) - bar.n)

        transcriptions = recognizer.stream_many(recordings, progress=advance, **options)
        for index, transcription in enumerate(transcriptions):
            recording = recordings[index]
            try:
                output.write(output.inputs[index], recording.name, transcription)
                _report_dropped(recording.name, transcription.result().dropped)
            except SpeechError as error:
                report(str(error))
                failed = True
            for warning in recording.warnings:
                report(f"{recording.name}: warning: {warning}")
    return failed


def _place_documents(args: argparse.Namespace, inputs: list["Input"]) -> None:
    """A terminal cannot show a document, and a pipe can hold only one. Then they are saved here."""
    if len(inputs) == 1 and not (sys.stdout and sys.stdout.isatty()):
        return
    args.output_dir, paths = Path(), [Path(f"{item.stem}.docx") for item in inputs]
    if paths:
        report(f"writing {paths[0]}" + (f" and {len(paths) - 1} more" if paths[1:] else ""))


def _report_dropped(name: str, dropped: Sequence[Segment]) -> None:
    if count := sum(bool(bare(word.word)) for segment in dropped for word in segment.words):
        report(
            f"{name}: left out {count} word{'s' * (count > 1)} where nobody seems to speak, from "
            f"{dropped[0].start:.1f} s; JSON lists them under 'dropped'"
        )


class _StandardOutput:
    clashed = False

    def __init__(self, args: argparse.Namespace, inputs: list["Input"]) -> None:
        if args.skip_existing:
            raise SpeechError("--skip-existing needs --output-dir")
        self.inputs = inputs
        (self._format,), self._layout = formats_in(args), layout_in(args)

    def write(self, item: "Input", name: str, transcription: "Transcription") -> None:
        if self._format == "json":
            result = {"file": item.source} | as_json(transcription.result(), self._layout)
            show(json.dumps(result, ensure_ascii=False) + "\n")
            return
        if not (first := list(itertools.islice(transcription, 1))):
            transcription.result()  # raises, so that nothing is printed for an unreadable file
        if len(self.inputs) > 1 and self._format != "rttm":  # whose lines name their recording
            show(f"==> {one_line(item.source)} <==\n")
        if self._format in STREAMED:
            segments = itertools.chain(first, transcription)
            for piece in render_stream(segments, self._format, self._layout):
                show(piece)
        else:
            show(render(transcription.result(), self._format, self._layout, item.stem.as_posix()))
        if not transcription.result().segments:
            report(f"{name}: no speech was found")


class _Folder:
    def __init__(self, args: argparse.Namespace, inputs: list["Input"]) -> None:
        self._layout = layout_in(args)
        sources = {os.path.realpath(item.source) for item in inputs}
        self._outputs: dict[Input, list[Output]] = {}
        formats, skipped, self.clashed = formats_in(args), 0, False
        inputs = list(ranks.share(inputs))  # before skipping, which the other ranks affect
        for item in inputs:
            marks = [file_mark(item.source)]
            paths = (args.output_dir / f"{item.stem}.{name}" for name in formats)
            wanted = [Output(path, marks, args.overwrite) for path in paths]
            if args.skip_existing:
                wanted = [it for it in wanted if not os.path.isfile(it.path) or it.is_foreign]
            if free := replaceable(wanted, sources):
                self._outputs[item] = free
            skipped += not wanted
            self.clashed |= len(free) < len(wanted)
        self.inputs = list(self._outputs)
        if skipped:
            report(f"skipping {skipped} of {len(inputs)} files, which are already transcribed")

    def write(self, item: "Input", name: str, transcription: "Transcription") -> None:
        transcript = transcription.result()
        for output in self._outputs[item]:
            kind = output.path.name.rpartition(".")[2]
            content = render(transcript, kind, self._layout, item.stem.as_posix())
            save(output, content, item.source)
