"""Add the sets on which real words could be lost, to those that `material` wrote."""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import librosa

from benchmarks.material import RATE, Clip, join, load, mix, read_set, write_set
from speech.data.manifest import Utterance, read_manifest, write_manifest

COUNT = 100
OLDEST_CHILD = 12
ADAPTING_S = 1800


def common_voice(folder: Path) -> Iterator[Clip]:
    with (folder / "validated.tsv").open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    paths = {path.name: path for path in folder.rglob("*.mp3")}
    for row in [row for row in rows if row["path"] in paths][::3][:COUNT]:
        yield paths[row["path"]].stem, load(paths[row["path"]]), row["sentence"]


def children(manifest: Path, ages: Path, out: Path) -> Iterator[Clip]:
    """Half an hour of some goes to `adapting`, and the rest are for scoring."""
    rows = map(str.split, ages.read_text().splitlines())
    young = sorted(name for name, age in rows if int(age) <= OLDEST_CHILD)
    utterances = read_manifest(manifest)
    adapting, others = list[Utterance](), list[Utterance]()
    for name in young[::2] + young[1::2]:
        own = [utterance for utterance in utterances if utterance.speaker == name]
        enough = sum(utterance.duration_s for utterance in adapting) >= ADAPTING_S
        (others if enough else adapting).extend(own)
    write_manifest(out / "adapting.jsonl", adapting)
    write_manifest(out / "other-children.jsonl", others)
    return ((u.id, load(u.path), u.text) for u in others[:: len(others) // COUNT][:COUNT])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--common-voice", type=Path, required=True, help="with validated.tsv")
    parser.add_argument("--ocean", type=Path, required=True, help="speechocean762's test manifest")
    parser.add_argument("--ages", type=Path, required=True, help="its spk2age")
    args = parser.parse_args()
    out = args.sets
    clips, foreign = read_set(out / "clips")[::2], read_set(out / "foreign")[::2]
    music = [samples for _, samples, _ in read_set(out / "no-speech") if len(samples) > 30 * RATE]

    write_set(out / "common-voice", common_voice(args.common_voice))
    write_set(out / "children", children(args.ocean, args.ages, out))
    narrow = (librosa.resample(clip[1], orig_sr=RATE, target_sr=8000) for clip in clips)
    wide = (librosa.resample(samples, orig_sr=8000, target_sr=RATE) for samples in narrow)
    write_set(
        out / "8-khz", ((name, x, text) for (name, _, text), x in zip(clips, wide, strict=True))
    )
    write_set(
        out / "loud-music",
        (
            mix(clip, music[i % len(music)][(5 + i % 20) * RATE :], 0)
            for i, clip in enumerate(clips)
        ),
    )
    turns = [part for i, clip in enumerate(foreign) for part in (clips[i], clip)]
    write_set(out / "mixed", [join("mixed", [*clips[-5:], *turns], 1)])


if __name__ == "__main__":
    main()
