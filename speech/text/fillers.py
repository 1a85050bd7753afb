"""Finding fillers and stutters, and mending the punctuation where they are left out.

To leave out a real word is the worse mistake, so each language lists what may go. "Very, very",
"had had", "uh-huh" and the digits of a telephone number all stay.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from speech.text.words import ends_sentence, is_unspaced

_ANYWHERE = "u+h+m+|h+m+|u+h{2,}"
_FILLERS = {
    "en": "u+h+|u+m+|er+m+|er|m{3,}",
    "de": "[äö]+h+m*|ehm+|uh",
    "es": "e+h+m*|em+|uh|um",
    "fr": "h?euh+|heu|hum|uh|um",
    "it": "ehm+|uh|um",
    "nl": "[eu]+h+m*|um",
    "pt": "ahn|hã|éh|uh",
    "ru": "э+(-э+)*|эм+",
    "tr": "ı{2,}|e{3,}",  # noqa: RUF001
    "zh": "呃",
}
# Words that are not said twice in a row on purpose.
_NEVER_TWICE = {
    "en": "i i'm i've i'd i'll we we're we've he he's she she's they they're they've it's that's "
    "there's you're you've a an the my your our their and but or if because when how of just",
    "de": "ich wir und aber wenn weil dass",
    "es": "yo y pero el la un una",
    "fr": "je j'ai et mais il c'est",
    "it": "io e ma il un una",
    "nl": "ik wij maar de een",
    "pt": "eu e mas uma",
}
# These may be: "when I touch it, it hurts". Twice at the start of a clause they are a stutter.
_SELDOM_TWICE = {
    "en": "it you that this there what is was are were do does did don't have has can could would "
    "to in on at for with like"
}
# "The, um, shop" has its commas only for the filler. In "Yes, um, I do" one belongs to the
# sentence: it comes after an opening word or before a new clause, unless the word before leads on.
_LEADING_ON = {
    "en": "i i'm i've it's that's there's a an the my your our their and but or if because when of "
    "is was are were have has had to for with from any some about just"
}
_OPENING = {"en": "yes yeah no well okay ok oh right so now know mean like"}
_NEW_CLAUSE = {
    "en": "i i'm i've i'd i'll we he she they it it's that's there's you and but or so because "
    "which like yeah no do does did is are have can what how when",
    "de": "dass weil wenn ob aber sondern obwohl damit was wie wo",
}
_LONGEST_REPEAT = 3  # words
_PARTS = re.compile(r"(\s*)([\"'\u201c\u2018\u201e\u00ab\u00bf\u00a1(]*)(.*?)(\W*)", re.DOTALL)
_HESITATION = re.compile("^(?:[,\uff0c\u3001\u2026\u2013\u2014-]|\\.{2,})+")
_CUT_OFF = ("-", "--", "\u2013", "\u2014")


@dataclass
class _Word:
    space: str
    opening: str
    letters: str
    closing: str

    def __str__(self) -> str:
        return self.space + self.opening + self.letters + self.closing

    @property
    def key(self) -> str:
        return self.letters.lower().replace("\u2019", "'")

    @property
    def stop(self) -> str:
        """Its closing marks, but for those that only show a hesitation."""
        return _HESITATION.sub("", self.closing.strip())


def cleaned(texts: Sequence[str], language: str | None) -> list[str | None]:
    """Each of a passage's words as it is now to be written, or None if it is left out."""
    language = language or ""
    parts = (_PARTS.fullmatch(text) if len(text) < 100 else None for text in texts)
    words = [
        _Word(*part.groups()) if part else _Word("", "", text, "")
        for part, text in zip(parts, texts, strict=True)
    ]
    fillers = [_is_filler(word, language) for word in words]
    kept = _without(words, fillers, language, is_filler=True)
    kept = _without(kept, _stutters(kept, language), language, is_filler=False)
    left = set(map(id, kept))
    return [str(word) if id(word) in left else None for word in words]


def capitalised(text: str) -> str:
    """Unless it has a capital of its own, as "iPhone" has."""
    return re.sub(r"\w", lambda first: first[0].title(), text, count=1) if text.islower() else text


def _is_filler(word: _Word, language: str) -> bool:
    if sum(map(str.isupper, word.letters)) > 1:  # the ER
        return False
    if is_unspaced(word.letters) and not word.closing:  # it may be the start of a longer word
        return False
    return bool(re.fullmatch(f"{_ANYWHERE}|{_FILLERS.get(language, _ANYWHERE)}", word.key))


def _has(table: dict[str, str], language: str, word: _Word) -> bool:
    return word.key in table.get(language, "").split()


def _stutters(words: Sequence[_Word], language: str) -> list[bool]:
    """Of what is said twice, the second stays."""
    marks = [False] * len(words)
    for at, (word, following) in enumerate(itertools.pairwise(words)):
        is_cut = word.closing.strip() in _CUT_OFF and word.key.isalpha()
        marks[at] |= is_cut and following.key.startswith(word.key)
        before = words[at - 1] if at else None
        opens = not before or bool(before.closing) or before.key in ("and", "but", "so", "or")
        is_begun = following.key.startswith(f"{word.key}'") and not word.stop  # "I, I'll"
        marks[at] |= is_begun and _has(_NEVER_TWICE, language, word) and (opens or not word.closing)
        for size in range(1, _LONGEST_REPEAT + 1):
            first, second = words[at : at + size], words[at + size : at + 2 * size]
            if [it.key for it in first] != [it.key for it in second] or any(w.stop for w in first):
                continue
            is_letter = second[0].letters in ("A", "E", "Y") or (word.letters == "A" and not opens)
            may_go = (_NEVER_TWICE, _SELDOM_TWICE) if opens or size > 1 else (_NEVER_TWICE,)
            if not is_letter and all(any(_has(t, language, it) for t in may_go) for it in first):
                marks[at : at + size] = [True] * size
    return marks


def _without(
    words: Sequence[_Word], marks: Sequence[bool], language: str, *, is_filler: bool
) -> list[_Word]:
    """The words that are not marked, which take over what the sentence needs of the others."""
    kept: list[_Word] = []
    for is_marked, group in itertools.groupby(range(len(words)), marks.__getitem__):
        places = list(group)
        run = [words[place] for place in places]
        if not is_marked:
            kept += run
            continue
        before = kept[-1] if kept else None
        after = words[places[-1] + 1] if places[-1] + 1 < len(words) else None
        opens = not before or bool(run[0].opening) or ends_sentence(str(before), language=language)
        stop = next((word.stop for word in reversed(run) if word.stop), "")
        if stop == "." and after and after.letters[:1].islower():  # the sentence goes on
            stop = ""
        if after and not stop:
            after.opening = run[0].opening + after.opening
        if after and not before:
            after.space = run[0].space
        if after and opens and run[0].letters[:1].isupper():
            after.letters = capitalised(after.letters)
        if not before or opens:
            continue
        if stop:
            before.closing = before.stop + stop
        elif is_filler and before.closing == "," and not _needs_comma(kept, run, after, language):
            before.closing = ""
    return kept


def _needs_comma(kept: list[_Word], run: list[_Word], after: _Word | None, language: str) -> bool:
    before = kept[-1]
    if _has(_LEADING_ON, language, before):
        return False
    is_first = before.letters.istitle() and (len(kept) == 1 or bool(kept[-2].stop))
    if is_first or not after or not run[-1].closing or _has(_OPENING, language, before):
        return True
    is_list = len(kept) > 1 and (kept[-2].closing == "," or after.closing == ",")
    return is_list or _has(_NEW_CLAUSE, language, after)
