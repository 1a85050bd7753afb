"""The check of a GPU: its tests, a small run of each kind of recipe, and its speed beside the CPU.

For the speeds the weights are random, and Whisper writes four tokens a second, as for English.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.random_models import birnn, read_whisper, save_whisper, sound
from speech.errors import SpeechError
from speech.models.birnn.config import BiRNNConfig, SearchConfig
from speech.models.birnn.search import search
from speech.models.checkpoint import shipped_model
from speech.models.trigger.config import SAMPLE_RATE
from speech.models.trigger.model import Trigger
from speech.models.trigger.phrase import Phrase
from speech.models.whisper.frozen import frozen_whisper
from speech.runtime.device import choose_device, choose_precision
from speech.training.task import Batch
from speech.wake.spotter import BLOCK, Spotter

CLIP_S = 8


def works(
    folder: Path, device: torch.device, count: int
) -> Iterator[tuple[str, Callable[[], object]]]:
    whisper = frozen_whisper(folder, device, choose_precision("auto", device))
    clips = [sound(CLIP_S * 16_000, seed) for seed in range(count)]
    yield "Whisper base", lambda: read_whisper(whisper, clips, 4 * CLIP_S)

    model, audio = birnn(BiRNNConfig(), device), sound(count * CLIP_S * SAMPLE_RATE)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6)

    def batch() -> Batch:
        features = list(map(model.features, audio.chunk(count)))
        return Batch.of(features, [[3, 4, 5] * 4 * CLIP_S] * count).to(device)

    def step() -> None:
        with torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"):
            loss = model.train()(*batch())["loss"]
        loss.backward()
        optimizer.step()

    @torch.inference_mode()
    def decode() -> object:
        return search(model, *model.eval().encode(*batch()[:2]), SearchConfig())

    yield "BiRNN, joint search", decode
    yield "BiRNN, training", step

    phrase = Phrase.parse("hey kitchen=HH EY | K IH CH AH N")
    detector = Spotter(Trigger.load(shipped_model("wake"), device), [phrase], 0)
    yield "trigger", lambda: [detector.feed(block.numpy()) for block in audio.split(BLOCK)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", default=["cuda", "cpu"])
    parser.add_argument("--clips", type=int, default=16, help=f"of {CLIP_S} s, in a batch")
    parser.add_argument("--no-tests", action="store_true")
    args = parser.parse_args()
    try:
        devices = list(map(choose_device, args.devices))
    except SpeechError as error:
        sys.exit(str(error))
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
    status = 0 if args.no_tests else subprocess.call(tests, cwd=Path(__file__).parent.parent)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPEECH_CACHE"] = scratch
        folder = save_whisper(Path(scratch), 512, 6, 51_865)
        for device in devices:
            for name, work in works(folder, device, args.clips):
                for _ in range(2):  # the first run warms up
                    started = time.perf_counter()
                    work()
                    if device.type == "cuda":
                        torch.cuda.synchronize()
                speed = args.clips * CLIP_S / (time.perf_counter() - started)
                print(f"{device}, {name}: {speed:.0f} times real time", flush=True)
    sys.exit(status)


if __name__ == "__main__":
    main()
