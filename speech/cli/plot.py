"""`speech plot`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, cast

from speech.cli.arguments import add_runtime_arguments, number
from speech.cli.console import report, show
from speech.cli.generate import text_model
from speech.cli.process import start_torch
from speech.cli.recognition import (
    add_recognition_arguments,
    engine_from,
    keywords_in,
    refuse_speech_flags,
)
from speech.cli.waking import add_wake_arguments, wake_names
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.text.normalizers import basic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from speech.audio.resampling import Samples

_LONGEST_S = 30
_SHORTEST_S = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a trained model, or wake for the shipped trigger")
    add("input", metavar="INPUT", help="an audio file, or for a text model, the text")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("plot.png"),
        metavar="FILE",
        help="png, svg or pdf",
    )
    add("--offset", type=number(0, 10**7), default=0, metavar="SECONDS", help="where to start")
    add("--by-length", action="store_true", help="draw BLEU by length; INPUT is a text manifest")
    add("--compare", action="append", default=[], metavar="MODEL", help="another line of that")
    add_wake_arguments(parser, deciding=False)
    add_recognition_arguments(parser, correcting=False)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.compare and not args.by_length:
        raise SpeechError("--compare needs --by-length")
    start_torch(args.threads)
    from speech.evaluation.plots import save
    from speech.models.checkpoint import model_kind

    if (kind := model_kind(args.model)) in ("granite", "whisper"):
        raise SpeechError(f"plot cannot draw Granite or Whisper, adapted or not: {args.model!r}")
    if args.wake and kind != "trigger":
        raise SpeechError(f"--wake is for wake models, and this is a {kind} model")
    draw = {"seq2seq": _text_figure, "trigger": _wake_figure}.get(kind, _speech_figure)
    save((_text_figure if args.by_length else draw)(args), args.output)
    show(f"{args.output}\n")
    return 0


def _text_figure(args: argparse.Namespace) -> "Figure":
    from speech.data.pairs import read_pairs
    from speech.evaluation.text_metrics import answer
    from speech.evaluation.text_plots import attention_figure, length_figure
    from speech.models.seq2seq.generation import generate

    refuse_speech_flags(args)
    models = {name: text_model(name, args.device) for name in (args.model, *args.compare)}
    if args.by_length:
        pairs = read_pairs(Path(args.input))
        return length_figure({n: answer(m, pairs, args.beam_size) for n, m in models.items()})
    model = models[args.model]
    if model.config.each_word and len(basic(args.input).split()) > 1:
        raise SpeechError("this model reads one word at a time; give it one")
    (result,) = generate(model, [args.input], args.beam_size)
    if not result.source:
        raise SpeechError(f"the text cannot be drawn: {result.error or 'it is empty'}")
    for warning in result.warnings:
        report(f"warning: {warning}")
    return attention_figure(model, result)


def _speech_figure(args: argparse.Namespace) -> "Figure":
    from speech.engines.birnn import BiRNNEngine
    from speech.evaluation.plots import recognition_figure

    engine = cast(BiRNNEngine, engine_from(args))  # `run` has checked the checkpoint's kind
    decoding = engine.resolve(Decoding(**keywords_in(args)))
    return recognition_figure(engine, _samples(args, engine.sample_rate), decoding)


def _wake_figure(args: argparse.Namespace) -> "Figure":
    from speech.evaluation.wake_plots import trigger_figure
    from speech.models.trigger.config import SAMPLE_RATE
    from speech.wake.triggers import load_triggers

    refuse_speech_flags(args, "wake")
    return trigger_figure(load_triggers(wake_names(args), args.device), _samples(args, SAMPLE_RATE))


def _samples(args: argparse.Namespace, rate: int) -> "Samples":
    from speech.audio.reading import Recording

    recording = Recording(args.input, span_s=(args.offset, _LONGEST_S))
    samples = recording.read(rate)
    if recording.duration_s < _SHORTEST_S:
        raise SpeechError(f"{recording.name}: there is no audio after {args.offset:g} s")
    if (recording.expected_s or 0) > args.offset + _LONGEST_S:
        report(f"drawing {_LONGEST_S} s of {recording.name}; choose another part with --offset")
    return samples
