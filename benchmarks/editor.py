"""How soon `speech edit` shows a key and saves it, for a short transcript and a long one."""

import argparse
import itertools
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from playwright.sync_api import Browser, Page, sync_playwright

from speech import Segment, Transcript, Word

_WORDS_PER_S, _LINE_WORDS, _RATE = 3, 10, 8000
_TYPED = "a correction that is typed while the recording plays "
# From a key's event until the frame that shows it has been drawn.
_WATCH = """window.delays = [];
addEventListener("keydown", ({timeStamp}) =>
    requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp))), true)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", nargs="+", type=int, default=[1, 120])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for minutes in args.minutes:
            print(f"{minutes} min: {_measure(browser, _write(Path(folder), minutes))}", flush=True)


def _write(folder: Path, minutes: int) -> Path:
    """Silence, with made-up words of which one in twenty is doubtful."""
    path, chance, count = folder / f"{minutes}.wav", random.Random(0), 60 * minutes * _WORDS_PER_S
    soundfile.write(path, np.zeros(60 * minutes * _RATE, np.int16), _RATE)
    edges = [round(number / _WORDS_PER_S, 3) for number in range(count + 1)]
    texts = chance.choices(["the", "minister", "said", "that", "nobody", "knew", "about"], k=count)
    words = [
        Word(f" {text}", *span, 0.3 if chance.random() < 0.05 else 0.9)
        for text, span in zip(texts, itertools.pairwise(edges), strict=True)
    ]
    segments = tuple(
        Segment(tuple(words[at : at + _LINE_WORDS]), speaker=f"Speaker {chance.randint(1, 2)}")
        for at in range(0, count, _LINE_WORDS)
    )
    path.with_suffix(".json").write_text(Transcript(segments, "en", 60 * minutes).render("json"))
    return path


def _measure(browser: Browser, path: Path) -> str:
    command = [sys.executable, "-m", "speech", "edit", str(path), "--no-browser", "--model=tiny"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr or () if "http" in line).split()[-1]
            page = browser.new_page()
            page.add_init_script(_WATCH)
            started = time.perf_counter()
            page.goto(address)
            page.wait_for_selector(".line")
            figures = f"opens in {time.perf_counter() - started:.2f} s, {_use(page)}"
            page.close()
        finally:
            server.terminate()
    return figures


def _use(page: Page) -> str:
    page.keyboard.press("Escape")
    page.keyboard.type(_TYPED, delay=100)
    started = time.perf_counter()
    page.wait_for_selector(".unsaved", state="detached")
    saved_s, typing = time.perf_counter() - started, page.evaluate("delays.splice(0)")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+f")
    page.fill(".sought", "minister")
    page.fill(".replacement", "secretary")
    page.press(".all", "Enter")
    page.wait_for_selector(".unsaved", state="detached")
    split, *_, replacing = page.evaluate("delays")
    slow = statistics.quantiles(typing, n=20)[-1]
    return (
        f"a key shows in {statistics.median(typing):.0f} ms ({slow:.0f} at the 95th percentile), "
        f"the last is saved in {saved_s:.2f} s, a split takes {split:.0f} ms, and "
        f"{page.inner_text('output')} in {replacing:.0f} ms"
    )


if __name__ == "__main__":
    main()
