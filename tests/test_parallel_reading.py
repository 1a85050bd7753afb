"""For a GPU, other processes read files in stretches. No sample may be lost, doubled or moved."""

import numpy as np
import pytest
import soundfile
import torch

import speech
from benchmarks import pretend_gpu
from benchmarks.free_engine import FreeEngine
from speech.audio.reading import Recording
from speech.engines.scheduled import ScheduledEngine
from speech.runtime import processes
from speech.transcribe import reading
from speech.transcribe.options import Options
from tests.sounds import DATA, RATE, TEXTS, cut, encode, noise, silence, spoken


@pytest.fixture(scope="module", autouse=True)
def pool():
    yield
    processes.stop_processes()


@pytest.fixture(autouse=True)
def even_for_little(monkeypatch):
    monkeypatch.setattr(reading, "_LEAST_STRETCHES", 2)


def talk(seconds=175):
    sentences = [part for name in TEXTS for part in (spoken(name), silence(0.7))]
    return np.resize(np.concatenate(sentences), seconds * RATE) + noise(seconds, 0.003)


def read(path, device=pretend_gpu.DEVICE, **options):
    """The samples, the recording, and whether the processes read each block."""
    recording, model = Recording(path), ScheduledEngine(FreeEngine(device))
    *blocks, end = (
        it for _, it in reading.read_blocks([recording], model, Options.of(**options), 0)
    )
    assert end is None
    return (
        np.concatenate([it.samples for it in blocks]),
        recording,
        [bool(it.scores) for it in blocks],
    )


def assert_as_in_order(path, **options):
    samples, recording, parallel = read(path, **options)
    wanted, in_order, _ = read(path, torch.device("cpu"), **options)
    assert samples.shape == wanted.shape
    assert np.abs(samples - wanted).sum() <= 0.01 * np.abs(wanted).sum()
    assert recording.warnings == in_order.warnings
    assert recording.duration_s == pytest.approx(in_order.duration_s, abs=1e-3)
    return parallel


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [("flac", "flac", 16_000), ("wav", "pcm_s16le", 22_050), ("ogg", "libopus", 16_000)],
)
def test_stretches_join_into_the_whole_file(tmp_path, container, codec, rate):
    path = encode(tmp_path / "a", talk(240 if rate > RATE else 175), rate, container, codec)
    assert assert_as_in_order(path) == [True] * 3


def test_channels_are_read_apart(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([talk(100), talk(100)[::-1]], 1), RATE)
    assert assert_as_in_order(tmp_path / "a.wav", channels="each") == [True] * 2


@pytest.mark.parametrize("fault", ["cut off", "damaged", "longer", "silent seam", "two joined"])
def test_a_file_that_cannot_be_trusted_is_read_in_order_from_there(tmp_path, fault):
    samples, path = talk(), tmp_path / "a.flac"
    if fault == "silent seam":
        samples[150 * RATE : 165 * RATE] = 0
    soundfile.write(path, samples, RATE)
    content = path.read_bytes()
    if fault == "cut off":
        cut(path, 0.6)
    elif fault == "damaged":
        at = len(content) * 2 // 3
        path.write_bytes(content[:at] + bytes(20_000) + content[at + 20_000 :])
    elif fault == "longer":  # than its header says
        path.write_bytes(content[:22] + (95 * RATE // 10 * 9).to_bytes(4) + content[26:])
    elif fault == "two joined":
        parts = (
            encode(path, it, RATE, "mp3", "libmp3lame").read_bytes() for it in np.split(samples, 2)
        )
        path.write_bytes(b"".join(parts))
    assert not assert_as_in_order(path)[-1]


def test_a_batch_has_the_same_results_and_errors(tmp_path):
    soundfile.write(tmp_path / "long.wav", talk(), RATE)
    (tmp_path / "bad.wav").write_text("not audio")
    river = DATA / "river.ogg"
    inputs = [river, tmp_path / "bad.wav", tmp_path / "long.wav", river.read_bytes(), "gone", river]

    def results(device):
        found = speech.Recognizer(FreeEngine(device)).transcribe_many(inputs)
        return [
            (it.duration, len(it.text.split())) if hasattr(it, "text") else str(it) for it in found
        ]

    wanted = results(torch.device("cpu"))
    with pretend_gpu.pretending():
        found = results(pretend_gpu.DEVICE)
    assert found.pop(2) == pytest.approx(wanted.pop(2), rel=0.01)
    assert found == wanted


def test_an_iterator_may_delete_each_file_once_the_next_is_asked_for(tmp_path):
    def paths():
        for name in ("river", "train", "garden"):
            (tmp_path / "now.ogg").write_bytes((DATA / f"{name}.ogg").read_bytes())
            yield tmp_path / "now.ogg"

    with pretend_gpu.pretending():
        found = speech.Recognizer(FreeEngine(pretend_gpu.DEVICE)).transcribe_many(paths())
        assert len({transcript.duration for transcript in found}) == 3
