"""The check of a GPU: its tests, and then its speed on files and as a server, in a loaded process.

The models should be downloaded first, since that takes longer than the rest.
"""

import argparse
import asyncio
import functools
import importlib.util
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import openai
import torch

import speech
from benchmarks.flow import RATE, material, save, timed
from benchmarks.server_clients import serving
from speech.audio.reading import Recording
from speech.errors import SpeechError
from speech.runtime.device import choose_device

ROOT = Path(__file__).parent.parent
_CLIENTS, _CLIP_S, _FILE_S = 24, 8, 30


def speed(work: Callable[[], int], duration_s: float) -> str:
    """Of the second run, since the first loads weights and kernels and starts processes."""
    words = work()
    return f"{duration_s / timed(work)[0]:.0f} times real time, {words} words"


def ours(recognizer: speech.Recognizer, paths: Sequence[Path]) -> int:
    return sum(len(each.result().text.split()) for each in recognizer.stream_many(paths))


def peer(model: str, device: str, path: Path) -> Callable[[], int]:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    kind = "int8" if device == "cpu" else "float16"
    batched = BatchedInferencePipeline(WhisperModel(model, device, compute_type=kind))

    def work() -> int:
        segments, _ = batched.transcribe(str(path), batch_size=32, word_timestamps=True)
        return sum(len(segment.text.split()) for segment in segments)

    return work


async def load_server(url: str, clips: Sequence[bytes], seconds: float) -> str:
    """Each client sends its next clip as soon as it has its last answer."""
    waits_s, sounds = list[float](), itertools.cycle(clips)

    async def send(client: openai.AsyncOpenAI, until: float) -> None:
        while (sent := time.perf_counter()) < until:
            await client.audio.transcriptions.create(model="whisper-1", file=next(sounds))
            waits_s.append(time.perf_counter() - sent)

    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        for lasting_s in (seconds / 4, seconds):  # the first warms up
            waits_s.clear()
            started = time.perf_counter()
            await asyncio.gather(*(send(client, started + lasting_s) for _ in range(_CLIENTS)))
    rate = len(waits_s) * _CLIP_S / (time.perf_counter() - started)
    return f"{rate:.0f} times real time, median wait {statistics.median(waits_s):.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="*", type=Path, help="speech, which is joined and repeated")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--whisper", default="turbo", help="the size to set beside faster-whisper")
    parser.add_argument("--peer-model", help="its name or folder there (default: the same)")
    parser.add_argument("--no-tests", action="store_true")
    args = parser.parse_args()
    try:
        device = choose_device(args.device)
    except SpeechError as error:
        sys.exit(str(error))
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
    status = 0 if args.no_tests else subprocess.call(tests, cwd=ROOT)
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device, flush=True)

    paths, duration_s = args.audio or [ROOT / "samples/hello.ogg"], 60 * args.minutes
    samples = np.concatenate([Recording(path).read(RATE) for path in paths])
    samples = np.resize(samples, round(duration_s * RATE))
    with tempfile.TemporaryDirectory() as scratch:
        sets = material(Path(scratch), samples, "flac", _FILE_S)
        for model, names in ((args.model, list(sets)), (args.whisper, ["one file"])):
            recognizer = speech.load(model, device=args.device)
            for name in names:
                work = functools.partial(ours, recognizer, sets[name])
                print(f"{model}, {name}: {speed(work, duration_s)}", flush=True)
        del recognizer, work
        torch.cuda.empty_cache()
        if importlib.util.find_spec("faster_whisper"):
            other = peer(args.peer_model or args.whisper, device.type, sets["one file"][0])
            print(f"faster-whisper, batched, one file: {speed(other, duration_s)}", flush=True)
        else:
            print("faster-whisper is not installed, and so was not timed")
        parts = np.array_split(samples, range(0, len(samples), _CLIP_S * RATE))[1:-1][:_CLIENTS]
        clips = [save(Path(scratch, "clip.flac"), part).read_bytes() for part in parts]
    with serving(f"--model={args.model}", f"--device={args.device}") as server:
        url = f"http://127.0.0.1:{server.http}"
        print(f"server, {_CLIENTS} clients: {asyncio.run(load_server(url, clips, 20))}")
    sys.exit(status)


if __name__ == "__main__":
    main()
