"""`speech evaluate`."""

import argparse
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speech import ranks
from speech.cli.arguments import add_runtime_arguments, natural, number
from speech.cli.console import progress_bar, report, show
from speech.cli.generate import text_model
from speech.cli.process import start_torch
from speech.cli.recognition import (
    add_recognition_arguments,
    add_speaker_arguments,
    engine_from,
    keywords_in,
    refuse_speech_flags,
)
from speech.cli.waking import add_wake_arguments, wake_names
from speech.engines.settings import SearchKeywords
from speech.errors import SpeechError
from speech.text.json_lines import write_rows
from speech.text.normalizers import NORMALIZERS
from speech.transcribe.options import Options

if TYPE_CHECKING:
    from speech.data.manifest import Utterance


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a trained model, wake, or any model of transcribe")
    add("manifest", type=Path, metavar="MANIFEST", help="or turns, in a .rttm beside their audio")
    add("--against", metavar="MODEL", help="another recogniser, to compare with")
    add("--json", action="store_true", help="print one JSON object")
    add("--normalizer", choices=NORMALIZERS, help="for speech (default: basic)")
    add("--worst", type=natural, default=5, metavar="N", help="utterances to show (default: 5)")
    add("--hypotheses", type=Path, metavar="FILE", help="write every result as JSON Lines")
    add = add_wake_arguments(parser).add_argument
    add("--noise", metavar="DIR", help="sounds to add to every recording")
    add(
        "--snr",
        type=number(-100, 100),
        default=10,
        metavar="DB",
        help="between loudest frames (default: 10)",
    )
    add = add_speaker_arguments(parser, naming=False).add_argument
    add(
        "--collar",
        type=number(0, 60),
        metavar="S",
        help="unscored on each side of a change (default: 0)",
    )
    add_recognition_arguments(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.hypotheses and args.hypotheses.resolve() == args.manifest.resolve():
        raise SpeechError("--hypotheses would replace the manifest")
    start_torch(args.threads)
    from speech.models.checkpoint import model_kind

    kind = model_kind(args.model)
    if kind != "trigger" and (args.wake or args.noise or args.no_confirm):
        raise SpeechError("--wake, --noise and --no-confirm are for wake models, such as wake")
    if args.manifest.suffix.lower() == ".rttm":
        kind = "turns"
    elif args.speakers or args.speaker_model or args.collar is not None:
        raise SpeechError("--speakers, --speaker-model and --collar are for turns in a .rttm file")
    scorers = {"seq2seq": _score_text, "trigger": _score_wake, "turns": _score_turns}
    if args.against and kind in scorers:
        raise SpeechError("--against compares two speech recognisers on a manifest")
    with ranks.joined():
        scorers.get(kind, _score_speech)(args)
    return 0


def _utterances(args: argparse.Namespace) -> list["Utterance"]:
    from speech.data.manifest import model_labels, read_manifest
    from speech.data.screening import Rejects, screen

    rejects = Rejects()
    utterances = screen(read_manifest(args.manifest), rejects)
    for line in rejects.summary():
        report(line)
    if rejects.names or not utterances:  # a score on the rest would pass for a score on all
        cause = "has utterances that cannot be used" if rejects.names else "is empty"
        raise SpeechError(f"{args.manifest} {cause}")
    if caution := model_labels(utterances):
        report(caution)
    return utterances


def _score_speech(args: argparse.Namespace) -> None:
    from speech.evaluation.comparison import difference
    from speech.evaluation.error_rates import describe, error_report, errors_in
    from speech.evaluation.hearing import hear

    options, normalizer = Options.of(**keywords_in(args)), args.normalizer or "basic"
    utterances = _utterances(args)
    engines, own = [engine_from(args)], ranks.share(utterances)
    if args.against:  # the flags for a BiRNN's search would be refused by a pretrained model
        others = {"model": args.against} | dict.fromkeys(SearchKeywords.__annotations__)
        engines.append(engine_from(argparse.Namespace(**vars(args) | others)))
    readings = [
        hear(engine, own, engine.resolve(options.decoding), options.corrections)
        for engine in engines
    ]
    heard, *rivals = (
        ranks.unshare(list(progress_bar(len(own), iterable=texts))) for texts in readings
    )
    names, said = [u.id for u in utterances], [u.text for u in utterances]
    result = error_report(names, said, heard, normalizer, args.worst)
    lines = list(describe(result, shutil.get_terminal_size().columns))
    for rival in rivals:
        old, new = (errors_in(said, texts, normalizer) for texts in (rival, heard))
        change = difference(old, new)
        lines += ["", f"{old} for {args.against}", f"{new} for {args.model}", str(change)]
        result["against"] = {
            "model": args.against,
            **error_report(names, said, rival, normalizer, 0),
            "compared_on": new.metric.lower(),
            "difference": round(change.points, 2),
            "interval": [round(change.low, 2), round(change.high, 2)],
        }
    _finish(args, result, lines, zip(names, said, heard, strict=True))


def _score_turns(args: argparse.Namespace) -> None:
    from speech.evaluation.diarization import describe, diarization_report, recordings_beside
    from speech.formats.rttm import read_rttm
    from speech.transcribe.recognizer import Recognizer

    if args.hypotheses:
        raise SpeechError("--hypotheses is not for turns; `speech transcribe -f rttm` writes them")
    options = keywords_in(args, speakers=args.speakers or "auto", speaker_model=args.speaker_model)
    references = read_rttm(args.manifest)
    own = ranks.share(recordings_beside(args.manifest, references))
    running = Recognizer(engine_from(args)).stream_many(own, **options)
    heard = [each.result().turns for each in progress_bar(len(own), iterable=running)]
    result = diarization_report(references, ranks.unshare(heard), args.collar or 0)
    _finish(args, result, describe(result, args.worst), ())


def _score_text(args: argparse.Namespace) -> None:
    from speech.data.pairs import read_pairs
    from speech.evaluation.text_metrics import answer, describe, text_report

    refuse_speech_flags(args)
    model, pairs = text_model(args.model, args.device), read_pairs(args.manifest)
    rows = answer(model, pairs, args.beam_size)
    result = text_report(model.codec, rows)
    outputs = ((p.id, p.targets, row.output) for p, row in zip(pairs, rows, strict=True))
    _finish(args, result, describe(result), outputs)


def _score_wake(args: argparse.Namespace) -> None:
    from speech.evaluation.wake_scores import (
        JoinedStream,
        describe,
        read_noise,
        wake_report,
        wakes_in,
    )
    from speech.wake.listener import Listener

    refuse_speech_flags(args, "wake")
    if args.hypotheses:
        raise SpeechError("--hypotheses is not for wake models; --json names each miss and alarm")
    utterances, noise = _utterances(args), read_noise(args.noise) if args.noise else None
    listener = Listener(
        wake_names(args),
        sensitivity=args.sensitivity,
        confirm=not args.no_confirm,
        command=False,
        device=args.device,
        precision=args.precision,
    )
    with progress_bar(len(utterances), iterable=utterances) as bar:
        stream = JoinedStream(bar, noise, args.snr)
        wakes = wakes_in(stream, listener)
    reports = [wake_report(stream, wakes, text) for text in dict(listener.phrases)]
    _finish(args, {"phrases": reports}, describe(reports), ())


def _finish(
    args: argparse.Namespace,
    result: dict[str, Any],
    lines: Iterable[str],
    outputs: Iterable[tuple[str, object, str]],
) -> None:
    if ranks.rank():
        return
    show(json.dumps(result, ensure_ascii=False) + "\n" if args.json else "\n".join([*lines, ""]))
    if args.hypotheses:
        keys = "id", "reference", "hypothesis"
        write_rows(args.hypotheses, (dict(zip(keys, row, strict=True)) for row in outputs))
