"""The page in headless Chromium. With SPEECH_SCREENSHOTS=DIR, pictures of it are saved."""

import asyncio
import contextlib
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import docx
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from speech import Segment, Transcript, Word
from speech.formats.segments import Turn
from speech.serve.transcriber import Progress, Transcriber
from tests.serving import eventually, serving
from tests.sounds import DATA, RATE, spoken
from tests.test_listener import scene

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "<img src=x onerror=alert(1)>"
RIVER = DATA / "river.ogg"
DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    files.forEach(([name, data]) => dataTransfer.items.add(new File([new Uint8Array(data)], name)));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
# Counts the seconds of audio that the microphone has given, which a busy machine delays.
COUNT_AUDIO = """window.AudioWorkletNode = class extends AudioWorkletNode {
    constructor(context, ...rest) {
        super(context, ...rest);
        window.heard = 0;
        const count = ({data}) => { heard += data.length / context.sampleRate };
        this.port.addEventListener("message", count);
    }
}"""
STOP_AT = """(seconds) => {
    window.heard = 0;
    const timer = setInterval(() => {
        if (heard < seconds) return;
        clearInterval(timer);
        document.activeElement.click();
    }, 10);
}"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("microphone") / "said.wav"
    soundfile.write(microphone, scene(1, "wake-and-command", 2), RATE)
    flags = ["use-fake-ui-for-media-stream", "use-fake-device-for-media-stream", "disable-quic"]
    flags += [f"use-file-for-fake-audio-capture={microphone}", "disable-gpu"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=[f"--{f}" for f in flags])


@pytest.fixture
def stop_server():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def page(browser, recognizer, stop_server, request):
    server = stop_server.enter_context(serving(recognizer._engine, key="secret"))
    page, faults = browser.new_page(viewport={"width": 920, "height": 640}), []
    own = (server.url, f"blob:{server.url}", "data:")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
    page.add_init_script(COUNT_AUDIO)
    page.goto(server.url)
    page.fill("#key", "secret ")
    yield page
    for width in (920, 360):
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        if folder := os.environ.get("SPEECH_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}-{width}.png"), full_page=True)
    page.close()
    assert not faults


def answer_with(monkeypatch, transcript):
    """Returns a list that gains the options of each request."""
    asked = []

    async def follow(self, upload, options):
        asked.append(options)
        yield transcript

    monkeypatch.setattr(Transcriber, "follow", follow)
    return asked


def lines(count, each_s):
    spans = [(index * each_s, (index + 1) * each_s) for index in range(count)]
    return tuple(Segment((Word(f" line{i}", *span, 1.0),)) for i, span in enumerate(spans))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value


def hear(page, seconds):
    eventually(lambda: page.evaluate("window.heard ?? 0") >= seconds)


def test_a_file_is_shown_played_and_downloaded(page, recognizer, stop_server):
    wanted = recognizer.transcribe(RIVER)
    with page.expect_response("**/page/files") as files:
        page.set_input_files("#file", RIVER)
    files.value.finished()
    expect(page.locator(".transcript")).to_contain_text(wanted.text)
    pixels = "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    assert page.eval_on_selector("canvas", pixels) > 100

    page.eval_on_selector("audio", "a => { a.onseeking = () => { window.sought = a.currentTime } }")
    button(page, "slowly").click()
    expect(page.locator("audio")).to_have_js_property("ended", True)
    start = next(word.start for word in wanted.segments[0].words if "slowly" in word.word)
    assert page.evaluate("sought") == pytest.approx(start, abs=0.05)

    stop_server.close()
    download = downloaded(page, "SRT")
    assert download.suggested_filename == "river.srt"
    assert download.path().read_text() == wanted.render("srt")
    page.set_input_files("#file", RIVER)
    expect(page.locator(".status").first).to_contain_text("The server cannot be reached")
    page.click("#listen")
    expect(page.locator("#wake-status")).to_contain_text("The server cannot be reached")


def test_the_keyboard_moves_plays_copies_and_leaves(page, monkeypatch):
    answer_with(monkeypatch, Transcript(lines(3, 1), "en", 3.0))
    page.set_input_files("#file", RIVER)
    button(page, "line0").focus()
    for key, reached in [("ArrowRight", 1), ("ArrowDown", 2), ("Home", 0), ("End", 2)]:
        page.keyboard.press(key)
        expect(button(page, f"line{reached}")).to_be_focused()
    page.keyboard.press("Enter")
    assert page.eval_on_selector("audio", "a => a.currentTime") >= 2
    page.evaluate("getSelection().selectAllChildren(document.activeElement)")
    page.keyboard.press("ControlOrMeta+C")
    page.keyboard.press("Tab")
    expect(page.locator(".downloads button").first).to_be_focused()
    page.fill("#phrase", "")
    page.keyboard.press("ControlOrMeta+V")
    expect(page.locator("#phrase")).to_have_value("line2")


def test_the_playing_word_stays_in_view(page, monkeypatch):
    answer_with(monkeypatch, Transcript(lines(60, 0.02), "en", 1.2))
    page.set_input_files("#file", RIVER)
    expect(button(page, "line59")).not_to_be_in_viewport()
    button(page, "line0").click()
    page.eval_on_selector("audio", "a => { a.pause(); a.currentTime = 1.19 }")
    expect(page.locator(".playing")).to_have_text("line59")
    expect(page.locator(".playing")).to_be_in_viewport()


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
    expect(bad.locator(".transcript")).to_be_empty()
    assert page.locator(".failed").count() == 1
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
    page.get_by_label("Name of Speaker 1").fill(name)
    expect(page.locator(".speaker")).to_have_text([name, "Speaker 2", name])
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
    assert button(page, "slowly").count() == 0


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
    expect(page.locator(".transcript")).to_contain_text("line0")
    button(page, "Cancel").press("Enter")
    assert stopped.wait(60)
    expect(page.locator(".status")).to_have_text("Cancelled.")
    monkeypatch.undo()
    page.keyboard.press("Enter")  # on Retry
    expect(page.locator(".transcript")).to_contain_text("slowly")
    expect(page.locator(".transcript")).not_to_contain_text("line0")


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
