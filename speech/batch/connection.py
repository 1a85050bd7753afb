"""Connecting to a Ray cluster, or starting one that only this user on this machine can reach."""

import importlib.util
import logging
import os
import re
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from unittest import mock

from speech.errors import SpeechError

LOCAL = "local"
_OBJECT_STORE_BYTES = 100 << 20  # it holds only jobs and their outcomes
_PATIENCE_S = 10


def private_environment() -> dict[str, str]:
    """Ray reads these when it is imported, in each of its processes."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, it then listens only on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
    }


def without_api_server() -> AbstractContextManager[object]:
    """Ray starts it even with no dashboard and no usage statistics.

    All that it then does is to ask the metadata addresses of three clouds where it is running.
    """
    return mock.patch("ray._private.node.Node.start_api_server")


@contextmanager
def connected(address: str) -> Iterator[None]:
    if not importlib.util.find_spec("ray"):
        raise SpeechError("--ray needs the ray extra: pip install '.[ray]'")
    if address == LOCAL:
        os.environ.update(private_environment())
    elif address != "auto":
        _knock(address)
    import loky
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            if address == LOCAL:
                with without_api_server():
                    ray.init(
                        LOCAL,
                        num_cpus=loky.cpu_count(),  # which heeds the affinity mask too
                        include_dashboard=False,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        logging_level=logging.CRITICAL,
                        log_to_driver=False,
                    )
            else:
                ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
        except Exception as error:  # Ray has many kinds, and plain ones
            raise SpeechError(f"--ray {address}: {error}") from error
        finally:
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own there
        yield


def _knock(address: str) -> None:
    """Ray would try a wrong address for many minutes."""
    if not (parts := re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)):
        raise SpeechError(f"--ray takes local, auto or the head's HOST:PORT, not {address!r}")
    try:
        socket.create_connection((parts[1], int(parts[2])), _PATIENCE_S).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise SpeechError(f"no Ray cluster answers at {address}: {error}") from error
