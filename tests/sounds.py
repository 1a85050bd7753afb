"""Synthetic speech and other sounds, and ways to save them."""

import json
import re
from fractions import Fraction
from pathlib import Path

import av
import jiwer
import numpy as np
import soundfile
import soxr

RATE = 16_000
ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
TEXTS = json.loads((DATA / "texts.json").read_text())


def spoken(name, rate=RATE):
    samples, stored = soundfile.read(DATA / f"{name}.ogg", dtype="float32")
    return soxr.resample(samples, stored, rate)


def silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


def joined(*names):
    """The clips with a second between them, and when each one's sound starts and ends."""
    parts, spans = [silence(1)], []
    for name in names:
        clip, at = spoken(name), sum(map(len, parts))
        loud = np.flatnonzero(np.abs(clip) > np.abs(clip).max() / 20)
        spans.append(((at + loud[0]) / RATE, (at + loud[-1]) / RATE))
        parts += [clip, silence(1)]
    return np.concatenate(parts), spans


def tone(seconds, rate=RATE, hz=440):
    return (0.5 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype("f4")


def noise(seconds, level=0.05, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype("f4")


def melody(notes=40):
    rng = np.random.default_rng(0)
    decay = np.exp(-np.linspace(0, 4, RATE // 4))
    pitches = 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12], notes) / 12)
    played = [sum(tone(0.25, hz=hz * k) / k for k in range(1, 6)) * decay for hz in pitches]
    return np.concatenate(played).astype("f4") / 2


def words(text):
    return re.findall(r"[\w']+", text.lower())


def errors(reference, heard):
    result = jiwer.process_words(" ".join(words(reference)), " ".join(words(heard)))
    return result.substitutions + result.deletions + result.insertions


class _Pipe:
    """A target that FFmpeg cannot seek in, so it cannot go back to fill in lengths."""

    def __init__(self, file):
        self.write = file.write


def encode(path, samples, rate, container, codec, *, piped=False, gap=None, video_s=0):
    """Save (T,) or (T, channels) through FFmpeg. `gap` is (at_s, length_s) on the clock."""
    samples = samples.reshape(len(samples), -1)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[samples.shape[1]]
    with (
        Path(path).open("wb") as file,
        av.open(_Pipe(file) if piped else file, "w", container) as out,
    ):
        if video_s:
            video = out.add_stream("mpeg4", rate=5, width=32, height=32)
        if codec:
            audio = out.add_stream(codec, rate=rate, layout=layout)
            packets, packet_starts = [], range(0, len(samples), 1024)
            for start in packet_starts:
                block = np.ascontiguousarray(samples[start : start + 1024].T)
                frame = av.AudioFrame.from_ndarray(block, format="fltp", layout=layout)
                frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
                packets += audio.encode(frame)
            for packet in packets + audio.encode():
                if gap and packet.pts * packet.time_base >= gap[0]:
                    packet.pts = packet.dts = packet.pts + round(gap[1] / packet.time_base)
                out.mux(packet)
        for _ in range(video_s * 5):
            out.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"))))
        if video_s:
            out.mux(video.encode())
    return Path(path)


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    return path
