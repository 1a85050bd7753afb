"""`speech edit`."""

import argparse
import contextlib
import functools
import os
import socket
import sys
import threading
import webbrowser
import zlib
from pathlib import Path

from speech.audio.container import has_audio
from speech.cli import serve, transcribe
from speech.cli.arguments import CommandParser, add_runtime_arguments, positive, whole
from speech.cli.console import report
from speech.cli.process import start_torch
from speech.cli.recognition import add_recognition_arguments, add_speaker_arguments, engine_from
from speech.errors import SpeechError
from speech.formats.json_reader import read_transcript
from speech.provenance import Output, file_mark
from speech.transcribe.options import CHANNEL_MODES

_LOOPBACK = "127.0.0.1"
_PORTS = range(20_000, 30_000)  # below those that systems hand out by themselves
_ONLY_FOR_TRANSCRIBING = ("speakers", "speaker_names", "voices", "hotwords", "glossary", "clean")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a recording, or its JSON transcript")
    add("other", type=Path, nargs="?", metavar="OTHER", help="the other, if it has another name")
    add("-o", "--output-dir", type=Path, metavar="DIR", help="where the recording's STEM.json is")
    add("--port", type=whole(0, 65535), help=f"on {_LOOPBACK} (default: chosen for the file)")
    add("--no-browser", action="store_true", help="only print the page's address")

    add = add_recognition_arguments(parser).add_argument
    add("--model", default=argparse.SUPPRESS, help="as for transcribe; it also aligns new words")
    add("--channels", choices=CHANNEL_MODES, default="mix", help="as for transcribe")
    add("--track", type=positive, metavar="N", help="as for transcribe")
    add_speaker_arguments(parser).add_argument("--speaker-names", metavar="A,B")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    serve.require_extra()
    recording, path = _files(args)
    settings = _as_for_transcribe(args, recording, path.parent)
    start_torch(args.threads)
    from speech.serve.editing.app import EditAccess, edit_server
    from speech.serve.editing.playback import Playback
    from speech.serve.editing.transcript_file import TranscriptFile
    from speech.transcribe.recognizer import Recognizer

    with _listening(args.port, path) as port:
        if not os.path.lexists(path):
            report(f"transcribing {recording} into {path}")
            if failed := transcribe.run(settings):
                return failed
        elif unused := [name for name in _ONLY_FOR_TRANSCRIBING if getattr(args, name)]:
            report(f"warning: {path} exists, so --{unused[0].replace('_', '-')} has no effect")
        file, access = TranscriptFile(path), EditAccess()
        playback = Playback.of(recording, file.check(), args.track, args.language)
        recognizer = functools.cache(lambda: Recognizer(engine_from(settings)))
        server = edit_server(playback, file, recognizer, access)
        # Stopping waits for a change that is being saved, but not for a player or a download.
        thread = threading.Thread(target=server.run, args=([port],), daemon=True)
        with contextlib.suppress(KeyboardInterrupt), contextlib.closing(file):
            thread.start()
            address = f"http://{_LOOPBACK}:{port.getsockname()[1]}/#"
            report(f"the editor is at {address}{access.key}")
            report(f"changes are saved in {path} as you make them; Ctrl-C ends")
            if not args.no_browser:
                _open_browser(address + access.ticket)
            while thread.is_alive():
                thread.join(0.5)  # on Windows, a wait with no limit would not notice Ctrl-C
    return 0


def _files(args: argparse.Namespace) -> tuple[Path, Path]:
    """The recording, and the transcript, which may be yet to make."""
    given = [it for it in (args.file, args.other) if it]
    for path in given:
        if not path.is_file():
            raise SpeechError(f"{path}: {'it is not a' if path.exists() else 'no such'} file")
    transcripts = [it for it in given if it.suffix.lower() == ".json"]
    recordings = [it for it in given if it not in transcripts]
    if len(given) == 2 and len(transcripts) != 1:
        raise SpeechError(
            "give one recording and its JSON; `speech convert` makes that of subtitles"
        )
    if transcripts and args.output_dir:
        raise SpeechError(f"--output-dir is not needed, since changes go to {transcripts[0]}")
    if transcripts:
        return (recordings or [_recording_of(transcripts[0])])[0], transcripts[0]
    path = (args.output_dir or args.file.parent) / f"{args.file.stem}.json"
    if Output(path, [file_mark(args.file)]).is_foreign:
        raise SpeechError(
            f"{path} was made from another recording; name both files to edit it all the same, "
            "or give --output-dir for a new transcript"
        )
    return args.file, path


def _recording_of(path: Path) -> Path:
    """Only one of the same stem, since a transcript from elsewhere could name any file."""
    named = Path(read_transcript(path).file or "")
    near = [named, *sorted(path.parent.iterdir())]
    same = (it for it in near if it.stem == path.stem and os.path.isfile(it) and has_audio(it))
    found = {it.resolve(): it for it in same if not Output(path, [file_mark(it)]).is_foreign}
    if len(found) != 1:
        cause = "several recordings have its name" if found else "its recording was not found"
        raise SpeechError(f"{path}: {cause}; give both, as in: speech edit RECORDING {path}")
    return found.popitem()[1]


def _as_for_transcribe(
    args: argparse.Namespace, recording: Path, folder: Path
) -> argparse.Namespace:
    parser = CommandParser()
    transcribe.add_arguments(parser)
    name = os.path.join(os.curdir, recording) if str(recording).startswith("-") else str(recording)
    usual = parser.parse_args(["--output-format=json", name])
    return argparse.Namespace(**vars(usual) | vars(args) | {"output_dir": folder})


def _listening(port: int | None, path: Path) -> socket.socket:
    """A file has the same port each time, since a browser holds unsaved changes by address."""
    from speech.serve.server import open_port

    if port is None:
        with contextlib.suppress(SpeechError):
            usual = _PORTS[zlib.crc32(os.fsencode(path.resolve())) % len(_PORTS)]
            return open_port(_LOOPBACK, usual)
    return open_port(_LOOPBACK, port or 0)


def _open_browser(address: str) -> None:
    # With no desktop, Python would start a text browser in the terminal.
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
