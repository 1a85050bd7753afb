import csv
import html
import io
import json
import re

import av
import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from speech import Segment, SpeechError, Transcript, Word
from speech.formats.rttm import read_rttm
from speech.formats.segments import Turn

MARKUP = st.lists(
    st.sampled_from([*"*_`[]()<>&#!\\|~$=-+@\"'{}é", "<i>", "-->", "&amp;", "1.", "a b", "\\N"]),
    min_size=1,
    max_size=6,
).map("".join)


def said(text, start=1.0, speaker=None, channel=None):
    words = [Word(f" {w}", start + i, start + i + 1, 0.5) for i, w in enumerate(text.split(" "))]
    return Segment(tuple(words), channel, speaker=speaker)


def transcript(*segments):
    return Transcript(segments, "en", 9)


def paragraphs(result):
    return [p.text for p in docx.Document(io.BytesIO(result.render("docx"))).paragraphs]


def test_every_format_shows_the_speaker():
    talk = transcript(said("Well?", 1, "Ann Lee"), said("Yes.", 2, "Bo"), said("I do.", 3603, "Bo"))
    assert talk.render("txt") == "Ann Lee: Well?\nBo: Yes.\nBo: I do.\n"
    assert "\n[Ann Lee] Well?\n" in talk.render("srt")
    assert "\n<v Ann Lee>Well?\n" in talk.render("vtt")
    assert talk.render("tsv").startswith("start\tend\ttext\tspeaker\n1000\t2000\tWell?\tAnn Lee\n")
    assert json.loads(talk.render("json"))["segments"][1]["speaker"] == "Bo"
    assert talk.render("md") == "**Ann Lee** [00:00:01] Well?\n\n**Bo** [00:00:02] Yes. I do.\n"
    assert paragraphs(talk) == ["Ann Lee [00:00:01] Well?", "Bo [00:00:02] Yes. I do."]
    first = talk.render("rttm", name="my talk").splitlines()[0]
    assert first == "SPEAKER my_talk 1 1.000 1.000 <NA> <NA> Ann_Lee <NA> <NA>"


def test_without_speakers_a_pause_ends_a_paragraph():
    talk = transcript(said("One.", 1), said("Two.", 2.5), said("Three.", 3661))
    assert paragraphs(talk) == ["[00:00:01] One. Two.", "[01:01:01] Three."]
    assert "speaker" not in talk.render("json")
    with pytest.raises(SpeechError, match="needs a transcript with speakers"):
        talk.render("rttm")


def test_a_lecture_is_not_one_paragraph():
    lecture = transcript(*(said("So it goes.", 3 * i, "Ann") for i in range(100)))
    assert [text.count("So") for text in paragraphs(lecture)] == [40, 40, 20]


def test_a_name_counts_towards_the_width_of_a_subtitle():
    talk = transcript(
        said("extraordinary circumstances notwithstanding, we sailed", 1, "Speaker 1")
    )
    assert max(map(len, talk.render("srt").splitlines())) <= 42


@given(MARKUP, MARKUP)
def test_names_and_text_stay_text(name, text):
    talk = transcript(said(text, 1, name))
    plain = f"{name} [00:00:01] {text}"
    assert paragraphs(talk) == [plain]
    page = MarkdownIt().enable(["strikethrough", "table"]).render(talk.render("md"))
    assert re.findall("<[^>]*>", page) == ["<p>", "<strong>", "</strong>", "</p>"]
    assert html.unescape(re.sub("<[^>]*>", "", page)).strip() == plain
    (_, row) = csv.reader(io.StringIO(talk.render("tsv")), dialect="excel-tab")
    assert row[3] in (name, f"'{name}")
    assert row[3][0] not in "=+-@"
    cue = talk.render("vtt").splitlines()[3]
    assert "-->" not in cue
    assert html.unescape(re.fullmatch("<v ([^<>]*)>[^<>]*", cue)[1]) == name
    with av.open(io.BytesIO(talk.render("srt").encode()), format="srt") as played:
        shown = b"".join(bytes(packet) for packet in played.demux()).decode()
    assert shown.replace("\u2060", "").startswith(f"[{name}] ")
    assert not re.search(r"<i>|\\N", shown)


def test_a_document_takes_any_character_and_any_direction():
    talk = transcript(said("a\x00b\ufffe", 1, "A\nB"), said("مرحبا.", 3, "C"))
    first, second = docx.Document(io.BytesIO(talk.render("docx", name="\udcff"))).paragraphs
    assert first.text == "A B [00:00:01] a b\ufffd"
    assert (first.runs[-1].font.rtl, second.runs[-1].font.rtl) == (None, True)


def test_rttm_is_read_as_it_is_written_or_saved(tmp_path):
    turns = Turn(0.5, 2.0, "A"), Turn(1.5, 3.25, "B")
    text, path = Transcript((), "en", 4, turns=turns).render("rttm", name="x"), tmp_path / "x.rttm"
    saved = ";; note\n\nSPKR-INFO x 1\n" + text.replace(" ", "\t").replace("\n", " \r\n")
    for content in (text.encode(), saved.encode("utf-8-sig"), saved.encode("utf-16")):
        path.write_bytes(content)
        assert read_rttm(path) == {"x": list(turns)}
    for old, new in (("0.500", "0,500"), ("0.500", "nan"), ("0.500", "-1"), (" A ", " A Z ")):
        path.write_text(text.replace(old, new))
        with pytest.raises(SpeechError, match="line 1: expected SPEAKER"):
            read_rttm(path)
