"""Word and character error rates, with what kinds of error they are made of."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import jiwer

from speech.errors import SpeechError
from speech.evaluation.comparison import Errors
from speech.text.normalizers import NORMALIZERS
from speech.text.words import is_unspaced

_KINDS = ("substitutions", "deletions", "insertions")


def error_report(
    names: Sequence[str], said: Sequence[str], heard: Sequence[str], normalizer: str, worst: int
) -> dict[str, Any]:
    """Rates are in percent of the reference, and characters include the spaces between words."""
    said, heard = (list(map(NORMALIZERS[normalizer], texts)) for texts in (said, heard))
    if not any(said):
        raise SpeechError("the references have no words, so there is no error rate")
    words, characters = jiwer.process_words(said, heard), jiwer.process_characters(said, heard)
    rows = [
        {"id": name, "errors": _errors(chunks), "reference": reference, "hypothesis": hypothesis}
        for name, chunks, reference, hypothesis in zip(
            names, words.alignments, said, heard, strict=True
        )
    ]
    ranked = sorted(rows, key=lambda row: -row["errors"])
    return {
        "wer": round(100 * words.wer, 2),
        "cer": round(100 * characters.cer, 2),
        "normalizer": normalizer,
        "utterances": len(said),
        "words": sum(map(len, words.references)),
        **{kind: getattr(words, kind) for kind in _KINDS},
        "worst": [row for row in ranked[:worst] if row["errors"]],
    }


def errors_in(said: Sequence[str], heard: Sequence[str], normalizer: str) -> Errors:
    """Each utterance's word errors, or its character errors if most are written without spaces."""
    said, heard = (list(map(NORMALIZERS[normalizer], texts)) for texts in (said, heard))
    unspaced = 2 * sum(map(is_unspaced, said)) > len(said)
    result = (jiwer.process_characters if unspaced else jiwer.process_words)(said, heard)
    counts = zip(map(_errors, result.alignments), map(len, result.references), strict=True)
    return Errors("CER" if unspaced else "WER", list(counts))


def _errors(chunks: list[jiwer.AlignmentChunk]) -> Any:
    wrong = (chunk for chunk in chunks if chunk.type != "equal")
    return sum(max(c.ref_end_idx - c.ref_start_idx, c.hyp_end_idx - c.hyp_start_idx) for c in wrong)


def describe(report: dict[str, Any], width: int) -> Iterator[str]:
    """The lines of `error_report` for a terminal."""
    yield "WER {wer:.2f}%  CER {cer:.2f}%  (normalizer: {normalizer})".format_map(report)
    kinds = ", ".join(f"{report[kind]} {kind}" for kind in _KINDS)
    yield f"{report['utterances']} utterances, {report['words']} words: {kinds}"
    for row in report["worst"]:
        yield ""
        yield f"{row['id']}: {row['errors']} wrong"
        yield from _aligned(row["reference"], row["hypothesis"], width)


def _aligned(said: str, heard: str, width: int) -> Iterator[str]:
    result = jiwer.process_words(said, heard)
    lines = labels = ["said ", "heard", "     "]
    for chunk in result.alignments[0]:
        left = result.references[0][chunk.ref_start_idx : chunk.ref_end_idx]
        right = result.hypotheses[0][chunk.hyp_start_idx : chunk.hyp_end_idx]
        mark = "" if chunk.type == "equal" else chunk.type[0].upper()
        for pair in zip(left or ["*"] * len(right), right or ["*"] * len(left), strict=True):
            size = max(1, *map(_columns, pair))
            if lines is not labels and _columns(lines[0]) + 1 + size > width:
                yield from map(str.rstrip, lines)
                lines = labels
            cells = (cell + " " * (size - _columns(cell)) for cell in (*pair, mark))
            lines = [f"{line} {cell}" for line, cell in zip(lines, cells, strict=True)]
    yield from map(str.rstrip, lines)


def _columns(text: str) -> int:
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)
