"""Whole commands after a wake phrase, in quiet and over another voice, as from a television.

Synthetic voices say them, half in one breath with the phrase and half after a pause. A command is
right if it has exactly the words that were said.
"""

import argparse
import itertools
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
import soxr
from whisper_normalizer.english import EnglishTextNormalizer

import speech
from data_tools.voices import installed_voices

RATE, PHRASE, TURN_S, LEAD_S = 16_000, "hey kitchen", 10, 4
COMMANDS = (
    "Turn on the light in the hall.",
    "Set a timer for ten minutes.",
    "What is the weather like tomorrow?",
    "Add milk to the shopping list.",
    "Play some quiet music.",
    "Lock the front door.",
    "How long does it take to boil an egg?",
    "Turn the heating down.",
    "Remind me to call my sister.",
    "Open the garage.",
    "What time is it in London?",
    "Stop the music.",
)


def turns(seed: int) -> tuple[np.ndarray, list[float]]:
    """The commands, with speech at a level of one, and when each ends."""
    chance, voices = np.random.default_rng(seed), installed_voices()
    voices = [voice for voice in voices if voice.natural] or voices
    audio, ends_s = np.zeros((len(COMMANDS), TURN_S * RATE), np.float32), []
    for number, (command, voice) in enumerate(zip(COMMANDS, itertools.cycle(voices))):
        parts = [f"{PHRASE}.", command] if number % 2 else [f"{PHRASE}, {command.lower()}"]
        at = LEAD_S * RATE
        for part in parts:
            said = soxr.resample(*voice.say(part, chance), RATE)
            audio[number, at : at + len(said)] = said / said.std()
            at += len(said) + round(chance.uniform(0.4, 1.2) * RATE)
        ends_s.append(number * TURN_S + np.flatnonzero(np.abs(audio[number]) > 0.2)[-1] / RATE)
    return audio.ravel(), ends_s


def other_voice(paths: list[Path], length: int) -> np.ndarray:
    clips = (soxr.resample(*soundfile.read(path, dtype="float32"), RATE) for path in paths)
    return np.resize(np.concatenate([clip / clip.std() for clip in clips]), length)


def report(listener: speech.Listener, audio: np.ndarray, ends_s: list[float]) -> None:
    events, normalise = list(listener.listen(audio, sample_rate=RATE)), EnglishTextNormalizer()
    commands, right, late_s = [it for it in events if isinstance(it, speech.Command)], 0, []
    for number, (said, end_s) in enumerate(zip(COMMANDS, ends_s, strict=True)):
        heard = [command for command in commands if command.start // TURN_S == number]
        late_s += [command.end - end_s for command in heard[:1]]
        if [normalise(command.text) for command in heard] == [normalise(said)]:
            right += 1
        else:
            print(f"  {said!r}: {[command.text for command in heard]}")
    wakes = sum(isinstance(event, speech.Wake) for event in events)
    print(f"{wakes} wakes, {right} right of {len(COMMANDS)}; ends {median(late_s):.2f} s late")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, nargs="+", help="recordings of the other voice")
    parser.add_argument("--down", type=float, nargs="+", default=[np.inf, 15], metavar="DB")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    audio, ends_s = turns(args.seed)
    other = other_voice(args.other, len(audio))
    hiss = np.random.default_rng(args.seed).normal(0, 0.01, len(audio))
    listener = speech.Listener(PHRASE, model=args.model)
    for down_db in args.down:
        print(f"another voice {down_db} dB down")
        report(listener, 0.05 * (audio + hiss + other * 10 ** (-down_db / 20)), ends_s)


if __name__ == "__main__":
    main()
