"""Misses, wakes for sound-alikes and false alarms at several sensitivities, as JSON Lines.

Every figure comes from a `WakeSession`. The sessions that hear one recording share the work of the
trigger and of Whisper, which gives the same events as running each alone, many times sooner.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soxr
from torch import Tensor

from benchmarks import wake_peers
from speech.cli.process import start_torch
from speech.data.manifest import read_manifest
from speech.engines.loading import load_engine
from speech.evaluation.wake_scores import RATE, JoinedStream, read_noise, wake_report
from speech.models.trigger.config import SAMPLE_RATE
from speech.models.trigger.model import Heard
from speech.models.trigger.phrase import Phrase
from speech.wake.confirmation import MODEL, Confirmer
from speech.wake.events import Wake
from speech.wake.history import History
from speech.wake.session import WakeOptions, WakeSession
from speech.wake.spotter import BLOCK, BLOCK_STEPS, Candidate, Spotter, blocks_of
from speech.wake.triggers import load_triggers

SENSITIVITIES = (0.1, 0.3, 0.5, 0.7)
THRESHOLDS = (0.99, 0.95, 0.9, 0.7, 0.5, 0.3, 0.1)  # openWakeWord's
BLOCKS_AT_ONCE = 100
# For each phrase that people really said, others that are one or two sounds from it.
SOUND_ALIKES = {
    "alexa": ["alexis", "alexia", "a flexor"],
    "computer": ["commuter", "compactor"],
    "smart mirror": ["smart mayor", "start mirror", "smart miller"],
    "operator": ["operate", "moderator"],
    "wildfire": ["wild flyer", "mild fire"],
    "voyager": ["voyage", "forager"],
}
# None of these was tuned on.
UNSAID = (
    "alexa, smart mirror, hey kitchen, hey siobhan, good morning robot, hey mycroft, okay lantern,"
    "hey gideon, hello toaster, hey jessica, cassandra, hey domino, okay pepper, penelope,"
    "hey sebastian, hello garden, hey natalie, wake up buddy, hey calendar, valentina, hey monica,"
    "okay captain, hey dorothy, magnolia, hey telescope, hello window, hey benjamin, isabella,"
    "hey alfred, okay genie, hey caroline, avocado, hey navigator, listen up, hey felix, ophelia,"
    "hey library, hello darling, hey winston, pineapple, hey miranda, okay studio, hey theodore,"
    "barnaby"
)


class SharedConfirmer(Confirmer):
    def __init__(self) -> None:
        super().__init__(load_engine(MODEL, ctc=False))
        self.known: dict[tuple[Candidate, float], float] = {}

    def odds(self, candidate: Candidate, history: History) -> float:
        if (key := (candidate, history.now_s)) not in self.known:
            self.known[key] = super().odds(candidate, history)
        return self.known[key]


def listen(
    stream: JoinedStream, groups: Sequence[Sequence[str]], sensitivities: Sequence[float]
) -> dict[float, list[Wake]]:
    """Each group of phrases has a session of its own at each sensitivity."""
    phrases = [Phrase.parse(text) for group in groups for text in group]
    ((model, _),) = load_triggers(phrases)
    audio = soxr.resample(np.concatenate(list(stream)), RATE, SAMPLE_RATE)
    blocks, spotter = np.stack(list(blocks_of([audio]))), Spotter(model, phrases, 0)
    parts = np.split(blocks.ravel(), range(0, blocks.size, BLOCKS_AT_ONCE * BLOCK)[1:])
    outputs = list(map(spotter.hear, parts))

    def replayed(columns: list[int]) -> Iterator[tuple[Heard, Tensor]]:
        for heard, power in outputs:
            pieces = (heard.logits[..., columns], heard.steps[..., columns], heard.silence)
            each = map(Heard, *(piece.split(BLOCK_STEPS, 1) for piece in pieces))
            yield from zip(each, power.split(BLOCK_STEPS), strict=True)

    confirmer, wakes = SharedConfirmer(), dict[float, list[Wake]]()
    for sensitivity in sensitivities:
        for group in groups:
            columns = [n for n, phrase in enumerate(phrases) if phrase.text in group]
            triggers, steps = [(model, [phrases[n] for n in columns])], replayed(columns)
            with mock.patch.object(Spotter, "hear", lambda *_, steps=steps: next(steps)):
                session = WakeSession(triggers, confirmer, None, WakeOptions(sensitivity))
                events = [event for part in parts for event in session.feed(part)]
            wakes.setdefault(sensitivity, []).extend(e for e in events if isinstance(e, Wake))
    return wakes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["misses", "alikes", "alarms", "openwakeword"])
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--noise")
    parser.add_argument("--snr", type=float, default=10, metavar="DB")
    parser.add_argument("--every", type=int, default=1, help="takes one recording in so many")
    parser.add_argument("--sensitivities", type=float, nargs="+", default=SENSITIVITIES)
    args = parser.parse_args()
    start_torch(1)
    noise = read_noise(args.noise) if args.noise else None
    for manifest in args.manifests:
        utterances = read_manifest(manifest)
        # The tuning took every other recording of "computer", and so a part takes from the rest.
        every = 2 if args.figure == "alikes" else args.every
        stream = JoinedStream(utterances[every > 1 :: every], noise, args.snr)
        said, wakes = utterances[0].text, dict[float, list[Wake]]()
        if args.figure == "openwakeword":
            phrases, scores = ["alexa"], list(wake_peers.openwakeword_scores(stream))
            wakes = {level: list(wake_peers.wakes_from(scores, level)) for level in THRESHOLDS}
        elif args.figure == "alarms":
            phrases = [text.strip() for text in UNSAID.split(",")]
            wakes = listen(stream, [phrases], args.sensitivities)
        else:
            phrases = SOUND_ALIKES[said] if args.figure == "alikes" else [said]
            wakes = listen(stream, [[text] for text in phrases], args.sensitivities)
        for setting, heard in wakes.items():
            for phrase in phrases:
                row: dict[str, Any] = {"figure": args.figure, "set": manifest.stem}
                row |= {"setting": setting, "played": len(stream.played)}
                print(json.dumps(row | wake_report(stream, heard, phrase)), flush=True)


if __name__ == "__main__":
    main()
