"""Text files beside recordings: subtitles, transcripts' JSON, and plain text with labels."""

import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from data_tools import folder, turns
from speech.formats.json_reader import parse_transcript
from speech.provenance import Output, file_mark
from tests.preparing.sources import every, write
from tests.sounds import RATE, tone

SRT = """1
00:00:01,000 --> 00:00:03,000
Ann Lee: <i>Good morning,</i>

2
00:00:03,100 --> 00:00:05,000
and welcome. [laughs]

3
00:00:06,000 --> 00:00:08,000
(door slams)

4
00:00:09,000 --> 00:00:12,000
Bo: Thank you.
"""
VTT = "WEBVTT\n\n" + SRT.replace(",000", ".000").replace(",100", ".100")
VTT = VTT.replace("Ann Lee: ", "<v Ann Lee>").replace("Bo: ", "<v Bo>")
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:09.00,0:00:12.00,Default,Bo,0,0,0,,Thank you.
Comment: 0,0:00:06.00,0:00:08.00,Default,,0,0,0,,check this
Dialogue: 0,0:00:01.00,0:00:05.00,Default,Ann Lee,0,0,0,,{\i1}Good morning,{\i0}\Nand welcome.
"""
SEGMENTS = [
    {"start": 1, "end": 5, "text": " Good morning, and welcome. [laughs]", "speaker": "Ann Lee"},
    {"start": 9, "end": 12, "text": " Thank you.", "speaker": "Bo"},
]
JSON = json.dumps({"file": "talk.wav", "text": "...", "segments": SEGMENTS})
TURNS = [("Good morning, and welcome.", "Ann Lee", 0.7, 4.6), ("Thank you.", "Bo", 8.7, 3.6)]
CLIPS = {"a.wav": 1, "a.txt": "one", "b.wav": 1, "b.txt": "two"}


def spreadsheet(*cells):
    strings = "".join(f"<si><t>{cell}</t></si>" for cell in cells)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst>{strings}</sst>")
    return content.getvalue()


def turns_in(corpus):
    return [(u.text, u.speaker, u.offset_s, u.duration_s) for u in every(corpus)]


@pytest.mark.parametrize(
    "files",
    [
        {"talk.srt": SRT},
        {"Talk.SRT": SRT.replace("\n", "\r\n").encode("utf-16")},
        {"talk.en-GB.vtt": VTT},
        {"talk.ass": ASS},
        {"talk.wav.json": JSON},
        {"subtitles/talk.srt": SRT},
        {"talk.srt": SRT, "talk.txt": "Ann Lee: Good morning and welcome\nBo: Thank you"},
    ],
)
def test_cues_become_utterances_with_speakers(prepare, files):
    assert turns_in(prepare("folder", {"talk.wav": 20} | files)) == TURNS
    assert not prepare.err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Lee (00:30): I am sure. [laughs]", [("I am sure.", "Ann Lee")]),
        ("D: Any pain?\nP: No (coughs) none.", [("Any pain?", "D"), ("No", "P"), ("none.", "P")]),
        ("[music]\nAnn: Yes.\nBo: No.", [("Yes.", "Ann"), ("No.", "Bo")]),
        ("Wait.\nJOHN: Why?", [("Wait.", None), ("Why?", "JOHN")]),
        ("[SPEAKER_00]: Hello.", [("Hello.", "SPEAKER_00")]),
        ("Ann Lee  0:04\nHello.", [("Hello.", "Ann Lee")]),
        ("- Yes.\n>> No.\n-5 \u266a", [("Yes.", None), ("No.", None), ("-5", None)]),
    ],
)
def test_labels_and_notes_are_not_spoken(text, expected):
    assert [(said.text.strip(), said.speaker) for said in turns.spoken(text, ())] == expected


@pytest.mark.parametrize(
    "text", ["Note: bring a pen.", "10:30", "It was (as we all knew by then) late.", "\u4f60\u597d"]
)
def test_what_only_looks_like_one_stays(text):
    assert turns.joined(turns.spoken(text, ())) == text


def test_a_name_is_one_speaker_and_a_number_is_one_in_each_recording(prepare):
    texts = {"a": "Ann: one", "b": "Ann: two", "c": "Speaker 1: three", "d": "Speaker 1: four"}
    files = {f"{n}.wav": 1 for n in texts} | {f"{n}.txt": text for n, text in texts.items()}
    assert [(u.text, u.speaker) for u in every(prepare("folder", files))] == [
        ("one", "Ann"),
        ("two", "Ann"),
        ("three", "Speaker 1 in c.wav"),
        ("four", "Speaker 1 in d.wav"),
    ]


@pytest.mark.parametrize("host", ["Agent", "Ann Lee"])
def test_a_conversation_is_in_one_split_unless_one_person_is_in_all(prepare, host):
    text = SRT.replace("Ann Lee", host).replace("Bo:", "Caller:")
    files = {f"{n}.wav": 13 for n in range(5)} | {f"{n}.srt": text for n in range(5)}
    corpus = prepare("folder", files)
    assert all(corpus.values())
    assert not prepare.err  # as it would warn of a speaker on both sides
    calls = [{u.path for u in part} for part in corpus.values()]
    assert (sum(map(len, calls)) == 5) == (host == "Agent")


def test_a_transcripts_channels_stay_apart(prepare, tmp_path):
    segments = [each | {"channel": 2 - n, "speaker": None} for n, each in enumerate(SEGMENTS)]
    write(tmp_path / "source", {"talk.json": json.dumps({"segments": segments})})
    soundfile.write("source/talk.wav", np.stack([tone(20)] * 2, 1), RATE)
    assert [(u.channel, u.text[:4]) for u in every(prepare("folder", {}))] == [
        (1, "Than"),
        (2, "Good"),
    ]


@pytest.mark.parametrize("kind", ["srt", "vtt", "ass", "json"])
def test_our_own_formats_give_their_speakers_and_times(prepare, kind):
    written = parse_transcript(JSON).render(kind)
    found = every(prepare("folder", {"talk.wav": 20, f"talk.{kind}": written}))
    assert [(u.text, u.speaker) for u in found] == [turn[:2] for turn in TURNS]
    assert [u.offset_s for u in found] == pytest.approx([0.7, 8.7], abs=0.3)


def test_a_cue_of_two_speakers_stays_whole_and_has_neither(prepare):
    text = SRT.replace("Bo: Thank you.", "Bo: Thank you\nAnn Lee: Not at all.")
    _, last = turns_in(prepare("folder", {"talk.wav": 20, "talk.srt": text}))
    assert last == ("Thank you Not at all.", None, 8.7, 3.6)


def test_a_transcript_that_nobody_corrected_is_marked_as_a_models(prepare, tmp_path):
    write(tmp_path / "source", {"talk.wav": 20})
    with Output(Path("source/talk.json"), [file_mark("source/talk.wav")]).replacing() as partial:
        partial.write_text(json.dumps({"model": "base", "segments": SEGMENTS}))
    assert {u.labelled_by for u in every(prepare("folder", {}))} == {"base"}
    assert {u.labelled_by for u in every(prepare("folder", {"talk.json": JSON}))} == {None}


def test_a_text_too_long_to_train_on_is_named(prepare):
    prepare("folder", CLIPS | {"b.wav": 31})
    assert "there are 1, such as b.wav; `speech prepare folder --label-with" in prepare.err


def test_the_corrected_one_of_several_outputs_is_read(prepare, tmp_path):
    write(tmp_path / "source", {"talk.wav": 20, "talk.srt": SRT})
    os.utime("source/talk.srt", (0, 0))
    with Output(Path("source/talk.json"), [file_mark("source/talk.wav")]).replacing() as partial:
        partial.write_text(JSON.replace("Thank", "Tank"))
    assert turns_in(prepare("folder", {})) == TURNS
    assert "talk.json (talk.srt)" in prepare.err
    edited = prepare("folder", {"talk.json": JSON.replace("Thank", "Bless")})
    assert every(edited)[1].text == "Bless you."
    assert "talk.srt (talk.json)" in prepare.err


@pytest.mark.parametrize(
    "files",
    [
        {"talk.docx": b"PK"},
        {"talk corrected.txt": "Good morning."},
        {"talk.srt": SRT.replace("09,000", "0l,000")},
        {"talk.json": JSON[:-9]},
        {"talk.de.srt": SRT, "talk.en.srt": SRT},
        {"all.txt": "talk Good morning to you\n"},
        {"list.xlsx": spreadsheet("talk.wav", "Good morning to you")},
        {"list.csv": "clip,words\ntalk.wav,Good morning to you\n"},
    ],
)
def test_unread_text_is_named_and_never_replaced_by_a_models(prepare, monkeypatch, files):
    asked = []
    monkeypatch.setattr(folder, "label", lambda corpus, *_: asked.extend(every(corpus)) or corpus)
    others = {"new.wav": 1, "notes.txt": "We need some new recordings."}
    prepare("folder", CLIPS | others | {"talk.wav": 20} | files, "--label-with", "tiny")
    assert [u.id for u in asked] == ["a.wav", "b.wav", "new.wav"]
    assert "1 with text that was not read: talk.wav" in prepare.err
    assert all(name in Path("data/left-out.txt").read_text() for name in [*files, "notes.txt"])


def test_metadata_beside_a_text_is_only_named(prepare):
    assert len(every(prepare("folder", CLIPS | {"a.json": '{"gain": 3}', "README.md": "Hi"}))) == 2
    assert "1 text files that were not read: source/a.json" in prepare.err


def test_a_row_without_text_takes_its_own_files(prepare):
    found = every(prepare("folder", CLIPS | {"list.csv": "file,text\na.wav,\nb.wav,listed\n"}))
    assert [u.text for u in found] == ["one", "listed"]
    assert "not read: source/b.txt" in prepare.err


def test_earlier_manifests_in_the_source_are_no_source(cli, tmp_path):
    write(tmp_path / "source", CLIPS)
    for text in ("two", "three"):
        Path("source/b.txt").write_text(text)
        assert cli("prepare", "folder", "--source", "source", "-o", "source/data")[::2] == (0, "")
        assert text in "".join(path.read_text() for path in Path("source/data").glob("*.jsonl"))
