"""What the tests do in a page, and what they give it."""

from playwright.sync_api import expect

from speech import Segment, Word
from speech.serve.transcriber import Transcriber
from tests.sounds import DATA

RIVER = DATA / "river.ogg"
SELECT = """(box, text) => {
    box.focus();
    getSelection().collapse(box, 0);
    if (!find(text, true)) throw new Error(`no ${text}`);
}"""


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


def select(page, text):
    page.locator(".transcript").evaluate(SELECT, text)


def type_over(page, old, new):
    select(page, old)
    page.keyboard.type(new)


def saved(page):
    expect(page.locator(".saved")).to_have_text("Saved")


def played(page):
    """The word that is marked as being said."""
    return page.evaluate("[...CSS.highlights.get('playing') ?? []].join()")


def warns_on_leaving(page):
    leave = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    return page.evaluate(leave)
