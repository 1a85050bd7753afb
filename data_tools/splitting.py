"""Dividing utterances so that no speaker, and no recording, is on both sides."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from data_tools.corpus import Corpus
from speech.data.manifest import Utterance
from speech.errors import SpeechError

_MOST_S = 5 * 3600  # more than this measures no better, and is missed in training
_LARGEST_SHARE = 0.8  # of the utterances in one group, which leaves enough for dev and test


def hold_out(corpus: Corpus, splits: list[str], share: float = 0.1) -> Corpus:
    """Move about `share` of train to each of `splits`, as far as there are groups to move."""
    groups: dict[str, list[Utterance]] = defaultdict(list)
    root = os.path.commonpath([utterance.path.absolute().parent for utterance in corpus["train"]])
    for utterance in corpus["train"]:
        groups[utterance.speaker or os.path.relpath(utterance.path, root)].append(utterance)
    groups = _by_conversation(groups)
    if len(groups) == 1:  # one voice, which is then the voice to be recognised
        groups = {utterance.id: [utterance] for utterance in corpus["train"]}
    if len(groups) < 2:
        raise SpeechError("at least two usable utterances are needed, for train and for dev")
    sizes_s = {name: sum(u.duration_s for u in group) for name, group in groups.items()}
    wanted_s = min(share * sum(sizes_s.values()), _MOST_S)
    # The order follows from the names, so a few more recordings do not reshuffle the rest.
    order = sorted(groups, key=lambda name: hashlib.sha256(ascii(name).encode()).digest())
    result = dict(corpus)
    splits = splits[: len(order) - 1]
    for done, split in enumerate(splits):
        taken, taken_s = [], 0.0
        for name in order:
            if taken_s + sizes_s[name] <= 1.2 * wanted_s and taken_s < wanted_s:
                taken.append(name)
                taken_s += sizes_s[name]
        spare = len(order) - (len(splits) - done)  # a group stays for train, and each later split
        taken = taken[:spare] or [min(order, key=sizes_s.__getitem__)]
        result[split] = [utterance for name in sorted(taken) for utterance in groups.pop(name)]
        order = [name for name in order if name in groups]
    left = {utterance.id for group in groups.values() for utterance in group}
    result["train"] = [utterance for utterance in corpus["train"] if utterance.id in left]
    return result


def _by_conversation(groups: dict[str, list[Utterance]]) -> dict[str, list[Utterance]]:
    """Speakers who share a recording stay together, unless that joins nearly all of them."""
    linked, first_in = DisjointSet(groups), dict[Path, str]()
    for name, group in groups.items():
        for utterance in group:
            linked.merge(name, first_in.setdefault(utterance.path, name))
    joined = {
        min(names): [u for n in sorted(names) for u in groups[n]] for names in linked.subsets()
    }
    sizes = [len(group) for group in joined.values()]
    return joined if len(sizes) > 2 and max(sizes) <= _LARGEST_SHARE * sum(sizes) else groups


def shared_speakers(corpus: Corpus) -> set[str]:
    """Those of train who also speak in dev or test."""
    held = {u.speaker for split in corpus if split != "train" for u in corpus[split]}
    return {u.speaker for u in corpus.get("train", []) if u.speaker and u.speaker in held}
