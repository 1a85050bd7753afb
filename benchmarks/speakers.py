"""Words given to the wrong speaker, right counts and DER, beside senko; or the time that it takes.

Both diarisers label the same words by the same rule.
"""

import argparse
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import speech
from benchmarks.processes import OURS, measure
from speech.evaluation.diarization import diarization_report, recordings_beside
from speech.formats.rttm import read_rttm
from speech.formats.segments import Segment, Turn
from speech.transcribe.assembly import sentences
from speech.transcribe.speakers.attribution import attributed, joined

Result = tuple[Sequence[Segment], Sequence[Turn]]


def shared_words(
    segments: Sequence[Segment], reference: Sequence[Turn]
) -> tuple[list[str], list[str], np.ndarray]:
    """The labels, the true speakers, and the words of each pair.

    A word belongs to whoever's turn covers most of it, or is nearest to it.
    """
    labels, speakers = (sorted({str(x.speaker) for x in xs}) for xs in (segments, reference))
    right = np.zeros((len(labels), len(speakers)), int)
    for segment in segments:
        for word in segment.words:
            shared = np.array([min(word.end, t.end) - max(word.start, t.start) for t in reference])
            for name in {t.speaker for t in itertools.compress(reference, shared == shared.max())}:
                right[labels.index(str(segment.speaker)), speakers.index(name)] += 1
    return labels, speakers, right


def wrong_words(segments: Sequence[Segment], reference: Sequence[Turn]) -> tuple[int, int]:
    """And all words."""
    right = shared_words(segments, reference)[2]
    total = sum(len(segment.words) for segment in segments)
    return total - int(right[linear_sum_assignment(right, maximize=True)].sum()), total


def row(references: dict[str, list[Turn]], results: dict[str, Result]) -> str:
    wrong, total = np.sum([wrong_words(results[n][0], said) for n, said in references.items()], 0)
    turns = [results[name][1] for name in references]
    strict, forgiving = (diarization_report(references, turns, collar_s) for collar_s in (0, 0.25))
    return (
        f"{100 * wrong / total:.1f}% of {total} words wrong, "
        f"{strict['right_counts']} of {len(references)} counts right, "
        f"DER {strict['der']:.1f}% ({forgiving['der']:.1f}% with a collar)"
    )


def errors(folder: Path, model: str, peer: list[str], output: Path, threads: int) -> None:
    references = read_rttm(folder / "turns.rttm")
    paths = dict(zip(references, recordings_beside(folder / "turns.rttm", references), strict=True))
    new = [path for name, path in paths.items() if not (output / f"{name}.rttm").exists()]
    if peer and new:
        measure(peer, new, output, threads)
    recognizer = speech.load(model, device="cpu")
    results: dict[str, dict[str, Result]] = {"speech": {}} | ({"senko": {}} if peer else {})
    for name, path in paths.items():
        transcript = recognizer.transcribe(path, speakers="auto", language="en")
        results["speech"][name] = transcript.segments, transcript.turns
        if not peer:
            continue
        rttm = output / f"{name}.rttm"
        turns = joined(read_rttm(rttm)[name]) if rttm.stat().st_size else []
        words = [word for segment in transcript.segments for word in segment.words]
        unlabelled = list(sentences(words, None))
        results["senko"][name] = list(attributed(unlabelled, turns or [Turn(0, 0, "")])), turns
    groups: dict[str, dict[str, list[Turn]]] = {}
    for name, said in references.items():
        size, _, rest = name.partition("-")
        for group in ["alone"] if size == "1" else dict.fromkeys(["all", rest.split("-")[0]]):
            groups.setdefault(group, {})[name] = said
    for group in filter(None, groups):
        for system, found in results.items():
            print(f"{folder.name}, {group}, {system}: {row(groups[group], found)}", flush=True)


def times(file: Path, peer: list[str], output: Path, threads: int, runs: int) -> None:
    base = [*OURS, "--model", "base"]
    commands = {"base": base, "base with speakers": [*base, "--speakers", "auto"], "senko": peer}
    for name, command in list(commands.items())[: 3 if peer else 2]:
        measured = [measure(command, [file], output, threads) for _ in range(runs)]
        seconds = statistics.median(run.seconds for run in measured)
        print(f"{name}: {seconds:.1f} s, {measured[-1].peak_mb:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+", help="folders with turns.rttm; files to time")
    parser.add_argument("--peer-python", help="of an environment with senko")
    parser.add_argument("--model", default="base", help="that recognises the words")
    parser.add_argument("--output-dir", type=Path, required=True, help="keeps senko's turns")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    script = str(Path(__file__).with_name("speaker_peer.py"))
    peer = [args.peer_python, script] if args.peer_python else []
    for path in args.sets:
        if path.is_dir():
            errors(path, args.model, peer, args.output_dir / path.name, args.threads)
        else:
            times(path, peer, args.output_dir / "timed", args.threads, args.runs)


if __name__ == "__main__":
    main()
