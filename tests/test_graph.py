import ctypes
import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from speech.nn.transformer import EncoderBlock
from speech.runtime import graph
from speech.runtime.cache import Entry, cached
from speech.runtime.graph import Graph
from speech.runtime.workers import mark_urgent

ENTRY = Entry("test", "1")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("SPEECH_CACHE", str(tmp_path))
    return tmp_path / "prepared" / ENTRY.name


def rows_graph(layer, entry=ENTRY):
    examples = [[torch.zeros(rows, layer.in_features)] for rows in (2, 3)]
    return Graph(lambda rows: layer(rows), examples, entry)


@pytest.mark.parametrize("scale_rows", [True, False])
@pytest.mark.parametrize(("length", "extra"), [(1, 0), (70, 9)])
def test_a_block_gives_what_torch_does_at_sizes_it_was_not_traced_with(scale_rows, length, extra):
    block = EncoderBlock(32, 4, 64).requires_grad_(False)
    for parameter in block.parameters():
        parameter.normal_(std=0.3)

    def arguments(length, extra):
        counts = torch.cat([torch.ones(1, length), torch.randint(40, (1, extra))], 1)
        return torch.randn(1, length, 32), torch.randn(1, extra, 32), counts

    fast = Graph(block.forward, [arguments(3, 2), arguments(5, 4)], ENTRY, scale_rows=scale_rows)
    given = arguments(length, extra)
    assert (fast(*given) - block(*given)).std() < 0.05 * (block(*given) - given[0]).std()


def test_a_row_does_not_depend_on_its_batch():
    fast, rows = rows_graph(nn.Linear(64, 8)), torch.randn(3, 64)
    rows[1] *= 1000
    assert torch.equal(fast(rows)[:1], fast(rows[:1]))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_products_do_not_saturate(sign):
    """Eight bits for both factors would, on x86 without VNNI."""
    layer = nn.Linear(256, 16, bias=False)
    nn.init.constant_(layer.weight, sign)
    found = rows_graph(layer)(torch.ones(5, 256))
    torch.testing.assert_close(found, torch.full((5, 16), sign * 256.0))


def test_a_later_start_reads_no_float_weights_until_the_version_changes():
    layer, rows = nn.Linear(256, 128), torch.randn(2, 256)
    first = rows_graph(layer)(rows)
    layer.reset_parameters()
    assert torch.equal(rows_graph(layer)(rows), first)
    assert not torch.equal(rows_graph(layer, ENTRY._replace(version="2"))(rows), first)


@pytest.mark.parametrize("name", ["graph.onnx", "graph.weights", "checksum"])
@pytest.mark.parametrize("harm", ["zeroed", "cut", "deleted"])
def test_a_damaged_cache_is_made_again(cache, name, harm):
    layer, rows = nn.Linear(256, 128), torch.randn(2, 256)
    first, sound = rows_graph(layer)(rows), (cache / name).read_bytes()
    half = len(sound) // 2
    (cache / name).unlink()
    if harm != "deleted":
        rest = bytes(8) + sound[half + 8 :] if harm == "zeroed" else b""
        (cache / name).write_bytes(sound[:half] + rest)
    assert torch.equal(rows_graph(layer)(rows), first)
    assert (cache / name).read_bytes() == sound


def test_of_two_first_runs_one_writes():
    together, writers = threading.Barrier(2, timeout=60), []

    def write(folder):
        writers.append(folder)
        for number in range(200):
            (folder / str(number)).write_text("part")

    def start(_):
        together.wait()
        with cached(ENTRY, write) as folder:
            return len(os.listdir(folder))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(start, range(2))) == [201, 201]
    assert len(writers) == 1


def test_an_interrupted_first_run_leaves_nothing(cache):
    def write(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), cached(ENTRY, write):
        pass
    assert not cache.exists()


def test_a_cache_that_cannot_be_written_is_said_and_done_without(cache, caplog):
    cache.parent.write_text("a file where the folder should be")
    layer, rows = nn.Linear(256, 128), torch.randn(2, 256)
    torch.testing.assert_close(rows_graph(layer)(rows), layer(rows), atol=0.05, rtol=0)
    assert "SPEECH_CACHE" in caplog.text


@pytest.mark.parametrize("large_bytes", [0, 1 << 30])
def test_workers_share_a_graph(monkeypatch, large_bytes):
    monkeypatch.setattr(graph, "_LARGE_BYTES", large_bytes)
    fast, batches = rows_graph(nn.Linear(64, 8)), torch.randn(20, 3, 64)
    with ThreadPoolExecutor(2) as pool:
        found = torch.cat(list(pool.map(fast, batches)))
    assert torch.equal(found, fast(batches.flatten(0, 1)))


def test_live_speech_does_not_wait_its_turn_at_a_large_graph(monkeypatch):
    monkeypatch.setattr(graph, "_LARGE_BYTES", 0)
    fast, rows = rows_graph(nn.Linear(64, 8)), torch.randn(3, 64)
    wanted = fast(rows)
    with ThreadPoolExecutor(1, initializer=mark_urgent) as live, fast._lock:
        assert torch.equal(live.submit(fast, rows).result(60), wanted)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc what is allocated")
def test_nothing_is_kept_for_each_new_length():
    """What is kept lies between a training step's buffers, and so costs many times its size."""
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("n", ctypes.c_uint * 10)]})
    layers = nn.Sequential(*(nn.Linear(8, 8) for _ in range(8)))
    fast = Graph(lambda rows: layers(rows), [[torch.zeros(n, 8)] for n in (2, 3)], ENTRY)
    fast(torch.ones(1000, 8))
    in_use = mallinfo().n[7]
    for length in range(1, 1000):
        fast(torch.ones(length, 8))
    assert ctypes.c_int(mallinfo().n[7] - in_use).value < 200_000


def test_an_operation_that_cannot_be_traced_is_named():
    with pytest.raises(NotImplementedError, match="cumsum"):
        Graph(lambda x: x.cumsum(0), [[torch.ones(2)], [torch.ones(3)]], ENTRY)(torch.ones(4))
