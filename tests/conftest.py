import hypothesis
import pytest

import speech
from speech.cli.main import main
from speech.models.whisper.checkpoint import find_checkpoint

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPEECH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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
