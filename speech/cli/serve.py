"""`speech serve`."""

import argparse
import asyncio
import contextlib
import importlib.util
import ipaddress
import logging
import os
import socket
from pathlib import Path

from speech.cli.arguments import add_runtime_arguments, whole
from speech.cli.console import report
from speech.cli.process import start_torch
from speech.cli.recognition import add_recognition_arguments, engine_from, keywords_in
from speech.cli.waking import add_wake_arguments
from speech.errors import SpeechError
from speech.serve.limits import Limits

_EXTRA = (
    *("fastapi", "prometheus_client", "python_multipart", "uvicorn"),
    *("websockets", "wordfreq", "wyoming"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, usual, port = parser.add_argument, Limits(), whole(0, 65535)
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: 127.0.0.1)")
    add("--port", type=port, default=8000, help="for HTTP (default: 8000)")
    add("--wyoming-port", type=port, metavar="PORT", help="for Home Assistant, such as 10300")
    add("--api-key", metavar="KEY", help="that HTTP clients must send (default: SPEECH_API_KEY)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name for it")
    add = parser.add_argument_group("limits").add_argument
    for flag, default, least, most, meaning in (
        ("--max-upload-mb", usual.upload_mb, 1, 100_000, "the size of a request"),
        ("--max-duration", usual.duration_s, 1, 1_000_000, "seconds of audio in one"),
        ("--max-queue", usual.queue, 1, 1000, "recordings in hand"),
        ("--max-streams", usual.streams, 1, 1000, "wake streams"),
        ("--max-live", usual.live, 1, 1000, "live sessions"),
        ("--drain-seconds", usual.drain_s, 0, 86_400, "for the work in hand, on stopping"),
    ):
        text = f"{meaning} (default: {default})"
        add(flag, type=whole(least, most), default=default, metavar="N", help=text)
    add_wake_arguments(parser)
    add = add_recognition_arguments(parser).add_argument
    add("--model", default="auto", help="as for transcribe (default: auto)")
    add("--speaker-model", metavar="M", help="as for transcribe, when a client asks for speakers")
    add_runtime_arguments(parser)


def require_extra() -> None:
    if missing := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        raise SpeechError(
            f"serving needs {missing[0]}; install the serve extra: pip install '.[serve]'"
        )


def run(args: argparse.Namespace) -> int:
    require_extra()
    if args.wake and args.wyoming_port is None:
        raise SpeechError("--wake is for Wyoming's clients, and needs --wyoming-port")
    key = os.environ.get("SPEECH_API_KEY") if args.api_key is None else args.api_key
    if key is not None and not (key.isascii() and key.isprintable() and key and " " not in key):
        raise SpeechError("the API key must be ASCII letters, digits or signs, and not empty")
    start_torch(args.threads)
    from speech.serve.access import Access
    from speech.serve.server import Server, open_port
    from speech.serve.transcriber import Transcriber
    from speech.serve.waking import Waking
    from speech.wake.session import WakeOptions

    # A port that is taken is reported at once. It stays shut while the model loads, so that a
    # proxy turns to another server.
    for port in filter(None, (args.port, args.wyoming_port)):
        open_port(args.host, port).close()
    limits = Limits(
        upload_mb=args.max_upload_mb,
        duration_s=args.max_duration,
        queue=args.max_queue,
        streams=args.max_streams,
        live=args.max_live,
        drain_s=args.drain_seconds,
    )
    defaults = keywords_in(args)
    engine = engine_from(args)
    transcriber = Transcriber(engine, Path(args.model).name, defaults, limits, args.speaker_model)
    transcriber.warm_up()
    own = transcriber.options()
    waking = Waking(
        args.wake,
        engine,
        limits.streams,
        WakeOptions(
            args.sensitivity,
            language=args.language or "en",
            hotwords=own.decoding.hotwords,
            corrections=own.corrections,
        ),
        confirm=not args.no_confirm,
        precision=args.precision,
        device=args.device,
    )
    http = open_port(args.host, args.port)
    wyoming = None if args.wyoming_port is None else open_port(args.host, args.wyoming_port)
    if not ipaddress.ip_address(http.getsockname()[0]).is_loopback:
        if not key:
            report("warning: anyone who can reach this machine can use it; set SPEECH_API_KEY")
        if wyoming:
            report("warning: Wyoming has no authentication, so keep its port to a trusted network")
    if wyoming:
        report(f"Wyoming is at tcp://{_address(wyoming)}")
    report(f"the page is at http://{_address(http)}, and OpenAI's API under /v1")
    logging.getLogger("speech.serve").setLevel(logging.INFO)
    server = Server(transcriber, waking, Access(key, [args.host, *args.allow_host]))
    with contextlib.suppress(KeyboardInterrupt):  # that is how a server ends
        asyncio.run(server.serve_both(http, wyoming))
    return 0


def _address(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
