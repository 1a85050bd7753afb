"""What is said in a SubRip or WebVTT file."""

import html
import re

_TIMES = re.compile(r"^(?:\d+ *\n)?[\d:.,]+[ \t]+-->[ \t]+[\d:.,]+.*", re.MULTILINE)
# SubRip has no escapes, so any other angle bracket is text.
_SUBRIP_STYLE = re.compile(r"</?(?:[bisu]|font(?: [^<>]*)?)>|\{\\[^{}]*\}", re.IGNORECASE)
_WEBVTT_TAG = re.compile(r"<[^<>]*>")
_WORD_JOINER = "\u2060"  # which keeps text from being read as markup in our own SubRip


def spoken_text(text: str) -> str:
    """The cues' text without markup. Anything that is not subtitles is returned as it is."""
    if re.match(r"WEBVTT(\s|\Z)", text):
        # The header, notes, styles and regions have no times, and a cue's name is above them.
        cues = (cue for block in text.split("\n\n") for cue in _TIMES.split(block)[1:])
        return html.unescape(_WEBVTT_TAG.sub("", "\n".join(cues)))
    if _TIMES.search(text):
        return _SUBRIP_STYLE.sub("", _TIMES.sub("", text)).replace(_WORD_JOINER, "")
    return text
