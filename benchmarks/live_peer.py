"""whisper_streaming on faster-whisper, with the input and output of `speech dictate --raw --json`.

Its arguments are a checkout of whisper_streaming and a CTranslate2 folder. Run it with the Python
of an environment that holds faster-whisper and librosa.
"""

import importlib
import json
import os
import queue
import sys
import threading
from typing import Any

import numpy as np

STEP_BYTES = 2 * 16_000  # its default of one second


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from faster_whisper import WhisperModel

    sys.path.append(sys.argv[1])
    peer = importlib.import_module("whisper_online")
    model = WhisperModel(sys.argv[2], device="cpu", compute_type="int8", cpu_threads=2)
    peer.FasterWhisperASR.load_model = lambda *_: model  # its own is for a GPU
    online = peer.OnlineASRProcessor(peer.FasterWhisperASR("en"))
    online.asr.use_vad()
    arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        while data := sys.stdin.buffer.read(640):
            arrived.put(data)
        arrived.put(b"")

    threading.Thread(target=read).start()
    parts, done = [b"?"], 0
    while parts[-1]:
        parts = [arrived.get()]
        while parts[-1] and (sum(map(len, parts)) < STEP_BYTES or not arrived.empty()):
            parts.append(arrived.get())
        online.insert_audio_chunk(np.frombuffer(b"".join(parts), "<i2").astype("f4") / 32768)
        online.process_iter()
        say("final", online.commited[done:])
        done = len(online.commited)
        say("partial" if parts[-1] else "final", online.transcript_buffer.complete())


def say(kind: str, words: list[tuple[float, float, str]]) -> None:
    event: dict[str, Any] = {"event": kind, "text": "".join(word for *_, word in words)}
    if kind == "final":
        event["words"] = [{"word": word, "start": start, "end": end} for start, end, word in words]
    print(json.dumps(event), flush=True)


if __name__ == "__main__":
    main()
