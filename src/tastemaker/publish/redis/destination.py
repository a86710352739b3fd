"""Publishing to Redis. Each key changes in one step, so a reader always finds a whole list."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError
from redis.retry import Retry

from tastemaker.arrays import Array
from tastemaker.data.arrow import as_arrow, texts
from tastemaker.data.ids import Id
from tastemaker.errors import UserError
from tastemaker.publish.batches import list_bounds, pieces, write_behind
from tastemaker.publish.locks import wait_for_turn
from tastemaker.publish.publication import Publication, Shares, Tally
from tastemaker.publish.redis.commands import Commands, delete_commands, write_commands
from tastemaker.publish.redis.keys import Keys, Template
from tastemaker.publish.redis.ledger import Ledger, pack
from tastemaker.publish.redis.memory import hash_table, list_memory
from tastemaker.publish.settings import PublishSettings
from tastemaker.publish.text import as_text
from tastemaker.publish.urls import without_password

ENTRIES_A_ROUND = 1 << 18
FULL = "Every list is whole, old or new. Raise maxmemory or lower publish.n; --dry-run predicts the need."


class RedisDestination:
    def __init__(self, url: str, settings: PublishSettings) -> None:
        self._url, self._settings, self._keys = url, settings, Keys.of(settings)

    def publish(self, publication: Publication) -> list[Tally]:
        with self._connected() as client, self._alone(client):
            # The small keys go first: readers of old lists need them as much as readers of new ones.
            keys, items, bounds = self._fallback(publication)
            commands = write_commands(keys, items, bounds, self._settings.format, self._settings.n)
            if self._could_evict(client):
                self._check_room(client, commands)
            if publication.unavailable is not None:
                self._replace_unavailable(client, publication.unavailable)
            _send(client, commands)
            return [
                self._replace_shares(client, publication.shares)
                if publication.shares
                else self._replace(client, self._keys.user, publication.users, self._settings.n),
                self._replace(client, self._keys.similar, publication.similar or (), self._settings.similar),
                Tally(self._keys.fallback, 1, len(items)),
            ]

    def dry_run(self, publication: Publication) -> list[Tally]:
        with self._connected() as client:
            client.ping()
        keys, items, bounds = self._fallback(publication)
        memory = list_memory(keys, items, bounds, self._settings.format) if len(items) else 0
        return [
            self._predict(self._keys.user, publication.users),
            self._predict(self._keys.similar, publication.similar or ()),
            Tally(self._keys.fallback, 1, len(items), memory=memory),
        ]

    def set_available(self, items: Sequence[Id], available: bool) -> None:
        if items:
            with self._connected() as client:
                (client.srem if available else client.sadd)(self._keys.unavailable, *items)

    def erase(self, users: Sequence[Id]) -> None:
        keys = self._keys.user.keys(texts([str(user) for user in users]))
        with self._connected() as client, self._alone(client):
            _send(client, delete_commands(keys.filter(pc.invert(self._keys.clashes(self._keys.user, keys)))))

    def _replace(self, client: Redis, template: Template, lists: Iterable[pa.RecordBatch], n: int) -> Tally:
        ledger = Ledger(client, template.ledger)
        tally = self._write(client, template, lists, n, ledger.record)
        tally.removed = _remove_departed(client, template, ledger)
        return tally

    def _replace_shares(self, client: Redis, shares: Shares) -> Tally:
        template = self._keys.user
        ledger = Ledger(client, template.ledger)
        for owners in shares.owners():
            self._keys.refuse_clashes(template, template.keys(owners))
            ledger.record(owners)
        parts = shares.write(self._write_share)
        lists, entries = sum(part.lists for part in parts), sum(part.entries for part in parts)
        return Tally(str(template), lists, entries, _remove_departed(client, template, ledger))

    def _write_share(self, owners: pa.Array, lists: Iterable[pa.RecordBatch]) -> Tally:
        template, written = self._keys.user, list[pa.Array]()
        with self._connected() as client:
            tally = self._write(client, template, lists, self._settings.n, written.append)
            without_list = owners.filter(pc.invert(pc.is_in(owners, pa.chunked_array(written, owners.type))))
            if len(without_list):
                _send(client, delete_commands(template.keys(without_list)))
        return tally

    def _write(
        self,
        client: Redis,
        template: Template,
        lists: Iterable[pa.RecordBatch],
        n: int,
        record: Callable[[pa.Array], None],
    ) -> Tally:
        tally, could_evict = Tally(str(template)), self._could_evict(client)

        def write(part: tuple[pa.Array, Commands]) -> None:
            owners, commands = part
            if could_evict:
                self._check_room(client, commands)
            record(owners)
            _send(client, commands)

        parts = (
            (owners, write_commands(keys, items, bounds, self._settings.format, n))
            for owners, keys, items, bounds in self._keyed(template, tally.count(lists))
        )
        write_behind(write, parts)
        return tally

    def _predict(self, template: Template, lists: Iterable[pa.RecordBatch]) -> Tally:
        tally = Tally(str(template))
        memory = sum(
            list_memory(keys, items, bounds, self._settings.format) + len(pack(owners))
            for owners, keys, items, bounds in self._keyed(template, tally.count(lists))
        )
        tally.memory = memory and memory + int(hash_table(tally.lists))
        return tally

    def _keyed(
        self, template: Template, lists: Iterable[pa.RecordBatch]
    ) -> Iterator[tuple[pa.Array, pa.Array, pa.Array, Array]]:
        """Each round's owners, their keys, the items, and where each owner's items start."""
        for batch in pieces(lists, ENTRIES_A_ROUND):
            bounds = list_bounds(batch)
            owners = batch.column(0).take(as_arrow(bounds[:-1]))
            keys = template.keys(owners)
            self._keys.refuse_clashes(template, keys)
            yield owners, keys, batch.column(1), bounds

    def _fallback(self, publication: Publication) -> tuple[pa.Array, pa.Array, Array]:
        items = publication.fallback["item_id"]
        return as_text(texts([self._keys.fallback])), items, np.array([0, len(items)])

    def _replace_unavailable(self, client: Redis, items: Sequence[Id]) -> None:
        with client.pipeline(transaction=True) as transaction:
            transaction.unlink(self._keys.unavailable)
            if items:
                transaction.sadd(self._keys.unavailable, *items)
            transaction.execute()

    def _could_evict(self, client: Redis) -> bool:
        """A full cache does not refuse a write: it drops other lists, or the app's own keys."""
        memory = {} if self._settings.allow_eviction else client.info("memory")
        return bool(memory.get("maxmemory")) and memory["maxmemory_policy"] != "noeviction"

    def _check_room(self, client: Redis, commands: Commands) -> None:
        memory = client.info("memory")
        growth = sum(map(len, commands.chunks)) * (8 if self._settings.format == "zset" else 3)
        tables = 16 * client.dbsize()  # The table of keys may double at any write.
        if memory["used_memory"] + growth + tables > memory["maxmemory"]:
            raise UserError(
                f"Redis is nearly full, and its {memory['maxmemory_policy']} policy would evict keys to "
                f"make room. {FULL} If evictions are fine, set publish.allow_eviction = true."
            )

    @contextmanager
    def _connected(self) -> Iterator[Redis]:
        # No retries: a repeated RPUSH or LTRIM would spoil the ledger.
        options = {"socket_connect_timeout": 5, "socket_timeout": 60, "retry": Retry(NoBackoff(), 0)}
        place = without_password(self._url)
        try:
            if not self._url.startswith("unix"):
                int(urlsplit(self._url).path.strip("/") or 0)  # redis-py would take a typo for database 0.
            client = Redis.from_url(self._url, protocol=2, **options)
        except ValueError:
            raise UserError(f"'{place}' is not a Redis URL like redis://:password@host:6379/0.") from None
        try:
            with client:
                yield client
        except OutOfMemoryError:
            raise UserError(f"Redis at {place} is full. {FULL}") from None
        except RedisError as error:
            raise UserError(f"Redis at {place}: {error}") from None

    @contextmanager
    def _alone(self, client: Redis) -> Iterator[None]:
        """Be a channel's only subscriber: a lock that dies with its process and works in a full Redis."""
        pool = client.connection_pool
        channel = f"{self._keys.user.ledger}:lock:{pool.connection_kwargs.get('db', 0)}"
        subscriber: Any = pool.make_connection()

        def subscribe_alone() -> bool:
            subscriber.send_command("SUBSCRIBE", channel)
            subscriber.read_response()
            if cast(list[Any], client.pubsub_numsub(channel))[0][1] == 1:
                return True
            subscriber.disconnect()
            return False

        try:
            wait_for_turn(subscribe_alone, self._settings.wait_seconds)
            yield
        finally:
            subscriber.disconnect()


def _remove_departed(client: Redis, template: Template, ledger: Ledger) -> int:
    departed = ledger.departed()
    for start in range(0, len(departed), ENTRIES_A_ROUND):
        _send(client, delete_commands(template.keys(departed.slice(start, ENTRIES_A_ROUND))))
    ledger.forget_earlier()
    return len(departed)


def _send(client: Redis, commands: Commands) -> None:
    connection: Any = client.connection_pool.get_connection()
    try:
        connection.send_packed_command(commands.chunks)
        for _ in range(commands.replies):
            connection.read_response()
    except BaseException:
        connection.disconnect()  # Unread replies must not answer later commands.
        raise
    finally:
        client.connection_pool.release(connection)
