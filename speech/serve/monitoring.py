"""What an operator sees: one log line for each request, and Prometheus's metrics.

Neither holds anything that a client said, nor a file's name or a query.
"""

import logging
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_PLAIN_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_log = logging.getLogger(__name__)


@dataclass
class RequestRecord:
    id: str = ""
    route: str = "other"  # never a path that a client made up, since each is a series of metrics
    status: int = 499  # as nginx has it, for a client that left before its answer
    audio_s: float = 0.0
    error: str = ""  # the code of the last one
    warnings: list[str] = field(default_factory=list)  # their codes


_record = ContextVar[RequestRecord]("record")


def current_request() -> RequestRecord:
    return _record.get(RequestRecord())


class Monitor:
    def __init__(self) -> None:
        own = self.registry = CollectorRegistry()
        ProcessCollector(registry=own)
        self._requests = Counter(
            "speech_requests", "Requests that have ended", ["route", "status"], registry=own
        )
        self._errors = Counter(
            "speech_errors", "Requests that were told of an error", ["code"], registry=own
        )
        self._audio = Counter("speech_audio_seconds", "Audio transcribed", registry=own)
        self._latency = Histogram(
            "speech_request_seconds",
            "From a request's first byte to its answer's last",
            ["route"],
            buckets=_BUCKETS_S,
            registry=own,
        )
        self._wait = Histogram(
            "speech_wait_seconds",
            "From a recording's arrival until its first part is transcribed",
            buckets=_BUCKETS_S,
            registry=own,
        )
        self._waiting = Gauge("speech_waiting", "Recordings that are in that wait", registry=own)
        self.recordings = Gauge("speech_recordings", "Recordings in hand", registry=own)
        self.sessions = Gauge("speech_live_sessions", "Live sessions that are open", registry=own)

    @contextmanager
    def request(self, method: str, given_id: str = "") -> Iterator[RequestRecord]:
        """A proxy's own id is kept, so that its log and this one can be joined."""
        record = RequestRecord(given_id if _PLAIN_ID.fullmatch(given_id) else uuid.uuid4().hex)
        started, token = time.monotonic(), _record.set(record)
        try:
            yield record
        finally:
            _record.reset(token)
            self._close(record, method, time.monotonic() - started)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with self._waiting.track_inprogress(), self._wait.time():
            yield

    def count_audio(self, duration_s: float) -> None:
        self._audio.inc(duration_s)
        current_request().audio_s += duration_s

    def _close(self, record: RequestRecord, method: str, took_s: float) -> None:
        self._requests.labels(record.route, record.status).inc()
        self._latency.labels(record.route).observe(took_s)
        if record.error:
            self._errors.labels(record.error).inc()
        fields = {
            "id": record.id,
            "method": method[:10],
            "route": record.route,
            "status": record.status,
            "seconds": f"{took_s:.3f}",
            "audio_seconds": round(record.audio_s, 1),
            "error": record.error,
            "warnings": ",".join(record.warnings),
        }
        _log.info(" ".join(f"{name}={value}" for name, value in fields.items() if value))
