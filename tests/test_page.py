"""The page in headless Chromium. With SPEECH_SCREENSHOTS=DIR, pictures of it are saved."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from tests.serving import serving, wake_streams_end
from tests.sounds import DATA, RATE
from tests.test_listener import scene

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "<img src=x onerror=alert(1)>"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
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
def page(browser, recognizer, request):
    with serving(recognizer._engine, key="secret") as server:
        page, faults = browser.new_page(viewport={"width": 920, "height": 640}), []
        own = (server.url, f"blob:{server.url}", "data:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(server.url)
        page.fill("#key", "secret")
        yield page
        if folder := os.environ.get("SPEECH_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
        page.close()
    assert not faults


def test_a_file_is_shown_played_and_downloaded(page, recognizer):
    wanted = recognizer.transcribe(DATA / "river.ogg")
    page.set_input_files("#file", DATA / "river.ogg")
    expect(page.locator("#transcript")).to_contain_text(wanted.text)
    pixels = "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    assert page.eval_on_selector("#spectrogram", pixels) > 100

    page.evaluate("player.onseeking = () => { window.sought = player.currentTime }")
    page.get_by_role("button", name="slowly").click()
    expect(page.locator("#player")).to_have_js_property("ended", True)
    start = next(word.start for word in wanted.segments[0].words if "slowly" in word.word)
    assert page.evaluate("sought") == pytest.approx(start, abs=0.05)

    with page.expect_download() as download:
        page.get_by_role("link", name="SRT").click()
    assert download.value.suggested_filename == "river.srt"
    assert download.value.path().read_text() == wanted.render("srt")


def test_names_and_words_stay_text(page, recognizer, monkeypatch):
    read = recognizer._engine.decode

    def with_markup(*arguments):
        return [
            replace(reading, words=[*reading.words[:-1], replace(reading.words[-1], word=MARKUP)])
            for reading in read(*arguments)
        ]

    monkeypatch.setattr(recognizer._engine, "decode", with_markup)
    page.evaluate(DROP, [MARKUP, list((DATA / "river.ogg").read_bytes())])
    expect(page.locator("#transcript")).to_contain_text(MARKUP)
    expect(page.locator("#name")).to_have_text(MARKUP)
    page.evaluate(DROP, [MARKUP, [1, 2, 3]])
    expect(page.locator("#status")).to_contain_text(f"{MARKUP}: the upload: it is not in an audio")
    assert page.locator("img").count() == 0


def test_a_recording_is_transcribed(page):
    page.click("#record")
    expect(page.locator("#record")).to_have_text("Stop")
    page.wait_for_timeout(6000)
    page.click("#record")
    expect(page.locator("#transcript")).to_contain_text("turn on the light", ignore_case=True)


def test_a_typed_phrase_wakes(page, server):
    page.fill("#phrase", "42")
    page.click("#listen")
    expect(page.locator("#wake-status")).to_contain_text("cannot tell how")
    page.fill("#phrase", "hey kitchen")
    page.click("#listen")
    expect(page.locator("#events .wake").first).to_contain_text("hey kitchen")
    expect(page.locator("#events .command").first).to_contain_text("on the light")
    page.click("#listen")
    wake_streams_end(server)
