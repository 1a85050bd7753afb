"""What can be known of the CUDA path without a GPU."""

import pytest
import torch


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
