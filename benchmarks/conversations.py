"""Join recordings of single people into conversations whose turns are known.

Half of the voices go into the sets named `tuning`, and the others into `reported`. LibriSpeech's
readers talk as recorded, in one real room where each has a seat, or over a telephone's band.
The callers of WUW Corpus II talk in pairs.
"""

import argparse
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, sosfilt

from speech.formats.rttm import rttm_lines
from speech.formats.segments import Turn

RATE = 16_000
FRAME = 320
SIZES = (1, 2, 3, 4, 5, 6)
PLACES = ("dry", "room", "phone")
REPLY_SHARE = 0.2  # of turns, which last about a second
OVERLAP_SHARE = 0.2  # of turns, which start up to half a second early
NOISE_DB = -30
CALLS = 20

Conversation = tuple[np.ndarray, list[Turn]]


def phrases(recordings: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Up to 60 stretches of speech, cut wherever it pauses for a fifth of a second."""

    def cut(samples: np.ndarray) -> Iterator[np.ndarray]:
        power = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(1)
        loud = np.flatnonzero(power > np.quantile(power, 0.95) / 300)
        for run in np.split(loud, np.flatnonzero(np.diff(loud) > 10) + 1):
            if len(run) >= 15:
                yield samples[max(0, run[0] - 3) * FRAME : (run[-1] + 4) * FRAME]

    return list(itertools.islice(itertools.chain.from_iterable(map(cut, recordings)), 60))


def reading(reader: Path, chance: np.random.Generator) -> list[np.ndarray]:
    """From some place in the reader's longest chapter."""
    paths = max((sorted(chapter.glob("*.flac")) for chapter in sorted(reader.iterdir())), key=len)
    first = int(chance.integers(len(paths)))
    return phrases(soundfile.read(path)[0] for path in paths[first:] + paths[:first])


def calling(caller: Path) -> list[np.ndarray]:
    """The free sentences, and then the keywords. Recording 000 is the caller's name."""
    paths = sorted(caller.glob("*_0[01][0-9].ulaw"))[:0:-1]
    raw = {"samplerate": 8000, "channels": 1, "format": "RAW", "subtype": "ULAW"}
    return phrases(soxr.resample(soundfile.read(path, **raw)[0], 8000, RATE) for path in paths)


def turn(pool: list[np.ndarray], chance: np.random.Generator) -> np.ndarray:
    """Take a short reply, or 2 to 10 s of phrases, out of `pool`."""
    short = [index for index, phrase in enumerate(pool) if len(phrase) < 1.3 * RATE]
    if short and chance.random() < REPLY_SHARE:
        return pool.pop(short[0])
    parts, wanted = [pool.pop(0)], chance.uniform(2, 8) * RATE
    while pool and sum(map(len, parts)) < wanted:
        parts += [np.zeros(int(chance.uniform(0.1, 0.4) * RATE)), pool.pop(0)]
    return np.concatenate(parts)


def conversation(
    pools: list[list[np.ndarray]], seats: np.ndarray | None, chance: np.random.Generator
) -> Conversation:
    """Each speaker has a pool of phrases, and perhaps a seat, which is an impulse response."""
    gains = 0.05 * 10 ** (chance.uniform(-6, 0, len(pools)) / 20)
    length = (40 + 15 * len(pools)) * RATE
    mixed, turns, position = np.zeros(length + 60 * RATE), [], RATE // 2
    waiting, who = list(range(len(pools))), -1
    while (position < length or waiting) and any(pools):
        others = [index for index, pool in enumerate(pools) if pool and index != who]
        who = waiting.pop() if waiting else int(chance.choice(others or [who]))
        said = turn(pools[who], chance)
        heard = said if seats is None else fftconvolve(said, seats[who])
        mixed[position : position + len(heard)] += heard * gains[who] / heard.std()
        turns.append(Turn(position / RATE, (position + len(said)) / RATE, str(who)))
        early = len(pools) > 1 and len(said) > 2 * RATE and chance.random() < OVERLAP_SHARE
        gap_s = -chance.uniform(0, 0.5) if early else chance.uniform(0.05, 0.8)
        position += len(said) + int(gap_s * RATE)
    mixed = mixed[: position + RATE]
    mixed += chance.standard_normal(len(mixed)) * mixed.std() * 10 ** (NOISE_DB / 20)
    return mixed / max(1, np.abs(mixed).max()), turns


def of_readers(
    readers: list[Path], room: np.ndarray, each: int, seed: int
) -> Iterator[tuple[str, Conversation]]:
    band = butter(6, (300, 3400), "bandpass", fs=RATE, output="sos")
    for size, number in itertools.product(SIZES, range(each)):
        chance, place = np.random.default_rng([seed, size, number]), PLACES[number % len(PLACES)]
        pools = [reading(readers[i], chance) for i in chance.permutation(len(readers))[:size]]
        seats = chance.permutation(room) if place == "room" else None
        samples, turns = conversation(pools, seats, chance)
        samples = sosfilt(band, samples) if place == "phone" else samples
        yield f"{size}-{place}-{number}", (samples, turns)


def of_callers(callers: list[Path], seed: int) -> Iterator[tuple[str, Conversation]]:
    chance = np.random.default_rng(seed)
    pools = (pool for pool in map(calling, callers) if sum(map(len, pool)) > 10 * RATE)
    for number, *pair in zip(range(CALLS), pools, pools, strict=False):
        yield f"2-call-{number}", conversation(pair, None, chance)


def write(folder: Path, conversations: Iterable[tuple[str, Conversation]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "turns.rttm").open("w") as rttm:
        for name, (samples, turns) in conversations:
            soundfile.write(folder / f"{name}.wav", samples.clip(-1, 1), RATE)
            rttm.writelines(rttm_lines(turns, name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--librispeech", type=Path, required=True, help="the folder dev-other")
    parser.add_argument("--room", type=Path, required=True, help="impulse responses: 16 kHz SOFA")
    parser.add_argument("--calls", type=Path, required=True, help="WUW Corpus II's folder calls")
    args = parser.parse_args()
    with h5py.File(args.room) as sofa:
        room = np.asarray(sofa["Data.IR"])[:, 0]
    readers = sorted(path for path in args.librispeech.iterdir() if path.is_dir())
    for half, (name, each) in enumerate((("tuning", 9), ("reported", 6))):
        write(args.output / f"readers-{name}", of_readers(readers[half::2], room, each, half))
        callers = sorted(path for path in args.calls.glob("0*") if int(path.name) % 4 == 2 * half)
        write(args.output / f"calls-{name}", of_callers(callers, half))


if __name__ == "__main__":
    main()
