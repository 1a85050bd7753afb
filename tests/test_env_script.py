"""Which PyTorch `scripts/env` asks for, with a pretended pip."""

import os
import subprocess
import sys

import pytest

from tests.sounds import ROOT

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.path.exists("/dev/nvidiactl"), reason="needs Linux and no GPU"
)


@pytest.mark.parametrize(
    ("gpu", "index_is_up"), [(False, True), (False, False), (True, True)], ids=str
)
def test_the_cpu_build_is_tried_first_where_there_is_no_gpu(tmp_path, gpu, index_is_up):
    programs = {
        "pip": "",
        "python": f'echo "$*" >>log; case "$*" in *+cpu) exit {int(not index_is_up)};; esac',
        "nvidia-smi": f"exit {int(not gpu)}",
    }
    (folder := tmp_path / "bin").mkdir()
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    env = {"SPEECH_VENV": tmp_path, "PATH": f"{folder}:{os.environ['PATH']}"}
    first, again = (
        subprocess.run(
            [ROOT / "scripts/env", "echo", "ran"], cwd=tmp_path, env=env, capture_output=True
        )
        for _ in range(2)
    )
    assert (first.stdout, again.stdout, again.stderr) == (b"ran\n", b"ran\n", b"")
    assert (b"larger default" in first.stderr) != index_is_up
    *before, last = (line for line in (tmp_path / "log").read_text().splitlines() if "pip" in line)
    assert [line.endswith("+cpu") for line in before] == ([] if gpu else [True])
    assert last.endswith(f"--editable {ROOT}")
