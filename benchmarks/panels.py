"""Join whole utterances of LibriSpeech's readers into panels, long meetings and changes of line.

Unlike in `conversations`, a reader may come from several chapters, each recorded on its own day.
Half of the readers go into the sets named `tuning`, and the others into `reported`.
"""

import argparse
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, sosfilt

from benchmarks.conversations import RATE, Conversation, write
from speech.formats.segments import Turn

PANELS = 32
LONGEST_S, SAMPLE_S = 3600, 20
Said = tuple[str, np.ndarray]  # by whom, and what


def said(path: Path) -> Said:
    samples = soundfile.read(path, dtype="float32")[0]
    return path.parts[-3], samples * 0.05 / samples.std()


def by_telephone(samples: np.ndarray) -> np.ndarray:
    """Through a line's band, at 8 kHz in 8-bit mu-law."""
    band = butter(2, (300, 3400), "bandpass", fs=RATE, output="sos")
    narrow = soxr.resample(sosfilt(band, samples), RATE, RATE // 2)
    coded = np.round(127 * np.log1p(255 * np.abs(narrow)) / np.log(256)) / 127
    return soxr.resample(np.sign(narrow) * np.expm1(coded * np.log(256)) / 255, RATE // 2, RATE)


def in_turn(utterances: Iterable[Said]) -> Conversation:
    parts, turns, start_s = [], [], 0.0
    for who, samples in utterances:
        parts.append(samples)
        turns.append(Turn(start_s, start_s := start_s + len(samples) / RATE, who))
        if start_s >= LONGEST_S:
            break
    return np.concatenate(parts), turns


def shuffled(paths: Iterable[Path], chance: np.random.Generator) -> list[Path]:
    ordered = sorted(paths)
    return [ordered[index] for index in chance.permutation(len(ordered))]


def chapter(reader: Path, chance: np.random.Generator) -> list[Path]:
    return shuffled(shuffled(reader.iterdir(), chance)[0].glob("*.flac"), chance)


def panel_paths(readers: Sequence[Path], seed: int) -> Iterator[tuple[str, list[Path]]]:
    """Three to six readers, each with two to seven utterances of one chapter or of any."""
    for number in range(PANELS):
        chance, size = np.random.default_rng([seed, number]), 3 + number % 4
        kind, paths = ("chapter", "chapters")[number // 4 % 2], []
        for reader in shuffled(readers, chance)[:size]:
            every = shuffled(reader.rglob("*.flac"), chance)
            own = chapter(reader, chance) if kind == "chapter" else every
            paths += own[: chance.integers(2, 8)]
        yield f"{size}-{kind}-{number}", shuffled(paths, chance)


def panels(readers: Sequence[Path], seed: int) -> Iterator[tuple[str, Conversation]]:
    return ((name, in_turn(map(said, paths))) for name, paths in panel_paths(readers, seed))


def voices(readers: Sequence[Path], seed: int) -> Iterator[tuple[str, Conversation]]:
    """A sample of each reader that is in no panel, from the chapter that the panels use least."""
    used = [path for _, paths in panel_paths(readers, seed) for path in paths]
    for reader in readers:
        chapters = sorted(reader.iterdir(), key=lambda it: (sum(p.parent == it for p in used), it))
        free = (p for it in chapters for p in sorted(it.glob("*.flac")) if p not in used)
        samples = in_turn(map(said, itertools.islice(free, 6)))[0][: SAMPLE_S * RATE]
        yield reader.name, (samples, [])


def hours(readers: Sequence[Path], seed: int) -> Iterator[tuple[str, Conversation]]:
    """Four readers have about 40 minutes in all, so the rest is heard again in another order."""
    chance = np.random.default_rng(seed)
    for number in range(len(readers) // 4):
        paths = [path for it in readers[4 * number :][:4] for path in it.rglob("*.flac")]
        order = shuffled(paths, chance) + shuffled(paths, chance)
        yield f"4-hour-{number}", in_turn(map(said, order))


def lines(readers: Sequence[Path], seed: int) -> Iterator[tuple[str, Conversation]]:
    """A reader who goes on by telephone, and the same with another reader on the telephone."""
    chance = np.random.default_rng(seed)
    for number, (host, guest) in enumerate(itertools.pairwise([*readers, readers[0]])):
        own = list(map(said, chapter(host, chance)[:7]))
        other = list(map(said, chapter(guest, chance)[:3]))
        for name, later in (("1-redialled", own[4:]), ("2-guest", other)):
            calling = [(who, by_telephone(samples)) for who, samples in later]
            yield f"{name}-{number}", in_turn(own[:4] + calling)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--librispeech", type=Path, required=True, help="the folder dev-other")
    args = parser.parse_args()
    readers = sorted(path for path in args.librispeech.iterdir() if path.is_dir())
    for (half, name), make in itertools.product(
        enumerate(("tuning", "reported")), (panels, voices, hours, lines)
    ):
        write(args.output / f"{make.__name__}-{name}", make(readers[half::2], half))


if __name__ == "__main__":
    main()
