"""`speech serve` with wakes, commands and live sessions, idle and beside a long file.

It fails if a live session does not keep up.
"""

import argparse
import asyncio
import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import websockets
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.wake import Detect

from benchmarks.processes import manifest
from benchmarks.server_clients import RATE, WAKE, as_spoken, ask, command, sdk, serving, spread
from speech.audio.reading import Recording
from speech.audio.resampling import Samples

LIVE_S = 20
KEEPING_UP_S = 5  # from the end of a session's audio to its last word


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


async def run(http: int, wyoming: int, sets: Path) -> bool:
    api = sdk(http, max_retries=0)
    clips, long = list(manifest(sets / "clips"))[:30], sets / "joined" / "joined.flac"
    print("idle:", await wakes(wyoming, 4), flush=True)
    shortest = sorted((Recording(path).read(RATE) for path in clips), key=len)[:5]
    for name, spoken in (("sent whole", False), ("as spoken", True)):
        waits_s = [(await command(wyoming, clip, spoken=spoken))[1] for clip in shortest]
        print(f"  a command {name}: {spread(waits_s)}", flush=True)
    kept_up = await live(http, long, 1)

    async def long_files() -> None:
        while True:
            await ask(api, long.read_bytes())

    busy = asyncio.create_task(long_files())
    print("beside a long file:", await wakes(wyoming, 6), flush=True)
    kept_up &= await live(http, long, 2)
    busy.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await busy
    return kept_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder that benchmarks.material wrote")
    parser.add_argument("--model", default="base")
    args = parser.parse_args()
    with serving(f"--model={args.model}", "--wake=hey kitchen") as server:
        if not asyncio.run(run(server.http, server.wyoming, args.sets)):
            sys.exit("a live session fell behind")


if __name__ == "__main__":
    main()
