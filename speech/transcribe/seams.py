"""Where a live session's final words end and its new ones begin."""

import itertools
from dataclasses import replace

from speech.formats.segments import Word
from speech.text.marks import split_mark
from speech.text.words import bare
from speech.transcribe.stitching import continuation


def after_known(known: list[Word], words: list[Word]) -> tuple[str | None, list[Word]]:
    """The mark that `words` put after the `known` ones, if they hold them, and the rest of them.

    The same spelling outweighs any times, since a last word is often stretched over a pause.
    """
    if not known:
        return None, words
    letters = bare("".join(word.word for word in known))
    spelled = list(itertools.accumulate(bare(word.word) for word in words))
    if letters in spelled:
        seam_s = known[-1].end
        rest = [
            replace(word, start=max(word.start, seam_s), end=max(word.end, seam_s))
            for word in words[spelled.index(letters) + 1 :]
        ]
    else:
        rest = continuation(known, words)
    count = len(words) - len(rest)
    return (split_mark(words[count - 1].word)[1] if count else None), rest
