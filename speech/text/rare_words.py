"""The words of some transcripts that a model does not know, which a user would give as hotwords."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from speech.text.words import bare, is_unspaced

# A shorter word is mostly a filler, or too like other words to be spotted.
_WORD = re.compile(r"[^\W\d_][\w'\u2019-]{2,}\w")
_LEAST_MISSES = 2  # a single one is as likely a slip of the typist
_MOST = 100


def rare_words(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """From transcripts with the model's drafts, the words that it misses at least half the time.

    The most missed come first, each in its commonest spelling.
    """
    misses: Counter[str] = Counter()
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, draft in pairs:
        heard = set(map(bare, _WORD.findall(draft)))
        for word in _WORD.findall(text.lower() if text.isupper() else text):
            if not is_unspaced(word):  # there it would be a whole clause
                spellings[bare(word)][word] += 1
                misses[bare(word)] += bare(word) not in heard
    return [
        spellings[key].most_common(1)[0][0]
        for key, count in misses.most_common()
        if count >= _LEAST_MISSES and 2 * count >= spellings[key].total()
    ][:_MOST]
