"""The listener's processor time beside openWakeWord's, its delay, and its memory over hours."""

import argparse
import bisect
import itertools
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks import wake_peers
from speech.audio.resampling import Samples
from speech.cli.process import start_torch
from speech.data.manifest import Utterance, read_manifest
from speech.evaluation.wake_scores import RATE, JoinedStream, read_noise
from speech.models.trigger.features import WakeSpectrogram
from speech.training.wake.one_phrase import spoken_part
from speech.wake.events import Wake
from speech.wake.listener import Listener

PHRASE = "alexa"
CHUNK = 320  # 20 ms


def processor_time(speech: list[Utterance], noise: Samples, minutes: float) -> None:
    """Of all threads, on utterances of many speakers, without the pauses that pad them."""
    chosen = speech[:: max(1, int(sum(u.duration_s for u in speech) / 60 / minutes))]
    audio = [padded[RATE // 2 : -RATE] for padded in JoinedStream(chosen, noise)]
    length_s = sum(map(len, audio)) / RATE
    both, alone = Listener(PHRASE), Listener(PHRASE, confirm=False, command=False)
    runs: dict[str, Callable[[], Iterable[object]]] = {
        "speech": lambda: both.listen(audio, sample_rate=RATE),
        "speech --no-confirm": lambda: alone.listen(audio, sample_rate=RATE),
        "openWakeWord": lambda: wake_peers.openwakeword_scores(audio),
    }
    for name, run in runs.items():
        started = time.process_time()
        list(run())
        share = (time.process_time() - started) / length_s
        print(f"{name}: {100 * share:.2f}% of a core, over {length_s / 60:.0f} min", flush=True)


def delay(said: list[Utterance], noise: Samples) -> None:
    """From the end of the phrase's sound to the event, with audio arriving at its own pace."""
    stream, spectrogram = JoinedStream(said, noise), WakeSpectrogram()
    audio = np.concatenate(list(stream))
    ends_s = []
    for start_s, utterance in zip([0, *stream.ends_s], said, strict=False):
        levels = spectrogram(torch.from_numpy(utterance.samples(spectrogram.sample_rate)))
        ends_s.append(start_s + 0.5 + spoken_part(levels.numpy())[1] * spectrogram.hop_ms / 1000)
    listener = Listener(sorted({utterance.text for utterance in said}), command=False)
    started = time.monotonic()

    def paced() -> Iterator[Samples]:
        for start in range(0, len(audio), CHUNK):
            time.sleep(max(0, started + (start + CHUNK) / RATE - time.monotonic()))
            yield audio[start : start + CHUNK]

    delays_s = [
        time.monotonic() - started - ends_s[bisect.bisect(stream.ends_s, event.time)]
        for event in listener.listen(paced(), sample_rate=RATE)
        if isinstance(event, Wake)
    ]
    median_s, ninth_s = statistics.median(delays_s), np.percentile(delays_s, 90)
    print(f"{len(delays_s)} wakes: median {median_s:.2f} s, 90% within {ninth_s:.2f} s")


def memory(utterances: list[Utterance], noise: Samples, hours: int) -> None:
    audio = list(JoinedStream(utterances, noise))

    def repeated() -> Iterator[Samples]:
        done = 0
        for chunk in itertools.cycle(audio):
            yield chunk
            before, done = done, done + len(chunk)
            if (hour := done // (3600 * RATE)) > before // (3600 * RATE):
                peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                print(f"after {hour} h: peak {peak_mb:.0f} MB", flush=True)
                if hour == hours:
                    return

    print(sum(1 for _ in Listener(PHRASE).listen(repeated(), sample_rate=RATE)), "events")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["time", "delay", "memory"])
    parser.add_argument("sets", type=Path, help="from wake_material")
    parser.add_argument("--noise", required=True)
    parser.add_argument("--minutes", type=float, default=15, help="of speech, for time")
    parser.add_argument("--threads", type=int, default=0)
    args = parser.parse_args()
    start_torch(args.threads)
    noise = read_noise(args.noise)
    said, speech = (read_manifest(args.sets / f"{n}.jsonl") for n in ("phrases", "other-speech"))
    if args.figure == "time":
        processor_time(speech, noise, args.minutes)
    elif args.figure == "delay":
        delay(said[::19], noise)
    else:
        memory([*speech[::10], said[0], speech[1]], noise, 10)


if __name__ == "__main__":
    main()
