import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech.formats.segments import Segment, Word
from speech.formats.subtitles import spoken_text
from speech.formats.transcript import Transcript

WEBVTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

opening
00:00.000 --> 00:02.000 align:start
<v Ann>Fish &amp; <00:01.000><c.loud>chips</c>

NOTE not said

2
00:02.000 --> 00:04.000
\x20
for&nbsp;2 &lt; 3
"""
SUBRIP = """1
00:00:00,000 --> 00:00:02,000
{\\an8}<i>Fish</i> & <FONT color="#ff0">chips</FONT>

2
00:00:02,000 --> 00:00:04,000
for
2 < 3
"""


@pytest.mark.parametrize("text", [WEBVTT, SUBRIP, SUBRIP.replace("\n\n", "\n")])
def test_only_what_is_said_is_kept(text):
    assert " ".join(spoken_text(text).split()) == "Fish & chips for 2 < 3"


def test_plain_text_keeps_what_looks_like_markup():
    text = "NOTE the <i> tag &amp;\n\n12\nmore"
    assert spoken_text(text) == text


@pytest.mark.parametrize("name", ["srt", "vtt"])
@given(st.lists(st.sampled_from(["<i>", "a", "&amp;", "-->", "{\\an8}", "NOTE", "7"]), min_size=1))
def test_our_own_subtitles_read_back(name, texts):
    words = tuple(Word(f" {text}", start, start + 1, 1) for start, text in enumerate(texts))
    written = Transcript((Segment(words),), "en", len(texts), ()).render(name)
    assert spoken_text(written).split() == texts
