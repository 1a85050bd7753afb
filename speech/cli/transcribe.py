"""`speech transcribe`."""

import argparse
import itertools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from speech import ranks
from speech.cli.arguments import add_runtime_arguments, positive
from speech.cli.console import progress_bar, report, show
from speech.cli.recognition import add_recognition_arguments, engine_from
from speech.cli.runtime import start_torch
from speech.errors import SpeechError
from speech.files import atomic_path
from speech.transcribe.cues import LINE_COUNT, LINE_WIDTH
from speech.transcribe.options import CHANNEL_MODES, TASKS, Options
from speech.transcribe.transcript import Segment
from speech.transcribe.writers import FORMATS, Layout, as_json, one_line, render, render_stream

if TYPE_CHECKING:
    from speech.transcribe.inputs import Input
    from speech.transcribe.pipeline import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for stdin")

    add = add_recognition_arguments(parser).add_argument
    add(
        "--model",
        default="base",
        help="a Whisper size, folder or hub repository, or a trained model",
    )
    add("--task", choices=TASKS, default="transcribe", help="translate gives English")
    add("--initial-prompt", metavar="TEXT", help="text whose spellings and style to follow")
    add("--channels", choices=CHANNEL_MODES, default="mix", help="each keeps a call's sides apart")
    add("--no-vad", action="store_true", help="also transcribe what does not sound like speech")

    add = parser.add_argument_group("output").add_argument
    add("-f", "--output-format", choices=(*FORMATS, "all"), default="txt", help="default: txt")
    add("-o", "--output-dir", type=Path, metavar="DIR", help="write DIR/STEM.FORMAT, not stdout")
    add("--skip-existing", action="store_true", help="skip files whose outputs are all in DIR")
    add("--word-timestamps", action="store_true", help="give each word's times in JSON")
    add("--max-line-width", type=positive, default=LINE_WIDTH, metavar="N", help="in subtitles")
    add("--max-line-count", type=positive, default=LINE_COUNT, metavar="N", help="in subtitles")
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

    options = Options(
        language=args.language,
        task=args.task,
        initial_prompt=args.initial_prompt,
        beam_size=args.beam_size,
        vad=not args.no_vad,
        channels=args.channels,
    )
    inputs, problems = gather(args.files)
    if ranks.count() > 1 and (not args.output_dir or STANDARD_INPUT in args.files):
        raise SpeechError("under torchrun, transcribe needs --output-dir, and files to read")
    output = _Folder(args, inputs) if args.output_dir else _StandardOutput(args, inputs)
    problems = list(ranks.share(problems))
    for problem in problems:
        report(problem)
    failed = bool(problems)
    if not output.inputs:
        return failed

    start_torch(args.threads)
    from speech.transcribe import pipeline

    engine = engine_from(args)
    options = engine.resolve(options)
    recordings = (Recording(item.source) for item in output.inputs)
    shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
    with progress_bar(len(output.inputs), bar_format=shape, smoothing=0) as bar:
        finished = 0

        def advance(job: "Job") -> None:
            total_s = job.recording.expected_s
            bar.set_description_str(
                f"{one_line(job.recording.name)[-30:]} {job.done_s:.0f} s", False
            )
            bar.update(finished + (min(1, job.done_s / total_s) if total_s else 0) - bar.n)

        jobs = pipeline.run(engine, recordings, options, advance)
        for item, (job, segments) in zip(output.inputs, jobs, strict=True):
            try:
                output.write(item, job, segments)
            except SpeechError as error:
                report(str(error))
                failed = True
            for warning in job.recording.warnings:
                report(f"{job.recording.name}: warning: {warning}")
            finished += 1
    return failed


def _layout(args: argparse.Namespace) -> Layout:
    return Layout(args.word_timestamps, args.max_line_width, args.max_line_count)


class _StandardOutput:
    def __init__(self, args: argparse.Namespace, inputs: list["Input"]) -> None:
        if args.output_format == "all" or args.skip_existing:
            flag = "--skip-existing" if args.skip_existing else "--output-format all"
            raise SpeechError(f"{flag} needs --output-dir")
        self.inputs = inputs
        self._format, self._layout = args.output_format, _layout(args)

    def write(self, item: "Input", job: "Job", segments: Iterator[Segment]) -> None:
        if self._format == "json":
            result = {"file": item.source} | as_json(job.finish(segments), self._layout)
            show(json.dumps(result, ensure_ascii=False) + "\n")
            return
        # Nothing is printed for a file that turns out to be unreadable.
        first = list(itertools.islice(segments, 1))
        if first or not job.error:
            if len(self.inputs) > 1:
                show(f"==> {one_line(item.source)} <==\n")
            for piece in render_stream(
                itertools.chain(first, segments), self._format, self._layout
            ):
                show(piece)
        if not job.finish(segments).segments:
            report(f"{job.recording.name}: no speech was found")


class _Folder:
    def __init__(self, args: argparse.Namespace, inputs: list["Input"]) -> None:
        self._folder, self._layout = args.output_dir, _layout(args)
        self._formats = FORMATS if args.output_format == "all" else (args.output_format,)
        self._sources = {os.path.realpath(item.source) for item in inputs}
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            cause = "it is a file" if self._folder.is_file() else error.strerror
            raise SpeechError(f"cannot write in {self._folder}: {cause}") from error
        inputs = list(ranks.share(inputs))  # before skipping, which the other ranks affect
        self.inputs = [
            item
            for item in inputs
            if not (args.skip_existing and all(map(os.path.isfile, self._paths(item).values())))
        ]
        if skipped := len(inputs) - len(self.inputs):
            report(f"skipping {skipped} of {len(inputs)} files, which are already transcribed")

    def _paths(self, item: "Input") -> dict[str, Path]:
        return {name: self._folder / f"{item.stem}.{name}" for name in self._formats}

    def write(self, item: "Input", job: "Job", segments: Iterator[Segment]) -> None:
        transcript = job.finish(segments)
        for name, path in self._paths(item).items():
            if os.path.realpath(path) in self._sources:
                raise SpeechError(f"{item.source}: its output, {path}, would replace an input")
            try:
                with atomic_path(path) as partial:
                    partial.write_bytes(render(transcript, name, self._layout).encode())
            except OSError as error:
                raise SpeechError(
                    f"{item.source}: cannot write {path}: {error.strerror}"
                ) from error
