import numpy as np
import pyarrow as pa
import pytest

import tastemaker as tm
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World
from tastemaker.tuning import validation

EVENTS = shop_events(World(1200, 400), 25_000).read_all()


def choice_for(events, **options):
    return tm.train(events, **options).snapshot.notes["choice"]


@pytest.fixture(scope="module")
def choice():
    return choice_for(EVENTS)


def scores_of(choice):
    return {trial["model"]["name"]: trial["score"] for trial in choice["trials"]}


def test_the_winner_clearly_beats_popular_where_tastes_exist(choice):
    scores = scores_of(choice)
    assert scores[choice["model"]["name"]] > 1.3 * scores["popular"]
    assert choice["passed_over"] == {"repeat": "no repeats count", "content": "no catalog text"}


def test_the_search_is_repeatable_whatever_the_row_order_or_threads(choice):
    shuffled = EVENTS.take(np.random.default_rng(0).permutation(len(EVENTS)))
    assert choice_for(shuffled, settings={"resources.threads": 1}) == choice


def test_repeat_competes_only_where_seen_items_may_be_shown():
    assert "repeat" in scores_of(choice_for(EVENTS, hide_seen=False))


def test_large_data_is_sampled_by_user(monkeypatch):
    monkeypatch.setattr(validation, "_MOST_PAIRS", 8000)
    assert "sample of users" in choice_for(EVENTS, settings={"model.effort": 0.2})["validation"]


def test_too_little_data_gets_fixed_settings():
    found = choice_for(pa.table({"user_id": [1, 1, 2], "item_id": [1, 2, 1]}))
    assert (found["model"], found["trials"]) == ({"name": "als"}, [])


def test_a_blend_learns_to_lean_on_its_useful_member():
    noise = tm.ALS(factors=1, regularization=1e4, audience=-1)
    blend = tm.train(EVENTS, tm.Blend(members=[noise, "item-knn"])).model
    assert blend.weights[1] >= 0.75
