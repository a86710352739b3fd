import json
import random
from datetime import UTC, datetime

import pytest

from tastemaker.eventlog import parsing
from tastemaker.eventlog.event import Event, to_rows
from tastemaker.eventlog.parsing import MAX_MESSAGE_BYTES, Parser
from tests.eventlog.helpers import NOW, message

NOON = int(datetime(2024, 5, 1, 12, tzinfo=UTC).timestamp())
SENT = 1_700_000_000_000_000

TIMES = [
    *(NOON * 10**power for power in (0, 3, 6, 9)),
    str(NOON),
    float(NOON),
    "2024-05-01T12:00:00Z",
    "2024-05-01 12:00:00",
    "2024-05-01T12:00:00.000+00:00",
    "2024-05-01T20:00:00+08:00",
    "2024-05-01T06:30:00-0530",
]


def parse(messages):
    table, rejected = Parser().parse(messages, sent=lambda at: SENT)
    return to_rows(table), rejected


def nginx_line(body="", query=""):
    line = {"nginx_request": "abc", "time": NOON + 0.123, "query": query, "body": body}
    return json.dumps(line, separators=(",", ":")).encode()


def test_every_spelling_of_a_time_gives_the_same_moment():
    rows, _ = parse([message(1, timestamp=time) for time in TIMES])
    assert [row.timestamp for row in rows] == [NOON * 10**6] * len(TIMES)


def test_ids_stay_as_given():
    ids = [7, "007", 2**53 + 1, 2**64 + 1, -3, "主播", "1.5", "true", 'a"b\n', "123e4567-e89b"]
    rows, _ = parse([message(1, user_id=given) for given in ids])
    assert sorted(row.user_id for row in rows) == sorted(map(str, ids))


def test_an_apps_own_fields_are_kept():
    own = {"page": "首页", "cart": {"size": 2, "coupon": None}, "arrival": 1, "extra": [1.5], "none": None}
    [row], _ = parse([message(1, **own)])
    assert json.loads(row.extra) == own


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"user_id": 1', "Invalid JSON"),
        (b"", "Invalid JSON"),
        (None, "Invalid JSON"),
        (b"42", "object"),
        (b'{"user_id": "\xff"}', "not UTF-8"),
        (b" " * MAX_MESSAGE_BYTES + b"{}", "longer than"),
        (b'{"user_id": 1, "action": "view"}', "item_id: Field required"),
        (message(1, user_id=""), "user_id"),
        (message(1, user_id=1.0), "user_id: must be text or a whole number"),
        (message(1, timestamp="yesterday"), "timestamp"),
        (message(1, timestamp=NOW + 3 * 86400), "24 hours"),
        (message(1, watch_seconds=-1), "watch_seconds"),
        (message(1, tip=float("nan")), "tip"),
        (message(1, note="x" * 9000), "8192 bytes"),
        (nginx_line(), "user_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_rejected_with_its_reason_and_spares_its_neighbours(bad, reason):
    rows, [rejected] = parse([message(1), bad, message(2)])
    assert [row.item_id for row in rows] == ["1", "2"]
    assert rejected.message == 1
    assert reason in rejected.reason


def test_a_batch_with_nothing_readable():
    assert parse([]) == ([], [])
    assert parse([b"\xff"])[0] == parse([b"[]"])[0] == []


def test_nginx_lines_are_unwrapped_and_lend_their_time_and_id():
    bare = {"user_id": 1, "item_id": "a", "action": "view"}
    body = json.dumps([bare, {"user_id": 1}, bare | {"event_id": "own"}, bare | {"item_id": "1.5"}], indent=1)
    rows, [rejected] = parse(
        [nginx_line(body), nginx_line(query="user_id=%E4%B8%AD&item_id=q&action=tip&tip=2")]
    )
    assert [(row.item_id, row.event_id) for row in rows] == [
        ("a", "abc-0"),
        ("a", "own"),
        ("1.5", "abc-3"),
        ("q", "abc-0"),
    ]
    assert {row.timestamp for row in rows} == {NOON * 10**6 + 123_000}
    assert (rows[-1].user_id, rows[-1].tip) == ("中", 2)
    assert json.loads(rejected.text) == {"user_id": 1}


def test_everyday_events_need_no_python(monkeypatch):
    monkeypatch.delattr(parsing, "_validate")
    usual = [message(1, timestamp=time, tip=1.5, event_id="1e2f", page={"a": 1}) for time in TIMES[:-1]]
    assert len(parse([*usual, nginx_line(message(2).decode())])[0]) == len(usual) + 1


def test_the_batch_parser_agrees_with_the_definition():
    odd = [
        *(
            None,
            True,
            "",
            " ",
            0,
            -0.0,
            5,
            -5,
            1.5,
            1e16,
            1e300,
            2**70,
            float("nan"),
            float("inf"),
            [],
            [1],
            {},
        ),
        *(
            "5",
            " 5 ",
            "+5",
            "1_0",
            "0x10",
            "1e3",
            ".5",
            "5.",
            "nan",
            "inf",
            "null",
            "é" * 200,
            "x" * 257,
            "\0",
        ),
        *("2024-05-01", "2024-02-30T00:00:00Z", "2024-05-01T24:00:00", "1969-12-31T23:59:59Z", "epoch"),
        *("2024-05-01T12:00:00.1234567Z", "2024-05-01T12:00:00+14:59", NOON + 0.0000005, "١٢", {"a": None}),
        *TIMES,
    ]
    names, pick = [*Event.model_fields, "own", "User_ID"], random.Random(1)
    changes = [{name: value} for name in names for value in odd]
    changes += [{pick.choice(names): pick.choice(odd) for _ in range(3)} for _ in range(2000)]
    messages = [message(1, **change, n=at) for at, change in enumerate(changes)]

    def comparable(row):
        return row._replace(extra=json.loads(row.extra))

    rows, rejected = parse(messages)
    found = {row.extra["n"]: row for row in map(comparable, rows)}
    assert len(found) > 500 < len(rejected) == len(messages) - len(found)
    for at, text in enumerate(messages):
        try:
            expected = comparable(Event.model_validate_json(text).row(SENT))
        except ValueError:
            expected = None
        assert found.get(at) == expected, text
