"""State in Redis, shared by several hosts. Each operation is one Lua script, so one atomic round trip.

Under the prefix: `events` (rows by arrival), `user:ID` (that user's arrivals), `ids` (entries' keys),
`erased`, `items` (values by key), `revisions` (those keys by revision) and `counters`.
"""

import hashlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

from tastemaker.errors import UserError, needs_extra
from tastemaker.state.backend import FORMAT_VERSION, Entry, Receipt, StateUnavailable, check_format
from tastemaker.state.settings import StateSettings

with needs_extra("redis"):
    from redis import Redis, RedisError, ResponseError
    from redis.backoff import NoBackoff
    from redis.exceptions import ConnectionError as RedisConnectionError
    from redis.exceptions import NoScriptError
    from redis.retry import Retry

_PAUSE_SECONDS = 0.5
_BULK_SECONDS = 30.0

_PRELUDE = """
    local prefix, call = KEYS[1], redis.call
    local counters, events = prefix .. 'counters', prefix .. 'events'
    local function counter(name) return tonumber(call('HGET', counters, name) or 0) end
    local function digits(number) return string.format('%.0f', number) end
    local function row_at(arrival) return call('ZRANGEBYSCORE', events, arrival, arrival)[1] end
    local function delete(row)
        local fields = cjson.decode(row)
        call('ZREM', events, row)
        call('ZREM', prefix .. 'user:' .. fields[2], digits(fields[1]))
        if fields[6] ~= cjson.null then
            call('SREM', prefix .. 'ids', table.concat({fields[6], fields[2], fields[3], fields[4]}, '\\n'))
        end
    end
"""
# A full Redis refuses only a script's first write, so a script is never cut short.
_STAMP = f"call('HSET', counters, 'format', {FORMAT_VERSION})"
_APPEND = f"""
    if call('ZCARD', events) >= tonumber(ARGV[2]) then return nil end
    {_STAMP}
    local clock = call('TIME')
    local arrival = math.max(counter('arrival'), tonumber(ARGV[1]), clock[1] * 1e6 + clock[2])
    local accepted, duplicates, erased = 0, 0, 0
    for at = 4, #ARGV, 3 do
        local user, id = ARGV[at], ARGV[at + 1]
        if call('SISMEMBER', prefix .. 'erased', user) == 1 then erased = erased + 1
        elseif id ~= '' and call('SADD', prefix .. 'ids', id) == 0 then duplicates = duplicates + 1
        else
            arrival, accepted = arrival + 1, accepted + 1
            local number = digits(arrival)
            call('ZADD', events, number, '[' .. number .. ',' .. ARGV[at + 2])
            call('ZADD', prefix .. 'user:' .. user, number, number)
        end
    end
    call('HSET', counters, 'arrival', digits(arrival))
    if accepted > 0 and ARGV[3] ~= '' then
        call('HSET', counters, 'bookmark_arrival', digits(arrival), 'bookmark', ARGV[3])
    end
    return {{accepted, duplicates, erased}}
"""
_BOOKMARK = "return {counter('bookmark_arrival'), call('HGET', counters, 'bookmark') or ''}"
_USER = """
    local rows = call('ZREVRANGEBYSCORE', prefix .. 'user:' .. ARGV[1], '+inf', '(' .. ARGV[2],
                      'LIMIT', 0, ARGV[3])
    for at, arrival in ipairs(rows) do rows[at] = row_at(arrival) end
    return {counter('revision'), call('SISMEMBER', prefix .. 'erased', ARGV[1]), rows}
"""
_USER_SHA = hashlib.sha1((_PRELUDE + _USER).encode(), usedforsecurity=False).hexdigest()
_EVENTS = "return call('ZRANGEBYSCORE', events, '(' .. ARGV[1], '+inf', 'LIMIT', 0, ARGV[2])"
_TRIM = """
    local count = math.max(0, math.min(call('ZCARD', events) - ARGV[2], tonumber(ARGV[3])))
    local rows = call('ZRANGEBYSCORE', events, '-inf', ARGV[1], 'LIMIT', 0, count)
    for _, row in ipairs(rows) do delete(row) end
    return #rows
"""
_ERASE = """
    call('SADD', prefix .. 'erased', ARGV[1])
    for _, arrival in ipairs(call('ZRANGE', prefix .. 'user:' .. ARGV[1], 0, -1)) do
        delete(row_at(arrival))
    end
"""
_ERASED = "return call('SMEMBERS', prefix .. 'erased')"
_PUT_ITEMS = f"""
    {_STAMP}
    local revision = call('HINCRBY', counters, 'revision', 1)
    for at = 1, #ARGV, 2 do
        call('HSET', prefix .. 'items', ARGV[at], ARGV[at + 1])
        call('ZADD', prefix .. 'revisions', revision, ARGV[at])
    end
"""
_ITEMS = """
    local keys = call('ZRANGEBYSCORE', prefix .. 'revisions', '(' .. ARGV[1], '+inf', 'WITHSCORES')
    local changes = {}
    for at = 1, #keys, 2 do
        changes[#changes + 1] = {tonumber(keys[at + 1]), keys[at], call('HGET', prefix .. 'items', keys[at])}
    end
    return {counter('revision'), changes}
"""


class RedisBackend:
    def __init__(self, url: str, settings: StateSettings) -> None:
        self._settings = settings
        try:
            self._quick = _client(url, settings.timeout_seconds, settings.timeout_seconds)
            self._bulk = _client(url, settings.timeout_seconds, _BULK_SECONDS)
        except ValueError:  # Its message may quote the password.
            raise UserError(
                "state.url: write it as redis://:password@host:6379/0, percent-encoded."
            ) from None
        self._scripts: dict[str, Any] = {}
        self._direct: dict[tuple[int, int], Any] = {}
        self._checked = False
        self._failure, self._closed = "", threading.Event()
        self._probe = threading.Thread()

    def check(self) -> None:
        self._checked = False
        with self._reaching():
            version: Any = self._quick.hget(self._settings.prefix + "counters", "format")
            check_format(int(version or 0), "Redis")
            needed = self._missing_durability() if self._settings.require_durable else []
        if needed:
            raise StateUnavailable(
                f"Redis could lose acknowledged events. Set {' and '.join(needed)} in redis.conf, "
                "or accept that with state.require_durable = false."
            )
        self._checked = True

    def append(self, entries: Sequence[Entry], above: int, capacity: int, bookmark: str) -> Receipt | None:
        flat = [value or "" for entry in entries for value in entry]
        counts = self._write(_APPEND, above, capacity, bookmark, *flat, bulk=bool(bookmark))
        return Receipt(*counts) if counts else None

    def bookmark(self) -> tuple[int, str]:
        arrival, bookmark = self._run(_BOOKMARK)
        return arrival, bookmark

    def user(self, user_id: str, after: int, limit: int) -> tuple[int, bool, list[str]]:
        revision, erased, rows = self._read_user(user_id, after, limit)
        return revision, bool(erased), rows

    def events(self, after: int, limit: int) -> list[str]:
        return list(self._run(_EVENTS, after, limit, bulk=True))

    def trim(self, through: int, keep: int, limit: int) -> int:
        return int(self._run(_TRIM, through, keep, limit, bulk=True))

    def erase(self, user_id: str) -> None:
        self._write(_ERASE, user_id)

    def erased(self) -> set[str]:
        return set(self._run(_ERASED, bulk=True))

    def put_items(self, values: Mapping[str, str]) -> None:
        self._write(_PUT_ITEMS, *chain.from_iterable(values.items()), bulk=True)

    def items(self, after: int) -> tuple[int, list[tuple[int, str, str]]]:
        revision, changes = self._run(_ITEMS, after, bulk=True)
        return revision, changes

    def close(self) -> None:
        self._closed.set()
        self._quick.close()
        self._bulk.close()
        while self._direct:
            self._direct.popitem()[1].disconnect()

    def _read_user(self, *arguments: str | int) -> Any:
        """The hot path keeps a connection of its own: the client's pool costs more than the round trip."""
        key = (os.getpid(), threading.get_ident())
        with self._reaching():
            if key not in self._direct:
                pool = self._quick.connection_pool
                self._direct[key] = pool.connection_class(**pool.connection_kwargs)
            with suppress(NoScriptError, RedisConnectionError):  # The client can load it, or reconnect.
                self._direct[key].send_command("EVALSHA", _USER_SHA, 1, self._settings.prefix, *arguments)
                return self._direct[key].read_response()
        return self._run(_USER, *arguments)

    def _missing_durability(self) -> list[str]:
        info: Any = self._quick.info()
        needed = [] if info["aof_enabled"] else ["'appendonly yes'"]
        with suppress(ResponseError):  # Hosted services hide CONFIG.
            if self._quick.config_get("appendfsync") != {"appendfsync": "always"}:
                needed.append("'appendfsync always'")
        if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
            needed.append("'maxmemory-policy noeviction'")
        return needed

    def _write(self, script: str, *arguments: str | int, bulk: bool = False) -> Any:
        if not self._checked:
            self.check()
        return self._run(script, *arguments, bulk=bulk)

    def _run(self, script: str, *arguments: str | int, bulk: bool = False) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._quick.register_script(_PRELUDE + script)
        with self._reaching():
            return self._scripts[script]([self._settings.prefix], arguments, self._bulk if bulk else None)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """After a failure, calls fail at once until a probe gets an answer. Only the probe waits."""
        if self._probe.is_alive():
            raise StateUnavailable(self._failure)
        try:
            yield
        except ResponseError as error:  # Full or read-only: reads may still work.
            raise StateUnavailable(f"Redis refused a command: {error}") from error
        except RedisError as error:
            self._checked = False
            self._failure = f"Cannot reach the state in Redis: {error}"
            if not self._probe.is_alive():
                probe = threading.Thread(target=self._await_recovery, daemon=True)
                probe.start()
                self._probe = probe
            raise StateUnavailable(self._failure) from error

    def _await_recovery(self) -> None:
        while not self._closed.wait(_PAUSE_SECONDS):
            with suppress(RedisError):
                with suppress(ResponseError):  # A refusal is an answer too.
                    self._quick.ping()
                return


def _client(url: str, connect_seconds: float, answer_seconds: float) -> Redis:
    return Redis.from_url(
        url,
        decode_responses=True,
        socket_connect_timeout=connect_seconds,
        socket_timeout=answer_seconds,
        retry=Retry(NoBackoff(), 0),  # A repeated append would store events without an id twice.
    )
