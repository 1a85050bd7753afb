"""`speech serve` under load: many clients and bad uploads; then wakes beside a long file. Linux."""

import argparse
import asyncio
import contextlib
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import jiwer
import numpy as np
import openai
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.wake import Detect

from benchmarks.processes import manifest
from speech.audio.reading import Recording
from speech.text.normalizers import basic

RATE, CHUNK = 16_000, 1024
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


async def wakes(port: int, times: int) -> str:
    phrase = Recording(WAKE).read(RATE)
    audio = (np.pad(phrase, (RATE, 2 * RATE)) * 32767).astype("<i2")
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Detect().event())
        started, delays_s = time.monotonic(), []

        async def note() -> None:
            while await client.read_event():
                delays_s.append(
                    (time.monotonic() - started - 1) % (len(audio) / RATE) - len(phrase) / RATE
                )

        noting, whole = asyncio.create_task(note()), np.tile(audio, times)
        for start in range(0, len(whole), CHUNK):
            await asyncio.sleep(started + (start + CHUNK) / RATE - time.monotonic())
            await client.write_event(
                AudioChunk(RATE, 2, 1, whole[start : start + CHUNK].tobytes()).event()
            )
        noting.cancel()
    median_s, worst_s = statistics.median(delays_s), max(delays_s)
    return f"{len(delays_s)} of {times} wakes, median {median_s:.2f} s, worst {worst_s:.2f} s"


async def run(pid: int, http: int, wyoming: int, sets: Path, minutes: int) -> None:
    api = openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{http}/v1", api_key="-", max_retries=0)
    print("idle:", await wakes(wyoming, 4), flush=True)

    async def long_files() -> None:
        while True:
            await ask(api, (sets / "joined" / "joined.flac").read_bytes())

    busy = asyncio.create_task(long_files())
    print("beside a long file:", await wakes(wyoming, 8), flush=True)
    busy.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await busy
    await crowd(api, pid, list(manifest(sets / "clips"))[:30], minutes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder that benchmarks.material wrote")
    parser.add_argument("--minutes", type=int, default=5)
    args = parser.parse_args()
    command = [
        sys.executable,
        "-m",
        "speech",
        "serve",
        "--port=0",
        "--wyoming-port=0",
        "--wake=hey kitchen",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            lines = server.stderr.readline() + server.stderr.readline()
            wyoming, http = map(int, re.findall(r"127.0.0.1:(\d+)", lines))
            asyncio.run(run(server.pid, http, wyoming, args.sets, args.minutes))
        finally:
            server.terminate()
            print(server.communicate()[1], end="")


if __name__ == "__main__":
    main()
