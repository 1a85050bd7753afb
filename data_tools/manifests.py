"""Checking a corpus, completing its splits, and writing its manifests."""

import re
import unicodedata
from dataclasses import replace

from data_tools.corpus import SPLITS, Corpus, Request
from data_tools.cutting import LONGEST_WHOLE_S
from data_tools.splitting import hold_out, shared_speakers
from speech.cli.console import progress_bar, report
from speech.data.manifest import write_manifest
from speech.data.screening import screen
from speech.errors import SpeechError


def write_speech(found: Corpus, request: Request) -> list[str]:
    """Returns a line that describes each manifest."""
    corpus: Corpus = {}
    measured: set[tuple[object, ...]] = set()
    for split in (split for split in reversed(SPLITS) if split in found):
        with progress_bar(len(found[split]), iterable=found[split], desc=split) as bar:
            usable = screen(bar, request.rejects, preparing=True)
        corpus[split] = []
        for utterance in usable:
            if (audio := (utterance.path, utterance.offset_s, utterance.channel)) in measured:
                request.rejects.add("whose audio is listed twice", utterance.id)
            else:
                corpus[split].append(replace(utterance, text=_plain(utterance.text)))
            measured.add(audio)
    if not any(corpus.values()):
        hint = "; --label-with MODEL writes transcripts" * ("with no text" in request.rejects.names)
        raise SpeechError(f"no usable utterance was found{hint}")
    if long := [u.id for part in corpus.values() for u in part if u.duration_s > LONGEST_WHOLE_S]:
        report(
            f"warning: training leaves out utterances of over {LONGEST_WHOLE_S} s, and there are "
            f"{len(long)}, such as {long[0]}; `speech prepare folder --label-with MODEL` cuts them"
        )
    if corpus.get("train") and not corpus.get("dev"):
        corpus = hold_out(corpus, ["dev"] if corpus.get("test") else ["dev", "test"])
    if shared := sorted(shared_speakers(corpus)):
        names = ", ".join(shared[:5])
        report(
            f"warning: dev or test shares {len(shared)} of train's speakers ({names}), "
            "so its score will flatter new voices"
        )

    lines = []
    for split in SPLITS:
        path, utterances = request.output_dir / f"{split}.jsonl", corpus.get(split, [])
        with request.output(path.name).replacing() as partial:
            write_manifest(partial, utterances)
        minutes = sum(utterance.duration_s for utterance in utterances) / 60
        lines.append(f"{path}: {len(utterances)} utterances, {minutes:.1f} min")
    request.write_left_out()
    return lines


def _plain(text: str) -> str:
    """Control characters and decomposed accents would become tokens for a model to learn."""
    return unicodedata.normalize("NFC", " ".join(re.sub(r"[\0-\x1f\x7f]", " ", text).split()))
