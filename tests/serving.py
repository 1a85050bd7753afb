"""A real server on a loopback port, in a thread of the tests' process."""

import asyncio
import contextlib
import os
import sys
import threading
import time
from types import SimpleNamespace

from speech.serve.access import Access
from speech.serve.limits import Limits
from speech.serve.server import Server, open_port
from speech.serve.transcriber import Transcriber
from speech.serve.waking import Waking
from speech.wake.session import WakeOptions


@contextlib.contextmanager
def serving(engine, *, key=None, wake=(), defaults=None, **limits):
    limits = Limits(**{"drain_s": 0} | limits)
    transcriber = Transcriber(engine, "tiny", defaults or {}, limits)
    waking = Waking(wake, engine, limits.streams, WakeOptions(), device="cpu")
    server = Server(transcriber, waking, Access(key, ["speech.example"]))
    ports = [open_port("127.0.0.1", 0) for _ in range(2)]
    port, wyoming = (listening.getsockname()[1] for listening in ports)
    thread = threading.Thread(target=asyncio.run, args=(server.serve_both(*ports),))
    thread.start()
    try:
        yield SimpleNamespace(
            port=port,
            url=f"http://127.0.0.1:{port}",
            wyoming=wyoming,
            server=server,
            transcriber=transcriber,
        )
    finally:
        server.should_exit = True
        thread.join()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def held_decoding(engine, monkeypatch, call=1):
    """That call of the engine, or with None every call, waits for `go_on`.

    `counts` has the number of clips in each.
    """
    held = SimpleNamespace(reached=threading.Event(), go_on=threading.Event())
    held.counts, held.niceness = [], []
    decode = engine.decode

    def waiting(clips, *rest, **named):
        held.counts.append(len(clips))
        held.niceness.append(sys.platform == "linux" and os.nice(0))
        if call in (None, len(held.counts)):
            held.reached.set()
            held.go_on.wait(120)
        return decode(clips, *rest, **named)

    monkeypatch.setattr(engine, "decode", waiting)
    return held


def wake_streams_end(server, streams=8):
    eventually(lambda: server.server._waking._places._free == streams)
