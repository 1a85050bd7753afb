"""Cleaning a corpus of pairs, completing its splits, and writing its manifests."""

import hashlib

from data_tools.corpus import SPLITS, Pairs, Request
from speech.data.pairs import Pair, write_pairs
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.text.normalizers import basic

_SHARE, _MOST = 0.05, 5000  # of the sources, for each split that is held out


def write_text(found: Pairs, request: Request) -> list[str]:
    """Returns a line that describes each manifest."""
    corpus = cleaned(found, request.rejects)
    if not any(corpus.values()):
        raise SpeechError("no usable pair was found")
    if corpus["train"] and not corpus["dev"]:
        _hold_out(corpus, [split for split in ("dev", "test") if not corpus[split]])
    for split in SPLITS:
        with request.output(f"{split}.jsonl").replacing() as partial:
            write_pairs(partial, corpus[split])
    request.write_left_out()
    return [f"{request.output_dir / split}.jsonl: {len(corpus[split])} pairs" for split in SPLITS]


def _key(pair: Pair) -> str:
    return basic(pair.source) or pair.source


def cleaned(found: Pairs, rejects: Rejects) -> Pairs:
    """Without empty sides, duplicates and leaks. Test keeps its duplicates, to stay comparable."""
    corpus: Pairs = {}
    held: set[str] = set()
    for split in reversed(SPLITS):
        corpus[split], seen = [], set()
        for pair in found.get(split, []):
            texts = tuple(" ".join(text.split()) for text in (pair.source, *pair.targets))
            if not all(texts):
                rejects.add("with an empty side", pair.id)
            elif _key(pair) in held:
                rejects.add("whose source is also in dev or test", pair.id)
            elif texts in seen and split != "test":
                rejects.add("that repeat an earlier pair", pair.id)
            else:
                corpus[split].append(Pair(pair.id, texts[0], texts[1:]))
            seen.add(texts)
        held |= set(map(_key, corpus[split]))
    return corpus


def _hold_out(corpus: Pairs, splits: list[str]) -> None:
    keys = set(map(_key, corpus["train"]))
    if len(keys) < 2:
        raise SpeechError("at least two different sources are needed, for train and for dev")
    order = sorted(keys, key=lambda key: hashlib.sha256(ascii(key).encode()).digest())
    size = min(max(1, round(_SHARE * len(keys))), _MOST)
    moved = {key: splits[i // size] for i, key in enumerate(order[:-1][: size * len(splits)])}
    pairs, corpus["train"] = corpus["train"], []
    for pair in pairs:
        corpus[moved.get(_key(pair), "train")].append(pair)
