"""`speech serve` under load: wakes and live sessions beside a long file, and then a crowd. Linux.

It fails if a live session does not keep up.
"""

import argparse
import asyncio
import contextlib
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

import jiwer
import numpy as np
import openai
import websockets
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.wake import Detect

from benchmarks.processes import manifest
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.serve.limits import Limits
from speech.text.normalizers import basic

RATE, CHUNK = 16_000, 1024
LIVE_S = 20
KEEPING_UP_S = 5  # from the end of a session's audio to its last word
PAUSE_S = 0.7  # after which Home Assistant ends a command
WAKE = Path(__file__).parent.parent / "tests" / "data" / "wake.ogg"
BAD = (
    b"",
    b"RIFF" + bytes(100),
    random.Random(0).randbytes(2 << 20),
    b"ffconcat version 1.0\nfile a\n",
)


async def ask(api: openai.AsyncOpenAI, audio: bytes) -> str:
    return (await api.audio.transcriptions.create(model="whisper-1", file=("a", audio))).text


def resident_mb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) // 1024


async def crowd(api: openai.AsyncOpenAI, pid: int, paths: list[Path], minutes: int) -> None:
    alone = {path: basic(await ask(api, path.read_bytes())) for path in paths}
    lengths_s = {path: Recording(path).measure() for path in paths}
    counts, waits_s, done_s = Counter[str](), [], []
    started = time.monotonic()

    async def client(chance: random.Random) -> None:
        while (asked := time.monotonic()) < started + 60 * minutes:
            if chance.random() < 0.2:
                try:
                    await ask(api, chance.choice(BAD))
                    counts["bad, and accepted"] += 1
                except openai.BadRequestError:
                    counts["bad, and refused"] += 1
                continue
            path = chance.choice(paths)
            text = basic(await ask(api, path.read_bytes()))
            waits_s.append(time.monotonic() - asked)
            done_s.append(lengths_s[path])
            if text == alone[path]:
                counts["as when alone"] += 1
            else:
                nearest = min(alone, key=lambda other: jiwer.wer(alone[other], text))
                counts["near that" if nearest == path else "crossed"] += 1

    clients = asyncio.gather(*(client(random.Random(seed)) for seed in range(16)))
    for minute in range(1, minutes + 1):
        await asyncio.sleep(60)
        print(f"after {minute} min: {resident_mb(pid)} MB", flush=True)
    await clients
    took_s = time.monotonic() - started
    print(
        dict(counts), f"{len(waits_s) / took_s:.1f} a second, {sum(done_s) / took_s:.0f}x real time"
    )
    print("latency: median {:.1f} s, 95% within {:.1f} s".format(*np.percentile(waits_s, [50, 95])))


async def as_spoken(samples: Samples) -> AsyncIterator[bytes]:
    started, audio = time.monotonic(), (samples.clip(-1, 1) * 32767).astype("<i2")
    for start in range(0, len(audio), CHUNK):
        await asyncio.sleep(started + (start + CHUNK) / RATE - time.monotonic())
        yield audio[start : start + CHUNK].tobytes()


def spread(delays_s: list[float]) -> str:
    return f"median {statistics.median(delays_s):.2f} s, worst {max(delays_s):.2f} s"


async def wakes(port: int, times: int) -> str:
    phrase = Recording(WAKE).read(RATE)
    audio = np.pad(phrase, (RATE, 2 * RATE))
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Detect().event())
        started, delays_s = time.monotonic(), []

        async def note() -> None:
            while await client.read_event():
                delays_s.append(
                    (time.monotonic() - started - 1) % (len(audio) / RATE) - len(phrase) / RATE
                )

        noting = asyncio.create_task(note())
        async for chunk in as_spoken(np.tile(audio, times)):
            await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
        noting.cancel()
    return f"{len(delays_s)} of {times} wakes, {spread(delays_s)}"


async def command(port: int, path: Path, *, spoken: bool) -> float:
    """Seconds from the end of a Wyoming stream to its transcript."""
    samples = np.pad(Recording(path).read(RATE), (0, round(PAUSE_S * RATE)))
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Transcribe(language="en").event())
        if spoken:
            async for chunk in as_spoken(samples):
                await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
        else:
            whole = (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()
            await client.write_event(AudioChunk(RATE, 2, 1, whole).event())
        await client.write_event(AudioStop().event())
        stopped = time.monotonic()
        while (event := await client.read_event()) and not Transcript.is_type(event.type):
            pass
        assert event, "the connection was closed"
        return time.monotonic() - stopped


async def captions(port: int, samples: Samples) -> tuple[list[float], float]:
    """Each word's delay until it is final, and the wait at the end.

    It uses the page's socket, because OpenAI's events do not say when a word was spoken.
    """
    async with websockets.connect(f"ws://127.0.0.1:{port}/page/captions", proxy=None) as socket:
        await socket.send(json.dumps({"rate": RATE}))
        assert json.loads(await socket.recv())["event"] == "ready"

        async def speak() -> None:
            async for chunk in as_spoken(samples):
                await socket.send(chunk)
            await socket.send("finish")

        started, speaking, delays_s = time.monotonic(), asyncio.create_task(speak()), []
        async for message in socket:
            now_s = time.monotonic() - started
            delays_s += [now_s - word["end"] for word in json.loads(message).get("words", ())]
        await speaking
    return delays_s, now_s - len(samples) / RATE


async def live(port: int, path: Path, sessions: int) -> bool:
    parts = (Recording(path, span_s=(index * LIVE_S, LIVE_S)) for index in range(sessions))
    results = await asyncio.gather(*[captions(port, part.read(RATE)) for part in parts])
    delays_s, end_s = [s for each, _ in results for s in each], max(s for _, s in results)
    print(f"  {sessions} live: final words {spread(delays_s)}; the last {end_s:.2f} s", flush=True)
    return end_s < KEEPING_UP_S


async def run(pid: int, http: int, wyoming: int, sets: Path, minutes: int) -> bool:
    api = openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{http}/v1", api_key="-", max_retries=0)
    clips, long = list(manifest(sets / "clips"))[:30], sets / "joined" / "joined.flac"
    print("idle:", await wakes(wyoming, 4), flush=True)
    shortest = sorted(clips, key=lambda path: Recording(path).measure())[:5]
    for name, spoken in (("sent whole", False), ("as spoken", True)):
        waits_s = [await command(wyoming, path, spoken=spoken) for path in shortest]
        print(f"  a command {name}: {spread(waits_s)}", flush=True)
    kept_up = await live(http, long, 1)

    async def long_files() -> None:
        while True:
            await ask(api, long.read_bytes())

    busy = asyncio.create_task(long_files())
    print("beside a long file:", await wakes(wyoming, 6), flush=True)
    kept_up &= await live(http, long, Limits().live)
    busy.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await busy
    if minutes:
        await crowd(api, pid, clips, minutes)
    return kept_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder that benchmarks.material wrote")
    parser.add_argument("--minutes", type=int, default=5, help="of the crowd")
    parser.add_argument("--model", default="base")
    args = parser.parse_args()
    serve = [sys.executable, "-m", "speech", "serve", f"--model={args.model}"]
    serve += ["--port=0", "--wyoming-port=0", "--wake=hey kitchen"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            lines = server.stderr.readline() + server.stderr.readline()
            wyoming, http = map(int, re.findall(r"127.0.0.1:(\d+)", lines))
            if not asyncio.run(run(server.pid, http, wyoming, args.sets, args.minutes)):
                sys.exit("a live session fell behind")
        finally:
            server.terminate()
            print(server.communicate()[1], end="")


if __name__ == "__main__":
    main()
