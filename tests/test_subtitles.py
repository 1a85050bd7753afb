import io
import re
from dataclasses import replace

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech.errors import SpeechError
from speech.formats.corrections import Corrections
from speech.formats.segments import Segment, Word
from speech.formats.subtitles import read_subtitles
from speech.formats.transcript import Transcript
from speech.text.glossary import Glossary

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
ASS = r"""[Script Info]
; a remark
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Loud,Arial,20

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:00.00,0:00:02.00,Loud,Ann,0,0,0,,{\an8\i1}Fish,{\i0} um,\Nand{a note} chips
Dialogue: 1,0:00:00.00,0:00:02.00,Loud,Ann,0,0,0,,{\blur2}Fish, um,\Nand chips
Comment: 0,0:00:02.00,0:00:03.00,Loud,,0,0,0,,not said
Dialogue: 0,0:00:02.00,0:00:03.00,Loud,,0,0,0,,{\p1}m 0 0 l 9 9{\p0}
Dialogue: 0,0:00:03.00,0:00:04.50,Loud,Bo,0,0,0,,for\h2 \{3\}

[Fonts]
fontname: a.ttf
"""
ROLLING = """WEBVTT

00:00.000 --> 00:02.000
\x20
no<00:01.000><c> no</c>

00:02.000 --> 00:02.010
no no
\x20

00:02.010 --> 00:04.000
no no
not<00:03.000><c> again</c>
"""


def said(text):
    return " ".join(" ".join(read_subtitles(text).lines).split())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (WEBVTT, "Fish & chips for 2 < 3"),
        (WEBVTT.replace("for&", "<v.loud Bo>for&"), "Fish & chips for 2 < 3"),
        (SUBRIP, "Fish & chips for 2 < 3"),
        (SUBRIP.replace("\n\n", "\n"), "Fish & chips for 2 < 3"),
        (SUBRIP.replace("\n", "\r\n"), "Fish & chips for 2 < 3"),
        (f"\ufeff{SUBRIP}\ufeff{SUBRIP}", "Fish & chips for 2 < 3 Fish & chips for 2 < 3"),
        (SUBRIP.replace("for\n", "for\n\n"), "Fish & chips for 2 < 3"),
        (SUBRIP.replace("for\n2 < 3", "1984"), "Fish & chips 1984"),
        (ROLLING, "no no not again"),
        (ASS, "Fish, um, and chips for 2 {3}"),
        (
            ASS.replace("Layer,", "Marked,").replace(": 0,", ": Marked=0,"),
            "Fish, um, and chips for 2 {3}",
        ),
        (ROLLING + ROLLING.replace("no", "so"), "no no not again so so sot again"),
        ("1\n0:01,0 --> 0:02,0\nNo.\n\n2\n0:03,0 --> 0:04,0\nNo.\n", "No. No."),
    ],
)
def test_only_what_is_said_is_kept_and_only_once(text, words):
    assert said(text) == words


def test_plain_text_is_not_taken_for_subtitles():
    assert read_subtitles("NOTE the <i> tag &amp;\n\n12\nmore --> less") is None


@pytest.mark.parametrize(
    "text", [WEBVTT, SUBRIP, ROLLING, ASS, SUBRIP.replace("000\n", "000 X1:9\n")]
)
def test_retiming_changes_the_times_and_nothing_else(text):
    old = read_subtitles(text)
    moved = tuple(old.retimed(cue, cue.start + 3600, cue.end + 3600, []) for cue in old.cues)
    new = replace(old, cues=moved).render(old.kind)
    assert [cue.end for cue in read_subtitles(new).cues] == [cue.end + 3600 for cue in old.cues]
    clock = re.compile(r"[\d:]{5,}[.,]\d+")
    assert clock.sub("", new) == clock.sub("", text)


def test_a_timestamp_inside_a_cue_moves_with_its_word():
    rolling = read_subtitles(ROLLING)
    cue = rolling.retimed(rolling.cues[2], 5, 9, [5] * 3 + [7.5] * 5)
    assert cue.payload == "\nno no\nnot<00:07.500><c> again</c>"


def test_the_other_format_keeps_cues_lines_and_italics():
    assert read_subtitles(SUBRIP).render("vtt") == (
        "WEBVTT\n\n1\n00:00:00.000 --> 00:00:02.000\n<i>Fish</i> &amp; chips\n\n"
        "2\n00:00:02.000 --> 00:00:04.000\nfor\n2 &lt; 3\n\n"
    )
    assert read_subtitles(read_subtitles(ROLLING).render("srt")).lines == ["no no", "not again"]


@pytest.mark.parametrize("name", ["srt", "vtt", "ass"])
@given(
    st.lists(
        st.sampled_from(["<i>", "a", "&amp;", "-->", "{\\an8}", "NOTE", "7", "\\N", "}"]),
        min_size=1,
    )
)
def test_our_own_subtitles_read_back(name, texts):
    words = tuple(Word(f" {text}", start, start + 1, 1) for start, text in enumerate(texts))
    written = Transcript((Segment(words),), "en", len(texts), ()).render(name)
    assert said(written).split() == texts


@pytest.mark.parametrize(
    "times",
    [
        "00:00:0l,600 --> 00:00:04,000",
        "00:00:02,000 --> 00:00:O4,000",
        "00:00:02,000 --> 00:00:04,0o0",
        "00:00:02,000 - 00:00:04,000",
        "00;00;02,000 --> 00:00:04,000",
        "00:00:02,000 -->",
    ],
)
def test_a_typo_in_a_cue_s_times_is_named_and_not_taken_for_speech(times):
    with pytest.raises(SpeechError, match=r"a\.srt, line 6: a cue's times"):
        read_subtitles(SUBRIP.replace("00:00:02,000 --> 00:00:04,000", times), "a.srt")


@pytest.mark.parametrize("text", ["left --> right", "10:30 --> lunch", "I look --> 10:30:00 is it"])
def test_an_arrow_in_a_cue_s_text_is_text(text):
    assert text in read_subtitles(SUBRIP.replace("2 < 3", text)).lines


def test_ass_keeps_its_speakers_and_italics_in_the_other_formats():
    assert read_subtitles(ASS).render("vtt").split("\n\n")[1:3] == [
        "1\n00:00:00.000 --> 00:00:02.000\n<v Ann><i>Fish,</i> um,\nand chips",
        "2\n00:00:03.000 --> 00:00:04.500\n<v Bo>for\u00a02 {3}",
    ]
    assert read_subtitles(SUBRIP).render("ass").splitlines()[-2:] == [
        r"Dialogue: 0,0:00:00.00,0:00:02.00,Default,,0,0,0,,{\i1}Fish{\i0} & chips",
        r"Dialogue: 0,0:00:02.00,0:00:04.00,Default,,0,0,0,,for\N2 < 3",
    ]


def test_a_player_reads_our_ass():
    words = Word(" Fish,", 61.5, 62, 1), Word(" chips", 62, 64, 1)
    written = Transcript((Segment(words, speaker="Lee, Ann"),), "en", 70).render("ass")
    with av.open(io.BytesIO(written.encode()), format="ass") as played:
        (packet,) = (packet for packet in played.demux() if packet.size)
        times = packet.pts * packet.time_base, packet.duration * packet.time_base
    assert (times, bytes(packet)) == ((61.5, 2.5), b"0,0,Default,Lee; Ann,0,0,0,,Fish, chips")


@pytest.mark.parametrize("wrong", ["0:00:0l.00,0:00:04.50,Loud,Bo", "0:00:03.00,0:00:04.50"])
def test_a_typo_in_ass_is_named(wrong):
    with pytest.raises(SpeechError, match=r"a\.ass, line 15: a cue's times"):
        read_subtitles(ASS.replace("0:00:03.00,0:00:04.50,Loud,Bo", wrong), "a.ass")


def test_what_follows_a_removed_cue_stays():
    assert read_subtitles(ASS).without({4}).render("ass") == re.sub(".*Bo.*\n", "", ASS)
    assert "red }\n\nNOTE not said\n\n2\n" in read_subtitles(WEBVTT).without({0}).render("vtt")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<i>Um, so</i> it is", "<i>So</i> it is"),
        ("It is the, um,\nuh, <b>shop</b>.", "It is the\n<b>shop</b>."),
        ("Um,\nyes.", "Yes."),
        ("- Um.\n- Uh, yes.", "- Yes."),
        ("[Ann] Um.\n[Bo] Uh, yes.", "[Bo] Yes."),
        ("{\\an8}Ask <u>jon smith</u>\nnow.", "{\\an8}Ask <u>J. Smyth Jr</u>\nnow."),
        ("Um.", None),
    ],
)
def test_words_are_corrected_inside_their_markup(old, new):
    cue = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n"
    corrections = Corrections(True, Glossary(rules={("jon", "smith"): "J. Smyth Jr"}))
    subtitles = read_subtitles(cue.format(old)).reworded(lambda it: corrections.text(it, "en"))
    assert subtitles.render("srt") == (cue.format(new) if new else "")


def test_brackets_hold_names_only_if_most_cues_start_with_them():
    def speakers(*texts):
        text = "".join(f"1\n00:00:01,000 --> 00:00:02,000\n{it}\n\n" for it in texts)
        return [line.speaker for cue in read_subtitles(text).cues for line in cue.said]

    assert speakers("[sighs] No.", "Yes.") == [None, None]
    assert speakers("[Ann]\u00a0No.") == ["Ann"]
    assert speakers("[Ann] No.\n[Bo] Yes.", "[Ann] I\n[sighs] do.") == ["Ann", "Bo", "Ann", "Ann"]
