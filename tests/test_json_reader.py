import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech import Segment, SpeechError, Transcript, Word
from speech.formats.json_reader import ESTIMATED_TIMES, parse_transcript, read_transcript
from speech.formats.segments import AlignedWord, Span, Turn

WHOLE = Transcript(
    (
        Segment((Word(" Um,", 0, 0.3, 0.5, omitted=True), Word(" Grüße", 0.3, 1, 0.25)), 2, "de"),
        Segment((AlignedWord(" Yes.", 2, 2.5, 0.0, True),), None, "en", "Ada", "base"),
    ),
    "de",
    9.5,
    ("it is cut off",),
    (Segment((Word(" Thanks.", 8, 9, 0.125),)),),
    (Turn(0, 1.25, "Ada"), Turn(1, 3, "Bo", 2)),
    untranscribed=(Span(4, 6.5),),
    file="caf\udce9.wav",
    model="base@1234",
    version="0.1.0",
    options={"hotwords": ["Ada"], "beam_size": 5},
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_holds_the_whole_transcript(tmp_path, encoding):
    (tmp_path / "a.json").write_text(WHOLE.render("json"), encoding)
    assert read_transcript(tmp_path / "a.json") == WHOLE


@given(st.text(min_size=1).filter(str.strip) | st.just("我们今天开会。"), st.floats(0, 99))
def test_a_segment_without_words_keeps_its_text_and_times(text, length):
    stored = {"segments": [{"start": 1.5, "end": 1.5 + length, "text": text}]}
    found = parse_transcript(json.dumps(stored))
    (segment,) = found.segments
    assert "".join(word.word for word in segment.words) == text
    assert (segment.start, segment.end, found.warnings) == (1.5, 1.5 + length, (ESTIMATED_TIMES,))
    assert parse_transcript(found.render("json")) == found


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"duration": 9.5', '"duration": NaN', "duration: .*finite"),
        ('"start": 0.3', '"start": "soon"', r"segments\[0\].words\[1\].start: .*number"),
        ('"start": 0.3', '"start": 7', r"words\[1\]: it ends before it starts"),
        ('"text": " Yes."', '"text": " No."', r"segments\[1\]: its 'text' and its 'words' differ"),
        ('"turns": [', '"turns": [3, ', r"turns\[0\]: expected an object"),
        ('"segments"', '"parts"', "has no 'segments'"),
        ("}\n", "", "line 1, column"),
        ("}\n", "}\n{}", "line 2, .*more follows"),
    ],
)
def test_bad_json_is_refused_with_its_place(old, new, message):
    with pytest.raises(SpeechError, match=message):
        parse_transcript(WHOLE.render("json").replace(old, new), "a.json")
