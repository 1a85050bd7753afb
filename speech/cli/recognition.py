"""The flags that choose how a model recognises, for every command that runs one."""

import argparse
from typing import TYPE_CHECKING, Any

from speech.cli.arguments import number, positive
from speech.cli.corrections import add_correction_arguments, correction_keywords
from speech.engines.settings import SEARCHES, SearchKeywords
from speech.errors import SpeechError
from speech.transcribe.options import Options

if TYPE_CHECKING:
    from speech.engines.engine import Engine


def add_recognition_arguments(
    parser: argparse.ArgumentParser, *, correcting: bool = True
) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("recognition")
    add = group.add_argument
    add("--language", help="a code or an English name (default: follow the speech)")
    add("--hotwords", action="append", metavar="A,B", help="names and jargon to favour")
    if correcting:
        add_correction_arguments(group)
    add("--beam-size", type=positive, metavar="N", help="1 is greedy (default: 3; Parakeet 4)")
    add("--no-skip-padding", action="store_true", help="pad every clip to 30 s, which is slower")
    add("--no-ctc", action="store_true", help="use Whisper base without its CTC head")
    add("--batch-size", type=positive, metavar="N", help="clips at once (default: by free memory)")
    add("--precision", default="auto", help="auto, float32, int8 (CPU) or float16 (CUDA)")

    add = parser.add_argument_group("trained models (defaults come from the model)").add_argument
    add("--search", choices=SEARCHES, help="greedy CTC, or a beam over CTC, attention or both")
    add("--ctc-weight", type=float, metavar="W", help="CTC's share of a joint search, 0 to 1")
    add("--lm", metavar="FILE", help="an ARPA file, or a .txt or .jsonl to build a trigram from")
    add("--lm-weight", type=number(0, 100), metavar="W")
    add(
        "--word-bonus",
        type=number(-1000, 1000),
        metavar="B",
        help="with --lm; higher gives more words",
    )
    return group


def add_speaker_arguments(
    parser: argparse.ArgumentParser, *, naming: bool = True
) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("speakers")
    add = group.add_argument
    add("--speakers", metavar="auto|N", help="tell who speaks; N is how many there are")
    add("--speaker-model", metavar="M", help="a WeSpeaker-style ONNX file or hub repository")
    if naming:
        add("--voices", metavar="DIR", help="samples of known people, each named after its person")
    return group


def refuse_speech_flags(args: argparse.Namespace, kind: str = "text") -> None:
    others = "language", "hotwords", "clean", "glossary", "normalizer"
    for name in (*SearchKeywords.__annotations__, *others):
        if (value := getattr(args, name, None)) is not None and value is not False:
            raise SpeechError(
                f"--{name.replace('_', '-')} is for speech, and this is a {kind} model"
            )


def keywords_in(args: argparse.Namespace, **others: Any) -> dict[str, Any]:
    """For `Recognizer`'s methods. They are checked here, since models take seconds to load."""
    hotwords = ",".join(args.hotwords or ())
    keywords = {"language": args.language, "hotwords": hotwords, "beam_size": args.beam_size}
    if "glossary" in args:
        keywords |= correction_keywords(args)
    if "voices" in args:
        keywords["voices"] = args.voices
    Options.of(**keywords | others)
    return keywords | others


def engine_from(args: argparse.Namespace) -> "Engine[Any]":
    from speech.engines.loading import load_engine

    return load_engine(
        args.model,
        device=args.device,
        precision=args.precision,
        skip_padding=not args.no_skip_padding,
        ctc=not args.no_ctc,
        batch_size=args.batch_size,
        **{name: getattr(args, name) for name in SearchKeywords.__annotations__},
    )
