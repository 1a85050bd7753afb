import random
import threading

import pytest
import torch

from speech.engines.options import Options
from speech.engines.whisper import WhisperEngine
from speech.models.whisper.model import Whisper
from speech.runtime.workers import in_lanes, lane_count, shares
from tests.sounds import TEXTS, errors, spoken


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def test_lanes_run_at_once_on_a_share_of_the_threads(four_threads):
    both = threading.Barrier(2, timeout=60)

    def work(item):
        both.wait()
        return item, torch.get_num_threads()

    assert in_lanes(work, range(6), 2) == [(item, 2) for item in range(6)]
    seen = []
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert (torch.get_num_threads(), seen) == (4, [4])


def test_an_error_stops_the_other_lane(four_threads):
    abandoned, begun, told = threading.Event(), threading.Event(), []

    def work(item):
        if item == 0:
            begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        told.append(abandoned.wait(60))

    with pytest.raises(KeyboardInterrupt):
        in_lanes(work, range(2), 2, abandoned)
    assert told == [True]


def test_no_thread_is_left_idle_and_a_gpu_has_one_lane(four_threads):
    assert [lane_count(torch.device(kind)) for kind in ("cpu", "cuda")] == [2, 1]
    torch.set_num_threads(3)
    assert lane_count(torch.device("cpu")) == 1


def test_shares_keep_every_item_and_are_even():
    chance = random.Random(0)
    for _ in range(300):
        costs = [chance.randrange(50) for _ in range(chance.randrange(12))]
        lanes = chance.randint(1, 3)
        runs = shares(range(len(costs)), costs, lanes)
        assert [item for run in runs for item in run] == list(range(len(costs)))
        assert len(runs) == lanes
        for run in runs:
            assert sum(costs[item] for item in run) <= sum(costs) / lanes + max(costs, default=0)


def test_clips_read_in_two_lanes_keep_their_own_text(tiny_folder, four_threads, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True})
    engine = WhisperEngine(Whisper(tiny_folder, torch.device("cpu"), torch.int8), skip_padding=True)
    names, lanes = ["river", "train", "garden"] * 3, set()
    engine.model.decoder.register_forward_hook(lambda *_: lanes.add(threading.current_thread()))
    clips = [engine.encode(spoken(name)) for name in names]
    for name, reading in zip(names, engine.decode(clips, ["en"] * 9, Options()), strict=True):
        assert errors(TEXTS[name], "".join(word.word for word in reading.words)) <= 1
    assert len(lanes) == 2
