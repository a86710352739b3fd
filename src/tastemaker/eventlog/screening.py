"""The SQL that converts plainly valid events in bulk, and marks the others as not `plain`.

It never rejects, and may doubt too much: `Event` judges what it doubts. A property test holds the two
to the same rows.
"""

import json

from tastemaker.eventlog.event import EPOCH_UNITS, MAX_AHEAD, MAX_AMOUNT, MAX_EXTRA_BYTES, MAX_TEXT, Event

NGINX_LINE = '{"nginx_request":'

_FIELDS = list(Event.model_fields)
_ISO = r"\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
# Extraction turns any JSON value into text, so text that looks like another type is in doubt.
_OTHER_TYPE = r"(?s)[\[{].*|true|false|(?i:-?(nan|inf|infinity))|-0|-?\d+(\.\d+|(\.\d+)?[eE][+-]?\d+)"
_NOT_FINITE = r"(?i)[:,\[]-?(nan|inf|[\d.]+e\+?\d{3})"

_BARE = "SELECT message, text, NULL::BIGINT AS received, NULL::VARCHAR AS default_id FROM messages"
_UNWRAPPED = rf"""
    WITH lines AS (
        SELECT *, CASE WHEN starts_with(text, '{NGINX_LINE}') AND json_valid(text)
                       THEN json_extract_string(text, ['nginx_request', 'time', 'body', 'query']) END AS nginx
        FROM messages
    ), bodies AS (
        SELECT message, nginx[1] AS request,
               try_cast(try_cast(nginx[2] AS DOUBLE) * 1000 AS BIGINT)::HUGEINT * 1000 AS time,
               coalesce(nullif(nginx[3], ''), '?' || nginx[4], text) AS body
        FROM lines
    ), lists AS (
        SELECT *, CASE WHEN regexp_matches(body, '^\s*\[') AND json_valid(body)
                       THEN json_extract(body, '$[*]')::VARCHAR[] ELSE [body] END AS texts
        FROM bodies
    )
    SELECT message, unnest(texts) AS text,
           CASE WHEN time BETWEEN 0 AND epoch_us(now()) + {MAX_AHEAD} THEN time::BIGINT END AS received,
           request || '-' || unnest(range(len(texts))) AS default_id
    FROM lists
"""


def query(unwrap: bool, latest: int) -> str:
    """Reads `messages(message, text)`. Without `unwrap`, each must be one bare event."""
    known = " + ".join(f"(f.{name} IS NOT NULL)::INT" for name in _FIELDS)
    without_known = f"json_merge_patch(valid, '{json.dumps(dict.fromkeys(_FIELDS))}')::VARCHAR"
    return f"""
        WITH checked AS (
            SELECT *, CASE WHEN json_valid(text) THEN text END AS valid
            FROM ({_UNWRAPPED if unwrap else _BARE})
        ), fields AS (
            SELECT *, json_transform(valid, '{json.dumps(dict.fromkeys(_FIELDS, "VARCHAR"))}') AS f
            FROM checked
        ), typed AS (
            SELECT *, {_moment()} AS moment,
                   try_cast(f.watch_seconds AS DOUBLE) AS watch_seconds, try_cast(f.tip AS DOUBLE) AS tip,
                   CASE WHEN len(json_keys(valid)) > {known} THEN nullif({without_known}, '{{}}') END AS extra
            FROM (SELECT *, try_cast(f.timestamp AS DOUBLE) AS epoch FROM fields)
        ), screened AS (SELECT *, coalesce({" AND ".join(_conditions(latest))}, false) AS plain FROM typed)
        SELECT 0::BIGINT AS arrival, f.user_id, f.item_id, f.action, moment AS timestamp,
               coalesce(f.event_id, default_id) AS event_id, watch_seconds, tip,
               f.arm, f.phase, f.request_id, extra,
               plain, message, received, default_id, CASE WHEN NOT plain THEN text END AS doubtful
        FROM screened
    """


def _moment() -> str:
    units = (
        f"WHEN epoch < {below} THEN floor(epoch * {scale}::DOUBLE + 0.5)::BIGINT"
        for below, scale in EPOCH_UNITS
    )
    return rf"""CASE
        WHEN f.timestamp IS NULL THEN received
        WHEN regexp_full_match(f.timestamp, '\d{{1,19}}(\.\d+)?') THEN CASE {" ".join(units)} END
        WHEN regexp_full_match(f.timestamp, '{_ISO}(Z|\+00:00)?')
            THEN epoch_us(try_cast(f.timestamp AS TIMESTAMP))
        WHEN regexp_full_match(f.timestamp, '{_ISO}[+-](0\d|1[0-4]):[0-5]\d')
            THEN epoch_us(try_cast(f.timestamp AS TIMESTAMPTZ))
    END"""


def _conditions(latest: int) -> list[str]:
    rules = {
        "timestamp": f"moment BETWEEN 0 AND {latest}",
        "watch_seconds": f"watch_seconds BETWEEN 0 AND {MAX_AMOUNT}",
        "tip": f"abs(tip) <= {MAX_AMOUNT}",
    }
    fits = f"strlen(extra) <= {MAX_EXTRA_BYTES} AND NOT regexp_matches(extra, '{_NOT_FINITE}')"
    conditions = [f"(extra IS NULL OR {fits})"]
    for name, field in Event.model_fields.items():
        rule = rules.get(name) or _is_text(f"f.{name}")
        conditions.append(rule if field.is_required() else f"(f.{name} IS NULL OR {rule})")
    return conditions


def _is_text(value: str) -> str:
    """Whole numbers and most words are cleared by comparisons, which cost far less than the pattern."""
    fraction = " OR ".join(f"contains({value}, '{mark}')" for mark in ".eE")
    return f"""strlen({value}) BETWEEN 1 AND {MAX_TEXT} AND CASE
        WHEN {value} >= '0' AND {value} < ':' AND NOT ({fraction}) THEN true
        WHEN {value} >= 'a' AND {value} < '{{' AND strlen({value}) <> 3 AND strlen({value}) <> 8
            THEN {value} <> 'true' AND {value} <> 'false'
        ELSE NOT regexp_full_match({value}, '{_OTHER_TYPE}')
    END"""
