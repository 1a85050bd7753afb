import json
import re
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
import soundfile

import speech
from speech.formats.estimates import spread
from speech.formats.subtitles import read_subtitles
from speech.formats.writers import ASS_HEADER, ass_event, timing
from tests.sounds import DATA, RATE, TEXTS, joined, noise, silence, spoken

ABSENT = "Nobody ever mentioned those purple elephants."
GERMAN = (
    "Guten Morgen. Ich wohne in Berlin, und ich habe heute keine Zeit. Das Wetter ist sehr gut."
)


@pytest.fixture(scope="module")
def base():
    """While this is held, the commands share its weights."""
    return speech.load("base", device="cpu")


@pytest.fixture
def align(base, cli, tmp_path):
    def run(audio, text, *flags):
        soundfile.write(tmp_path / "in.wav", audio, RATE)
        (tmp_path / "in.txt").write_text(text, "utf-16")
        return cli("align", "in.wav", "in.txt", "--device", "cpu", "--model", "base", *flags)

    return run


@pytest.mark.parametrize(("model", "within_s"), [("base", 0.15), ("birnn-en", 0.15), ("tiny", 0.3)])
def test_text_that_is_absent_is_flagged_and_speech_that_is_unwritten_passed(align, model, within_s):
    audio, spans = joined(*TEXTS)
    said = list(TEXTS.values())
    written = [said[0], ABSENT, *said[1:3], said[4]]
    status, out, err = align(audio, "\n".join(written), "-f", "json", "--model", model)
    segments = json.loads(out)["segments"]
    assert (status, [s["text"].strip() for s in segments]) == (0, written)
    assert ABSENT in err
    assert segments[0]["end"] <= segments[1]["start"] < segments[1]["end"] <= segments[2]["start"]
    assert all(word["missing"] for word in segments.pop(1)["words"])
    assert not any(word["missing"] for s in segments for word in s["words"])
    times = [(s["start"], s["end"]) for s in segments]
    np.testing.assert_allclose(times, spans[:3] + spans[4:], atol=within_s)


def test_every_word_is_in_every_format_unless_the_missing_are_omitted(align, tmp_path):
    audio, _ = joined("river", "train")
    text = f"Ann Lee (00:01): {TEXTS['river']} [She laughs]\n{ABSENT}\nTom: {TEXTS['train']}"
    status, _, err = align(audio, text, "-f", "all", "-o", "out")
    assert (status, re.findall("not heard .* s: (.*)", err)) == (0, [ABSENT])
    out = {path.suffix: path.read_text() for path in (tmp_path / "out").glob("[!.]*")}
    found = [
        out[".txt"],
        json.loads(out[".json"])["text"],
        " ".join(row.split("\t")[2] for row in out[".tsv"].splitlines()[1:]),
        *(" ".join(read_subtitles(out[kind]).lines) for kind in (".srt", ".vtt")),
    ]
    assert [each.split() for each in found] == [text.split()] * 5
    omitted = align(audio, text, "-f", "txt", "--omit-missing")[1]
    assert omitted.split() == text.replace(ABSENT, "").split()


@pytest.mark.parametrize(("header", "mark"), [("", ","), ("WEBVTT\n\nNOTE kept\n\n", ".")])
def test_keeping_cues_mends_an_offset_a_drift_and_a_cut_scene(align, header, mark):
    audio, spans = joined("river", "train", "letter")
    texts = [
        "- <i>A small boat was moving\nslowly down the river.</i>",
        "[music]",
        f"- {TEXTS['train']}",
        ABSENT,
        f"ANN: {TEXTS['letter']}",
    ]
    clocks = (f"00:0{n}:00{mark}000 --> 00:0{n}:02{mark}000" for n in range(1, 6))
    old = header + "".join(f"7\n{c} line:0\n{t}\n\n" for c, t in zip(clocks, texts, strict=True))
    status, out, _ = align(audio, old, "--keep-cues")
    assert (status, re.sub(r"\d\d+", "", out)) == (0, re.sub(r"\d\d+", "", old))
    times = [(cue.start, cue.end) for cue in read_subtitles(out).cues]
    np.testing.assert_allclose(times[::2], spans, atol=0.15)
    assert (np.diff(np.ravel(times)) >= 0).all()
    assert ABSENT not in align(audio, old, "--keep-cues", "--omit-missing")[1]


@pytest.mark.parametrize("language", [None, "German"])
def test_another_language_is_aligned_whether_named_or_not(base, language):
    audio, [span] = joined("german")
    result = base.align(audio, GERMAN, sample_rate=RATE, language=language)
    assert (result.text, result.language) == (GERMAN, "de")
    assert sum(word.missing for segment in result.segments for word in segment.words) <= 1
    np.testing.assert_allclose((result.segments[0].start, result.segments[-1].end), span, atol=0.3)


def test_a_label_that_is_read_out_is_timed(base):
    text = TEXTS["letter"].replace("Please remember to", "Please: remember to")
    words = base.align(DATA / "letter.ogg", text).segments[0].words
    assert words[0].probability > 0.5
    assert words[0].end - words[0].start > 0.2


def test_the_api_reports_progress_stops_and_explains_a_path_given_as_text(base):
    done, cancel = [], threading.Event()
    result = base.align(DATA / "river.ogg", TEXTS["river"], progress=lambda s, _: done.append(s))
    assert done[-1] == pytest.approx(result.duration, abs=0.01)
    cancel.set()
    with pytest.raises(CancelledError):
        base.align(DATA / "river.ogg", TEXTS["river"], cancel=cancel)
    with pytest.raises(speech.SpeechError, match="pass a Path"):
        base.align(DATA / "river.ogg", str(DATA / "texts.json"))
    with pytest.raises(speech.AudioError, match=r"^absent\.wav: No such"):
        base.align("absent.wav", GERMAN, language="de")


@pytest.mark.parametrize(
    ("audio", "text", "flags", "cause"),
    [
        (silence(1), " ... [music]", [], "has no words"),
        (silence(0), "Some words", [], "in.txt is not what is said"),
        (noise(3), "Some words", [], "in.txt is not what is said"),
        (spoken("river"), "A report shows that the revenue grew", [], "is not what is said"),
        (spoken("german"), "Niemand hat je lila Elefanten erwähnt.", [], "(heard as de)"),
        (spoken("river"), "A small boat", ["--keep-cues"], "has no cues to keep"),
        (spoken("river"), "A small boat", ["--language", "xx"], "has no language"),
        (spoken("river"), "A small boat", ["-o", ".", "-f", "txt"], "would replace an input"),
    ],
)
def test_what_cannot_be_aligned_says_why(align, audio, text, flags, cause):
    status, out, err = align(audio, text, *flags)
    assert (status, out) == (1, "")
    assert cause in err


@pytest.mark.parametrize("kind", ["txt", "docx"])
def test_the_labels_of_a_corrected_text_become_speakers(base, cli, tmp_path, kind):
    audio, spans = joined("river", "train", "letter")
    soundfile.write("in.wav", audio, RATE)
    lines = {"Ann Lee": f"Um, {TEXTS['river']}", "Bo": f"{TEXTS['train']} {TEXTS['letter']}"}
    segments = (speech.Segment(spread(it, 0, 1), speaker=name) for name, it in lines.items())
    content = speech.Transcript(tuple(segments), "en", 1).render(kind)
    (tmp_path / f"in.{kind}").write_bytes(content if kind == "docx" else content.encode())
    (tmp_path / "terms").write_text("boat => barge")
    flags = "--model", "base", "--clean", "--glossary", "terms", "-f", "json", "-f", "rttm"
    assert cli("align", "in.wav", f"in.{kind}", *flags, "-o", "out")[0] == 0
    found = json.loads((tmp_path / "out/in.json").read_text())
    assert [(it["speaker"], it["text"].strip()) for it in found["segments"]] == [
        ("Ann Lee", TEXTS["river"].replace("boat", "barge")),
        ("Bo", TEXTS["train"]),
        ("Bo", TEXTS["letter"]),
    ]
    np.testing.assert_allclose(
        [turn["end"] for turn in found["turns"]], np.array(spans)[:, 1], atol=0.15
    )
    assert cli("convert", "out/in.json", "-f", "rttm")[1] == (tmp_path / "out/in.rttm").read_text()


def subrip(cues):
    return "".join(f"1\n{timing(a, b, 'srt')}\n{text}\n\n" for a, b, text in cues)


@pytest.mark.parametrize("wrong", ["order", "time"])
def test_cues_out_of_order_are_retimed_where_they_stand(base, wrong):
    audio, spans = joined(*TEXTS)
    cues = [
        (a * 1.04 + 4, b * 1.04 + 4, t) for (a, b), t in zip(spans, TEXTS.values(), strict=True)
    ]
    if wrong == "order":
        cues, spans = ([it[0], *it[2:], it[1]] for it in (cues, spans))
    else:
        cues[1] = (600, 603, cues[1][2])
    result = base.align(audio, subrip(cues), sample_rate=RATE, keep_cues=True, omit_missing=True)
    found = read_subtitles(result.render("srt")).cues
    assert (result.warnings, [cue.lines[0] for cue in found]) == ((), [cue[2] for cue in cues])
    np.testing.assert_allclose([cue.start for cue in found], np.array(spans)[:, 0], atol=0.15)


def test_ass_is_retimed_with_its_styles_and_layers(align):
    audio, spans = joined("river", "train")
    events = (
        ass_event(9, 11, "Ann", r"{\i1}" + TEXTS["river"]),
        ass_event(9, 11, "Ann", r"{\blur3}" + TEXTS["river"]),
        ass_event(14, 16, "Bo", TEXTS["train"].replace(" ", r"\N", 1)),
    )
    old = ASS_HEADER + "".join(events)
    status, out, err = align(audio, old, "--keep-cues")
    assert (status, err, re.sub(r"0:00:[\d.]+", "", out)) == (
        0,
        "",
        re.sub(r"0:00:[\d.]+", "", old),
    )
    starts = [cue.start for cue in read_subtitles(out).cues]
    np.testing.assert_allclose(starts, [spans[0][0], spans[0][0], spans[1][0]], atol=0.15)
    assert align(audio, old, "-f", "txt")[1] == f"Ann: {TEXTS['river']}\nBo: {TEXTS['train']}\n"


def test_subtitles_in_another_language_are_timed_by_the_speech(align):
    audio, spans = joined(*TEXTS)
    german = [f"{number}. Das Wetter ist heute wirklich sehr gut." for number in range(len(spans))]
    cues = [(a * 1.04 + 4, b * 1.04 + 4, t) for (a, b), t in zip(spans, german, strict=True)]
    status, out, err = align(
        audio, subrip(cues), "--keep-cues", "--omit-missing", "--language", "en"
    )
    found = read_subtitles(out).cues
    assert (status, [cue.lines[0] for cue in found], "another language" in err) == (0, german, True)
    np.testing.assert_allclose([cue.start for cue in found], np.array(spans)[:, 0], atol=0.25)
    status, out, err = align(audio, subrip((a, b, ABSENT) for a, b, _ in cues), "--keep-cues")
    assert (status, out, "is not what is said" in err) == (1, "", True)
