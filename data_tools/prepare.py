"""write a corpus's train, dev and test manifests"""

import argparse
import importlib
from pathlib import Path

from speech.cli.console import report, show
from speech.cli.outputs import add_overwrite_argument, replaceable
from speech.errors import SpeechError

# Each corpus's module and reader. They are imported late, to keep `speech --help` quick.
_SPEECH_CORPORA = {
    "an4": "an4.read",
    "librispeech": "librispeech.read",
    "mini-librispeech": "librispeech.read_mini",
    "common-voice": "common_voice.read",
    "speech-commands": "speech_commands.read",
    "kaldi": "kaldi.read",
    "folder": "folder.read",
    "combined": "combined.read",
}
_TEXT_CORPORA = {
    "dates": "dates.read",
    "multi30k": "multi30k.read",
    "multi30k-small": "multi30k.read_small",
    "scitldr": "scitldr.read",
    "cnn-dailymail": "cnn_dailymail.read",
    "cmudict": "cmudict.read",
    "pairs": "pairs.read",
}
_CORPORA = _SPEECH_CORPORA | _TEXT_CORPORA | {"phones": "phones.read"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", choices=_CORPORA, metavar="CORPUS", help=", ".join(_CORPORA))
    add("-o", "--output-dir", type=Path, required=True, metavar="DIR")
    add(
        "--source",
        type=Path,
        action="append",
        metavar="PATH",
        help="a folder, table or tar file to read; may be repeated (default: download)",
    )
    add("--parts", metavar="A,B", help="of LibriSpeech, such as train-clean-100,dev-clean")
    add("--without", metavar="A,B", help="for combined and phones: drop these phrases' utterances")
    add("--no-speech", metavar="DIR", help="for combined: noise and music, to be left unwritten")
    add("--label-with", metavar="MODEL", help="for folder: cuts audio, and writes any missing text")
    add("--language", help="with --label-with (default: detected)")
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> int:
    from data_tools.corpus import SPLITS, Request
    from data_tools.manifests import write_speech
    from data_tools.pair_manifests import write_text

    if args.parts and "librispeech" not in args.corpus:
        raise SpeechError(f"--parts is for LibriSpeech; {args.corpus} has none")
    if args.without and args.corpus not in ("combined", "phones"):
        raise SpeechError("--without is only for `speech prepare combined` and `phones`")
    if args.no_speech and args.corpus != "combined":
        raise SpeechError("--no-speech is only for `speech prepare combined`")
    if args.label_with and args.corpus != "folder":
        raise SpeechError("--label-with is only for `speech prepare folder`")
    if args.language and not args.label_with:
        raise SpeechError("--language is only for --label-with")
    parts, without = _listed(args.parts), _listed(args.without)
    request = Request(
        args.output_dir,
        args.source or [],
        parts,
        without,
        args.no_speech or "",
        args.label_with or "",
        args.language,
        args.corpus,
        args.overwrite,
    )
    outputs = list(map(request.output, [*(f"{split}.jsonl" for split in SPLITS), "left-out.txt"]))
    if len(replaceable(outputs)) < len(outputs):  # the splits are of no use apart
        return 1
    name, reader = _CORPORA[args.corpus].split(".")
    module = importlib.import_module(f"data_tools.{name}")
    write = getattr(module, "write", write_text if args.corpus in _TEXT_CORPORA else write_speech)
    corpus = getattr(module, reader)(request)
    try:
        lines = write(corpus, request)
    finally:
        for line in request.rejects.summary():
            report(f"left out {line}")
    show("".join(f"{line}\n" for line in lines))
    return 0


def _listed(items: str | None) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in (items or "").split(",") if item.strip()))
