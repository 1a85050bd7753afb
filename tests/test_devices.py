"""What users are promised of a GPU that cannot be used, or that runs out of memory."""

import pytest
import torch

import speech
from speech.engines.whisper import WhisperEngine
from speech.runtime import device
from tests.sounds import DATA


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_card_that_torch_cannot_use_is_passed_over_aloud(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", torch.tensor([]).item)  # a RuntimeError
    monkeypatch.setattr(device, "_best_device", device._best_device.__wrapped__)
    assert device.choose_device("auto").type == "cpu"
    assert [record.code for record in caplog.records] == ["no_gpu"]
    with pytest.raises(speech.SpeechError, match="cannot use it"):
        device.choose_device("cuda")


@pytest.mark.parametrize("method", ["encode", "detect_language", "decode"])
def test_running_out_of_memory_halves_the_batch_down_to_one_clip(recognizer, monkeypatch, method):
    files, work = [DATA / f"{name}.ogg" for name in ("river", "german", "train")], []
    wanted, real = list(recognizer.transcribe_many(files)), getattr(WhisperEngine, method)
    recognizer = speech.load("tiny", device="cpu", batch_size=3)

    def limited(engine, clips, *rest):
        work.append(len(clips))
        if len(clips) > room:
            raise torch.OutOfMemoryError
        return real(engine, clips, *rest)

    monkeypatch.setattr(WhisperEngine, method, limited)
    room = 1
    assert list(recognizer.transcribe_many(files)) == wanted
    assert max(work) == 3
    room = 0
    with pytest.raises(speech.SpeechError, match="even one clip"):
        recognizer.transcribe(files[0])


def test_the_batch_follows_the_free_memory_unless_it_is_given(recognizer, cli):
    sizes = [recognizer._engine.batch_size(free << 20, 20, None) for free in (1, 500, 1000, 80_000)]
    assert sizes[0] == 1 < sizes[1] < sizes[2] < sizes[3]
    assert speech.load("tiny", batch_size=5)._engine.batch_size(1, 20, None) == 5
    assert "1 to 1024" in cli("transcribe", DATA / "river.ogg", "--batch-size", 9999)[2]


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
