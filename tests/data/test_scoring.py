import tomllib
from collections import defaultdict
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tastemaker.data.events import open_events
from tastemaker.data.live import LiveScorer
from tastemaker.data.settings import Scoring, Source
from tastemaker.errors import UserError
from tastemaker.resources import Resources, limited_to
from tests.data.reading import by_pair, read, saved

DAY, NOW = 86_400, 1_767_225_600
SHOP, LIVE = (
    tomllib.loads(files("tastemaker").joinpath("presets", f"{name}.toml").read_text())["scoring"]
    for name in ("shop", "live")
)


def frame(columns, *rows):
    return pa.table(dict(zip(columns.split(), map(list, zip(*rows, strict=True)), strict=True)))


def test_three_views_and_a_purchase_delivered_twice_score_53():
    rows = [(1, 9, "view", "a"), (1, 9, "View ", None), (1, 9, "view", None), (1, 8, "view", "c")]
    data = read(frame=frame("user item action event_id", *rows, *[(1, 9, "buy", "b")] * 2), **SHOP)
    assert by_pair(data) == {(1, 8): 1, (1, 9): 53}
    assert by_pair(data, "hidden") == {(1, 8): False, (1, 9): True}
    assert by_pair(data, "counts")[1, 9] == 4
    assert data.rows.dropped == {"duplicate event": 1}


def test_defaults_ignore_impressions_and_count_dislikes_against():
    actions = ["click", "wishlist", "impression", "search", "dislike"]
    data = read(
        frame=frame("user item action", *[(1, at, a) for at, a in enumerate(actions)], (2, 0, "impression"))
    )
    assert by_pair(data) == {(1, 0): 1, (1, 1): 1, (1, 4): -1}
    assert data.impressions.to_pydict() == {"shown": [1, 0, 0], "clicked": [1, 0, 0]}


def test_every_dropped_row_has_a_reason(tmp_path):
    rows = "1,a,view,2026-01-01\n,a,view,2026-01-01\n1,a,view,soon\n"
    rows += "1,a,wave,2026-01-01\n1,z,view,2026-01-01\n1,a\n"
    path, catalog = (
        saved(tmp_path, "user,item,action,time\n" + rows),
        saved(tmp_path, "id\na\nb\n", "items.csv"),
    )
    data = read(path, catalog={"path": catalog}, **SHOP)
    reasons = [
        "malformed line",
        "unreadable time",
        "no user",
        "item not in the catalog",
        "action has no weight",
    ]
    assert (data.rows.read, data.rows.dropped) == (6, dict.fromkeys(reasons, 1))
    assert data.items.ids.to_pylist() == ["a", "b"]
    assert data.bad_rows[0].line == 7 and "soon" in data.bad_rows[1].row
    with pytest.raises(UserError, match=r"(?s)None of the 6 rows.*no weight.*'view', 'wave'"):
        read(path, weights={"buy": 1})


def test_live_preset_matches_a_worked_example():
    rows = [
        (1, 1, "watch", NOW, 30.0, None),
        (1, 1, "tip", NOW - DAY, None, 2.0),
        (2, 1, "watch", NOW, 10.0, None),
    ]
    rows += [(2, 2, "watch", NOW - 15 * DAY + 1, 100.0, None), (3, 1, "watch", NOW - 15 * DAY, 5.0, None)]
    rows += [(3, 2, "watch", 4_070_908_800, 5.0, None)]
    data = read(frame=frame("user item action time watch_seconds tip", *rows), **LIVE)
    assert by_pair(data) == {(1, 1): 2030, (2, 1): 10, (2, 2): 100}
    assert (data.as_of, data.rows.dropped) == (NOW, {"before the window": 1, "after the window": 1})
    assert data.scaling.apply(data.histories.totals) == pytest.approx(
        [1, 0.001, 90 / (1991.4 - 10)], rel=1e-4
    )


@pytest.mark.parametrize("scores", [[5] * 200, [1] * 199 + [9], [0] * 199 + [3]])
def test_the_cap_survives_flat_scores(scores):
    data = read(
        frame=frame("user item x", *[(u, 0, x) for u, x in enumerate(scores)]), score="x", scale="minmax"
    )
    totals = data.histories.totals[data.histories.totals > 0]
    scaled = data.scaling.apply(totals)
    assert scaled.min() > 0 and scaled[-1] == 1 and len(set(scaled)) == len(set(totals))


def test_returns_cancel_exactly_and_tiny_and_huge_scores_survive():
    rows = [
        (1, 1, 6 * 2.55),
        (1, 1, -2 * 2.55),
        (1, 1, -4 * 2.55),
        (1, 2, 1e-12),
        (1, 3, 1e-30),
        (1, 5, float("inf")),
    ]
    totals = by_pair(read(frame=frame("user item x", *rows, *[(1, 4, 9e17)] * 20), score="x"))
    assert totals[1, 1] == 0 and totals[1, 3] > 0 and (1, 5) not in totals
    assert (totals[1, 2], totals[1, 4]) == pytest.approx((1e-12, 1.8e19), rel=1e-5, abs=0)


def test_a_negative_weight_on_a_negative_quantity_stays_negative():
    events = frame("user item action n", (1, 1, "return", -2), (1, 2, "buy", 3))
    assert by_pair(read(frame=events, score="n", weights={"buy": "2 * n", "return": -1})) == {
        (1, 1): -2,
        (1, 2): 18,
    }


def test_an_old_purchase_stays_hidden():
    old = NOW - 99 * DAY
    rows = [
        (1, 1, "buy", old),
        (1, 2, "view", old),
        (1, 3, "view", NOW),
        (1, 4, "buy", old),
        (1, 4, "view", NOW),
    ]
    data = read(frame=frame("user item action time", *rows), window_days=7, **SHOP)
    assert by_pair(data) == {(1, 1): 0, (1, 3): 1, (1, 4): 1}
    assert by_pair(data, "hidden") == {(1, 1): True, (1, 3): False, (1, 4): True}


def test_decay_filter_minimums_limits_and_erasure():
    rows = [(1, 1, NOW, "fr"), (1, 2, NOW - 2 * DAY, "fr"), (2, 1, NOW, "fr"), (3, 1, NOW, None)]
    events = frame("user item time country", *rows)
    assert by_pair(read(frame=events, half_life_days=1))[1, 2] == 0.25
    assert read(frame=events, filter="country = 'fr'").rows.dropped == {"left out by the filter": 1}
    assert by_pair(read(frame=events, min_item_users=2))[1, 2] == 0
    assert set(by_pair(read(frame=events, min_user_items=2, hide_seen=False))) == {(1, 1), (1, 2)}
    assert list(by_pair(read(frame=events, max_user_total=1)).values()) == [0.5, 0.5, 1, 1]
    assert read(frame=events, erased=["1", "02"]).users.ids.to_pylist() == [2, 3]
    assert set(by_pair(read(frame=events, as_of="2025-12-30"))) == {(1, 2)}


def test_row_order_threads_and_files_change_nothing(tmp_path):
    random = np.random.default_rng(0)
    columns = {name: random.integers(0, 30, 30_000) for name in ("user", "item")}
    events = pa.table(columns | {"x": random.lognormal(0, 5, 30_000)})
    for part, rows in enumerate(np.array_split(random.permutation(30_000), 3)):
        pq.write_table(events.take(rows), tmp_path / f"{part}.parquet")
    with limited_to(Resources(threads=1)):
        totals = by_pair(read(frame=events, score="x"))
    with limited_to(Resources(threads=4)):
        assert by_pair(read(tmp_path, score="x")) == totals
    expected = defaultdict(float)
    for row in events.to_pylist():
        expected[row["user"], row["item"]] += row["x"]
    assert totals == pytest.approx(dict(expected), rel=1e-6)


def test_later_events_cannot_reach_a_narrowed_view():
    early = [("1", "1", NOW, 5, "mug"), ("2", "2", NOW - DAY, 9, "tea")]
    late = [("x", "1", NOW + 20 * DAY, 999, "cup")] * 3
    settings = {"score": "x", "scale": "minmax", "window_days": 5, "half_life_days": 1}
    alone = read(frame=frame("user item time x title", *early), **settings)
    with open_events([], Scoring(**settings), frame=frame("user item time x title", *early, *late)) as events:
        for whole in (events, events.cached()):
            data = whole.where(f"time <= {NOW}").interactions()
            assert by_pair(data) == by_pair(alone)
            assert (data.as_of, data.scaling, data.catalog) == (alone.as_of, alone.scaling, alone.catalog)


def test_a_source_without_the_scores_column_counts_one(tmp_path):
    own, log = (
        saved(tmp_path, "user,item,Quantity\n1,1,4\n"),
        saved(tmp_path, "user_id,item_id\n1,1\n", "log.csv"),
    )
    with open_events([Source(path=own), Source(path=log)], Scoring(score="Quantity")) as events:
        assert by_pair(events.interactions()) == {(1, 1): 5}


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("quantty", "Did you mean 'quantity'"),
        ("1 +", "scoring.score"),
        ("note * 2", "hold text"),
        ("1; SELECT 2", "not an expression"),
    ],
)
def test_a_wrong_expression_is_named(tmp_path, score, message):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path, "user,item,quantity,note\n1,1,1,hi\n"), score=score)


@pytest.mark.parametrize(
    "settings", [SHOP, LIVE, {}, {"score": "Quantity"}, {"half_life_days": 2, "filter": "tip IS NULL"}]
)
def test_live_events_score_as_in_training(settings):
    rows = [("view", NOW, None, None), ("buy", NOW - DAY, 3.0, None), ("tip", NOW, None, 2.0)]
    rows += [("impression", NOW, 1.0, None), ("dislike", NOW, 4.0, None), ("view", NOW - 20 * DAY, 1.0, None)]
    columns = "user_id item_id action timestamp watch_seconds tip"
    events = frame(columns, *[(1, item, *row) for item, row in enumerate(rows)])
    data = read(frame=events.append_column("Quantity", pa.array([1] * 6)), **settings)
    scorer = LiveScorer(Scoring(**settings), data.as_of)
    scorer(events.slice(0, 1))
    live = scorer(events).to_pydict()
    assert [score or 0 for score in live["score"]] == pytest.approx(
        [by_pair(data).get((1, i), 0) for i in range(6)]
    )
    assert live["hides"] == [by_pair(data, "hidden").get((1, i), False) for i in range(6)]
