import pytest

from speech.data.manifest import read_manifest
from tests.preparing.sources import write


@pytest.fixture
def prepare(cli, tmp_path):
    def run(corpus, files, *flags):
        write(tmp_path / "source", files)
        status, _, run.err = cli(
            "prepare", corpus, "--source", "source", "-o", "data", "--overwrite", *flags
        )
        if status:
            return None
        return {s: read_manifest(tmp_path / f"data/{s}.jsonl") for s in ("train", "dev", "test")}

    return run
