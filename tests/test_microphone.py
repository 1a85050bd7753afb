"""Through PortAudio itself, on a PulseAudio server of the test's own; and its faults on a mock."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from speech import SpeechError
from speech.audio import microphone
from tests.sounds import RATE, spoken, words


class Server:
    def __init__(self, folder):
        self.socket = folder / "socket"
        private = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(folder))
        self.env = os.environ | private | {"PULSE_SERVER": f"unix:{self.socket}"}

    def start(self):
        self.socket.unlink(missing_ok=True)
        socket = f"module-native-protocol-unix auth-anonymous=1 socket={self.socket}"
        modules = ["-L", socket, "-L", "module-null-sink norewinds=1"]
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", *modules]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.DEVNULL)
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode:
            assert self.process.poll() is None
            time.sleep(0.1)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def play(self, path):
        subprocess.run(["paplay", str(path)], env=self.env, check=True, timeout=60)


@pytest.fixture
def server(tmp_path_factory):
    if not (shutil.which("pulseaudio") and ctypes.util.find_library("portaudio")):
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    server = Server(tmp_path_factory.mktemp("pulse"))
    server.start()
    yield server
    server.stop()


def until(stream, text):
    assert any(text in line for line in stream), f"it ended without saying {text!r}"


def test_a_virtual_microphone_is_heard_unplugged_and_heard_again(server, tmp_path, tiny_folder):
    speech = [sys.executable, "-m", "speech"]
    assert "pulse (ALSA" in subprocess.check_output([*speech, "devices"], env=server.env, text=True)
    soundfile.write(tmp_path / "in.wav", np.pad(spoken("wake-and-command"), RATE), RATE)
    command = [*speech, "listen", "--wake", "hey kitchen", "--mic", "pulse", "--model", "tiny"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*command, "--json"], env=server.env, **pipes) as process:
        watchdog = threading.Timer(180, process.kill)
        watchdog.start()
        try:
            for plugged_in_again in (False, True):
                if plugged_in_again:
                    server.stop()
                    until(process.stderr, "has stopped")
                    server.start()
                until(process.stderr, "listening on 'pulse'")
                server.play(tmp_path / "in.wav")
                assert json.loads(process.stdout.readline())["phrase"] == "hey kitchen"
                text = json.loads(process.stdout.readline())["text"]
                assert words(text) == ["turn", "on", "the", "light"]
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
        finally:
            watchdog.cancel()
            process.kill()


class RefusalError(Exception):
    pass


@pytest.fixture
def mock(monkeypatch):
    """Its microphones work only at 48 kHz in stereo."""
    streams = []

    def stream(rate, size, device, channels, dtype, callback):
        if (rate, channels) != (48_000, 2):
            raise RefusalError("Invalid sample rate")
        streams.append(SimpleNamespace(samplerate=rate, close=lambda **_: None))
        block, status = np.full((size, 2), 0.25, dtype), SimpleNamespace(input_overflow=False)
        streams[-1].start = lambda: [callback(block, size, None, status) for _ in range(300)]
        return streams[-1]

    def device(name, inputs):
        facts = {"hostapi": 0, "default_samplerate": 48e3}
        return {"name": name, "max_input_channels": inputs, **facts}

    devices = [device("Speakers", 0), device("USB Mic", 2), device("USB Mic Pro", 2)]
    module = SimpleNamespace(
        devices=devices,
        query_devices=lambda: devices,
        query_hostapis=lambda _: {"name": "Mock"},
        default=SimpleNamespace(device=[2, 0]),
        InputStream=stream,
        PortAudioError=RefusalError,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return module


def test_it_falls_back_to_the_devices_format_and_counts_overflows(mock, caplog, monkeypatch):
    monkeypatch.setattr(microphone, "_QUEUE_S", 10)
    source = microphone.Microphone(None, 44_100)
    blocks = source.blocks(threading.Event())
    samples = next(blocks)
    assert len(samples) == pytest.approx(441_000, rel=0.01)
    assert samples[1000:] == pytest.approx(0.25, abs=1e-3)
    assert source.overflows == 50
    assert "50 overflows" in caplog.text


@pytest.mark.parametrize(("choice", "number"), [(None, 2), ("1", 1), ("usb mic", 1), ("pro", 2)])
def test_choosing_a_microphone(mock, choice, number):
    assert microphone.choose_input(choice).number == number


@pytest.mark.parametrize(("choice", "cause"), [("usb", "could be"), (0, "not among the inputs")])
def test_a_choice_that_fits_no_single_microphone(mock, choice, cause):
    with pytest.raises(SpeechError, match=cause):
        microphone.choose_input(choice)


@pytest.mark.parametrize("command", [["devices"], ["listen", "--wake", "hey kitchen"]])
def test_no_microphone_or_no_portaudio_is_one_line(cli, mock, monkeypatch, tmp_path, command):
    del mock.devices[1:]
    status, _, err = cli(*command)
    assert (status, err.count("\n"), "plug one in" in err) == (1, 1, True)
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice")
    status, _, err = cli(*command)
    assert (status, err.count("\n"), "libportaudio2" in err) == (1, 1, True)
