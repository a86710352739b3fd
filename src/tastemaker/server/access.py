"""Who may read and who may write."""

import os
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from typing import NamedTuple

from tastemaker.errors import UserError
from tastemaker.server_settings import ServerSettings

READ_KEY, WRITE_KEY = "TASTEMAKER_READ_KEY", "TASTEMAKER_WRITE_KEY"

_PROBES = ("/healthz", "/readyz")
_MANUAL = ("/docs", "/openapi.json")


class Refusal(NamedTuple):
    status: int
    detail: str


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        self._read, self._write = (
            os.environb.get(name.encode(), b"").strip() for name in (READ_KEY, WRITE_KEY)
        )
        if not self._read and not _is_loopback(settings.host):
            raise UserError(
                f"Other machines could reach {settings.host}, so it needs API keys. Set {READ_KEY} and, "
                f"to accept events, {WRITE_KEY}. `openssl rand -hex 24` makes a key."
            )
        if self._read and self._read == self._write:
            raise UserError(f"{READ_KEY} and {WRITE_KEY} are the same. Give each its own value.")
        names = ["localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts]
        self._hosts = {name.lower().encode() for name in names}

    @property
    def has_keys(self) -> bool:
        return bool(self._read or self._write)

    def refusal(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> Refusal | None:
        if path in _PROBES:
            return None
        host = headers.get(b"host", b"")
        # Another site can point its own name at this machine; but it cannot know the key.
        if not self._read and _name_of(host) not in self._hosts:
            return Refusal(403, "The Host header is not this server's. Add it to server.allowed_hosts.")
        if _is_from_another_site(path, host, headers):
            return Refusal(403, "Pages of other sites may not call this server. Call it from your back end.")
        if method in ("GET", "HEAD") or path == "/v1/recommendations":
            if self._read and not path.startswith(_MANUAL) and not _shows(self._read, headers):
                return Refusal(401, "Send the read key, as in 'Authorization: Bearer KEY'.")
        elif self._write:
            if not _shows(self._write, headers):
                return Refusal(401, "Send the write key, as in 'Authorization: Bearer KEY'.")
        elif self._read:
            return Refusal(403, f"This server only reads. Start it with {WRITE_KEY} to accept writes.")
        return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _name_of(host: bytes) -> bytes:
    return (host[1:].partition(b"]") if host.startswith(b"[") else host.partition(b":"))[0].lower()


def _is_from_another_site(path: str, host: bytes, headers: Mapping[bytes, bytes]) -> bool:
    if (origin := headers.get(b"origin")) and origin.partition(b"://")[2] != host:
        return True
    # An image or a script sends no Origin. A link to a page is harmless.
    foreign = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    return foreign and (path.startswith("/v1/") or headers.get(b"sec-fetch-dest") != b"document")


def _shows(key: bytes, headers: Mapping[bytes, bytes]) -> bool:
    """As a bearer token or, from a browser's login box, as the password."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return compare_digest(b64decode(given).partition(b":")[2], key)
    return scheme.lower() == b"bearer" and compare_digest(given.strip(), key)
