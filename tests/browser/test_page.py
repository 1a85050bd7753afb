"""The page of `speech serve`."""

import asyncio
import threading
from dataclasses import replace

import docx
import soundfile
from playwright.sync_api import expect

from speech import Segment, Transcript, Word
from speech.formats.segments import Turn
from speech.serve.transcriber import Progress, Transcriber
from tests.browser.using import RIVER, answer_with, button, downloaded, lines, played, select
from tests.serving import eventually
from tests.sounds import RATE, spoken

MARKUP = "<img src=x onerror=alert(1)>"
DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    files.forEach(([name, data]) => dataTransfer.items.add(new File([new Uint8Array(data)], name)));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
STOP_AT = """(seconds) => {
    window.heard = 0;
    const timer = setInterval(() => {
        if (heard < seconds) return;
        clearInterval(timer);
        document.activeElement.click();
    }, 10);
}"""


def hear(page, seconds):
    eventually(lambda: page.evaluate("window.heard ?? 0") >= seconds)


def test_a_file_is_shown_played_and_downloaded(page, recognizer, stop_server):
    wanted = recognizer.transcribe(RIVER)
    with page.expect_response("**/page/files?*") as files:
        page.set_input_files("#file", RIVER)
    files.value.finished()
    expect(page.locator(".transcript")).to_contain_text(wanted.text)
    pixels = "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    assert page.eval_on_selector("canvas", pixels) > 100

    select(page, "slowly")
    page.keyboard.press("Control+Enter")
    expect(page.locator("audio")).to_have_js_property("ended", True)
    start = next(word.start for word in wanted.segments[0].words if "slowly" in word.word)
    assert abs(page.eval_on_selector("audio", "a => a.played.start(0)") - start) < 0.05

    stop_server.close()
    download = downloaded(page, "SRT")
    assert download.suggested_filename == "river.srt"
    assert download.path().read_text() == wanted.render("srt")
    page.set_input_files("#file", RIVER)
    expect(page.locator(".status").first).to_contain_text("The server cannot be reached")
    page.click("#listen")
    expect(page.locator("#wake-status")).to_contain_text("The server cannot be reached")


def test_the_playing_word_stays_in_view(page, monkeypatch):
    answer_with(monkeypatch, Transcript(lines(60, 0.02), "en", 1.2))
    page.set_input_files("#file", RIVER)
    page.locator(".downloads").scroll_into_view_if_needed()
    expect(page.get_by_text("line59")).not_to_be_in_viewport()
    page.eval_on_selector("audio", "a => { a.currentTime = 1.19 }")
    expect(page.get_by_text("line59")).to_be_in_viewport()
    assert played(page) == "line59"


def test_each_dropped_file_has_its_own_result_which_stays_text(page, monkeypatch):
    marked = Transcript((Segment((Word(MARKUP, 0, 1, 1),)),), "en", 1.0, ("it is cut off",))
    answer_with(monkeypatch, marked)
    page.evaluate(DROP, [[MARKUP, list(RIVER.read_bytes())]])
    expect(page.locator(".transcript")).to_contain_text(MARKUP)
    expect(page.locator("h3")).to_have_text(MARKUP)
    expect(page.locator("article .warning")).to_have_text("Warning: it is cut off")
    monkeypatch.undo()
    page.evaluate(DROP, [["bad.txt", [1, 2, 3]], ["river.ogg", list(RIVER.read_bytes())]])
    bad, good = (page.get_by_role("article", name=name) for name in ("bad.txt", "river.ogg"))
    expect(good).to_contain_text("slowly")
    expect(bad.locator(".failed")).to_contain_text("it is not in an audio")
    assert bad.locator(".transcript").count() == 0
    assert page.locator(".failed:not(:empty)").count() == 1
    assert page.locator("img").count() == 0
    button(bad, "Remove").press("Enter")
    expect(good.locator("h3")).to_be_focused()


def test_speakers_are_named_in_the_page_and_in_its_downloads(page, monkeypatch):
    labels = ["Speaker 1", "Speaker 2", "Speaker 1"]
    said = [replace(line, speaker=label) for line, label in zip(lines(3, 0.8), labels, strict=True)]
    turns = tuple(Turn(line.start, line.end, line.speaker) for line in said)
    asked = answer_with(monkeypatch, Transcript(tuple(said), "en", 2.4, turns=turns))
    page.select_option("#speakers", "2")
    page.set_input_files("#file", RIVER)
    name = f"Zoë {MARKUP}"
    page.get_by_label("Name of speaker 1").fill(name)
    expect(page.locator(".line").last).to_have_attribute("data-speaker", name)
    assert [options.speakers.count for options in asked] == [2]
    assert page.locator("img").count() == 0
    with downloaded(page, "DOCX").path().open("rb") as file:
        assert docx.Document(file).paragraphs[2].text == f"{name} [00:00:01] line2"
    assert downloaded(page, "MD").path().read_text("utf-8").startswith("**Zoë \\<img")
    rows = [row.split() for row in downloaded(page, "RTTM").path().read_text("utf-8").splitlines()]
    assert [(row[1], row[7][:3]) for row in rows] == [
        ("river", who) for who in ("Zoë", "Spe", "Zoë")
    ]


def test_what_the_browser_cannot_play_is_not_offered(page, tmp_path):
    soundfile.write(tmp_path / "river.au", spoken("river"), RATE)
    page.set_input_files("#file", tmp_path / "river.au")
    expect(page.locator("article .warning")).to_contain_text("cannot play")
    expect(page.locator(".transcript")).to_contain_text("slowly")
    expect(page.locator("audio")).to_be_hidden()


def test_text_comes_with_the_progress_and_cancel_stops_the_work(page, monkeypatch):
    stopped = threading.Event()

    async def follow(self, upload, options):
        try:
            yield lines(1, 1)[0]
            yield Progress(30, 120)
            await asyncio.Event().wait()
        finally:
            stopped.set()

    monkeypatch.setattr(Transcriber, "follow", follow)
    page.set_input_files("#file", RIVER)
    expect(page.locator(".status")).to_contain_text("0:30 of 2:00")
    expect(page.locator("progress")).to_have_js_property("value", 0.25)
    expect(page.locator(".preview")).to_contain_text("line0")
    button(page, "Cancel").press("Enter")
    assert stopped.wait(60)
    expect(page.locator(".status")).to_have_text("Cancelled.")
    monkeypatch.undo()
    page.keyboard.press("Enter")  # on Retry
    expect(page.locator(".transcript")).to_contain_text("slowly")
    expect(page.locator("article")).not_to_contain_text("line0")


def test_a_recording_outlives_a_failed_upload(page):
    page.fill("#key", "")
    page.press("#record", "Enter")
    expect(page.locator("#record")).to_have_text("Stop")
    page.evaluate(DROP, [["other.txt", [1]]])
    expect(page.locator(".failed")).to_contain_text("API key")
    expect(page.locator("#record-status")).to_have_text("Recording…")
    hear(page, 5)
    page.keyboard.press("Enter")
    recording = page.get_by_role("article", name="recording-1.wav")
    expect(recording.locator(".failed")).to_contain_text("API key")
    assert soundfile.info(downloaded(page, "Save audio").path()).duration >= 5
    page.fill("#key", "secret")
    button(recording, "Retry").click()
    expect(recording).to_contain_text("turn on the light", ignore_case=True)


def test_a_typed_phrase_wakes_and_stop_keeps_the_command(page):
    page.fill("#phrase", "42")
    page.click("#listen")
    expect(page.locator("#wake-status")).to_contain_text("cannot tell how")
    page.fill("#phrase", "hey kitchen")
    # The microphone ends with the command's last word, before any pause could end the command.
    page.evaluate(STOP_AT, 1.15 + len(spoken("wake-and-command")) / RATE)
    page.press("#listen", "Enter")
    expect(page.locator("#events .wake")).to_contain_text("hey kitchen")
    expect(page.locator("#events .command")).to_contain_text("on the light")
    expect(page.locator("#listen")).to_have_text("Listen")
    expect(page.locator("#listen")).to_be_focused()


def test_captions_appear_while_the_microphone_is_on_and_are_saved(page):
    page.press("#caption", "Enter")
    expect(page.locator(".captions")).to_contain_text("on the light")
    page.keyboard.press("Enter")
    expect(page.locator("#caption")).to_have_text("Start")
    assert "on the light" in downloaded(page, "TXT").path().read_text()
