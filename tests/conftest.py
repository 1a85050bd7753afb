from types import SimpleNamespace

import hypothesis
import pytest
import torch

import speech
from speech.cli.main import main
from speech.models.whisper.checkpoint import find_checkpoint
from tests import toys

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPEECH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def exact_floats():
    """`speech train` flushes denormals for its whole process, which Hypothesis refuses."""
    torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def tiny_folder():
    return find_checkpoint("tiny")


@pytest.fixture(scope="session")
def recognizer():
    return speech.load("tiny", device="cpu")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in a scratch folder: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        try:
            status = main([str(argument) for argument in argv])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A prepared corpus of beeps, and a config that suits it."""
    root = tmp_path_factory.mktemp("toy")
    source = toys.write_recordings(root / "audio", toys.sentences(64))
    assert main(["prepare", "folder", "--source", str(source), "-o", str(root / "data")]) == 0
    (root / "toy.toml").write_text(toys.CONFIG)
    train = ["train", str(root / "toy.toml"), "--data", str(root / "data"), "--device", "cpu"]
    return SimpleNamespace(root=root, data=root / "data", config=root / "toy.toml", train=train)


@pytest.fixture(scope="session")
def toy_model(toy):
    assert main([*toy.train, "--output-dir", str(toy.root / "run")]) == 0
    return toy.root / "run" / "model.safetensors"
