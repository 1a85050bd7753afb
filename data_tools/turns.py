"""The words of a transcript that are spoken, and who speaks them."""

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from speech.text.script import Role, written_words

_CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?")
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_NOT_SAID = re.compile(r"^\s*(?:[\u2013\u2014-](?!\d)|>>)|[\u266a-\u266c]")  # dialogue, and song
# Such a label stands for another person in each recording.
_ANONYMOUS = re.compile(
    r"(?:speaker|spk|channel|participant|person|voice|[a-z])[ _]?(?:\d+|(?<=[ _])[a-z])|[a-z]"
    r"|agent|caller|customer|client|operator|doctor|patient|host|guest|interviewe[er]|respondent",
    re.IGNORECASE,
)
_LONGEST_NOTE = 3  # words in parentheses. "(door slams)" is a note, and a longer aside is spoken.


class Said(NamedTuple):
    text: str
    line: int  # of the transcript
    speaker: str | None


class _Run(NamedTuple):
    text: str
    line: int
    role: Role
    opens_line: bool


def speaker_in(recording: str, label: str | None) -> str | None:
    """A name for the speaker that holds across recordings."""
    is_local = recording and label and _ANONYMOUS.fullmatch(label)
    return f"{label} in {recording}" if is_local else label


def recurring_names(texts: Iterable[str]) -> set[str]:
    """Those that label a line more than once, unlike "Note:" in a sentence that is read out."""
    counts = Counter(_name(run) for text in texts for run in _labels(_runs(text)))
    return {name for name, count in counts.items() if name and count > 1}


def spoken(text: str, names: Container[str] | None) -> Iterator[Said]:
    """Without notes and speakers' labels. If `names` is None, the text is known to have no labels.

    A label is one of `names`, or opens a line. Then it must be anonymous, be in capitals, have
    a time, or be in a text that is laid out in turns.
    """
    runs, speaker = _runs(text), None
    labels, first = _labels(runs), next((run for run in runs if not _is_note(run)), None)
    recurs = any(_name(label) in (names or ()) for label in labels)
    in_turns = len(labels) > 1 and (labels[0] is first or recurs)

    def is_label(run: _Run) -> bool:
        if run.role is not Role.LABEL or names is None:
            return False
        name = _name(run)
        is_sure = name.isupper() or (name and _CLOCK.search(run.text)) or _ANONYMOUS.fullmatch(name)
        return name in names or (run.opens_line and (in_turns or bool(is_sure)))

    for run in runs:
        if is_label(run):
            speaker = _name(run) or speaker
        elif not _is_note(run) and (said := _NOT_SAID.sub(" ", run.text)).strip():
            yield Said(said, run.line, speaker)


def joined(parts: Iterable[Said]) -> str:
    return " ".join("".join(part.text for part in parts).split())


def without_notes(text: str) -> str:
    return joined(spoken(text, None))


def _runs(text: str) -> list[_Run]:
    runs: list[_Run] = []
    for (line, role), words in itertools.groupby(written_words(text), lambda w: (w.line, w.role)):
        written, opens = "".join(word.text for word in words), not runs or runs[-1].line != line
        if role is Role.NOTE and opens and written.endswith("]:"):  # as WhisperX labels a turn
            written, role = written.replace("[", "").replace("]", ""), Role.LABEL
        runs.append(_Run(written, line, role, opens))
    return runs


def _labels(runs: Sequence[_Run]) -> list[_Run]:
    return [run for run in runs if run.role is Role.LABEL and run.opens_line]


def _name(label: _Run) -> str:
    return _CLOCK.sub("", _ASIDE.sub("", label.text)).strip(" :\uff1a*>-\u2013\u2014[]()")


def _is_note(run: _Run) -> bool:
    if run.role is Role.PARENTHESIS:
        return len(run.text.split()) <= _LONGEST_NOTE or run.text.isupper()
    return run.role is Role.NOTE
