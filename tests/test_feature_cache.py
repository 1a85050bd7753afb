import os
import shutil
from types import SimpleNamespace

import pytest

from speech.training import cache_space
from tests.test_training import same_weights

SHORT = ["training.epochs=2", "augment.speeds=[0.9,1.1]"]


@pytest.fixture
def features(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/features"


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.npy"))


def test_the_bound_holds_and_changes_no_weight(cli, toy, features, monkeypatch, caplog):
    assert cli(*toy.train, "-o", "free", *SHORT)[0] == 0
    bound = size(features) // 2
    shutil.rmtree(features)
    monkeypatch.setenv("SPEECH_FEATURES_GB", str(bound / 1e9))
    assert cli(*toy.train, "-o", "bound", *SHORT)[0] == 0
    assert bound / 2 < size(features) <= bound
    assert "computed in every epoch; raise SPEECH_FEATURES_GB" in caplog.text
    assert same_weights("free", "bound")


def test_a_nearly_full_disk_is_named_first_and_left_alone(cli, toy, features, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 * 10**8))
    assert cli(*toy.train, "-o", "run", "training.epochs=1")[0] == 0
    assert "there is room for 0," in caplog.text
    assert size(features) == 0


def test_what_has_gone_unused_for_longest_is_deleted(features, monkeypatch):
    monkeypatch.setenv("SPEECH_FEATURES_GB", "1e-6")
    features.mkdir(parents=True)
    a, b, c = (f"{letter * 32}.npy" for letter in "abc")
    for name, used_s in {a: 3, b: 1, c: 2, "mine.npy": 0}.items():
        (features / name).write_bytes(bytes(300))
        os.utime(features / name, (used_s, used_s))
    assert not cache_space.make_room(features, 1001)
    assert cache_space.make_room(features, 300)
    assert sorted(path.name for path in features.iterdir()) == [a, c, "mine.npy"]
    monkeypatch.setenv("SPEECH_FEATURES_GB", "0")
    assert not cache_space.make_room(features, 1)
    assert [path.name for path in features.iterdir()] == ["mine.npy"]


@pytest.mark.parametrize("bound", ["lots", "-1", "nan", "inf"])
def test_a_bad_bound_is_named(cli, toy, monkeypatch, bound):
    monkeypatch.setenv("SPEECH_FEATURES_GB", bound)
    assert "SPEECH_FEATURES_GB must be a number" in cli(*toy.train, "-o", "run")[2]
