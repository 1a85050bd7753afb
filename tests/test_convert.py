import io
import json
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
from lxml import etree

from speech import Segment, Transcript, Word
from speech.formats.transcript import EVERY_FORMAT
from tests.sounds import RATE, joined
from tests.test_subtitles import ASS, SUBRIP

EVERY = [flag for name in EVERY_FORMAT for flag in ("-f", name)]


def said(text, start, speaker=None, **details):
    words = (
        Word(f" {w}", start + i / 2, start + (i + 1) / 2, 1) for i, w in enumerate(text.split())
    )
    return Segment(tuple(words), speaker=speaker, **details)


TALK = Transcript(
    (said("Um, so who is Jon?", 0, "Speaker 1"), said("I I don't know.", 5, "Speaker 2")),
    "en",
    9,
    file="talk.wav",
)


@pytest.fixture
def talk(cli):
    Path("talk.json").write_text(TALK.render("json"))
    return "talk.json"


@pytest.fixture
def transcribe(cli, recognizer):
    audio = [joined("river", "train")[0], joined("train", "river")[0]]
    soundfile.write("call.wav", list(zip(*audio, strict=False)), RATE)
    return lambda *flags: cli(
        "transcribe",
        "call.wav",
        "--model",
        "tiny",
        "--language",
        "en",
        "--channels",
        "each",
        *flags,
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_every_format_is_what_transcribe_writes(cli, transcribe):
    flags = "--speaker-names", "Ann Lee,Bo", "--clean", "--max-line-width", "30", "--max-cps", "12"
    assert transcribe("-f", "json", "-o", "plain")[0] == 0
    assert transcribe(*EVERY, *flags, "-o", "direct")[0] == 0
    assert cli("convert", "plain/call.json", *EVERY, *flags, "-o", "converted")[0] == 0
    assert len(contents("direct")) == len(EVERY_FORMAT)
    assert contents("converted") == contents("direct")


def test_a_corrected_transcript_brings_its_formats_up_to_date_but_for_edited_ones(cli, transcribe):
    assert transcribe("-f", "all", "-o", "out")[0] == 0
    Path("out/call.txt").write_text("mine")
    for old, new in (("river", "stream"), ("stream", "canal")):
        Path("out/call.json").write_text(Path("out/call.json").read_text().replace(old, new))
        status, _, err = cli("convert", "out/call.json", "-f", "txt", "-f", "srt", "-o", "out")
        assert (status, Path("out/call.txt").read_text()) == (1, "mine")
        assert "call.txt has been changed" in err
        assert new in Path("out/call.srt").read_text()
    assert transcribe("-f", "srt", "-o", "out")[0] == 1
    status, _, err = cli("convert", "out/call.srt", "-f", "vtt", "-o", "out")
    assert (status, "call.vtt was made from another input" in err) == (1, True)
    assert "canal" in Path("out/call.srt").read_text()


def test_no_file_from_elsewhere_is_replaced(cli, talk):
    Path("copy").mkdir()
    Path("copy/talk.json").write_text(TALK.render("json").replace("Jon", "Jo"))
    assert cli("convert", talk, "-o", "out")[0] == 0
    assert cli("convert", talk, "-o", "out")[0] == 0
    assert cli("convert", "copy/talk.json", "-o", "out")[0] == 1
    assert cli("convert", talk, "copy/talk.json", "-o", "out", "--overwrite")[0] == 1
    assert "Jon" in Path("out/talk.txt").read_text()
    assert cli("convert", "copy/talk.json", "-o", "out", "--overwrite")[0] == 0
    status, _, err = cli("convert", talk, "-f", "json", "--clean", "-o", ".", "--overwrite")
    assert (status, "would replace an input" in err) == (1, True)


def test_no_model_is_loaded(talk):
    code = "import sys; from speech.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "convert", talk, "--clean"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "Speaker 1: So who is Jon?"
    assert "torch" not in lines[-1].split()


@pytest.mark.parametrize("kind", ["json", "srt", "vtt", "ass"])
@pytest.mark.parametrize("target", ["txt", "srt", "vtt", "ass", "rttm"])
def test_names_and_corrections_go_from_any_format_to_any_other(cli, kind, target):
    Path(f"talk.{kind}").write_text(TALK.render(kind))
    Path("terms.txt").write_text("jon => John Smith")
    flags = "--clean", "--glossary", "terms.txt", "--speaker-names", ",Bo", "--language", "en"
    status, out, _ = cli("convert", f"talk.{kind}", "-f", target, *flags)
    assert status == 0
    if target == "rttm":
        assert [line.split()[7] for line in out.splitlines()] == ["Speaker_1", "Bo"]
        return
    if target != "txt":
        Path(f"again.{target}").write_text(out)
        out = cli("convert", f"again.{target}")[1]
    assert out == "Speaker 1: So who is John Smith?\nBo: I don't know.\n"


def test_fillers_stay_in_json_marked(cli, talk):
    first = json.loads(cli("convert", talk, "--clean", "-f", "json")[1])["segments"][0]
    assert (first["text"], first["words"][0]["omitted"]) == (" So who is Jon?", True)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Wir treffen uns, äh, um acht Uhr vor dem Bahnhof.", "Wir treffen uns um acht Uhr vor"),
        ("Eu comprei um carro novo para a minha mãe.", "Eu comprei um carro"),
        ("We will meet at the, um, station in the morning.", "We will meet at the station"),
    ],
)
def test_cleaning_subtitles_tells_their_language(cli, text, kept):
    Path("a.srt").write_text(f"1\n00:00:01,000 --> 00:00:04,000\n{text}\n")
    assert cli("convert", "a.srt", "--clean")[1].startswith(kept)


def test_cues_are_kept_unless_a_layout_is_asked_for(cli):
    Path("a.srt").write_text(SUBRIP, "utf-16")
    Path("a.ass").write_text(ASS)
    assert cli("convert", "a.srt", "-f", "srt") == (0, SUBRIP, "")
    assert cli("convert", "a.ass", "-f", "ass") == (0, ASS, "")
    assert "\nFish & chips\n" in cli("convert", "a.srt", "-f", "srt", "--max-cps", "20")[1]


def test_cues_that_are_still_too_fast_are_counted(cli, talk):
    assert cli("convert", talk, "-f", "srt")[2] == ""
    assert "1 of 2 vtt cues are over 3 " in cli("convert", talk, "-f", "vtt", "--max-cps", "3")[2]


def test_channels_are_named_by_their_number(cli):
    call = Transcript((said("Hello?", 0, channel=2), said("Hi.", 2, channel=1)), "en", 3)
    for kind in ("json", "srt", "vtt", "ass"):
        Path(f"call.{kind}").write_text(call.render(kind))
        assert cli("convert", f"call.{kind}")[1] == "Channel 2: Hello?\nChannel 1: Hi.\n"
        assert cli("convert", f"call.{kind}", "--speaker-names", "A,B")[1] == "B: Hello?\nA: Hi.\n"


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (None, [], "No such file"),
        (b"Just some words.", [], "is not JSON, SRT, VTT or ASS"),
        (bytes(range(256)) * 9, [], "bad.x"),
        (b'{"segments": 3}', [], "segments: Input should be"),
        (SUBRIP.replace("02,000 -", "0l,000 -").encode(), [], "line 6: a cue's times"),
        (SUBRIP.encode(), ["--speaker-names", "A"], "no speakers to name"),
        (SUBRIP.encode(), ["-f", "rttm"], "needs a transcript with speakers"),
        (TALK.render("vtt").encode(), ["--speaker-names", "Speaker 2"], "the same name"),
    ],
)
def test_a_bad_file_is_named_and_the_others_go_on(cli, content, flags, cause):
    Path("good.json").write_text(replace(TALK, segments=TALK.segments[:1]).render("json"))
    if content:
        Path("bad.x").write_bytes(content)
    status, _, err = cli("convert", "bad.x", "good.json", "-o", "out", *flags)
    assert (status, [Path(name).stem for name in contents("out")]) == (1, ["good"])
    assert cause in err
    assert err.startswith("speech: bad.x")


def languages_in(transcript, part):
    with zipfile.ZipFile(io.BytesIO(transcript.render("docx"))) as archive:
        tags = etree.fromstring(archive.read(f"word/{part}.xml")).iter("{*}lang")
    return [{etree.QName(key).localname: it for key, it in tag.items()} for tag in tags]


def test_a_document_has_the_language_of_each_passage():
    texts = {"it": "Buon giorno a tutti quanti.", "zh": "你好。", "ar": "مرحبا."}
    mixed = Transcript(tuple(said(it, 0, language=code) for code, it in texts.items()), "it", 9)
    assert languages_in(mixed, "document") == [
        {"val": "it-IT"},
        {"val": "zh-CN", "eastAsia": "zh-CN"},
        {"val": "ar-EG", "bidi": "ar-EG"},
    ]
    assert [tag["val"] for tag in languages_in(mixed, "styles")] == ["it-IT"]
    translated = replace(mixed, options={"task": "translate"})
    assert languages_in(translated, "document") == [{"val": "en-US"}]


@pytest.mark.parametrize("language", [None, "und", "jw", "yue", "no such", "x-1", "zxx", "qaa"])
def test_a_document_is_the_same_whenever_it_is_written(language, monkeypatch):
    first = replace(TALK, language=language).render("docx")
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert replace(TALK, language=language).render("docx") == first
    assert all(
        "None" not in it["val"] for it in languages_in(replace(TALK, language=language), "document")
    )


def test_an_address_is_refused(cli):
    status, _, err = cli("convert", "memory://tapes/a.json")
    assert (status, "only local files" in err) == (1, True)
