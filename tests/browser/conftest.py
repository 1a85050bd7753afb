"""Headless Chromium. With SPEECH_SCREENSHOTS=DIR, pictures of each test's pages are saved."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from tests.serving import serving
from tests.sounds import RATE
from tests.test_listener import scene

# Counts the seconds of audio that the microphone has given, which a busy machine delays.
COUNT_AUDIO = """window.AudioWorkletNode = class extends AudioWorkletNode {
    constructor(context, ...rest) {
        super(context, ...rest);
        window.heard = 0;
        const count = ({data}) => { heard += data.length / context.sampleRate };
        this.port.addEventListener("message", count);
    }
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    microphone = tmp_path_factory.mktemp("microphone") / "said.wav"
    soundfile.write(microphone, scene(1, "wake-and-command", 2), RATE)
    flags = ["use-fake-ui-for-media-stream", "use-fake-device-for-media-stream", "disable-quic"]
    flags += [f"use-file-for-fake-audio-capture={microphone}", "disable-gpu"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[f"--{f}" for f in flags])


@pytest.fixture
def open_tab(browser, request):
    """Tabs that share their storage. None may throw, load from outside, or scroll sideways."""
    context, faults = browser.new_context(viewport={"width": 920, "height": 640}), []
    context.add_init_script(COUNT_AUDIO)

    def opened(url):
        page, site = context.new_page(), "/".join(url.split("/")[:3])
        own = (site, f"blob:{site}", "data:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(url)
        return page

    yield opened
    for page in context.pages[-1:]:
        for width in (920, 360):
            page.set_viewport_size({"width": width, "height": 640})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            if folder := os.environ.get("SPEECH_SCREENSHOTS"):
                path = Path(folder, f"{request.node.name}-{width}.png")
                page.screenshot(path=path, full_page=True)
    context.close()
    assert not faults


@pytest.fixture
def stop_server():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def page(stop_server, open_tab, recognizer):
    """That of `speech serve`."""
    page = open_tab(stop_server.enter_context(serving(recognizer._engine, key="secret")).url)
    page.fill("#key", "secret ")
    return page
