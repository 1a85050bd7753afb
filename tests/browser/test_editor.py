"""The editor, in the page of `speech edit`."""

import json
import random
from pathlib import Path

import docx
import pytest
from playwright.sync_api import expect

from speech import Segment, Transcript, Word
from speech.formats.json_reader import read_transcript
from speech.formats.transcript import EVERY_FORMAT
from tests.browser.using import button, downloaded, lines, played, saved, select, type_over
from tests.editing import conversation, editing
from tests.serving import eventually


@pytest.fixture
def path(tmp_path):
    return conversation(tmp_path)


@pytest.fixture
def page(path, stop_server, open_tab, recognizer):
    page = open_tab(stop_server.enter_context(editing(path, recognizer)).address)
    expect(page.locator(".transcript")).to_be_focused()
    return page


def stored(page, path):
    saved(page)
    return read_transcript(path)


def said(page, path):
    return [(it.speaker, it.text) for it in stored(page, path).segments]


def timed(transcript):
    return [(it.word, it.start, it.end) for one in transcript.segments for it in one.words]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def audio(page, name):
    return page.eval_on_selector("audio", f"a => a.{name}")


def test_the_keyboard_alone_goes_through_the_marks_and_corrects_them(page, path):
    before = timed(read_transcript(path))
    expect(page.locator(".left")).to_have_text("3 to check")
    press(page, "F8")
    assert page.evaluate("String(getSelection())") == "goat"
    page.keyboard.type("boat")
    eventually(lambda: audio(page, "currentTime") > 0.5 and audio(page, "paused"))
    assert audio(page, "currentTime") < 2.5  # it stopped soon after the word
    press(page, "Shift+F8", "F9")  # round the end, to "apple"
    expect(page.locator(".left")).to_have_text("1 to check")
    after = stored(page, path)
    assert timed(after) == [(word.replace("goat", "boat"), *times) for word, *times in before]

    (gap,) = after.untranscribed
    assert gap.start - 1.1 < audio(page, "currentTime") < gap.end + 1.1
    page.keyboard.type("Our train leaves.")
    expect(page.locator(".left")).to_have_text("Nothing to check")
    after = stored(page, path)
    assert (after.segments[1].speaker, after.segments[1].text) == ("Bo", "Our train leaves.")
    assert gap.start - 0.3 < after.segments[1].start < after.segments[1].end < gap.end + 0.3
    assert not after.untranscribed
    with page.expect_download() as download:
        press(page, "Tab", "Enter")
    assert download.value.path().read_text() == after.render("txt")


def test_playback_keys_work_while_typing(page, path):
    select(page, "slowly")
    press(page, "Control+Enter", "F3", "F3")
    page.keyboard.type("gent")
    assert (audio(page, "paused"), audio(page, "playbackRate")) == (False, 0.5)
    press(page, "F4", "Escape")
    assert (audio(page, "paused"), audio(page, "playbackRate")) == (True, 0.75)
    at = audio(page, "currentTime")
    press(page, "F2", "F2", "F1")
    assert audio(page, "currentTime") == pytest.approx(min(at + 6, audio(page, "duration")) - 3)
    page.keyboard.type("ly")
    assert "moving gently down" in stored(page, path).text
    page.get_by_text("gently").click(position={"x": -40, "y": 10}, force=True)  # on its time
    press(page, "Escape")
    eventually(lambda: played(page) in ("A", "small"))


def test_words_that_the_model_skipped_are_aligned(page, path):
    """Their time was given to the next word, so no estimate could find them."""
    content = json.loads(path.read_text())
    words = content["segments"][0]["words"]
    lost, words[3:5] = words[3:5], []
    words[3]["start"] = lost[0]["start"]
    content["segments"][0]["text"] = "".join(word["word"] for word in words)
    path.write_text(json.dumps(content))
    page.reload()
    select(page, "slowly")
    press(page, "ArrowLeft")
    page.keyboard.type("was moving ")
    saved(page)
    eventually(lambda: "unaligned" not in path.read_text())
    found = read_transcript(path).segments[0].words
    assert [it.word for it in found[3:5]] == [" was", " moving"]
    assert [it.start for it in found[3:5]] == pytest.approx([it["start"] for it in lost], abs=0.15)
    assert found[5].start == pytest.approx(lost[1]["end"], abs=0.15)
    assert timed(read_transcript(path))[:2] == [tuple(it.values())[:3] for it in words[:2]]


def test_turns_are_split_given_joined_merged_and_undone(page, path):
    first = read_transcript(path)
    second = first.segments[1].text
    select(page, "slowly")
    press(page, "ArrowLeft", "Enter", "Control+2")
    wanted = [("Ann", "A small goat was moving"), ("Bo", "slowly down the river."), ("Bo", second)]
    assert said(page, path) == wanted
    split = read_transcript(path)
    assert [it.speaker for it in split.turns if it.start == split.segments[1].start] == ["Bo"]
    press(page, "Home", "Backspace")
    assert stored(page, path).segments == first.segments

    select(page, "small goat")
    press(page, "Control+2")
    assert [it[0] for it in said(page, path)] == ["Ann", "Bo", "Ann", "Bo"]
    page.get_by_label("Name of speaker 2").fill("Ann")
    press(page, "Enter")
    merged = stored(page, path)
    assert {it.speaker for it in (*merged.segments, *merged.turns)} == {"Ann"}
    assert timed(merged) == timed(first)
    press(page, *["Control+z"] * 5)
    assert stored(page, path) == first
    press(page, "Control+Shift+z", "Control+y")
    assert said(page, path) == wanted


def test_replaced_words_are_in_every_download(page, path):
    press(page, "Control+f")
    page.keyboard.type("the")
    count = read_transcript(path).text.lower().split().count("the")
    expect(page.locator("output")).to_have_text(f"1 of {count}")
    press(page, "Tab")
    page.keyboard.type("<b>$&")
    press(page, "Enter")
    assert stored(page, path).text.count("<b>$&") == 1
    press(page, "Tab", "Tab", "Tab", "Enter", "Escape")
    corrected = stored(page, path)
    assert corrected.text.count("<b>$&") == count
    assert page.locator("b").count() == 0
    for kind in EVERY_FORMAT:
        file = downloaded(page, kind.upper()).path()
        if kind == "docx":
            with file.open("rb") as opened:
                assert "<b>$& river" in docx.Document(opened).paragraphs[0].text
        else:
            assert file.read_text("utf-8") == corrected.render(kind, name="talk")


def test_an_input_method_and_the_clipboard_type_too(page, path):
    select(page, "goat")
    keyboard = page.context.new_cdp_session(page)
    keyboard.send(
        "Input.imeSetComposition", {"text": "ふね", "selectionStart": 2, "selectionEnd": 2}
    )
    keyboard.send("Input.insertText", {"text": "船"})
    select(page, "slowly ")
    press(page, "ControlOrMeta+x", "Home", "ControlOrMeta+v")
    assert said(page, path)[0] == ("Ann", "slowly A small 船 was moving down the river.")


def test_a_change_outlives_the_server_and_then_a_second_tab(
    page, path, stop_server, open_tab, recognizer
):
    port = int(page.url.split(":")[2].split("/")[0])
    stop_server.close()
    type_over(page, "goat", "boat")
    expect(page.locator(".fault")).to_contain_text("cannot be reached")
    assert "boat" in downloaded(page, "JSON").path().read_text()
    page.close()
    address = stop_server.enter_context(editing(path, recognizer, port)).address
    page, other = open_tab(address), open_tab(address)
    expect(other.locator(".transcript")).to_contain_text("small boat")
    type_over(page, "small", "large")
    assert "large boat" in stored(page, path).text
    type_over(other, "river", "stream")
    expect(other.locator(".fault")).to_contain_text("another tab")
    assert "large boat was moving slowly down the river" in read_transcript(path).text
    expect(button(other, "JSON")).to_be_visible()


def test_fillers_stay_left_out_and_marks_suit_the_model(page, path):
    words = Word(" So", 0, 1, 0.6), Word(" um", 1, 2, 1, omitted=True), Word(" no", 2, 3, 1)
    segments = Segment(words, model="granite"), Segment((Word(" Fine", 4, 5, 0.6),), model="base")
    path.write_text(Transcript(segments, "en", 12.0).render("json"))
    page.reload()
    expect(page.locator("mark")).to_have_text(["So"])
    type_over(page, "no", "yes")
    assert stored(page, path).segments[0].words == (*words[:2], Word(" yes", 2, 3, 1))


def test_a_long_text_is_edited_beyond_what_is_drawn(page, path):
    path.write_text(Transcript(lines(600, 0.01), "en", 12.0).render("json"))
    page.reload()
    expect(page.locator(".transcript")).to_be_focused()
    press(page, "Control+End", "!", "Control+Home", "Control+f")
    page.keyboard.type("line320")
    press(page, "Escape")
    expect(page.get_by_text("line320")).to_be_in_viewport()
    press(page, "Home", "Backspace", "Home", *["ArrowUp"] * 45, "?")
    texts = [it.text for it in stored(page, path).segments]
    assert (texts[274], texts[319], texts[-1]) == ("?line274", "line319 line320", "line599!")
    press(page, "Control+a", "x")
    assert stored(page, path).text == "x"
    press(page, "Control+z")
    assert [it.text for it in stored(page, path).segments] == texts
    assert page.locator(".line").all_text_contents() == texts


def test_any_typing_gives_its_text_and_sound_times(page, path):
    typed = ["", "", " ", "\n", "x", "boat ", ", ", "-", "東京", "😀", "é", "a\nb c", "…", "\u00a0"]
    chance = random.Random(0)
    runs = [
        [
            [chance.random(), chance.choice([0, 0, 1, 3, 30]), chance.choice(typed)]
            for _ in range(12)
        ]
        for _ in range(150)
    ]
    script = (Path(__file__).parent / "typing.js").read_text()
    for result in page.evaluate(script, [path.read_text(), runs]):
        path.write_text(result["json"])
        transcript = read_transcript(path)
        shown = [line.split() for line in result["shown"].split("\n") if line.strip()]
        assert [it.text.split() for it in transcript.segments] == shown
        assert "".join(result["shown"].split()) == "".join(result["wanted"].split())
        for segment in transcript.segments:
            starts = [word.start for word in segment.words]
            assert starts == sorted(starts)
            assert segment.end <= transcript.duration
