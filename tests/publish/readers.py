"""Read what was published the way an app would, with none of the publisher's code. Ids come as text."""

import json
import re
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pymysql
import redis


class RedisReader:
    def __init__(self, url, format="json"):
        self.url, self.settings = url, {"format": format}
        self.client = redis.Redis.from_url(url, decode_responses=True, protocol=2)

    def list(self, key):
        if self.settings["format"] == "zset":
            return self.client.zrevrange(key, 0, -1)
        value = self.client.get(key) or "[]"
        return json.loads(value) if value.startswith("[") else unserialize(value.encode())

    def under(self, prefix):
        return {key.removeprefix(prefix): self.list(key) for key in self.client.keys(prefix + "*")}

    def user(self, user):
        return self.list(f"tastemaker:user:{user}")

    def users(self):
        return self.under("tastemaker:user:")

    def similar(self):
        return self.under("tastemaker:similar:")

    def fallback(self):
        return self.list("tastemaker:fallback")

    def unavailable(self):
        return self.client.smembers("tastemaker:unavailable")


def unserialize(value):
    count, rest = re.fullmatch(rb"a:(\d+):\{(.*)\}", value, re.DOTALL).groups()
    items = []
    for position in range(int(count)):
        head = re.match(rb'i:%d;(?:i:(-?\d+);|s:(\d+):")' % position, rest)
        end = head.end() + int(head[2] or 0)
        items.append((head[1] or rest[head.end() : end]).decode())
        rest = rest[end:].removeprefix(b'";')
    assert not rest
    return items


class SqlReader:
    def __init__(self, url):
        self.url, self.settings = url, {}

    def connect(self):
        if self.url.startswith("sqlite"):
            return sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None)
        if self.url.startswith("postgres"):
            return psycopg.connect(self.url, autocommit=True)
        url = urlsplit(self.url)
        login = {"host": url.hostname, "port": url.port, "user": url.username, "database": url.path[1:]}
        return pymysql.connect(**login, autocommit=True, ssl_disabled=True)

    def run(self, sql):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    def under(self, query):
        lists = {}
        for owner, item in self.run(f"{query} ORDER BY t.rank"):
            lists.setdefault(str(owner), []).append(str(item))
        return lists

    def user(self, user):
        return self.under(f"SELECT 0, item_id FROM recommendations t WHERE user_id = {user}").get("0", [])

    def users(self):
        return self.under("SELECT user_id, item_id FROM recommendations t")

    def similar(self):
        return self.under("SELECT item_id, similar_id FROM recommendations_similar t")

    def fallback(self):
        return self.under("SELECT 0, item_id FROM recommendations_fallback t")["0"]

    def unavailable(self):
        return {str(item) for (item,) in self.run("SELECT item_id FROM recommendations_unavailable")}


def as_text(lists):
    return {str(owner): [str(item) for item in items] for owner, items in lists.items()}
