"""The speed of all but the model: reading, the VAD, checks and assembly, round a free engine.

It is set beside reading and the VAD alone on one thread. The main process cannot share its work
with others, so its processor time gives the speed at which more cores would stop helping.
"""

import argparse
import functools
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import av
import numpy as np
import torch

import speech
from benchmarks import pretend_gpu
from benchmarks.free_engine import FreeEngine
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.runtime.processes import stop_processes
from speech.transcribe.chunking import Chunker

RATE = 16_000
_CODECS = {"opus": ("libopus", 48_000), "flac": ("flac", RATE)}


def save(path: Path, samples: Samples) -> Path:
    codec, rate = _CODECS[path.suffix[1:]]
    with av.open(path, "w") as out:
        stream = out.add_stream(codec, rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for start in range(0, len(samples), RATE):
            frame = av.AudioFrame.from_ndarray(samples[None, start : start + RATE], "fltp", "mono")
            frame.sample_rate = RATE
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def material(folder: Path, samples: Samples, kind: str, file_s: int) -> dict[str, list[Path]]:
    """The same audio as many files, and as one."""
    parts = np.split(samples, range(file_s * RATE, len(samples), file_s * RATE))
    many = [save(folder / f"{number}.{kind}", part) for number, part in enumerate(parts)]
    return {f"files of {file_s} s": many, "one file": [save(folder / f"all.{kind}", samples)]}


def on_one_thread(paths: Sequence[Path]) -> None:
    for path in paths:
        chunker = Chunker(RATE, 30)
        for block in Recording(path).blocks(RATE):
            chunker.feed(block[:, 0])
        chunker.feed(np.zeros(0, np.float32), last=True)


def whole_flow(paths: Sequence[Path]) -> None:
    with pretend_gpu.free_memory():
        for each in speech.Recognizer(FreeEngine(pretend_gpu.DEVICE)).stream_many(paths):
            each.result()


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds by the clock, and of this process's own processor time."""

    def now() -> np.ndarray:
        return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_SELF)[:2])])

    started = now()
    work()
    return tuple(now() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="+", type=Path, help="recordings of speech, to be joined")
    parser.add_argument("--kind", choices=_CODECS, default="opus")
    parser.add_argument("--file-seconds", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files")
    args = parser.parse_args()
    samples = np.concatenate([Recording(path).read(RATE) for path in args.audio])
    duration_s = len(samples) / RATE
    print(f"{duration_s / 60:.0f} minutes, {torch.get_num_threads()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        sets = material(args.keep or Path(scratch), samples, args.kind, args.file_seconds)
        whole_flow(next(iter(sets.values())))  # which starts the processes
        for name, paths in sets.items():
            works = [functools.partial(work, paths) for work in (on_one_thread, whole_flow)]
            runs = [[*timed(works[0]), *timed(works[1])] for _ in range(args.repeats)]
            alone, _, flow, most = (
                duration_s / statistics.median(it) for it in zip(*runs, strict=True)
            )
            print(
                f"{name}: {alone:.0f} times real time on one thread, {flow:.0f} for the flow "
                f"({flow / alone:.2f}x), at most {most:.0f} on any number of cores",
                flush=True,
            )
    stop_processes()


if __name__ == "__main__":
    main()
