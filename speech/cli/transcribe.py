"""`speech transcribe`."""

import argparse
import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speech import ranks
from speech.audio.container import STANDARD_INPUT
from speech.batch.folder import Folder, at_risk, give_label
from speech.batch.inputs import audio_among, gather, read_list
from speech.batch.jobs import Job, Outcome
from speech.batch.stores import Url, is_url
from speech.batch.work import Batch
from speech.cli.arguments import add_runtime_arguments, positive
from speech.cli.console import progress_bar, report
from speech.cli.outputs import (
    add_output_arguments,
    chosen_formats,
    formats_in,
    layout_in,
    place_documents,
)
from speech.cli.printing import StandardOutput
from speech.cli.process import start_torch
from speech.cli.recognition import (
    add_recognition_arguments,
    add_speaker_arguments,
    engine_from,
    keywords_in,
)
from speech.cli.tally import Tally
from speech.engines.settings import TASKS, SearchKeywords
from speech.errors import SpeechError
from speech.formats.transcript import EVERY_FORMAT
from speech.formats.writers import one_line
from speech.transcribe.options import CHANNEL_MODES

if TYPE_CHECKING:
    from speech.batch.cluster import Cluster
    from speech.engines.engine import Engine

# The flags that change what is heard. JSON records those that are set. It leaves out those that
# `speech convert` can apply later to the same effect, such as --clean.
_RECORDED = (
    *("language", "task", "initial_prompt", "hotwords", "beam_size"),
    *("no_vad", "channels", "track", "speakers", "speaker_model", "voices"),
    *("precision", "no_skip_padding", "no_ctc", *SearchKeywords.__annotations__),
)
_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "a file, a folder, a URL such as s3://bucket/tapes, or - for stdin"
    parser.add_argument("files", nargs="*", default=[], metavar="FILE", help=meaning)
    parser.set_defaults(usage_error=parser.error)

    add = add_recognition_arguments(parser).add_argument
    add(
        "--model",
        default="auto",
        help="auto (the default), granite, parakeet, a Whisper size, a folder or hub repository, "
        "or a trained model",
    )
    add("--task", choices=TASKS, help="translate gives English")
    add("--initial-prompt", metavar="TEXT", help="text whose spellings and style to follow")
    add("--channels", choices=CHANNEL_MODES, default="mix", help="each keeps a call's sides apart")
    add("--track", type=positive, metavar="N", help="of a file with several audio tracks, from 1")
    add("--no-vad", action="store_true", help="also transcribe what does not sound like speech")

    add = add_speaker_arguments(parser).add_argument
    add("--speaker-names", metavar="A,B", help="in order of appearance, or of channels")

    add = add_output_arguments(parser, "txt", EVERY_FORMAT, folder_type=_place).add_argument
    add("--skip-existing", action="store_true", help="write only the outputs that DIR lacks")

    add = parser.add_argument_group("archives").add_argument
    add("--files-from", type=Path, metavar="LIST", help="more inputs, one a line; - for stdin")
    add("--report", type=Path, metavar="FILE.csv", help="a row for each input, with a confidence")
    add("--ray", metavar="ADDRESS", help="run on that Ray cluster; local starts one here")
    add_runtime_arguments(parser)


def _place(text: str) -> Path | Url:
    return Url(text) if is_url(text) else Path(text)


def run(args: argparse.Namespace) -> int:
    usage_error, arguments = vars(args).pop("usage_error"), vars(args).pop("files")
    if not (arguments or args.files_from):
        usage_error("name a FILE, or a list of them with --files-from")
    arguments = [*arguments, *(read_list(args.files_from) if args.files_from else ())]
    _check_sharing(args, arguments)
    keywords = _keywords(args)
    formats = _formats(args)
    with contextlib.ExitStack() as stack:
        tally = stack.enter_context(contextlib.closing(Tally(args.report)))
        cluster = _cluster(args, stack) if args.ray is not None else None
        inputs, problems = gather(arguments, cluster.audio_among if cluster else audio_among)
        tally.add(Outcome(it, "failed", problems=[why]) for it, why in ranks.share(problems))
        place_documents(args, [item.stem for item in inputs])
        destination: Folder | StandardOutput
        if args.output_dir:
            flags = args.overwrite, args.skip_existing, at_risk(inputs, formats)
            destination = Folder(args.output_dir, formats, layout_in(args), *flags)
            own = ranks.share(inputs)  # before skipping, which the other ranks affect
            jobs = _jobs(
                cluster.plan(destination, own) if cluster else destination.plan(own), tally
            )
        else:
            destination = StandardOutput(formats[0], layout_in(args), headed=len(inputs) > 1)
            jobs = [Job(*item, 1, formats) for item in inputs]
        if jobs:
            _transcribe(args, Batch(destination, keywords, _recorded(args)), jobs, cluster, tally)
        tally.join_ranks()
    return int(tally.failed)


def _check_sharing(args: argparse.Namespace, arguments: Sequence[str]) -> None:
    if args.skip_existing and not args.output_dir:
        raise SpeechError("--skip-existing needs --output-dir")
    if args.ray is not None and ranks.count() > 1:
        raise SpeechError("--ray shares out the work itself, and cannot go with torchrun")
    if args.ray is not None and args.device not in ("auto", "cpu", "cuda"):
        raise SpeechError("with --ray the device must be auto, cpu or cuda; Ray chooses the card")
    if args.ray is not None or ranks.count() > 1:
        piped = STANDARD_INPUT in arguments or (ranks.count() > 1 and str(args.files_from) == "-")
        if piped or not args.output_dir:
            way = "under torchrun" if args.ray is None else "with --ray"
            raise SpeechError(f"{way}, transcribe needs --output-dir, and files to read")


def _keywords(args: argparse.Namespace) -> dict[str, Any]:
    if args.speakers is None and args.channels == "mix" and "rttm" in chosen_formats(args):
        args.speakers = "auto"
    return keywords_in(
        args,
        task=args.task,
        initial_prompt=args.initial_prompt,
        vad=not args.no_vad,
        channels=args.channels,
        track=args.track,
        speakers=args.speakers,
        speaker_names=args.speaker_names,
        speaker_model=args.speaker_model,
    )


def _recorded(args: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(args, name, None) for name in _RECORDED}
    return {name: it for name, it in values.items() if it is not None and it is not False}


def _formats(args: argparse.Namespace) -> tuple[str, ...]:
    """Also makes sure of the output folder, so that no work is done for nothing."""
    if not isinstance(args.output_dir, Url):
        return formats_in(args)
    args.output_dir.check()
    give_label(args.output_dir)
    return chosen_formats(args)


def _cluster(args: argparse.Namespace, stack: contextlib.ExitStack) -> "Cluster":
    from speech.batch.connection import LOCAL, connected

    stack.enter_context(connected(args.ray))
    from speech.batch.cluster import Cluster

    return Cluster(args.output_dir, args.device, args.threads, local=args.ray == LOCAL)


def _jobs(planned: Sequence[Job | Outcome], tally: Tally) -> list[Job]:
    """Names every clash before the work starts, and counts the inputs that need no work."""
    for clash in itertools.chain.from_iterable(it.clashes for it in planned):
        report(clash)
    tally.add(ended := [it for it in planned if isinstance(it, Outcome)])
    if skipped := sum(it.status == "skipped" for it in ended):
        report(f"skipping {skipped} of {len(planned)} files, which are already transcribed")
    return [it for it in planned if isinstance(it, Job)]


def _load(args: argparse.Namespace, device: str, threads: int) -> "Engine[Any]":
    start_torch(threads)
    return engine_from(argparse.Namespace(**vars(args) | {"device": device}))


def _transcribe(
    args: argparse.Namespace,
    batch: Batch,
    jobs: Sequence[Job],
    cluster: "Cluster | None",
    tally: Tally,
) -> None:
    sizes, done = {job.source: job.size for job in jobs}, 0
    with progress_bar(sum(sizes.values()), bar_format=_BAR, smoothing=0) as bar:

        def advance(job: Job, done_s: float, total_s: float | None) -> None:
            bar.set_description_str(f"{one_line(job.source)[-30:]} {done_s:.0f} s", False)
            bar.update(done + job.size * (done_s / total_s if total_s else 0) - bar.n)

        outcomes: Iterator[Outcome]
        if cluster:
            outcomes = cluster.transcribe(batch, functools.partial(_load, args), jobs)
        else:
            load = functools.cache(lambda: _load(args, args.device, args.threads))
            outcomes = batch.run(load, jobs, advance)
        for outcome in outcomes:
            tally.add([outcome])
            done += sizes[outcome.source]
            bar.set_description_str(one_line(outcome.source)[-30:], False)
            bar.update(done - bar.n)
