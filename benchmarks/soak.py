"""`speech serve` under fifty mixed clients, who ask for more than a small machine can do. Linux.

It fails if memory grows, a spoken command waits too long, or any client gets a wrong answer.
"""

import argparse
import asyncio
import contextlib
import io
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import numpy as np
import openai
import soundfile
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import Event
from wyoming.wake import Detect, Detection

from benchmarks import server_clients as clients
from benchmarks.server_clients import RATE, Clip, Server, ask
from speech.audio.reading import Recording

COMMAND_S, ANSWERED_S = 3.5, 2.0  # the longest that counts as a command, and its longest wait
AFTER_WAKE_S = 2  # of silence that a client goes on sending
GROWTH = 1.05  # of memory, from the run's second quarter to its last
BAD = (b"", b"RIFF" + bytes(100), random.Random(0).randbytes(2 << 20), b"ffconcat version 1.0\n")
FIELDS: tuple[dict[str, Any], ...] = (
    {},
    {"language": "en", "response_format": "text"},
    {"response_format": "verbose_json", "timestamp_granularities": ["word"]},
    {"language": "en", "stream": True},
    {"prompt": "A reading from Thackeray, with Siobhan."},
)
LONG_FIELDS: tuple[dict[str, Any], ...] = (
    {"response_format": "srt"},
    {"stream": True},
    {"response_format": "diarized_json"},
)


class Crowd:
    """Each public method is one round of one kind of client."""

    def __init__(self, server: Server, clips: list[Clip]) -> None:
        self._server, self._clips, self._api = server, clips, clients.sdk(server.http)
        self._commands = [clip for clip in clips if clip.duration_s <= COMMAND_S]
        self._wake = np.pad(Recording(clients.WAKE).read(RATE), (10 * RATE, AFTER_WAKE_S * RATE))
        long = np.concatenate([clip.samples for clip in clips[-5:]])
        soundfile.write(file := io.BytesIO(), long, RATE, format="FLAC")
        self._long = file.getvalue()
        self.waits_s, self.counts = defaultdict[str, list[float]](list), Counter[str]()
        self.faults = Counter[str]()
        self.answers: list[tuple[str, Clip]] = []

    async def upload(self, chance: random.Random) -> None:
        clip, asked = chance.choice(self._clips), time.monotonic()
        text = await ask(self._api, clip.file, **chance.choice(FIELDS))
        name = "an uploaded command" if clip in self._commands else "an uploaded clip"
        self._note(name, clip, text, time.monotonic() - asked)

    async def long_upload(self, chance: random.Random) -> None:
        asked = time.monotonic()
        if not await ask(self._api, self._long, **chance.choice(LONG_FIELDS)):
            self.faults["a long upload had no text"] += 1
        self.waits_s["a long upload"].append(time.monotonic() - asked)

    async def bad_upload(self, chance: random.Random) -> None:
        with contextlib.suppress(openai.BadRequestError):
            await ask(self._api, chance.choice(BAD))
            self.faults["a bad upload was accepted"] += 1
        await asyncio.sleep(chance.uniform(1, 5))

    async def abandoned_upload(self, chance: random.Random) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ask(self._api, self._long), chance.uniform(1, 10))

    async def call(self, chance: random.Random) -> None:
        """A caller who listens to an agent between turns, with the microphone open."""
        async with clients.realtime(self._server.http) as socket:
            for clip in chance.sample(self._clips[: len(self._clips) // 2], 3):
                listening = round(chance.uniform(5, 20) * RATE)
                await clients.append(socket, np.pad(clip.samples, (listening, 0)))
                self._note("a realtime turn", clip, *await clients.commit(socket))

    async def command(self, chance: random.Random) -> None:
        await asyncio.sleep(chance.uniform(5, 25))
        clip = chance.choice(self._commands)
        answer = await clients.command(self._server.wyoming, clip.samples, spoken=True)
        self._note("a spoken command", clip, *answer)

    async def wake(self, chance: random.Random) -> None:
        await asyncio.sleep(chance.uniform(0, 2))
        async with AsyncTcpClient("127.0.0.1", self._server.wyoming) as client:

            async def answer() -> tuple[Event | None, float]:
                return await client.read_event(), time.monotonic()

            await client.write_event(Detect().event())
            answering = asyncio.create_task(answer())
            said = time.monotonic() + len(self._wake) / RATE - AFTER_WAKE_S
            try:
                async for chunk in clients.as_spoken(self._wake):
                    await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
                await client.write_event(AudioStop().event())
                event, answered = await answering
            finally:
                answering.cancel()
        if event and Detection.is_type(event.type):
            self.waits_s["a wake"].append(answered - said)
        else:
            self.faults[f"a wake phrase got {event}"] += 1

    async def watch(self, chance: random.Random) -> None:
        asked, path = time.monotonic(), chance.choice(["health", "metrics"])
        await self._api.get(f"http://127.0.0.1:{self._server.http}/{path}", cast_to=str)
        self.waits_s["health or metrics"].append(time.monotonic() - asked)
        await asyncio.sleep(1)

    def _note(self, name: str, clip: Clip, text: str, waited_s: float) -> None:
        self.waits_s[name].append(waited_s)
        self.answers.append((text, clip))


async def run(server: Server, clips: list[Clip], minutes: float) -> list[str]:
    """What went wrong."""
    crowd = Crowd(server, clips)
    kinds = [
        *16 * [crowd.upload],
        *3 * [crowd.long_upload],
        *4 * [crowd.bad_upload],
        *2 * [crowd.abandoned_upload],
        *10 * [crowd.call],
        *7 * [crowd.command],
        *6 * [crowd.wake],
        *2 * [crowd.watch],
    ]

    async def client(seed: int, kind: Callable[[random.Random], Awaitable[None]]) -> None:
        chance = random.Random(seed)
        while True:
            try:
                await kind(chance)
                crowd.counts[kind.__name__] += 1
            except Exception as error:
                crowd.faults[f"{kind.__name__}: {error!r}"] += 1
                await asyncio.sleep(1)

    tasks = [asyncio.create_task(client(*each)) for each in enumerate(kinds)]
    sizes_mb: list[int] = []
    while len(sizes_mb) < 60 * minutes:
        await asyncio.sleep(1)
        sizes_mb.append(server.resident_mb())
        if len(sizes_mb) % 60 == 0:
            last = sizes_mb[-60:]
            print(f"minute {len(sizes_mb) // 60}: {min(last)} to {max(last)} MB", flush=True)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)

    quarters_mb = [round(float(np.median(part))) for part in np.array_split(sizes_mb, 4)]
    print("median memory of each quarter, in MB:", *quarters_mb)
    print("rounds:", dict(crowd.counts))
    heard_s = sum(clip.duration_s for _, clip in crowd.answers)
    print(f"{len(crowd.answers)} clips, {heard_s / 60 / minutes:.1f}x real time")
    for name, waits_s in sorted(crowd.waits_s.items()):
        most_s = np.percentile(waits_s, 95)
        print(f"{name}, {len(waits_s)} times: {clients.spread(waits_s)}, 95% in {most_s:.2f} s")
    faults = [f"{fault}, {count} times" for fault, count in crowd.faults.items()]
    faults += [
        f"{text!r} is not the answer for {clip.text!r}"
        for text, clip in dict.fromkeys(crowd.answers)
        if not clients.is_own(text, clip, clips)
    ]
    if quarters_mb[3] > GROWTH * quarters_mb[1]:
        faults.append("memory grew")
    if max(crowd.waits_s["a spoken command"], default=np.inf) > ANSWERED_S:
        faults.append(f"a spoken command waited more than {ANSWERED_S:g} s")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of English clips with a manifest")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--model", default="auto")
    args = parser.parse_args()
    clips = clients.read_clips(args.clips)
    with clients.serving(f"--model={args.model}", "--wake=hey kitchen") as server:
        faults = asyncio.run(run(server, clips, args.minutes))
        faults += [line for line in server.log.read_text().splitlines() if "Traceback" in line]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
