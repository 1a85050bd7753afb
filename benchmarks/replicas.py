"""Two servers behind nginx, with the manual's own config, each restarted in turn under load.

It fails if any request or realtime turn goes without its own answer.
"""

import argparse
import asyncio
import contextlib
import io
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import jiwer
import numpy as np
import openai
import soundfile
import websockets

from benchmarks import server_clients as clients
from benchmarks.server_clients import RATE, Clip, ask
from speech.text.normalizers import basic

MANUAL = Path(__file__).parent.parent / "docs" / "deploying.md"
RESTARTING = 1012  # a WebSocket's close code
BEFORE_SPEECH_S = 1.5
_BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]


@contextlib.contextmanager
def proxy(nginx: str, ports: list[int]) -> Iterator[None]:
    """`ports` stand for the manual's 8000, 8001 and 8002."""
    (site,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    site = re.sub(r":800(\d)\b", lambda found: f":{ports[int(found[1])]}", site)
    buffers = "".join(f"{name}_temp_path {name};" for name in _BUFFERS)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # for nginx's workers, if they run as another user
        config = Path(folder, "nginx.conf")
        config.write_text(
            f"daemon off; pid pid; events {{}} http {{access_log off; {buffers}{site}}}"
        )
        with subprocess.Popen([nginx, "-p", folder, "-e", "errors", "-c", config]) as process:
            try:
                yield
            finally:
                process.terminate()


class Traffic:
    """Each public method is one round of one kind of client, and says whether it was answered."""

    def __init__(self, port: int, clips: list[Clip], long_clips: int) -> None:
        self._port, self._clips, self._api = port, clips, clients.sdk(port)
        long = clips[-long_clips:]
        samples = np.concatenate([clip.samples for clip in long])
        soundfile.write(file := io.BytesIO(), samples, RATE, format="FLAC")
        self._long, self._long_text = file.getvalue(), " ".join(clip.text for clip in long)
        self.counts = Counter[str]()

    async def upload(self, clip: Clip) -> bool:
        return clients.is_own(await ask(self._api, clip.file), clip, self._clips)

    async def streamed_upload(self, clip: Clip) -> bool:
        return clients.is_own(await self._streamed(clip.file), clip, self._clips)

    async def long_upload(self, _: Clip) -> bool:
        return self._is_whole(await ask(self._api, self._long))

    async def late_upload(self, _: Clip) -> bool:
        """With so short a timeout, its status is sent early, as a film's would be."""
        return self._is_whole(await ask(self._api, self._long, timeout=9))

    async def long_streamed_upload(self, _: Clip) -> bool:
        return self._is_whole(await self._streamed(self._long))

    async def turn(self, clip: Clip) -> bool:
        """A session that is closed before it has heard any speech is opened again."""
        while True:
            began = time.monotonic()
            try:
                async with clients.realtime(self._port) as session:
                    with contextlib.suppress(websockets.ConnectionClosed):
                        await clients.append(session, np.pad(clip.samples, (0, RATE // 2)))
                    return clients.is_own((await clients.commit(session))[0], clip, self._clips)
            except websockets.ConnectionClosed as closed:
                is_early = time.monotonic() - began < BEFORE_SPEECH_S
                if not (is_early and closed.rcvd and closed.rcvd.code == RESTARTING):
                    raise
                self.counts["sessions opened again"] += 1

    async def _streamed(self, audio: bytes) -> str:
        """The SDK retries no stream that has begun, so this is what the manual advises."""
        while True:
            try:
                return await ask(self._api, audio, stream=True)
            except openai.APIError as error:
                if isinstance(error, openai.APIStatusError) or error.code != "server_stopping":
                    raise
                self.counts["streams sent again"] += 1

    def _is_whole(self, text: str) -> bool:
        return jiwer.wer(self._long_text, basic(text)) < 0.3


async def run(args: argparse.Namespace, ports: list[int]) -> Counter[str]:
    clips = clients.read_clips(args.clips)
    traffic, faults, over = Traffic(ports[0], clips, args.long_clips), Counter[str](), False
    flags = [f"--model={args.model}", f"--drain-seconds={args.drain_seconds}", "--language=en"]
    kinds: list[Callable[[Clip], Awaitable[bool]]] = [
        *(traffic.long_upload, traffic.late_upload, traffic.long_streamed_upload),
        *2 * (traffic.upload, traffic.streamed_upload, traffic.turn),
    ]

    async def client(seed: int, kind: Callable[[Clip], Awaitable[bool]]) -> None:
        chance = random.Random(seed)
        while not over:
            try:
                is_right = await kind(chance.choice(clips[20:50]))
                (traffic.counts if is_right else faults)[kind.__name__] += 1
            except Exception as error:
                faults[f"{kind.__name__}: {error!r}"] += 1
            await asyncio.sleep(1)

    with contextlib.ExitStack() as stack:

        async def start(port: int) -> clients.Server:
            starting = clients.serving(*flags, f"--port={port}")
            return await asyncio.to_thread(stack.enter_context, starting)

        servers = [await start(port) for port in ports[1:]]
        tasks = [asyncio.create_task(client(*each)) for each in enumerate(kinds)]
        for server in servers[:2]:
            await asyncio.sleep(5)
            server.process.terminate()
            if status := await asyncio.to_thread(server.process.wait):
                faults[f"a server ended with {status}"] += 1
            servers.append(await start(server.http))
        over = True
        await asyncio.wait(tasks)
        logs = "".join(server.log.read_text() for server in servers)
    print("answered:", dict(traffic.counts))
    stopped = re.findall(r"route=(\S+) status=(\d+) .*error=server_stopping", logs)
    print("told that a server was stopping, by route and status:", dict(Counter(stopped)))
    return faults + Counter(re.findall("Traceback", logs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of English clips with a manifest")
    parser.add_argument("--nginx", default="nginx")
    parser.add_argument("--model", default="base")
    parser.add_argument("--drain-seconds", type=int, default=8)
    parser.add_argument("--long-clips", type=int, default=20, help="enough to outlast the drain")
    args, ports = parser.parse_args(), [free_port() for _ in range(3)]
    with proxy(args.nginx, ports):
        if faults := asyncio.run(run(args, ports)):
            sys.exit(f"lost or wrong: {dict(faults)}")


if __name__ == "__main__":
    main()
