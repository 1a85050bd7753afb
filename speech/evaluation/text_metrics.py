"""Scores for text models, all in percent. Of several right answers, the closest counts."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import jiwer

from speech import ranks
from speech.data.pairs import Pair
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.models.seq2seq.codec import Codec
from speech.models.seq2seq.generation import generate
from speech.models.seq2seq.model import Seq2Seq
from speech.notices import Notice
from speech.text.normalizers import NORMALIZERS, basic
from speech.text.vocabulary import END, UNKNOWN
from speech.text.words import ends_sentence

_ROUGES = ("rouge1", "rouge2", "rougeL")
_LABELS = {
    "exact": "exact",
    "token_accuracy": "token accuracy",
    "strict_token_accuracy": "token accuracy, with <unk> as wrong",
    "error_rate": "error rate, in words or phones",
    "bleu": "BLEU",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
}


@dataclass(frozen=True)
class Answer:
    source: str
    targets: Sequence[str]
    output: str
    target_ids: Sequence[Sequence[int]] = ()
    output_ids: Sequence[int] = ()


def answer(model: Seq2Seq, pairs: Sequence[Pair], beam_size: int | None) -> list[Answer]:
    """Run the model on each pair, whose targets are normalised as they were in training."""
    if not pairs:
        raise SpeechError("the manifest is empty")
    codec, troubled = model.codec, Rejects()
    outputs = ranks.unshare(generate(model, [p.source for p in ranks.share(pairs)], beam_size))
    for pair, output in zip(pairs, outputs, strict=True):
        if output.error:
            troubled.add("refused, and scored as empty", f"{pair.id} ({output.error})")
        elif output.warnings:
            troubled.add("with a warning", f"{pair.id} ({output.warnings[0]})")
    for line in () if ranks.rank() else troubled.summary():
        Notice("troubled_examples", line).log()
    normalize = NORMALIZERS[codec.config.target.normalizer]
    return [
        Answer(
            pair.source,
            list(map(normalize, pair.targets)),
            output.text,
            [codec.target_ids(codec.target_pieces(text), output.source) for text in pair.targets],
            codec.target_ids(output.pieces, output.source),
        )
        for pair, output in zip(pairs, outputs, strict=True)
    ]


def exact(rows: Sequence[Answer]) -> dict[str, Any]:
    return {"exact": _percent(sum(row.output in row.targets for row in rows), len(rows))}


def token_accuracy(rows: Sequence[Answer]) -> dict[str, Any]:
    """The target's tokens, and its end, that the free-running output has at the same position.

    As is usual, the unknown token is right for any word outside the vocabulary. It is of no use
    to a reader, so a second figure counts it as wrong.
    """
    same, total = [], 0
    for row in rows:
        matches = (
            ([a for a, b in zip([*row.output_ids, END], [*t, END], strict=False) if a == b], len(t))
            for t in row.target_ids
        )
        found, length = max(matches, key=lambda match: len(match[0]))
        same += found
        total += length + 1
    return {
        "token_accuracy": _percent(len(same), total),
        "strict_token_accuracy": _percent(len(same) - same.count(UNKNOWN), total),
    }


def error_rate(rows: Sequence[Answer]) -> dict[str, Any]:
    """Edits for each item between spaces, which for pronunciations is the phone error rate."""

    def counts(output: str, target: str) -> tuple[int, int]:
        found = jiwer.process_words(target, output)
        return found.substitutions + found.deletions + found.insertions, len(target.split())

    best = [min(counts(row.output, target) for target in row.targets) for row in rows]
    return {"error_rate": _percent(*map(sum, zip(*best, strict=True)))}


def bleu(rows: Sequence[Answer]) -> dict[str, Any]:
    from sacrebleu.metrics.bleu import BLEU

    metric, most = BLEU(force=True), max(len(row.targets) for row in rows)
    streams: Any = [[(*r.targets, *[None] * most)[i] for r in rows] for i in range(most)]
    score = metric.corpus_score([row.output for row in rows], streams).score
    return {"bleu": round(score, 2), "bleu_signature": str(metric.get_signature())}


def rouge(rows: Sequence[Answer]) -> dict[str, Any]:
    """With the same figures for the source's first sentence, which a summariser has to beat."""
    leads = [Answer(row.source, row.targets, _first_sentence(row.source)) for row in rows]
    return _summary_scores(rows) | {"lead_sentence": _summary_scores(leads)}


def _first_sentence(text: str) -> str:
    words = text.split()
    return " ".join(words[: next((i for i, w in enumerate(words, 1) if ends_sentence(w)), None)])


class _RougeWords:
    """rouge-score's own tokens where the text is ASCII. Its tokenizer drops every other letter."""

    def __init__(self) -> None:
        from rouge_score.tokenizers import DefaultTokenizer

        self._english = DefaultTokenizer(use_stemmer=True)

    def tokenize(self, text: str) -> list[str]:
        words = re.split(r"[ ']", basic(text))
        return [t for w in words for t in (self._english.tokenize(w) if w.isascii() else [w])]


def _summary_scores(rows: Sequence[Answer]) -> dict[str, Any]:
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(_ROUGES, tokenizer=_RougeWords())
    scores = [scorer.score_multi(row.targets, row.output) for row in rows]
    result = {name: _percent(fmean(s[name].fmeasure for s in scores), 1) for name in _ROUGES}
    for size in (1, 2, 3):
        outputs = [_grams(row.output, size) for row in rows]
        sources = (set(_grams(row.source, size)) for row in rows)
        total = sum(map(len, outputs))
        novel = sum(g not in seen for o, seen in zip(outputs, sources, strict=True) for g in o)
        result[f"repeated_{size}grams"] = _percent(total - sum(len(set(o)) for o in outputs), total)
        result[f"novel_{size}grams"] = _percent(novel, total)
    return result


def _grams(text: str, size: int) -> list[tuple[str, ...]]:
    words = basic(text).split()
    return [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2) if whole else 0


_METRICS: list[Callable[[Sequence[Answer]], dict[str, Any]]]
_METRICS = [exact, token_accuracy, error_rate, bleu, rouge]


def text_report(codec: Codec, rows: Sequence[Answer]) -> dict[str, Any]:
    """The metrics that the model's config names."""
    report = {"pairs": len(rows), "normalizer": codec.config.target.normalizer}
    for metric in _METRICS:
        report |= metric(rows) if metric.__name__ in codec.config.metrics else {}
    return report


def describe(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['pairs']} pairs (normalizer: {report['normalizer']})"
    for key, value in report.items():
        if isinstance(value, float | int) and key != "pairs":
            label = _LABELS.get(key, re.sub(r"_(\d)", r" \1-", key))
            lead = report.get("lead_sentence", {}).get(key)
            note = "" if lead is None else f"  (lead sentence: {lead:.2f})"
            note = f"  ({report['bleu_signature']})" if key == "bleu" else note
            yield f"{label}: {value:.2f}{'' if key in ('bleu', *_ROUGES) else '%'}{note}"
