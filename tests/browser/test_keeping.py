"""The page of `speech serve` loses nothing when it is reloaded or closed."""

import asyncio
import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from speech import Transcript
from speech.serve.transcriber import Progress, Transcriber
from tests.browser.using import (
    RIVER,
    answer_with,
    button,
    downloaded,
    lines,
    saved,
    type_over,
    warns_on_leaving,
)


@pytest.fixture
def card(page, monkeypatch):
    """The page with a transcript of two speakers."""
    said = [replace(it, speaker=f"Speaker {n + 1}") for n, it in enumerate(lines(2, 1))]
    answer_with(monkeypatch, Transcript(tuple(said), "en", 2.0))
    page.set_input_files("#file", RIVER)
    expect(page.locator(".status")).to_contain_text("of audio in")
    saved(page)
    return page


def test_a_corrected_transcript_stays_until_it_is_removed(card, open_tab):
    assert not warns_on_leaving(card)
    card.get_by_label("Name of speaker 2").fill("Zoë")
    type_over(card, "line0", "Hello")
    card.close()  # with the last letter still unsaved
    page = open_tab(card.url)
    page.fill("#key", "secret")
    expect(page.locator(".line")).to_have_text(["Hello", "line1"])
    assert downloaded(page, "TXT").path().read_text("utf-8") == "Speaker 1: Hello\nZoë: line1\n"
    expect(page.locator("audio")).to_have_js_property("readyState", 4)

    page.once("dialog", lambda asked: asked.dismiss())
    button(page, "Remove").click()
    page.reload()
    page.once("dialog", lambda asked: asked.accept())
    button(page, "Remove").click()
    expect(page.locator("article")).to_have_count(0)
    left = "import('./page/storage.js').then(it => it.allCards())"
    assert page.evaluate(left) == []


def test_a_tab_follows_another_and_never_replaces_its_changes(card, open_tab):
    other = open_tab(card.url)
    type_over(other, "line0", "first")
    saved(other)
    card.evaluate("dispatchEvent(new Event('focus'))")
    expect(card.locator(".line")).to_have_text(["first", "line1"])

    type_over(card, "line1", "second")
    saved(card)
    type_over(other, "line1", "rival")
    expect(other.locator(".fault")).to_contain_text("another tab")
    assert warns_on_leaving(other)
    other.once("dialog", lambda asked: asked.accept())
    other.reload()
    expect(other.locator(".line")).to_have_text(["first", "second"])
    held = json.loads(downloaded(other, "Download its version").path().read_text())
    assert [segment["text"] for segment in held["segments"]] == [" first", " rival"]


def test_leaving_is_warned_of_while_a_file_is_at_work(page, monkeypatch):
    async def follow(self, upload, options):
        yield Progress(30, 120)
        await asyncio.Event().wait()

    monkeypatch.setattr(Transcriber, "follow", follow)
    assert not warns_on_leaving(page)
    page.set_input_files("#file", RIVER)
    expect(page.locator(".status")).to_contain_text("0:30")
    assert warns_on_leaving(page)
    button(page, "Cancel").click()
    assert not warns_on_leaving(page)


def test_running_captions_warn_and_outlive_a_reload(page):
    page.click("#caption")
    expect(page.locator(".captions p:not(:has(.tentative))").first).to_contain_text("on the light")
    with page.expect_event("dialog", lambda asked: asked.accept() or True) as dialog:
        page.reload()
    assert dialog.value.type == "beforeunload"
    expect(page.locator(".captions")).to_contain_text("on the light")
    assert not warns_on_leaving(page)
    page.fill("#key", "secret")
    assert "on the light" in downloaded(page, "SRT").path().read_text()
