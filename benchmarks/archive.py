"""What Ray adds and costs: two workers against one, and resuming a batch of many files."""

import argparse
import contextlib
import csv
import os
import statistics
import subprocess
import time
from pathlib import Path

import psutil
import soundfile

from benchmarks.material import RATE, load
from benchmarks.processes import OURS
from speech.batch.summary import Summary
from speech.provenance import Output, file_mark

_PIECE_S = 60
_FILE_BYTES, _IN_A_FOLDER = 1 << 16, 1000


def measure(*arguments: object, cores: int) -> tuple[float, float]:
    """The seconds from start to exit, and the driver's own peak memory in MB."""
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": str(cores)}
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([*OURS, *map(str, arguments)], env=environment) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):  # it has just ended
                peak = max(peak, psutil.Process(driver.pid).memory_info().rss)
            time.sleep(0.1)
    if driver.returncode:
        raise SystemExit(f"the command ended with status {driver.returncode}")
    return time.perf_counter() - started, peak / 1e6


def scaling(args: argparse.Namespace) -> None:
    """Each worker has the same minutes of audio to transcribe."""
    samples, speeds = load(args.recording), []
    for workers in (1, 2):
        (folder := args.folder / str(workers)).mkdir(parents=True, exist_ok=True)
        for number in range(workers * args.minutes):
            piece = samples[number // workers * _PIECE_S * RATE :][: _PIECE_S * RATE]
            soundfile.write(folder / f"{number}.flac", piece, RATE)
        (report := folder / "report.csv").unlink(missing_ok=True)
        flags = ["--model", args.model, "--ray", "local", "--threads", 1, "--report", report]
        seconds, _ = measure(folder, "-o", folder, *flags, cores=workers)
        with report.open() as file:
            rows = list(csv.DictReader(file))
        # A worker's first file may be charged for loading the model.
        usual_s = statistics.median(float(row["time_taken"]) for row in rows)
        speeds.append((len(rows) * _PIECE_S / seconds, workers * _PIECE_S / usual_s))
        print(f"{workers} workers: {seconds:.1f} s, {speeds[-1][0]:.1f} times real time", end="")
        print(f", and {speeds[-1][1]:.1f} on the median file", flush=True)
    whole, busy = (two / one / 2 for one, two in zip(*speeds, strict=True))
    print(f"of twice one worker's speed: {whole:.0%}, and {busy:.0%} on the median file")


def make_archive(args: argparse.Namespace) -> None:
    """Sparse files, each with a finished output. A resumed batch does not decode them."""
    note = {"summary": Summary(60, 50, "en", None, 150, 0.9, [], 3)._asdict()}
    for number in range(args.files):
        name = f"box-{number // _IN_A_FOLDER}/tape-{number}"
        (path := args.folder / f"in/{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
        os.truncate(path, _FILE_BYTES)
        Output(args.folder / f"out/{name}.json", [file_mark(path)]).write(b"{}", note)


def resume(args: argparse.Namespace) -> None:
    folder, cores = args.folder, os.cpu_count() or 1
    for name, flags in {"one process": [], "on Ray": ["--ray", "local"]}.items():
        (report := folder / "report.csv").unlink(missing_ok=True)
        same = folder / "in", "-o", folder / "out", "--skip-existing", "--report", report
        seconds, peak_mb = measure(*same, *flags, cores=cores)
        print(f"{name}: {seconds:.1f} s, {peak_mb:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = {step.__name__: step for step in (scaling, make_archive, resume)}
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recording", type=Path, help="for scaling: long enough for --minutes")
    parser.add_argument("--minutes", type=int, default=4, help="for each worker")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--files", type=int, default=100_000, help="for make_archive")
    args = parser.parse_args()
    steps[args.step](args)


if __name__ == "__main__":
    main()
