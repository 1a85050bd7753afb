"""Whatever a file holds, it is read or refused with a message, and what is read can be written."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech import SpeechError
from speech.formats.corrections import Corrections
from speech.formats.json_reader import parse_transcript
from speech.formats.readers import transcript_of
from speech.formats.rttm import read_rttm, rttm_lines
from speech.formats.segments import Turn
from speech.formats.subtitles import read_subtitles
from speech.text.glossary import Glossary
from tests.test_convert import TALK
from tests.test_subtitles import ASS, ROLLING, SUBRIP, WEBVTT

SCRAPS = [
    *"\n\r\t\x00 ,.:-<>{}[]\\&;0179\u0663\u00b2\u2028\ufeff\u202b会",
    *("\n\n", "-->", " --> ", "99:99:99,999", "9" * 5000, "-1", "1e999", "nan", "um, ", "NOTE "),
    *("WEBVTT", "<v A>", "</v>", "<i>", "</i>", "&#10;", "&#xD800;", "<00:01.000>", "[A] "),
    *("{\\p1}", "{\\i1}", "\\N", "Dialogue: ", "Comment: ", "Format: ", "[Events]\n", "SPEAKER "),
]
RTTM = "SPEAKER a 1 0.50 1.25 <NA> <NA> Ann <NA> <NA>\nSPEAKER b 1 2 3 <NA> <NA> Bo <NA> <NA>\n"
thorough = settings(max_examples=100)


@st.composite
def damaged(draw, *texts):
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 4))):
        at, lost = draw(st.integers(0, len(text))), draw(st.sampled_from([0, 0, 1, 3, 20]))
        text = text[:at] + draw(st.sampled_from(["", *SCRAPS])) + text[at + lost :]
    return text


def letters(subtitles):
    cues = sorted(subtitles.cues, key=lambda cue: cue.start)
    return re.sub(r"\W", "", "".join(line for cue in cues for line in cue.lines))


@pytest.mark.parametrize("sample", [SUBRIP, WEBVTT, ROLLING, ASS, TALK.render("srt")], ids=range(5))
@thorough
@given(data=st.data())
def test_damaged_subtitles(sample, data):
    text = data.draw(damaged(sample))
    try:
        subtitles = read_subtitles(text, "name")
    except SpeechError as error:
        assert re.match(r"name, line \d+: ", str(error))  # noqa: PT017
        return
    if not subtitles:
        return
    kind = subtitles.kind
    assert subtitles.render(kind) == re.sub(r"\r\n?", "\n", text).replace("\ufeff", "")
    assert subtitles.reworded(lambda words: words) == subtitles
    late = tuple(subtitles.retimed(it, it.start + 1, it.end + 1) for it in subtitles.cues)
    assert [it.lines for it in late] == [it.lines for it in subtitles.cues]
    transcript = transcript_of(subtitles)
    assert re.sub(r"\W", "", transcript.text) == letters(subtitles)
    assert parse_transcript(transcript.render("json")).text == transcript.text
    corrected = Corrections(True, Glossary(rules={("chips",): "<b> & {c}"})).transcript(transcript)
    for name in ("srt", "vtt", "ass", "txt", "tsv", "md"):
        corrected.render(name).encode()
        transcript.without_cues().render(name).encode()
    if letters(subtitles):
        assert letters(read_subtitles(subtitles.render("ass"))) == letters(subtitles)


@thorough
@given(damaged(TALK.render("json")))
def test_damaged_json(text):
    with contextlib.suppress(SpeechError):
        transcript = parse_transcript(text)
        assert parse_transcript(transcript.render("json")) == transcript
        assert all(transcript.render(it) for it in ("vtt", "ass", "tsv"))


@thorough
@given(damaged(RTTM))
def test_damaged_rttm(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.rttm"
    path.write_text(text, "utf-8")
    try:
        recordings = read_rttm(path)
    except SpeechError as error:
        assert str(path) in str(error)  # noqa: PT017
        return
    assert all(0 <= it.start <= it.end <= 1e8 for turns in recordings.values() for it in turns)


@given(st.text(max_size=9), st.text(max_size=9), st.integers(0, 10**7), st.integers(0, 10**5))
def test_rttm_reads_back_whatever_the_names(tmp_path_factory, name, speaker, start_ms, length_ms):
    path = tmp_path_factory.getbasetemp() / "written.rttm"
    turn = Turn(start_ms / 1000, (start_ms + length_ms) / 1000, speaker)
    path.write_text("".join(rttm_lines([turn], name)), "utf-8-sig")
    ((found,),) = read_rttm(path).values()
    assert (found.start, found.end) == pytest.approx((turn.start, turn.end))
