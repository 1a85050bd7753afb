import gc
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.runtime.scheduler import Call, Item, Urgency, scheduler_for
from speech.runtime.workers import graph_threads, one_thread

CPU, GPU = scheduler_for(torch.device("cpu")), scheduler_for(torch.device("meta"))


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def threads_of_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


def submit(scheduler, work, lengths, size=99, kind="work", **call):
    return scheduler.submit(
        Call(kind, work, **{"awaited": True} | call), [Item(it, it, size) for it in lengths]
    )


def hold(scheduler, **call):
    """Keeps a worker busy until the event is set."""
    begun, go_on = threading.Event(), threading.Event()
    busy = submit(scheduler, lambda *_: [begun.set() or go_on.wait(60)], [1], kind="hold", **call)
    assert begun.wait(60)
    return busy, go_on


def noting(batches):
    return lambda values, _: batches.append(list(values)) or [-value for value in values]


@given(st.lists(st.integers(1, 30), max_size=40), st.integers(1, 9))
def test_results_come_in_order_from_batches_of_like_length(lengths, size):
    batches = []
    assert submit(GPU, noting(batches), lengths, size).results() == [-it for it in lengths]
    assert [value for batch in batches for value in batch] == sorted(lengths, reverse=True)
    assert len(batches) == -(-len(lengths) // size)


def test_callers_share_batches_and_the_urgent_go_first():
    (busy, go_on), batches = hold(GPU), []
    calls = [
        submit(GPU, noting(batches), [9, 8], urgency=Urgency.BACKGROUND),
        submit(GPU, noting(batches), [20, 2], 2),
        submit(GPU, noting(batches), [3, 19], 2),
        submit(GPU, noting(batches), [18], kind="other"),
        submit(GPU, noting(batches), [5], urgency=Urgency.LIVE),
    ]
    go_on.set()
    assert [call.results() for call in calls[:3]] == [[-9, -8], [-20, -2], [-3, -19]]
    assert batches == [[5], [20, 19], [2, 3], [18], [9, 8]]
    for call in (busy, *calls):
        call.close()


def test_on_a_cpu_urgent_work_does_not_wait_for_a_batch_that_has_begun():
    busy, go_on = hold(CPU, urgency=Urgency.BACKGROUND)
    assert submit(CPU, noting([]), [1], urgency=Urgency.LIVE).results() == [-1]
    go_on.set()
    assert busy.results() == [True]


def test_a_cancelled_call_is_not_run_and_does_not_stop_the_others():
    (busy, go_on), batches, cancel = hold(GPU), [], threading.Event()
    left, kept = submit(GPU, noting(batches), [1], cancel=cancel), submit(GPU, noting(batches), [2])
    cancel.set()
    with pytest.raises(CancelledError):
        left.results()
    go_on.set()
    assert (kept.results(), busy.results(), batches) == ([-2], [True], [[2]])


def test_a_shared_batch_is_abandoned_only_by_all_of_its_callers():
    (busy, go_on), cancels = hold(GPU), [threading.Event(), threading.Event()]
    answers, ended = [], threading.Event()

    def work(values, abandoned):
        answers.extend(cancel.set() or abandoned() for cancel in cancels)
        ended.set()
        return values

    calls = [submit(GPU, work, [1], cancel=cancel) for cancel in cancels]
    go_on.set()
    assert ended.wait(60)
    assert answers == [False, True]
    for call in (busy, *calls):
        call.close()


def test_a_cancelled_half_of_a_halved_batch_does_not_fail_the_other():
    (busy, go_on), cancel = hold(GPU), threading.Event()

    def work(values, abandoned):
        cancel.set()
        if len(values) > 1:
            raise torch.OutOfMemoryError
        assert not abandoned()
        return values

    left, kept = submit(GPU, work, [2], cancel=cancel), submit(GPU, work, [1])
    go_on.set()
    assert (kept.results(), busy.results()) == ([1], [True])
    left.close()


def test_work_sent_ahead_waits_and_shares_no_batch():
    (busy, go_on), batches = hold(GPU), []
    ahead, now = submit(GPU, noting(batches), [2], awaited=False), submit(GPU, noting(batches), [1])
    go_on.set()
    assert (now.results(), ahead.results(), busy.results()) == ([-1], [-2], [True])
    assert batches == [[1], [2]]


def test_an_error_reaches_its_caller_and_the_worker_goes_on():
    with pytest.raises(ZeroDivisionError):
        submit(GPU, lambda *_: 1 / 0, [1]).results()
    assert submit(GPU, noting([]), [1]).results() == [-1]


def test_a_finished_call_keeps_no_model_alive():
    work = noting([])
    submit(GPU, work, [1]).results()
    submit(GPU, noting([]), [1]).results()
    alive = weakref.ref(work)
    del work
    gc.collect()
    assert not alive()


def test_workers_share_the_threads_and_leave_the_hosts_count_alone(four_threads):
    both = threading.Barrier(2, timeout=60)

    def work(values, _):
        if values[0]:
            both.wait()
        return [(torch.get_num_threads(), threads_of_a_new_thread())]

    assert submit(CPU, work, [1] * 6, 1).results() == [(2, 4)] * 6
    assert submit(CPU, work, [0]).results() == [(4, 4)]
    assert (torch.get_num_threads(), threads_of_a_new_thread()) == (4, 4)


def test_one_thread_holds_only_torch_and_only_here(four_threads):
    with one_thread():
        assert (torch.get_num_threads(), graph_threads(), threads_of_a_new_thread()) == (1, 4, 4)
    assert torch.get_num_threads() == 4
