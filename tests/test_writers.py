import csv
import html
import io
import itertools
import json

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech import Segment, Transcript, Word
from speech.formats.cues import Layout, cues
from speech.text.languages import language_code
from speech.text.words import group_words


def transcript(text, start=1.0, channel=None):
    words = [Word(f" {w}", start + i, start + i + 1, 0.5) for i, w in enumerate(text.split(" "))]
    return Transcript((Segment(tuple(words), channel),), "en", 9)


def test_each_format():
    late = transcript("Good morning.", start=3599.9996)
    assert late.render("txt") == "Good morning.\n"
    assert late.render("srt") == "1\n01:00:00,000 --> 01:00:02,000\nGood morning.\n\n"
    assert late.render("vtt") == "WEBVTT\n\n01:00:00.000 --> 01:00:02.000\nGood morning.\n\n"
    assert late.render("tsv") == "start\tend\ttext\n3600000\t3602000\tGood morning.\n"


def test_json_has_the_shape_of_openai_whisper():
    found = json.loads(transcript("Grüße!").render("json"))
    words = [{"word": " Grüße!", "start": 1, "end": 2, "probability": 0.5}]
    assert (found["text"], found["language"]) == ("Grüße!", "en")
    assert found["segments"] == [{"id": 0, "start": 1, "end": 2, "text": " Grüße!", "words": words}]


def test_an_empty_transcript_is_valid_in_every_format():
    empty = Transcript((), None, 0)
    rendered = [empty.render(name) for name in ("txt", "srt", "vtt", "tsv")]
    assert rendered == ["", "", "WEBVTT\n\n", "start\tend\ttext\n"]


def test_channels_are_labelled():
    right = transcript("Yes.", channel=2)
    assert right.render("txt") == "Channel 2: Yes.\n"
    assert "\n[2] Yes.\n" in right.render("srt")
    assert "\n<v Channel 2>Yes.\n" in right.render("vtt")
    assert right.render("tsv") == "start\tend\ttext\tchannel\n1000\t2000\tYes.\t2\n"


def test_markup_stays_text_in_subtitles():
    text = "<i>a</i> --> {\\an8} R&D"
    assert html.unescape(transcript(text).render("vtt").splitlines()[3]) == text
    assert transcript(text).render("vtt").count("-->") == 1
    with av.open(io.BytesIO(transcript(text).render("srt").encode()), format="srt") as played:
        (cue,) = [cue for packet in played.demux() for cue in packet.decode()]
    assert "<i>a</i> -->" in cue.ass.decode().replace("\u2060", "")
    assert "{\\an8}" not in cue.ass.decode()


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=1+1", "'=1+1"), ("-5", "'-5"), ('"Go," he', '"Go," he'), ("a\tb\n\x1b[2J", "a b [2J")],
)
def test_text_stays_one_inert_cell(text, cell):
    rows = list(csv.reader(io.StringIO(transcript(text).render("tsv")), dialect="excel-tab"))
    assert [row[2:] for row in rows] == [["text"], [cell]]


@given(
    st.lists(
        st.tuples(st.integers(1, 14), st.floats(0, 1.5), st.booleans()), min_size=1, max_size=60
    )
)
def test_cues_are_readable_in_order_and_lose_nothing(shapes):
    words, clock = [], 0
    for letters, seconds, comma in shapes:
        words.append(Word(" " + "x" * letters + "," * comma, clock, clock + seconds, 1))
        clock += seconds
    segments = [Segment(tuple(words[i : i + 25])) for i in range(0, len(words), 25)]
    laid_out = list(cues(segments, Layout()))
    lines = [line for cue in laid_out for line in cue.lines]
    assert " ".join(lines) == "".join(word.word for word in words).strip()
    assert max(map(len, lines)) <= 42
    assert all(len(cue.lines) <= 2 and 0 < cue.end - cue.start <= 7 for cue in laid_out)
    assert all(a.end <= b.start + 0.0011 for a, b in itertools.pairwise(laid_out))


def test_wide_characters_take_two_columns():
    segment = Segment(tuple(Word("会议", i / 10, i / 10, 1) for i in range(20)))
    assert [len(line) for cue in cues([segment], Layout()) for line in cue.lines] == [20, 20]


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ([" It", "'s", " 3", ".", "5", "%", "."], [" It's", " 3.5%."]),
        ([" -", " Qu", "oi", " ?", " Oui"], [" - Quoi ?", " Oui"]),
        (["我们", "", "会", "。", "好"], ["我们", "会。", "好"]),
        ([], []),
    ],
)
def test_pieces_group_into_words(pieces, words):
    assert ["".join(pieces[i] for i in span) for span in group_words(pieces)] == words


def test_every_language_of_the_model_has_a_name(recognizer):
    from speech.text.languages import _CODES

    assert set(recognizer._engine.tokenizer.languages) == set(_CODES.values()) - {"yue"}
    assert {language_code(name) for name in ("de", "DE", "de_AT", "German")} == {"de"}
