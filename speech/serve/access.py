"""Who may use the server: never another site's page, and with a key only those who have it."""

import hmac
import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from speech.serve.limits import RefusedError


class Access:
    def __init__(self, key: str | None, hosts: Iterable[str]) -> None:
        own = socket.gethostname()
        self._key = key
        self._hosts = {host.lower() for host in (*hosts, "localhost", own, f"{own}.local")}

    def check_site(self, connection: HTTPConnection) -> None:
        """A browser names the page that asks in Origin, and other clients send none.

        A site can also point its own name at this machine, so the name must be a known one.
        """
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        name = _hostname(f"//{host}")
        if not (self._key or name in self._hosts or _is_address(name)):
            message = f"to be reached as {name!r}, the server needs --allow-host or an API key"
            raise RefusedError(403, "unknown_host", message)
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise RefusedError(403, "foreign_origin", "pages of other sites may not use the server")

    def check_key(self, given: str) -> None:
        if self._key and not hmac.compare_digest(_raw(given), _raw(self._key)):
            raise RefusedError(401, "invalid_api_key", "the API key is missing or wrong")

    def check_bearer(self, connection: HTTPConnection) -> None:
        scheme, _, key = connection.headers.get("authorization", "").partition(" ")
        self.check_key(key.strip() if scheme.lower() == "bearer" else "")


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _hostname(address: str) -> str:
    try:
        return (urlsplit(address).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
