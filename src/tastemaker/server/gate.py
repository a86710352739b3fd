"""Every request passes here first, to be checked and counted.

The commonest one, a user's plain list, is also answered here: FastAPI's routing, validation and thread
hand-over would cost more than the ranking. Whatever is not plainly valid goes on to the documented route.
"""

import re
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from fastapi import FastAPI
from pydantic_core import from_json, to_json
from starlette.types import Message, Receive, Scope, Send

from tastemaker.eventlog.event import MAX_TEXT
from tastemaker.server.access import Access, Refusal
from tastemaker.server.bodies import DEFAULT_N, MAX_N
from tastemaker.server.routes import USER_LIST
from tastemaker.server.service import Service

_USER_LIST = re.compile(rf"/v1/users/(.{{1,{MAX_TEXT}}})/recommendations")
_ONLY_N = re.compile(rb"(?:n=([1-9][0-9]{0,8}))?")
_PRIVATE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_UNFRAMED = (b"x-frame-options", b"DENY")


class Gate:
    def __init__(self, app: FastAPI, service: Service, access: Access, max_body: int) -> None:
        self._app, self._service = app, service
        self._access, self._max_body = access, max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, route, status = perf_counter(), None, 500
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        try:
            if refusal := self._access.refusal(method, path, headers):
                status = await _refuse(send, refusal, path)
            elif method == "GET" and (asked := _plain_list(path, scope["query_string"])):
                route = USER_LIST
                status = await _answer(send, 200, self._service.recommend(*asked))
            elif isinstance(body := await self._read(method, headers, receive), Refusal):
                status = await _refuse(send, body, path)
            else:
                status = await self._pass_on(scope, body, receive, send)
        finally:
            route = route or getattr(scope.get("route"), "path", "other")
            self._service.metrics.count_request(route.replace(":path", ""), status, perf_counter() - started)
        return None

    async def _read(self, method: str, headers: Mapping[bytes, bytes], receive: Receive) -> bytes | Refusal:
        if method not in ("POST", "PUT"):
            return b""
        too_large = Refusal(413, f"body: the limit is {self._max_body:,} bytes (server.max_body).")
        if int(headers.get(b"content-length", 0)) > self._max_body:
            return too_large
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                return Refusal(400, "body: the connection closed before its end.")
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > self._max_body:
                return too_large
        if not body:
            return b""
        # A page cannot send this type to another site without that site's leave.
        if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
            return Refusal(415, "Content-Type: send the body as application/json.")
        try:
            from_json(body)  # Stricter than FastAPI's reader, which lets in text that cannot be stored.
        except ValueError as error:
            return Refusal(400, f"body: this is not JSON: {error}")
        return bytes(body)

    async def _pass_on(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> int:
        unread, status = [{"type": "http.request", "body": body}], 500

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def observe(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_PRIVATE, _UNFRAMED]
            await send(message)

        await self._app(scope, replay, observe)
        return status


def _plain_list(path: str, query: bytes) -> tuple[str, int] | None:
    if (user := _USER_LIST.fullmatch(path)) and (length := _ONLY_N.fullmatch(query)):
        n = int(length[1] or DEFAULT_N)
        return (user[1], n) if n <= MAX_N else None
    return None


async def _refuse(send: Send, refusal: Refusal, path: str) -> int:
    challenge = b"Bearer" if path.startswith("/v1/") else b'Basic realm="Any name, and the read key"'
    headers = [(b"www-authenticate", challenge)] if refusal.status == 401 else []
    return await _answer(send, refusal.status, {"detail": refusal.detail}, headers)


async def _answer(send: Send, status: int, content: Any, extra: Sequence[tuple[bytes, bytes]] = ()) -> int:
    body = to_json(content)
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        *_PRIVATE,
        *extra,
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    return status
