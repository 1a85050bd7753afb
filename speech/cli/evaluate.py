"""`speech evaluate`."""

import argparse
import json
import shutil
from pathlib import Path

from speech import ranks
from speech.cli.arguments import add_runtime_arguments, natural
from speech.cli.console import progress_bar, report, show
from speech.cli.recognition import add_recognition_arguments, engine_from
from speech.cli.runtime import start_torch
from speech.errors import SpeechError
from speech.text.json_lines import write_rows
from speech.text.normalizers import NORMALIZERS
from speech.transcribe.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a trained model, or Whisper as for transcribe")
    add("manifest", type=Path, metavar="MANIFEST")
    add("--json", action="store_true", help="print one JSON object")
    add("--normalizer", choices=NORMALIZERS, default="basic", help="default: basic")
    add("--worst", type=natural, default=5, metavar="N", help="utterances to show (default: 5)")
    add("--hypotheses", type=Path, metavar="FILE", help="write every result as JSON Lines")
    add_recognition_arguments(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from speech.training.manifest import read_manifest
    from speech.training.screening import Rejects, screen

    if args.hypotheses and args.hypotheses.resolve() == args.manifest.resolve():
        raise SpeechError("--hypotheses would replace the manifest")
    options, rejects = Options(language=args.language, beam_size=args.beam_size), Rejects()
    utterances = screen(read_manifest(args.manifest), rejects)
    for line in rejects.summary():
        report(line)
    if rejects.names or not utterances:  # a score on the rest would pass for a score on all
        cause = "has utterances that cannot be used" if rejects.names else "is empty"
        raise SpeechError(f"{args.manifest} {cause}")

    start_torch(args.threads)
    from speech.evaluation.error_rates import describe, error_report
    from speech.evaluation.hearing import hear

    engine, own = engine_from(args), ranks.share(utterances)
    with ranks.joined():
        texts = hear(engine, own, engine.resolve(options))
        heard = ranks.unshare(list(progress_bar(len(own), iterable=texts)))
    if ranks.rank():
        return 0
    names, said = [u.id for u in utterances], [u.text for u in utterances]
    result = error_report(names, said, heard, args.normalizer, args.worst)
    if args.json:
        show(json.dumps(result, ensure_ascii=False) + "\n")
    else:
        show("".join(f"{line}\n" for line in describe(result, shutil.get_terminal_size().columns)))
    if args.hypotheses:
        keys, rows = ("id", "reference", "hypothesis"), zip(names, said, heard, strict=True)
        write_rows(args.hypotheses, (dict(zip(keys, row, strict=True)) for row in rows))
    return 0
