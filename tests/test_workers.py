import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from speech.engines.options import Options
from speech.engines.whisper import WhisperEngine
from speech.models.whisper.frozen import frozen_whisper
from speech.runtime.workers import graph_threads, in_workers, one_thread, shares, worker_count
from tests.sounds import TEXTS, errors, spoken


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def threads_of_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


def test_workers_share_the_threads_and_leave_the_hosts_count_alone(four_threads):
    both = threading.Barrier(2, timeout=60)

    def work(item):
        both.wait()
        return item, torch.get_num_threads(), threads_of_a_new_thread()

    assert in_workers(work, range(6), 2) == [(item, 2, 4) for item in range(6)]
    assert (torch.get_num_threads(), threads_of_a_new_thread()) == (4, 4)


def test_one_thread_holds_only_torch_and_only_here(four_threads):
    with one_thread():
        assert (torch.get_num_threads(), graph_threads(), threads_of_a_new_thread()) == (1, 4, 4)
    assert torch.get_num_threads() == 4


def test_an_error_stops_the_other_worker(four_threads):
    abandoned, begun, told = threading.Event(), threading.Event(), []

    def work(item):
        if item == 0:
            begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        told.append(abandoned.wait(60))

    with pytest.raises(KeyboardInterrupt):
        in_workers(work, range(2), 2, abandoned)
    assert told == [True]


def test_no_thread_is_left_idle_and_a_gpu_has_one_worker(four_threads):
    assert [worker_count(torch.device(kind)) for kind in ("cpu", "cuda")] == [2, 1]
    torch.set_num_threads(3)
    assert worker_count(torch.device("cpu")) == 1


def test_shares_keep_every_item_and_are_even():
    chance = random.Random(0)
    for _ in range(300):
        costs = [chance.randrange(50) for _ in range(chance.randrange(12))]
        workers = chance.randint(1, 3)
        runs = shares(range(len(costs)), costs, workers)
        assert [item for run in runs for item in run] == list(range(len(costs)))
        assert len(runs) == workers
        for run in runs:
            assert sum(costs[item] for item in run) <= sum(costs) / workers + max(costs, default=0)


def test_clips_read_in_two_workers_keep_their_own_text(tiny_folder, four_threads, monkeypatch):
    engine = WhisperEngine(
        frozen_whisper(tiny_folder, torch.device("cpu"), torch.int8), skip_padding=True
    )
    names, workers = ["river", "train", "garden"] * 3, set()
    step = engine.model.decoder.step

    def noted(*arguments):
        workers.add(threading.current_thread())
        return step(*arguments)

    monkeypatch.setattr(engine.model.decoder, "step", noted)
    clips = [engine.encode(spoken(name)) for name in names]
    for name, reading in zip(names, engine.decode(clips, ["en"] * 9, Options()), strict=True):
        assert errors(TEXTS[name], "".join(word.word for word in reading.words)) <= 1
    assert len(workers) == 2
