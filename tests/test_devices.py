"""What can be known of the CUDA path without a GPU."""

import pytest
import torch

import speech
from speech.engines.whisper import WhisperEngine
from speech.nn import attention
from speech.runtime import device
from tests.sounds import DATA

# As torch words them.
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nSearch for more."
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update it."


@pytest.fixture
def one_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    device._best_device.cache_clear()
    yield
    device._best_device.cache_clear()


def test_auto_takes_a_card_that_works(one_card, monkeypatch):
    try_kernels = device._try_kernels
    monkeypatch.setattr(device, "_try_kernels", lambda _: try_kernels(torch.device("cpu")))
    assert device.choose_device("auto").type == "cuda"
    with pytest.raises(speech.SpeechError, match="cuda:1"):
        device.choose_device("cuda:1")


@pytest.mark.parametrize(
    ("fault", "said"), [(OLD_CARD, "no kernel image"), (OLD_DRIVER, "too old")]
)
def test_a_card_that_torch_cannot_use_is_passed_over_aloud(
    one_card, monkeypatch, caplog, fault, said
):
    def fail(_):
        raise RuntimeError(fault)

    monkeypatch.setattr(device, "_try_kernels", fail)
    assert [device.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    (line,) = caplog.text.splitlines()
    assert said in line
    assert "using the CPU" in line
    with pytest.raises(speech.SpeechError, match=said):
        device.choose_device("cuda")


@pytest.mark.parametrize("method", ["detect_language", "decode"])
def test_running_out_of_memory_halves_the_batch_down_to_one_clip(recognizer, monkeypatch, method):
    files, work = [DATA / f"{name}.ogg" for name in ("river", "german", "train")], []
    wanted, real = list(recognizer.transcribe_many(files)), getattr(WhisperEngine, method)

    def limited(engine, clips, *rest):
        work.append(len(clips))
        if len(clips) > room:
            raise torch.OutOfMemoryError
        return real(engine, clips, *rest)

    monkeypatch.setattr(WhisperEngine, method, limited)
    room = 1
    assert list(recognizer.transcribe_many(files)) == wanted
    assert max(work) > 1
    room = 0
    with pytest.raises(speech.SpeechError, match="even one clip"):
        recognizer.transcribe(files[0])


@pytest.mark.parametrize(("major", "avoided"), [(8, False), (9, True), (10, True), (12, False)])
def test_fused_attention_is_avoided_where_it_would_be_cudnn_s(monkeypatch, major, avoided):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    assert attention._cudnn_would_attend(torch.device("cuda")) == avoided
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    "command",
    [
        ["transcribe", "in.ogg"],
        ["align", "in.ogg", "in.txt"],
        ["listen", "--wake", "hey kitchen", "--input", "in.ogg", "--no-confirm", "--no-command"],
        ["train", "an4", "--data", ".", "-o", "run"],
        ["generate", "g2p", "word"],
        ["plot", "wake", "in.ogg", "--wake", "hey kitchen"],
        ["serve", "--port", "0"],
    ],
)
def test_asking_for_an_absent_gpu_is_one_clear_line(cli, tmp_path, command):
    (tmp_path / "in.txt").write_text("words")
    status, _, err = cli(*command, "--device", "cuda")
    assert (status, err.count("\n")) == (1, 1)
    assert "the CUDA device 'cuda' is not available" in err
