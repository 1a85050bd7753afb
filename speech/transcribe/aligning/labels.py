"""A text's words with their speakers. What looked like a name is a word if it is read out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from speech.formats.labelled import Passage
from speech.text.script import Role, Written, with_sentences, written_words
from speech.transcribe.aligning.hearing import Hearing, Match
from speech.transcribe.aligning.matching import match_words


@dataclass(frozen=True)
class Matched:
    """Each list has an item for each word."""

    words: list[Written]
    matches: list[Match | None]
    speakers: list[str | None]

    @property
    def heard(self) -> int:
        return sum(not match.missing for match in self.matches if match)


def words_of(lines: Sequence[Passage]) -> list[Written]:
    return written_words("\n".join(line.text for line in lines))


def match_cues(lines: Sequence[Passage], hearing: Hearing, duration_s: float) -> Matched:
    """Each line of subtitles has its own speaker, or none."""
    words = words_of(lines)
    speakers = [lines[word.line].speaker for word in words]
    for at in range(1, len(words)):
        if speakers[at] != speakers[at - 1]:
            words[at] = replace(words[at], starts_sentence=True)
    words = with_sentences(words, hearing.language)
    return Matched(words, match_words(words, hearing, duration_s), speakers)


def match_text(lines: Sequence[Passage], hearing: Hearing, duration_s: float) -> Matched:
    """A speaker goes on until the next label."""
    said = words_of(lines)
    for at, word in enumerate(said):
        if lines[word.line].speaker and (not at or said[at - 1].line != word.line):
            said[at] = replace(word, starts_sentence=True)
    labels = [
        Written(f" {part}", Role.LABEL, number)
        for number, line in enumerate(lines)
        for part in (f"{line.speaker}:".split() if line.speaker else ())
    ]
    marked = [(it, True) for it in labels]
    marked += [(it, False) for it in with_sentences(said, hearing.language)]
    marked.sort(key=lambda pair: pair[0].line)
    matches = match_words([word for word, _ in marked], hearing, duration_s)
    votes = Counter[str | None]()
    for (word, is_label), match in zip(marked, matches, strict=True):
        votes[lines[word.line].speaker] += is_label * (1 if match else -1)
    result, speaker, follows_label = Matched([], [], []), None, False
    for (word, is_label), match in zip(marked, matches, strict=True):
        if is_label and votes[name := lines[word.line].speaker] <= 0:
            speaker = name
            continue
        if is_label or follows_label:
            word = replace(word, starts_sentence=not follows_label)
        follows_label = is_label
        result.words.append(word)
        result.matches.append(match)
        result.speakers.append(speaker)
    return result
