import itertools
import threading

from speech.audio.arrival import arrivals


def test_a_backlog_comes_a_minute_at_a_time_and_a_stop_loses_none_of_it():
    full, stop = threading.Event(), threading.Event()

    def pieces():
        for number in itertools.count():
            if number == 60:
                full.set()
            yield number

    come = arrivals(pieces(), 600, stop, lambda _: 10)
    taken = [next(come)]
    assert full.wait(60)
    stop.set()
    taken += come
    numbers = list(itertools.chain(*taken))
    assert max(map(len, taken)) == 6
    assert numbers == list(range(len(numbers)))
    assert 60 <= len(numbers) <= 66
