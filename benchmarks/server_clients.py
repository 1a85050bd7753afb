"""A server in a process of its own, and the kinds of client that its benchmarks are made of."""

import asyncio
import base64
import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import openai
import websockets
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient

from benchmarks.processes import manifest
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.text.normalizers import basic

RATE, CHUNK = 16_000, 1024
PAUSE_S = 0.7  # after which Home Assistant ends a command
WAKE = Path(__file__).parent.parent / "tests" / "data" / "wake.ogg"


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    http: int
    wyoming: int
    log: Path

    def resident_mb(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) // 1024


@contextlib.contextmanager
def serving(*flags: str) -> Iterator[Server]:
    """It is ready on entry, and is sent SIGTERM on exit."""
    command = [sys.executable, "-m", "speech", "serve", "--port=0", "--wyoming-port=0", *flags]
    with tempfile.NamedTemporaryFile() as file, subprocess.Popen(command, stderr=file) as process:
        try:
            log = Path(file.name)
            while len(ports := re.findall(r"//127.0.0.1:(\d+)", log.read_text())) < 2:
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            yield Server(process, int(ports[1]), int(ports[0]), log)
        finally:
            process.terminate()


@dataclass(frozen=True, eq=False)
class Clip:
    file: bytes
    samples: Samples
    text: str

    @property
    def duration_s(self) -> float:
        return len(self.samples) / RATE


def read_clips(folder: Path) -> list[Clip]:
    """The shortest come first."""
    clips = (
        Clip(path.read_bytes(), Recording(path).read(RATE), basic(text))
        for path, text in manifest(folder).items()
    )
    return sorted(clips, key=lambda clip: clip.duration_s)


def is_own(text: str, clip: Clip, clips: Sequence[Clip]) -> bool:
    """Whether an answer is nearer to this clip's text than to any other's."""
    return min(clips, key=lambda other: jiwer.cer(other.text, basic(text))) is clip


def spread(delays_s: Sequence[float]) -> str:
    return f"median {statistics.median(delays_s):.2f} s, worst {max(delays_s):.2f} s"


def sdk(port: int, **settings: Any) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="-", **settings)


async def ask(api: openai.AsyncOpenAI, audio: bytes, **fields: Any) -> str:
    answer = await api.audio.transcriptions.create(model="whisper-1", file=("a", audio), **fields)
    if fields.get("stream"):
        return [event async for event in answer][-1].text
    return answer if isinstance(answer, str) else answer.text


def pcm(samples: Samples) -> bytes:
    return (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()


async def as_spoken(samples: Samples) -> AsyncIterator[bytes]:
    started = time.monotonic()
    for start in range(0, len(samples), CHUNK):
        await asyncio.sleep(started + (start + CHUNK) / RATE - time.monotonic())
        yield pcm(samples[start : start + CHUNK])


async def command(port: int, samples: Samples, *, spoken: bool) -> tuple[str, float]:
    """A Wyoming stream's transcript, and the seconds from its end until that came."""
    samples = np.pad(samples, (0, round(PAUSE_S * RATE)))
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Transcribe(language="en").event())
        if spoken:
            async for chunk in as_spoken(samples):
                await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
        else:
            await client.write_event(AudioChunk(RATE, 2, 1, pcm(samples)).event())
        await client.write_event(AudioStop().event())
        stopped = time.monotonic()
        while (event := await client.read_event()) and not Transcript.is_type(event.type):
            pass
        if not event:
            raise ConnectionError("the connection was closed")
        return Transcript.from_event(event).text, time.monotonic() - stopped


@contextlib.asynccontextmanager
async def realtime(port: int) -> AsyncIterator[websockets.ClientConnection]:
    """An English session, whose turns end at commits."""
    async with websockets.connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None) as socket:
        settings = {
            "format": {"type": "audio/pcm", "rate": RATE},
            "transcription": {"language": "en"},
            "turn_detection": None,
        }
        session = {"type": "transcription", "audio": {"input": settings}}
        await socket.send(json.dumps({"type": "session.update", "session": session}))
        yield socket


async def append(socket: websockets.ClientConnection, samples: Samples) -> None:
    async for chunk in as_spoken(samples):
        audio = base64.b64encode(chunk).decode()
        await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))


async def commit(socket: websockets.ClientConnection) -> tuple[str, float]:
    """The turn's text, and the seconds until that came. It may have come before a close."""
    with contextlib.suppress(websockets.ConnectionClosed):
        await socket.send(json.dumps({"type": "input_audio_buffer.commit"}))
    committed = time.monotonic()
    while not (event := json.loads(await socket.recv()))["type"].endswith(".completed"):
        if event["type"] == "error":
            raise RuntimeError(event["error"]["message"])
    return event["transcript"], time.monotonic() - committed
