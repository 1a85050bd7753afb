"""ONNX Runtime's sessions, with its telemetry off."""

import functools
import os
import threading
from pathlib import Path
from typing import Any

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_importing = threading.Lock()


def open_session(path: Path, threads: int = 1) -> Any:
    """An `onnxruntime.InferenceSession` on the CPU. Threads may share it."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False  # each session's would stay at its own peak
    # A plan is kept for every shape of input, in small pieces that split the heap's free memory.
    options.enable_mem_pattern = False
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    # Threads that spun on after a run would take the cores from whatever comes next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        path,
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["BiasGeluFusion"],  # its kernel takes twice as long as the two apart
    )


def import_onnxruntime() -> Any:
    with _importing:
        return _onnxruntime()


@functools.cache
def _onnxruntime() -> Any:
    """It reads the variable once, as it starts, so the host's environment can be put back."""
    before = os.environ.get(_NO_TELEMETRY)
    os.environ[_NO_TELEMETRY] = "1"
    try:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
    finally:
        if before is None:
            del os.environ[_NO_TELEMETRY]
        else:
            os.environ[_NO_TELEMETRY] = before
    return onnxruntime
