"""A short conversation with its transcript, and the server of `speech edit` in a thread."""

import contextlib
import http.client
import threading
from types import SimpleNamespace

import numpy as np
import soundfile

from speech import Segment, Transcript, Word
from speech.formats.segments import Span, Turn
from speech.serve.editing.app import EditAccess, edit_server
from speech.serve.editing.playback import Playback
from speech.serve.editing.transcript_file import TranscriptFile
from speech.serve.server import open_port
from tests.sounds import RATE, TEXTS, silence, spoken

# The edges of the words in two of the clips, in seconds.
_RIVER = (0.0, 0.1, 0.5, 0.78, 0.94, 1.34, 1.74, 2.06, 2.14, 2.47)
_GARDEN = (0.0, 0.1, 0.54, 1.06, 1.42, 1.78, 2.22, 2.66, 2.82, 3.1, 3.54, 3.91)


def _segment(speaker, text, edges, start_s):
    times = [round(start_s + edge, 3) for edge in edges]
    words = (
        Word(f" {word}", start, end, 0.2 if word in ("goat", "apple") else 0.9)
        for word, start, end in zip(text.split(), times, times[1:], strict=False)
    )
    return Segment(tuple(words), language="en", speaker=speaker)


def conversation(folder):
    """Writes talk.wav and talk.json, which has two doubtful words and lacks the second sentence."""
    clips = [np.concatenate([spoken(it), silence(4)])[: 4 * RATE] for it in ("river", "train")]
    soundfile.write(folder / "talk.wav", np.concatenate([*clips, spoken("garden")]), RATE)
    segments = (
        _segment("Ann", TEXTS["river"].replace("boat", "goat"), _RIVER, 0),
        _segment("Bo", TEXTS["garden"], _GARDEN, 8),
    )
    turns = Turn(0.0, 2.47, "Ann"), Turn(4.0, 11.91, "Bo")
    transcript = Transcript(segments, "en", 11.994, turns=turns, untranscribed=(Span(4.0, 7.0),))
    (folder / "talk.json").write_text(transcript.render("json"))
    return folder / "talk.json"


@contextlib.contextmanager
def editing(path, recognizer=None, port=0, suffix=".wav"):
    file, access = TranscriptFile(path), EditAccess()
    playback = Playback.of(path.with_suffix(suffix), file.check(), None, None)
    server = edit_server(playback, file, lambda: recognizer, access)
    listening = open_port("127.0.0.1", port)
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=([listening],))
    thread.start()
    try:
        yield SimpleNamespace(url=url, address=f"{url}/#{access.key}", access=access)
    finally:
        server.should_exit = True
        thread.join()


def client(url, key):
    def ask(route, body=None, **headers):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
        with contextlib.closing(connection):
            headers["Authorization"] = f"Bearer {key}"
            connection.request("POST" if body else "GET", route, body, headers)
            answer = connection.getresponse()
            answer.content = answer.read()
        return answer

    return ask
